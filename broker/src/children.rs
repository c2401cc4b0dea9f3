//! Starts the front and the templates, and sees to it that nothing they leave behind lives on.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::reaper;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

/// Runs this program afresh, so that the child has none of our memory or environment.
pub fn start_afresh(arguments: &[&str]) -> io::Result<(Pid, Link)> {
    let (ours, theirs) = Link::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("bulkhead").args(arguments).env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
    Ok((Pid::from_child(&command.spawn()?), ours))
}

pub struct Children {
    /// Started by us and not yet reaped, so their pids are still theirs.
    live: Vec<Pid>,
    /// Left to us by a shell that ran `exec`. They are not ours to end.
    inherited: Vec<Pid>,
}

impl Children {
    pub fn new() -> io::Result<Children> {
        process::set_child_subreaper(Some(process::getpid()))?;
        Ok(Children { live: Vec::new(), inherited: reaper::strays(&[]).iter().map(|child| child.pid).collect() })
    }

    pub fn start(&mut self, arguments: &[&str]) -> io::Result<(Pid, Link)> {
        let (pid, link) = start_afresh(arguments)?;
        self.live.push(pid);
        Ok((pid, link))
    }

    /// The children that have ended since the last look.
    pub fn reap(&mut self) -> Vec<(Pid, WaitStatus)> {
        let ended: Vec<_> = std::iter::from_fn(|| process::wait(WaitOptions::NOHANG).ok()?).collect();
        self.live.retain(|pid| ended.iter().all(|(gone, _)| gone != pid));
        if !ended.is_empty() {
            self.end_strays();
        }
        ended
    }

    /// Returns once these children, and all that descends from them, are gone.
    pub fn end(&mut self, wanted: impl Fn(Pid) -> bool) {
        let ending: Vec<_> = self.live.extract_if(.., |pid| wanted(*pid)).collect();
        // One that we may not signal has left our uid: it is the front, which dies with us.
        let killed: Vec<_> =
            ending.into_iter().filter(|pid| process::kill_process(*pid, Signal::KILL).is_ok()).collect();
        for pid in killed {
            let _ = process::waitpid(Some(pid), WaitOptions::empty());
        }
        self.end_strays();
    }

    fn end_strays(&self) {
        reaper::end_strays(&[&self.live[..], &self.inherited].concat());
    }
}
