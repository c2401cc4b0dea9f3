//! What the audit log says of one call. It has no field for contents, output or variable values.

use std::path::PathBuf;
use std::time::Instant;

use bulkhead_protocol::command::{Effects, Exit};
use bulkhead_protocol::text::{clip, unquote};
use bulkhead_protocol::{Call, Code, limits};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::audit::{Audit, Level};

/// Only a path that is too long to be used is cut, so that no padding can hide a name.
fn shortened(path: &str) -> String {
    if unquote(path).len() < limits::PATH_BYTES { path.into() } else { clip(path, 1024) }
}

#[derive(Clone, Serialize)]
pub struct Record {
    /// Counts this server's calls. Both lines of a privileged call carry it.
    call: u64,
    root: Option<PathBuf>,
    tool: String,
    pub profile: Option<&'static str>,
    pub profile_hash: Option<String>,
    paths: Vec<String>,
    /// Why one of the paths was refused, in a call that served the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partly_refused: Option<&'static str>,
    /// The job that the call starts, or is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// The external server that it is for, and that server's tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp_server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp_tool: Option<String>,
    #[serde(flatten)]
    pub command: Option<CommandRecord>,
    /// The process that it signals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<i64>,
    #[serde(skip)]
    arrived: Instant,
}

#[derive(Clone, Default, Serialize)]
pub struct CommandRecord {
    program: String,
    /// Of the words, each followed by a NUL.
    argv_sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    argv: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    #[serde(flatten)]
    pub effects: Effects,
    /// Whether it has output that no reply has shown.
    #[serde(skip)]
    pub keep: bool,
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
        Record {
            call,
            root,
            tool,
            profile: None,
            profile_hash: None,
            paths: Vec::new(),
            partly_refused: None,
            job: None,
            mcp_server: None,
            mcp_tool: None,
            command: None,
            pid: None,
            arrived: Instant::now(),
        }
    }

    pub fn describe(&mut self, call: &Call, with_arguments: bool) {
        self.profile = Some(call.tool().profile);
        let paths = call.arguments().paths().into_iter().take(limits::READ_MANY_FILES);
        self.paths = paths.map(shortened).collect();
        self.job = call.arguments().job().map(|id| clip(id, 40));
        if let Call::ProcessKill(args) = call {
            self.pid = Some(args.pid);
        }
        self.mcp_server = call.arguments().server().map(|name| clip(name, 100));
        if let Call::McpCall(args) = call {
            self.mcp_tool = Some(clip(&args.tool, 200));
        }
        if let Some(Ok(words)) = call.arguments().command().map(|line| line.words()) {
            self.describe_command(words, with_arguments);
        }
    }

    pub fn describe_command(&mut self, words: Vec<&str>, with_arguments: bool) {
        self.command = Some(CommandRecord {
            // A whole command line that was given as the program must not get into the log.
            program: clip(words[0].split(|c: char| c.is_whitespace() || c == '=').next().unwrap_or_default(), 1024),
            argv_sha256: hex::encode(Sha256::digest(words.join("\0") + "\0")),
            argv: with_arguments.then(|| words.into_iter().map(String::from).collect()),
            ..Default::default()
        });
    }

    pub fn exit(&self) -> Option<Exit> {
        self.command.as_ref()?.exit
    }

    /// A third line for a background job, when it ends.
    pub fn close_job(self, audit: &mut Audit, ending: &str) {
        self.write(audit, Level::Info, "job ended", ending);
    }

    /// The line of an external server that has ended. It has the number of the call that started it.
    pub fn close_server(self, audit: &mut Audit, ending: &str) {
        Record { mcp_tool: None, ..self }.write(audit, Level::Info, "external server ended", ending);
    }

    pub fn close(self, audit: &mut Audit, outcome: Outcome) {
        let (level, outcome) = match outcome {
            Outcome::Ok => (Level::Info, "ok"),
            Outcome::Cancelled => (Level::Info, "cancelled"),
            Outcome::Failed(code) => (if code.is_refusal() { Level::Warn } else { Level::Info }, code.name()),
        };
        self.write(audit, level, "call", outcome);
    }

    fn write(self, audit: &mut Audit, level: Level, msg: &str, outcome: &str) {
        #[derive(Serialize)]
        struct Closed<'a> {
            #[serde(flatten)]
            record: Record,
            outcome: &'a str,
            duration_ms: f64,
        }
        let was_refused = self.partly_refused.is_some()
            || self.command.as_ref().is_some_and(|command| !command.effects.refused.is_empty());
        let duration_ms = self.arrived.elapsed().as_micros() as f64 / 1000.0;
        audit.note(if was_refused { Level::Warn } else { level }, msg, Closed { record: self, outcome, duration_ms });
    }
}
