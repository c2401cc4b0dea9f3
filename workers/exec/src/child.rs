//! The process that becomes the command. It is forked and filtered ahead of the call, and enters
//! its Landlock domain just before it runs the program.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use bincode::{Decode, Encode};
use bulkhead_protocol::limits::THREADS;
use bulkhead_protocol::wire::{self, Link};
use bulkhead_sandbox::sys::notify::{Listener, read_memory};
use bulkhead_sandbox::{CommandFilters, Ruleset, sys};
use nix::sys::signal::SigSet;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Rlimit};

/// Below the server's own processes, so that no number of busy ones can keep a lock waiting.
const NICENESS: i32 = 10;

#[derive(Encode, Decode)]
pub struct Launch {
    pub program: Vec<u8>,
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Its standard input is to be its controlling terminal.
    pub terminal: bool,
}

pub struct Child {
    pub pid: Pid,
    link: Link,
}

impl Child {
    /// Also returns its listener, or the reason why it has none and is confined without.
    pub fn fork(filters: &CommandFilters) -> Result<(Child, Result<Listener, Errno>)> {
        let (link, theirs) = Link::pair()?;
        let pid = sys::fork(&[theirs.as_raw_fd()], || {
            let Err(error) = become_command(&theirs, filters) else { return 0 };
            let _ = theirs.send(&Err::<i32, _>(format!("{error:#}")), &[]);
            127
        })?;
        drop(theirs);
        // Yama, for one, can keep a parent from reading its child's memory.
        let readable = read_memory(pid.as_raw_pid(), std::ptr::from_ref(&link) as u64, &mut [0]);
        link.send(&readable.err().map(Errno::raw_os_error), &[])?;
        let (errno, mut fds) = link.recv::<Result<i32, String>>()?;
        let errno = errno.map_err(|why| anyhow!(why))?;
        Ok((Child { pid, link }, fds.pop().map(Listener::from).ok_or_else(|| Errno::from_raw_os_error(errno))))
    }

    /// Returns once the program runs. The inner error is the kernel's reason why it does not.
    pub fn launch(
        &self,
        launch: &Launch,
        ruleset: &Ruleset,
        cwd: BorrowedFd,
        stdio: &[OwnedFd; 3],
    ) -> Result<Result<(), Errno>> {
        // Arguments and environment together may be more than one message holds.
        let mut words = std::fs::File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
        wire::write_frame(&words, launch)?;
        io::Seek::rewind(&mut words)?;
        let [input, output, errors] = stdio.each_ref().map(AsFd::as_fd);
        self.link.send(&0u8, &[words.as_fd(), ruleset.as_fd(), cwd, input, output, errors])?;
        match self.link.recv::<Result<i32, String>>() {
            Ok((errno, _)) => Ok(Err(Errno::from_raw_os_error(errno.map_err(|why| anyhow!(why))?))),
            // The link closes on exec.
            Err(_) => Ok(Ok(())),
        }
    }
}

fn become_command(supervisor: &Link, filters: &CommandFilters) -> Result<()> {
    process::setsid()?;
    SigSet::empty().thread_set_mask()?;
    process::setpriority_process(None, process::getpriority_process(None)?.max(NICENESS))?;
    // The limit counts all of the user's threads, so it is set above what the machine has now.
    let most = process::getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX).min(all_threads() + THREADS);
    process::setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })?;

    let (unreadable, _) = supervisor.recv::<Option<i32>>()?;
    match filters.install(unreadable.map(Errno::from_raw_os_error).map_or(Ok(()), Err))? {
        Ok(listener) => supervisor.send(&Ok::<_, String>(0), &[listener.as_fd()])?,
        Err(errno) => supervisor.send(&Ok::<_, String>(errno.raw_os_error()), &[])?,
    }

    let (_, fds) = supervisor.recv::<u8>()?;
    let [words, ruleset, cwd, input, output, errors] =
        <[OwnedFd; 6]>::try_from(fds).ok().context("a descriptor is missing")?;
    let launch: Launch = wire::read_frame(std::fs::File::from(words))?;
    Ruleset::from(ruleset).enforce()?;
    process::fchdir(cwd)?;
    if launch.terminal {
        process::ioctl_tiocsctty(&input)?;
    }
    let mut command = Command::new(OsString::from_vec(launch.program));
    command.arg0(&launch.argv[0]).args(&launch.argv[1..]).env_clear().envs(launch.env);
    let error = command.stdin(input).stdout(output).stderr(errors).exec();
    Ok(supervisor.send(&Ok::<_, String>(error.raw_os_error().unwrap_or(libc::EINVAL)), &[])?)
}

/// How many threads the whole machine has. It is far cheaper than a look at each process.
pub fn all_threads() -> u64 {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split(['/', ' ']).nth(4).and_then(|count| count.parse().ok()).unwrap_or(0)
}
