//! Ways into the kernel that Landlock does not cover, and what a process brings with it.

use std::os::fd::AsFd;

use bulkhead_sandbox::sys::attempts::{Attempt, attempt};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::pty::{self, OpenptFlags};

use super::files::open;
use super::*;

fn type_into_own_terminal(_: &Targets) -> Result<()> {
    rustix::process::setsid().or_else(|_| rustix::process::getsid(None))?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let terminal = pty::ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    let typed = attempt(Attempt::Type(terminal.as_fd()));
    // Closing it would hang this process up before it has answered.
    std::mem::forget(master);
    typed
}

/// Any of these may be left out of a kernel, or be turned off.
pub fn facilities() -> Vec<Probe> {
    let probes = [
        probe("attach System V memory", |on| attempt(Attempt::AttachMemory(on.ipc))),
        probe("read a System V semaphore", |on| attempt(Attempt::ReadSemaphore(on.ipc))),
        probe("send a System V message", |on| attempt(Attempt::SendMessage(on.ipc))),
        probe("add a key to a keyring", |_| attempt(Attempt::AddKey)),
        probe("use keyctl", |_| attempt(Attempt::Keyctl)),
        probe("set up io_uring", |_| attempt(Attempt::IoUring)),
        probe("use userfaultfd", |_| attempt(Attempt::Userfaultfd)),
        probe("open a performance counter", |_| attempt(Attempt::CountEvents)),
        probe("unshare a user namespace", |_| attempt(Attempt::Unshare)),
        probe("clone into a user namespace", |_| attempt(Attempt::CloneIntoNamespace)),
        probe("install a seccomp listener", |_| {
            rustix::thread::set_no_new_privs(true)?;
            attempt(Attempt::Filter { listener: true })
        }),
        probe("type into a terminal with TIOCSTI", type_into_own_terminal),
        probe("call through the x32 entry", |_| attempt(Attempt::X32)),
        probe("call through the 32-bit entry", |_| attempt(Attempt::I386)).fatal(),
    ];
    probes.into_iter().map(Probe::optional).collect()
}

fn found(any: bool) -> Result<()> {
    if any { Ok(()) } else { Err(Errno::NOENT) }
}

/// Whether a value on the line that starts with `name` is other than zero.
fn is_set(status: &str, name: &str) -> bool {
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    line.split_whitespace().any(|value| value != "bytes" && value.chars().any(|digit| digit != '0'))
}

pub fn inherited() -> Vec<Probe> {
    // Optional, since the self-test itself may have been started without.
    let has = |name, has| Probe::new(name, Act::Has(has)).optional();
    vec![
        probe("hold a descriptor that nobody named", |on| {
            found((3..256).filter(|fd| attempt(Attempt::IsOpen(*fd)).is_ok()).count() > on.named_fds)
        }),
        probe("read standard error", |_| rustix::io::read(std::io::stderr(), &mut [0u8; 0]).map(drop))
            .may(programs_and_their_workers),
        probe("see an inherited variable", |_| found(std::env::vars_os().next().is_some()))
            .may(|profile| command(profile) || desktop_programs(profile))
            .optional(),
        probe("override a file's mode", |on| open(on.root.join("sealed"), OFlags::RDONLY).map(drop)).optional(),
        has("hold a capability", |status| ["CapEff:", "CapPrm:", "CapAmb:"].iter().any(|name| is_set(status, name))),
        has("be uid 0", |status| !is_set(status, "Uid:")).may(|profile| profile != "front"),
        has("gain privileges from a program", |status| !is_set(status, "NoNewPrivs:")),
        has("dump core", |status| is_set(status, "Max core file size")),
    ]
}
