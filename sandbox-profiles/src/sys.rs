//! All of Bulkhead's `unsafe`: the few kernel calls for which no crate has a safe form.

pub mod attempts;
pub mod memory;
pub mod notify;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::io::Errno;
use rustix::process::Pid;

fn checked(result: libc::c_long) -> Result<libc::c_long, Errno> {
    if result < 0 { Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())) } else { Ok(result) }
}

/// Ends the process at once, running no destructor and no exit handler.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointer and does not return.
    unsafe { libc::_exit(code) }
}

/// Closes every descriptor above standard error that is not in `keep`. Call it only where no code
/// that owns one can run again: first thing in `main`, or in a child that never returns.
pub fn close_other_fds(keep: &[RawFd]) -> Result<(), Errno> {
    let mut keep: Vec<u32> = keep.iter().map(|fd| *fd as u32).chain([u32::MAX]).collect();
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep {
        if kept > first {
            // SAFETY: it takes no pointer, and by the rule above no owner sees its descriptor go.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}

/// The one way to fork. The child holds only the descriptors in `keep`, dies with this thread,
/// and exits when `child` returns or panics.
pub fn fork(keep: &[RawFd], child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // That folder has two links of its own, and one for each thread.
    if rustix::fs::statat(rustix::fs::CWD, "/proc/self/task", rustix::fs::AtFlags::empty())?.st_nlink != 3 {
        return Err(io::Error::other("only a process with one thread may fork"));
    }
    let parent = rustix::process::getpid();
    // SAFETY: with one thread, no lock is held and no state is half-changed in the child.
    match Pid::from_raw(checked(unsafe { libc::fork() }.into())? as i32) {
        Some(pid) => Ok(pid),
        None if die_with(parent).is_err() || close_other_fds(keep).is_err() => exit(126),
        None => exit(catch_unwind(AssertUnwindSafe(child)).unwrap_or(101)),
    }
}

/// Has the kernel kill this process when `parent` ends. A change of uid undoes it.
pub fn die_with(parent: Pid) -> Result<(), Errno> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH) }
}

/// Undoes an inherited order to ignore this signal.
pub fn stop_ignoring(signal: Signal) -> nix::Result<()> {
    // SAFETY: the default action runs no code of ours.
    unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }.map(drop)
}

/// When the filter stops a system call, calls `report` with its number and exits.
/// `report` runs in a signal handler, so it must neither allocate nor lock.
pub fn on_violation(report: fn(i32)) -> nix::Result<()> {
    static REPORT: OnceLock<fn(i32)> = OnceLock::new();
    extern "C" fn handle(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`, and for SIGSYS fills in this field.
        let number = unsafe { (*info).si_syscall() };
        if let Some(report) = REPORT.get() {
            report(number);
        }
        exit(128 + libc::SIGSYS)
    }
    REPORT.get_or_init(|| report);
    let action = SigAction::new(SigHandler::SigAction(handle), SaFlags::SA_SIGINFO, SigSet::all());
    // SAFETY: the handler only reads a static, calls `report` and exits.
    unsafe { sigaction(Signal::SIGSYS, &action) }.map(drop)
}

/// The landlock crate keeps this number to itself, and by default would run on without it.
pub(crate) fn landlock_version() -> Result<i32, Errno> {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null pointer and a size of zero.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) }).map(|abi| abi as i32)
}

/// The crate's own form hides the ruleset's descriptor, which a forked child must name to keep.
pub(crate) fn landlock_restrict(ruleset: BorrowedFd) -> Result<(), Errno> {
    // SAFETY: it takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}
