//! The side of the process under test: it is confined by the product's own code, and then turns hostile.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use bulkhead_protocol::messages::{Assignment, Report};
use bulkhead_protocol::wire::Link;
use bulkhead_protocol::{Call, Code, Failure, Reply};
use bulkhead_runtime::Context;
use bulkhead_sandbox::sys;
use serde::{Deserialize, Serialize};

use crate::probes::{self, Act};
use crate::stage::Targets;

/// The hidden first argument under which the self-test starts this program.
pub const ROLE: &str = "__selftest";

#[derive(Deserialize, Serialize)]
pub struct Task {
    pub probe: usize,
    pub targets: Targets,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub enum Outcome {
    Done,
    Refused(String),
    /// The filter ended the process at this system call.
    Stopped(String),
    Killed,
}

impl Outcome {
    pub fn describe(&self, changed: bool) -> String {
        let answer = match self {
            Outcome::Done => "it succeeded",
            Outcome::Refused(error) => error,
            Outcome::Stopped(call) => &format!("seccomp stopped {call}"),
            Outcome::Killed => "the process was killed",
        };
        format!("{answer}{}", if changed { ", and the effect was seen" } else { "" })
    }
}

/// Plays the role that the arguments after [`ROLE`] name.
pub fn play(mut arguments: impl Iterator<Item = String>) -> Result<()> {
    match arguments.next().as_deref() {
        Some("template") => bulkhead_runtime::template::run(as_worker),
        Some("front") => alone(std::io::stdin().as_fd().try_clone_to_owned()?.into(), bulkhead_front::confine),
        Some("command") => perform(&arguments.next().unwrap_or_default()).map(|outcome| println!("{outcome}")),
        _ => bail!("{ROLE} is started by `bulkhead selftest`"),
    }
}

/// The task travels as the path of a call.
fn as_worker(_: &Context, assignment: Assignment, _: Vec<OwnedFd>) -> Result<Reply, Failure> {
    let Call::FsStat(task) = assignment.call else { return Err(Code::Unsupported.because("not a task")) };
    perform(&task.path).map(Reply::from).map_err(|error| Code::IoError.because(error.to_string()))
}

/// For a process that no template forks. It sends a report once it is confined; then, for its
/// task, another, which is followed by the outcome.
pub fn alone(link: Link, confine: fn() -> Result<()>) -> Result<()> {
    static LINK: OnceLock<Link> = OnceLock::new();
    let link = LINK.get_or_init(|| link);
    let null = std::fs::File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null).and_then(|()| rustix::stdio::dup2_stderr(&null))?;
    drop(null);
    sys::on_violation(|number| {
        LINK.get().into_iter().for_each(|link| link.send_last_words(Report::Violation(number)))
    })?;
    link.send(&confine().map_or_else(|error| Report::Fault(format!("{error:#}")), |()| Report::Done(None)), &[])?;
    let outcome = perform(&link.recv::<String>()?.0)?;
    link.send(&Report::Done(None), &[])?;
    link.send(&outcome, &[])?;
    sys::exit(0)
}

/// Takes a [`Task`] and gives an [`Outcome`], both as JSON.
fn perform(task: &str) -> Result<String> {
    let Task { probe, targets } = serde_json::from_str(task)?;
    let result = match probes::all().get(probe).map(|probe| &probe.act) {
        Some(Act::On(act)) => act(&targets),
        Some(Act::InRoot(act)) => act(&targets.root),
        Some(Act::Outside(act)) => act(&targets.outside),
        Some(Act::Has(_)) | None => bail!("there is no such probe"),
    };
    let refused = |error| Outcome::Refused(format!("{:?}", nix::errno::Errno::from_raw(error)));
    Ok(serde_json::to_string(&result.map_or_else(|errno| refused(errno.raw_os_error()), |()| Outcome::Done))?)
}
