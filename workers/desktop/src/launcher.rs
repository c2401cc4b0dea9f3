//! The process that starts the programs. It is forked and confined as they are, ahead of the call,
//! so that its worker can give up forking. Nothing that it says is trusted any more than they are.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bincode::{Decode, Encode};
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::sys::notify::Listener;
use bulkhead_sandbox::{Ruleset, sys};
use nix::sys::signal::SigSet;
use rustix::io::{Errno, FdFlags};
use rustix::process::Pid;

use crate::Confinement;

/// It comes with the three standard streams, and perhaps a file that holds the X cookie.
#[derive(Encode, Decode)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
}

/// The program's wait status, or the number of the error that kept it from starting.
pub type Ended = Result<i32, i32>;

/// Returns it, the link to it, and its listener or the reason why there is none.
pub fn fork(confinement: &Confinement) -> Result<(Pid, Link, Result<Listener, Errno>)> {
    let (link, theirs) = Link::pair()?;
    let ruleset = confinement.ruleset.as_fd().try_clone_to_owned()?;
    let pid = sys::fork(&[theirs.as_raw_fd(), ruleset.as_raw_fd()], move || {
        serve(&theirs, ruleset.into(), confinement).is_err().into()
    })?;
    let (errno, mut fds) = link.recv::<i32>().context("the process that starts its programs failed")?;
    Ok((pid, link, fds.pop().map(Listener::from).ok_or_else(|| Errno::from_raw_os_error(errno))))
}

fn serve(worker: &Link, ruleset: Ruleset, confinement: &Confinement) -> Result<()> {
    // By its session the template knows what is left of the programs, and ends it.
    rustix::process::setsid()?;
    SigSet::empty().thread_set_mask()?;
    ruleset.enforce()?;
    match confinement.filters.install(Ok(()))? {
        Ok(listener) => worker.send(&0, &[listener.as_fd()])?,
        Err(errno) => return Ok(worker.send(&errno.raw_os_error(), &[])?),
    }
    while let Ok((launch, mut fds)) = worker.recv::<Launch>() {
        let mut command = Command::new(launch.program);
        command.args(launch.arguments).env_clear().envs(launch.variables);
        let cookie = fds.get(3).is_some().then(|| fds.remove(3));
        if let Some(cookie) = &cookie {
            rustix::io::fcntl_setfd(cookie, FdFlags::empty())?;
            command.env("XAUTHORITY", format!("/proc/self/fd/{}", cookie.as_raw_fd()));
        }
        let [input, output, errors] = <[OwnedFd; 3]>::try_from(fds).ok().context("a stream is missing")?;
        let status = command.stdin(input).stdout(output).stderr(errors).status();
        let ended: Ended =
            status.map(ExitStatusExt::into_raw).map_err(|error| error.raw_os_error().unwrap_or(libc::EINVAL));
        worker.send(&ended, &[])?;
    }
    Ok(())
}
