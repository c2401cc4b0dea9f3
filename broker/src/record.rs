//! What the audit log says of one call. It has no field for contents, output or variable values.

use std::path::PathBuf;
use std::time::Instant;

use bulkhead_protocol::text::clip;
use bulkhead_protocol::{Call, Code, limits};
use serde::Serialize;

use crate::audit::{Audit, Level};

const PATH_BYTES: usize = 1024;

#[derive(Serialize)]
pub struct Record {
    /// Counts this server's calls. Both lines of a privileged call carry it.
    call: u64,
    root: Option<PathBuf>,
    tool: String,
    profile: Option<&'static str>,
    pub profile_hash: Option<String>,
    paths: Vec<String>,
    #[serde(skip)]
    arrived: Instant,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Ok,
    Failed(Code),
    Cancelled,
}

impl Record {
    pub fn new(call: u64, root: Option<PathBuf>, tool: &str) -> Record {
        let tool = clip(tool, 100);
        Record { call, root, tool, profile: None, profile_hash: None, paths: Vec::new(), arrived: Instant::now() }
    }

    pub fn describe(&mut self, call: &Call) {
        self.profile = Some(call.tool().profile);
        let paths = call.arguments().paths().into_iter().take(limits::READ_MANY_FILES);
        self.paths = paths.map(|path| clip(path, PATH_BYTES)).collect();
    }

    pub fn close(self, audit: &mut Audit, outcome: Outcome) {
        #[derive(Serialize)]
        struct Closed {
            #[serde(flatten)]
            record: Record,
            outcome: &'static str,
            duration_ms: f64,
        }
        let (level, outcome) = match outcome {
            Outcome::Ok => (Level::Info, "ok"),
            Outcome::Cancelled => (Level::Info, "cancelled"),
            Outcome::Failed(code) => (if code.is_refusal() { Level::Warn } else { Level::Info }, code.name()),
        };
        let duration_ms = self.arrived.elapsed().as_micros() as f64 / 1000.0;
        audit.note(level, "call", Closed { record: self, outcome, duration_ms });
    }
}
