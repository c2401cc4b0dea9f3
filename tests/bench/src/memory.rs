//! Peak memory: the sum of PSS over all of a contender's processes, sampled while it works.

use std::sync::atomic::{AtomicBool, Ordering};

use bulkhead_sandbox::reaper::Process;
use rustix::process::{Pid, getpid};

/// Runs `work`, and returns the most kilobytes that `server` and any new processes held together.
pub fn peak_during<T>(server: Option<Pid>, work: impl FnOnce() -> T) -> (T, u64) {
    let others: Vec<_> = Process::all().iter().map(|process| process.pid).filter(|pid| Some(*pid) != server).collect();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = total(&others);
            while !done.load(Ordering::Relaxed) {
                peak = peak.max(total(&others));
            }
            peak
        });
        let result = work();
        done.store(true, Ordering::Relaxed);
        (result, sampler.join().unwrap_or_default())
    })
}

/// Over the descendants of this process, but for those through a child among `others`.
fn total(others: &[Pid]) -> u64 {
    fn tree(top: Pid, all: &[Process]) -> u64 {
        let children = all.iter().filter(|process| process.parent == top.as_raw_pid());
        kilobytes(top) + children.map(|child| tree(child.pid, all)).sum::<u64>()
    }
    let all = Process::all();
    // Until its exec, a child shows this program's memory as its own.
    let command_line = |pid: Pid| std::fs::read(format!("/proc/{pid}/cmdline")).ok();
    let tops = all.iter().filter(|process| process.parent == getpid().as_raw_pid() && !others.contains(&process.pid));
    tops.filter(|top| command_line(top.pid) != command_line(getpid())).map(|top| tree(top.pid, &all)).sum()
}

/// Only root may read the PSS of a process that is not dumpable. Its RSS, which is never less, counts then.
fn kilobytes(pid: Pid) -> u64 {
    let field = |file: &str, name: &str| {
        let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
    field("smaps_rollup", "Pss:").or_else(|| field("status", "VmRSS:")).unwrap_or(0)
}
