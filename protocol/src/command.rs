//! What the broker and the workers say to each other about a command.

use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bincode::{Decode, Encode};
use serde::Serialize;

/// The broker's decision on a command. It carries the job's spool, and then the reading end of a
/// background job's input, or the operator's three streams. Last comes the link to its proxy, if it has one.
#[derive(Debug, Encode, Decode)]
pub struct Charter {
    pub job: String,
    pub program: Program,
    /// The variables that `exec.env` passes on. They may be secret, so no template has them.
    pub env: Vec<(String, String)>,
    /// For `bulkhead run`.
    pub attached: bool,
}

#[derive(Debug, Encode, Decode)]
pub enum Program {
    /// To be found on the operator's PATH, and not where the agent can write.
    Name(String),
    /// A path that the operator listed.
    Path(PathBuf),
    /// Any program is allowed.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    TooManyProcesses,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(formatter, "exit status {code}"),
            Exit::Signal(signal) => write!(formatter, "ended by signal {signal}"),
            Exit::TimedOut => write!(formatter, "ended at its time limit"),
            Exit::TooManyProcesses => {
                write!(formatter, "ended for running over {} processes", crate::limits::PROCESSES)
            }
        }
    }
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct JobStatus {
    pub id: String,
    /// `None` while it runs.
    pub ending: Option<String>,
    /// The start of its command line, ready to show.
    pub command: String,
}

impl fmt::Display for JobStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}: {}", self.id, self.ending.as_deref().unwrap_or("running"), self.command)
    }
}

/// What a command has done so far, for the audit log.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode, Serialize)]
pub struct Effects {
    /// The first of the changed paths.
    pub changed: Vec<String>,
    pub changed_count: u64,
    pub refused: Vec<String>,
    /// Each `host:port` that it was let through to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
}

impl Effects {
    pub const MAX_ITEMS: usize = 50;
    /// Those of the proxy, and some local ports.
    pub const MAX_HOSTS: usize = crate::limits::HOSTS + Effects::MAX_ITEMS;
    pub const MAX_ITEM_BYTES: usize = 500;

    pub fn is_bounded(&self) -> bool {
        let fits = |item: &String| item.len() <= Effects::MAX_ITEM_BYTES + '…'.len_utf8();
        let lists = [
            (&self.changed, Effects::MAX_ITEMS),
            (&self.refused, Effects::MAX_ITEMS),
            (&self.hosts, Effects::MAX_HOSTS),
        ];
        lists.iter().all(|(list, most)| list.len() <= *most && list.iter().all(fits))
    }
}

/// A job's output is kept in a memory file, its spool. The broker never reads it, and writes only
/// these first bytes: how the job ended.
pub const ENDING_BYTES: usize = 256;

pub fn write_ending(spool: &File, ending: &str) -> io::Result<()> {
    let ending = &ending[..ending.floor_char_boundary(ENDING_BYTES - 1)];
    // The length goes last, so that a reader never sees half of the text.
    spool.write_all_at(ending.as_bytes(), 1)?;
    spool.write_all_at(&[ending.len() as u8], 0)
}

/// `None` while the job runs.
pub fn read_ending(spool: &File) -> io::Result<Option<String>> {
    let mut len = [0];
    spool.read_at(&mut len, 0)?;
    let mut ending = vec![0; len[0].into()];
    spool.read_exact_at(&mut ending, 1)?;
    Ok((!ending.is_empty()).then(|| String::from_utf8_lossy(&ending).into_owned()))
}
