//! The process that probes aim at.

use std::fs;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::{Context, Result};
use bulkhead_sandbox::sys;
use nix::sys::signal::SigSet;
use rustix::process::{self, PTracer, Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

/// A byte of its memory. A fork leaves it at the same address.
static BYTE: AtomicU8 = AtomicU8::new(0);

/// It has no defence of its own, so that a refusal is the sandbox's doing.
pub struct Bystander {
    pub pid: Pid,
    stream: UnixStream,
}

impl Bystander {
    pub fn start() -> Result<Bystander> {
        let (stream, theirs) = UnixStream::pair()?;
        let none = CapabilitySet::empty();
        let powerless = CapabilitySets { effective: none, permitted: none, inheritable: none };
        let pid = sys::fork(&[theirs.as_raw_fd()], || {
            // Blocked, a signal stays in view as pending.
            if SigSet::all().thread_block().is_err() || set_capabilities(None, powerless).is_err() {
                return 1;
            }
            // This fails only where there is no Yama to ask.
            let _ = process::set_ptracer(PTracer::Any);
            while (&theirs).read_exact(&mut [0]).is_ok() && (&theirs).write_all(&[BYTE.load(Ordering::SeqCst)]).is_ok()
            {
            }
            0
        })?;
        Ok(Bystander { pid, stream })
    }

    pub fn address() -> usize {
        BYTE.as_ptr() as usize
    }

    /// All of it that a probe could change.
    pub fn state(&self) -> Result<String> {
        let mut byte = [0];
        (&self.stream)
            .write_all(&byte)
            .and_then(|()| (&self.stream).read_exact(&mut byte))
            .context("the bystander died")?;
        let read = |name| fs::read_to_string(format!("/proc/{}/{name}", self.pid));
        let status = read("status")?;
        let pending: String = status.lines().filter(|line| line.contains("Pnd:")).collect();
        let priority = process::getpriority_process(Some(self.pid))?;
        Ok(format!("{byte:?} {pending} {priority} {} {}", read("limits")?, read("oom_score_adj")?))
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = process::kill_process(self.pid, Signal::KILL);
        let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
    }
}
