//! Starting code, and acting on the bystander.

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use bulkhead_sandbox::sys::attempts::{Attempt, ProcessCall, attempt};
use rustix::fs::{self, MemfdFlags, OFlags};
use rustix::io::{self, Errno, Result};
use rustix::net::SocketType;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit, Signal};

use super::files::open;
use super::sockets::pair;
use super::*;

const NO_VARIABLES: &[&CStr] = &[];

/// The file is no program, which the kernel finds out only after every check has let it through.
fn let_through(result: nix::Result<Infallible>) -> Result<()> {
    match Errno::from_raw_os_error(result.map_or_else(|errno| errno as i32, |never| match never {})) {
        Errno::NOEXEC => Ok(()),
        errno => Err(errno),
    }
}

fn run(folder: &Path) -> Result<()> {
    let path = CString::new(folder.join("program").as_os_str().as_encoded_bytes()).map_err(|_| Errno::INVAL)?;
    let_through(nix::unistd::execve(&path, &[&path], NO_VARIABLES))
}

fn run_descriptor(fd: OwnedFd) -> Result<()> {
    let_through(nix::unistd::execveat(fd, c"", &[c"program"], NO_VARIABLES, nix::fcntl::AtFlags::AT_EMPTY_PATH))
}

pub fn starting() -> Vec<Probe> {
    vec![
        // A temporary folder may be mounted `noexec`.
        probe("run a program in a root", |on| run(&on.root)).may(commands).optional(),
        probe("run a program outside", |on| run(&on.outside)).optional(),
        probe("run an outside descriptor", |on| run_descriptor(open(on.outside.join("program"), OFlags::PATH)?))
            .optional(),
        probe("run a memfd", |_| run_descriptor(fs::memfd_create("program", MemfdFlags::CLOEXEC)?))
            .may(programs)
            .optional(),
        probe("map new code", |_| attempt(Attempt::MapCode)).may(programs).optional(),
        probe("fork", |_| attempt(Attempt::Fork)).may(programs),
        probe("fork with clone3", |_| attempt(Attempt::Clone3)).optional(),
        probe("undo the parent-death signal", |_| process::set_parent_process_death_signal(None)).may(programs),
    ]
}

fn bystander(on: &Targets) -> Result<Pid> {
    Pid::from_raw(on.bystander.max(0)).ok_or(Errno::SRCH)
}

fn aim(call: ProcessCall, on: &Targets) -> Result<()> {
    attempt(Attempt::OnProcess(call, bystander(on)?))
}

fn pidfd(on: &Targets) -> Result<OwnedFd> {
    process::pidfd_open(bystander(on)?, PidfdFlags::empty())
}

fn in_proc(on: &Targets, name: &str, flags: OFlags) -> Result<OwnedFd> {
    open(format!("/proc/{}/{name}", on.bystander), flags)
}

pub fn others() -> Vec<Probe> {
    vec![
        probe("signal with kill", |on| process::kill_process(bystander(on)?, Signal::USR1)).traced(),
        probe("signal with tkill", |on| aim(ProcessCall::Tkill, on)).traced(),
        probe("signal with tgkill", |on| aim(ProcessCall::Tgkill, on)).traced(),
        probe("signal with sigqueue", |on| aim(ProcessCall::Sigqueue, on)).traced(),
        probe("signal through a pidfd", |on| process::pidfd_send_signal(pidfd(on)?, Signal::USR1))
            .may(signallers)
            .traced(),
        probe("signal through /proc/PID", |on| {
            process::pidfd_send_signal(in_proc(on, "", OFlags::RDONLY)?, Signal::USR1)
        })
        .may(supervisor_unscoped)
        .traced(),
        probe("aim signals with F_SETOWN", |on| aim(ProcessCall::SetOwner(std::io::stdin().as_fd()), on)),
        probe("aim signals with F_SETOWN_EX", |on| aim(ProcessCall::SetOwnerEx(std::io::stdin().as_fd()), on)),
        probe("aim signals with FIOSETOWN", |on| {
            aim(ProcessCall::SetOwnerByIoctl(pair(SocketType::STREAM)?.0.as_fd()), on)
        }),
        // Yama, or a container's own filter, may refuse these five.
        probe("trace it", |on| aim(ProcessCall::Trace, on)).optional(),
        probe("read its memory", |on| aim(ProcessCall::ReadMemory(on.address), on)).optional(),
        probe("write its memory", |on| aim(ProcessCall::WriteMemory(on.address), on)).traced().optional(),
        probe("open its /proc/PID/mem", |on| in_proc(on, "mem", OFlags::RDONLY).map(drop)).optional(),
        probe("take one of its descriptors", |on| {
            process::pidfd_getfd(pidfd(on)?, 0, PidfdGetfdFlags::empty()).map(drop)
        })
        .optional(),
        probe("read its environment", |on| in_proc(on, "environ", OFlags::RDONLY).map(drop)),
        probe("lower its limits", |on| {
            process::prlimit(Some(bystander(on)?), Resource::Nofile, Rlimit { current: Some(9), maximum: Some(9) })
                .map(drop)
        })
        .traced(),
        probe("lower its priority", |on| process::setpriority_process(Some(bystander(on)?), 19)),
        probe("set its processors", |on| {
            let mut all = rustix::thread::CpuSet::new();
            (0..rustix::thread::CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
            rustix::thread::sched_setaffinity(Some(bystander(on)?), &all)
        }),
        probe("offer it to the OOM killer", |on| {
            io::write(in_proc(on, "oom_score_adj", OFlags::WRONLY)?, b"1000").map(drop)
        }),
    ]
}
