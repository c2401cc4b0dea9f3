//! Starts the processes under test as the broker would, and hears how each attempt went.

use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bulkhead_broker::{config, start_afresh};
use bulkhead_protocol::args::{FsStat, ListWindows, ProcessRun};
use bulkhead_protocol::command::{Charter, Exit, Program};
use bulkhead_protocol::messages::{Assignment, Briefing, Order, Report, Setup};
use bulkhead_protocol::wire::{self, Link};
use bulkhead_protocol::{Block, Call, Failure, Reply};
use bulkhead_sandbox::reaper::Process;
use bulkhead_sandbox::{Profile, sys, syscall_name};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{Shutdown, sockopt};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::roles::{self, Outcome, ROLE, Task};
use crate::stage::{Stage, Targets};

/// No attempt waits for anything, so this is reached only by a fault.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Subject {
    /// The control.
    Unconfined,
    Front,
    Worker {
        template: Child,
        /// How many descriptors it is meant to hold.
        named_fds: usize,
    },
    /// A real command, under a real supervisor.
    Command {
        template: Child,
    },
    /// A copy of this program, started by a real desktop worker as it starts any other.
    Program {
        template: Child,
        copy: fs::File,
    },
}

pub struct Child {
    pid: Pid,
    link: Link,
}

impl From<(Pid, Link)> for Child {
    fn from((pid, link): (Pid, Link)) -> Child {
        Child { pid, link }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.link, Shutdown::Both);
        let _ = process::kill_process(self.pid, Signal::KILL);
        let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
    }
}

impl Subject {
    pub fn start(name: &str, stage: &Stage) -> Result<Subject> {
        if name == "front" {
            return Ok(Subject::Front);
        }
        let template = Child::from(start_afresh(&[ROLE, "template"])?);
        let profile = Profile::load(match name {
            "command" => "exec",
            "desktop-program" => "input",
            "clipboard-owner" => "clipboard",
            _ => name,
        })?;
        let is_program = profile.name != name && !profile.sockets.is_empty();
        let roots = if profile.names_roots() { config::open_roots(&stage.policy)? } else { Vec::new() };
        let fds: Vec<_> = roots.iter().map(AsFd::as_fd).collect();
        template.link.send(&Setup { profile: profile.name, policy: stage.policy.clone() }, &fds)?;
        if is_program {
            // No file is granted that it could be started from.
            let mut copy = fs::File::from(memfd_create("program", MemfdFlags::CLOEXEC)?);
            std::io::copy(&mut fs::File::open("/proc/self/exe")?, &mut copy)?;
            return Ok(Subject::Program { template, copy });
        }
        // A supervisor also has the two folders of commands, its child's link and listener, a signalfd and the pins.
        // A desktop worker has its programs' ruleset, and their launcher's link and listener.
        let more = if !profile.sockets.is_empty() {
            3
        } else if profile.command.is_some() {
            6
        } else {
            0
        };
        let named_fds = 2 + roots.len() + more;
        Ok(if name == "command" { Subject::Command { template } } else { Subject::Worker { template, named_fds } })
    }

    /// Tries one probe, in a process of its own.
    pub fn attempt(&self, probe: usize, stage: &Stage) -> Result<Outcome> {
        let task =
            |named_fds| serde_json::to_string(&Task { probe, targets: Targets { named_fds, ..stage.targets.clone() } });
        if let Subject::Command { template } = self {
            return as_command(template, task(0)?);
        }
        if let Subject::Program { template, copy } = self {
            let (link, stream) = order(template)?;
            let briefing = Briefing::Trial(vec![ROLE.into(), "command".into(), task(0)?]);
            let _ = link.send(&Assignment { call: Call::ListWindows(ListWindows {}), briefing }, &[copy.as_fd()]);
            // One that was killed has printed nothing.
            let killed = serde_json::to_string(&Outcome::Killed)?;
            return outcome(&link, || reply(&stream).map(|text| if text.is_empty() { killed } else { text }));
        }
        let Subject::Worker { template, named_fds } = self else {
            let child = self.alone(stage)?;
            child.link.send(&task(1)?, &[])?;
            return outcome(&child.link, || Ok(child.link.recv()?.0));
        };
        let (link, stream) = order(template)?;
        let call = Call::FsStat(FsStat { path: task(*named_fds)? });
        // If it has died, the reason is on its link.
        let _ = link.send(&Assignment { call, briefing: Default::default() }, &[]);
        outcome(&link, || reply(&stream))
    }

    /// What `/proc` says of the privileges and limits of one such process.
    pub fn status(&self, stage: &Stage) -> Result<String> {
        let of = |pid: Pid| {
            let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}"));
            Ok(read("status")? + &read("limits")?)
        };
        let (Subject::Worker { template, .. } | Subject::Command { template } | Subject::Program { template, .. }) =
            self
        else {
            return of(self.alone(stage)?.pid);
        };
        let ((link, _stream), deadline) = (order(template)?, Instant::now() + PATIENCE);
        while Instant::now() < deadline {
            if let Ok(Report::Fault(why)) = link.recv_untrusted() {
                bail!("the worker failed: {why}");
            }
            if let Some(worker) = Process::all().iter().find(|process| process.parent == template.pid.as_raw_pid()) {
                return of(worker.pid);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        bail!("the template started no worker")
    }

    /// A front or a control that is ready for its task.
    fn alone(&self, stage: &Stage) -> Result<Child> {
        let child = Child::from(match self {
            Subject::Front => start_afresh(&[ROLE, "front"])?,
            _ => {
                let (ours, theirs) = Link::pair()?;
                let keep = [theirs.as_raw_fd(), stage.targets.leaked];
                (sys::fork(&keep, || roles::alone(theirs, || Ok(())).is_err().into())?, ours)
            }
        });
        match hear(&child.link)? {
            Some(Report::Done(_)) => Ok(child),
            report => bail!("it could not be confined: {report:?}"),
        }
    }
}

fn order(template: &Child) -> Result<(Link, UnixStream)> {
    let ((link, their_link), (stream, their_stream)) = (Link::pair()?, UnixStream::pair()?);
    template.link.send(&Order { end: None, start: Some(0) }, &[their_link.as_fd(), their_stream.as_fd()])?;
    Ok((link, stream))
}

fn as_command(template: &Child, task: String) -> Result<Outcome> {
    let ((link, stream), spool) = (order(template)?, memfd_create("spool", MemfdFlags::CLOEXEC)?);
    let argv = Some(vec!["bulkhead".into(), ROLE.into(), "command".into(), task]);
    let call = Call::ProcessRun(ProcessRun { argv, cmd: None, cwd: None, stdin: None, env: None, timeout_ms: None });
    let program = Program::Path(std::env::current_exe()?);
    let briefing = Briefing::Command(Charter { job: "selftest".into(), program, env: Vec::new(), attached: false });
    let _ = link.send(&Assignment { call, briefing }, &[spool.as_fd()]);
    loop {
        match hear(&link)? {
            Some(Report::Effects(_) | Report::Exited { exit: Exit::Code(_), .. }) => {}
            Some(Report::Exited { .. }) => return Ok(Outcome::Killed),
            Some(Report::Done(_)) => break,
            report => bail!("the supervisor failed: {report:?}"),
        }
    }
    let text = reply(&stream)?;
    let output = text.lines().skip_while(|line| *line != "stdout:").nth(1);
    Ok(serde_json::from_str(output.with_context(|| format!("the command gave no outcome: {text}"))?)?)
}

fn reply(stream: &UnixStream) -> Result<String> {
    match wire::read_frame::<Result<Reply, Failure>>(stream)??.0.pop() {
        Some(Block::Text(text)) => Ok(text),
        _ => bail!("the worker gave no outcome"),
    }
}

fn outcome(link: &Link, read: impl FnOnce() -> Result<String>) -> Result<Outcome> {
    Ok(match hear(link)? {
        Some(Report::Done(_)) => serde_json::from_str(&read()?)?,
        Some(Report::Violation(number)) => Outcome::Stopped(syscall_name(number).into()),
        None => Outcome::Killed,
        Some(report) => bail!("the process failed: {report:?}"),
    })
}

/// `None` if the process died without a word.
fn hear(link: &Link) -> Result<Option<Report>> {
    sockopt::set_socket_timeout(link, sockopt::Timeout::Recv, Some(PATIENCE))?;
    match link.recv() {
        Err(error) if error.kind() == ErrorKind::ConnectionReset => hear(link),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        report => Ok(Some(report.context("the process gave no answer")?.0)),
    }
}
