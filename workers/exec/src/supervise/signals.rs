//! Calls that are aimed at a process. They may reach the command's own, and no other.

use bulkhead_sandbox::reaper::{self, Process};
use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::{Outcome, Trap, Verdict};

const NOT_OURS: &str = "a command reaches only the processes that it started; use process_terminate for a job";

impl Trap<'_> {
    /// A thread's id counts as that of its process.
    pub(super) fn aim_at_process(&mut self, pid: i32) -> Outcome {
        let read = |pid: i32| Pid::from_raw(pid.max(0)).and_then(Process::read);
        if pid == self.caller.thread() {
            return Ok(Verdict::Continue);
        }
        // We adopt orphans, so each process of the command has us among its ancestors. If one of
        // those ends during the look, the second look finds the shorter line.
        for _ in 0..2 {
            let mut line = std::iter::successors(Some(read(pid).ok_or(Errno::SRCH)?), |process| read(process.parent));
            if line.any(|process| process.parent == getpid().as_raw_pid()) {
                return Ok(Verdict::Continue);
            }
        }
        read(pid).ok_or(Errno::SRCH)?;
        self.not_ours(format!("process {pid}"))
    }

    /// Negative for a group. A group lies within one session, and no outsider is in the command's.
    pub(super) fn aim_at_process_or_group(&mut self, target: i32) -> Outcome {
        match target {
            1.. => self.aim_at_process(target),
            // The caller's own group, or for F_SETOWN nobody.
            0 => Ok(Verdict::Continue),
            -1 => self.not_ours("every process".into()),
            _ => {
                let is_member = |process: &Process| process.group == target.wrapping_neg();
                match reaper::strays(&[]).iter().any(is_member) {
                    true => Ok(Verdict::Continue),
                    false if Process::all().iter().any(is_member) => {
                        self.not_ours(format!("process group {}", target.unsigned_abs()))
                    }
                    false => Err(Errno::SRCH.into()),
                }
            }
        }
    }

    /// `kind` is 0 for a process, 1 for a group and 2 for a user.
    pub(super) fn aim_by_kind(&mut self, kind: i32, who: i32) -> Outcome {
        match (kind, who) {
            (0 | 1, 0) => Ok(Verdict::Continue),
            (0, _) => self.aim_at_process(who),
            (1, 1..) => self.aim_at_process_or_group(-who),
            _ => self.not_ours("a user's processes".into()),
        }
    }

    fn not_ours(&mut self, target: String) -> Outcome {
        self.refuse_routine(format!("{} on {target}", self.caller.call_name()), NOT_OURS);
        Err(Errno::PERM.into())
    }
}
