//! The tools for the host's processes. What /proc says of them is untrusted text.

mod kill;
mod list;

use std::fs;

use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{Call, Code, Failure, Reply};

pub fn serve(policy: &Policy, call: Call) -> Result<Reply, Failure> {
    match call {
        Call::ProcessList(args) => Ok(list::list(args).into()),
        Call::ProcessKill(args) => kill::kill(args, policy.exec.kill_any).map(Reply::from),
        other => Err(Code::Unsupported.because(format!("{} is not served by this worker", other.tool().name))),
    }
}

/// A process's status file.
struct Status(String);

impl Status {
    fn read(pid: i32) -> Option<Status> {
        fs::read(format!("/proc/{pid}/status")).ok().map(|bytes| Status(String::from_utf8_lossy(&bytes).into()))
    }

    fn line(&self, field: &str) -> &str {
        self.0.split('\n').find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    /// The first word: of the user ids, that is the real one.
    fn word(&self, field: &str) -> &str {
        self.line(field).split_whitespace().next().unwrap_or("0")
    }
}
