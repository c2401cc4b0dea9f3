//! `process_kill`.

use bulkhead_protocol::args::ProcessKill;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal};

use crate::Status;

pub fn kill(ProcessKill { pid, signal }: ProcessKill, kill_any: bool) -> Result<String, Failure> {
    let (name, signal) = parse(signal.as_deref().unwrap_or("TERM"))?;
    let target = one_process(pid)?;
    let gone = || Code::NotFound.because(format!("there is no process {pid}; see process_list"));
    // From here on the pid cannot come to mean another process unnoticed: the signal would fail.
    let pidfd = process::pidfd_open(target, PidfdFlags::empty()).map_err(|_| gone())?;
    let status = Status::read(target.as_raw_pid()).ok_or_else(gone)?;
    let program = status.line("Name");
    // Every process of every server takes such a name. One that only poses as ours harms nobody.
    if program == "bulkhead" || program.starts_with("bulkhead-") {
        return Err(Code::ProgramNotAllowed
            .because(format!("process {pid} is Bulkhead's own; only the user can stop a server")));
    }
    if !kill_any && status.word("Uid") != process::getuid().as_raw().to_string() {
        return Err(Code::ProgramNotAllowed
            .because(format!("process {pid} is another user's; the user can allow that with `exec.kill_any`")));
    }
    match process::pidfd_send_signal(pidfd, signal) {
        Ok(()) => Ok(format!("sent {name} to {pid} ({})", quote(program))),
        Err(Errno::SRCH) => Err(gone()),
        Err(errno) => Err(Code::IoError
            .because(format!("cannot signal process {pid}: {errno}; the server lacks the right, so ask the user"))),
    }
}

fn one_process(pid: i64) -> Result<Pid, Failure> {
    let target = i32::try_from(pid).ok().filter(|pid| *pid > 1).and_then(Pid::from_raw);
    target.ok_or_else(|| Code::InvalidArguments.because("`pid` must name one process, and not pid 1; see process_list"))
}

/// `TERM`, `SIGTERM`, `term` or `15`.
fn parse(text: &str) -> Result<(&'static str, Signal), Failure> {
    use nix::sys::signal::Signal as Named;
    let upper = text.to_ascii_uppercase();
    let by_name = || format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper)).parse().ok();
    let named: Option<Named> = text.parse::<i32>().map_or_else(|_| by_name(), |number| number.try_into().ok());
    named.and_then(|named| Some((named.as_str(), Signal::from_named_raw(named as i32)?))).ok_or_else(|| {
        Code::InvalidArguments
            .because(format!("`signal`: there is no signal {}; use a name such as TERM", quote(clip(text, 40))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tried without a server, so that a fault here signals nobody.
    #[test]
    fn init_and_the_numbers_that_mean_groups_are_refused() {
        assert!([1, 0, -1, -2, 1 << 32, (1 << 32) + 2].into_iter().all(|pid| one_process(pid).is_err()));
        assert_eq!(one_process(2).unwrap().as_raw_pid(), 2);
    }
}
