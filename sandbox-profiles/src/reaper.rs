//! Ends the orphans that fall to a subreaper, so that nothing outlives the process above it.
//!
//! Templates and commands each start a session of their own. So a child in another session than
//! ours, and that the caller does not vouch for, is a stray.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, WaitOptions};

/// A line of `/proc/PID/stat`.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub threads: u64,
    /// In clock ticks since boot. With the pid, it names a process for good.
    pub started: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Process> {
        let mut stat = [0; 1024];
        let len = File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut stat)).ok()?;
        // The name comes first and may hold anything, so count from its closing bracket.
        let fields: Vec<_> =
            str::from_utf8(stat[..len].rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<i64>().ok();
        Some(Process {
            pid,
            parent: number(1)? as i32,
            group: number(2)? as i32,
            session: number(3)? as i32,
            threads: number(17)? as u64,
            started: number(19)? as u64,
        })
    }

    pub fn all() -> Vec<Process> {
        every_pid().filter_map(Process::read).collect()
    }

    /// Signals this very process, and not one that has taken over its pid.
    pub fn signal(&self, signal: Signal) -> Result<(), Errno> {
        let pidfd = process::pidfd_open(self.pid, PidfdFlags::empty())?;
        Process::read(self.pid).filter(|now| now.started == self.started).ok_or(Errno::SRCH)?;
        process::pidfd_send_signal(pidfd, signal)
    }
}

fn every_pid() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

fn is_child(which: WaitId) -> bool {
    process::waitid(which, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

pub fn has_children() -> bool {
    is_child(WaitId::All)
}

/// The strays, with all that descends from them. A parent comes before its children.
pub fn strays(keep: &[Pid]) -> Vec<Process> {
    let Some(own) = has_children().then(process::getpid).and_then(Process::read) else { return Vec::new() };
    // Asking the kernel whether a process is ours costs far less than reading about it.
    let ours = every_pid().filter(|pid| !keep.contains(pid) && is_child(WaitId::Pid(*pid)));
    let mut found: Vec<_> = ours.filter_map(Process::read).filter(|child| child.session != own.session).collect();
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in if found.is_empty() { Vec::new() } else { Process::all() } {
        children.entry(process.parent).or_default().push(process);
    }
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.pid.as_raw_pid()).unwrap_or_default());
        next += 1;
    }
    found
}

/// Returns once every stray is gone.
pub fn end_strays(keep: &[Pid]) {
    let me = process::getpid().as_raw_pid();
    loop {
        let (children, deeper): (Vec<_>, Vec<_>) = strays(keep).into_iter().partition(|stray| stray.parent == me);
        if children.is_empty() {
            return;
        }
        // A signal to a group cannot be outrun by forking. Group 1 would mean every process.
        let groups: HashSet<_> = children.iter().map(|child| child.group).filter(|group| *group > 1).collect();
        for group in groups.into_iter().filter_map(Pid::from_raw) {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
        for child in &children {
            // Its pid is ours until we reap it.
            let _ = process::kill_process(child.pid, Signal::KILL);
        }
        for stray in deeper {
            let _ = stray.signal(Signal::KILL);
        }
        for child in children {
            let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(child.pid), WaitOptions::empty()));
        }
    }
}
