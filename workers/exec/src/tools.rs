//! `process_run` and `process_start`.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::args::CommandLine;
use bulkhead_protocol::command::{Charter, Exit};
use bulkhead_protocol::limits::{RESULT_BYTES, RUN_MAX_MS, RUN_MS};
use bulkhead_protocol::messages::Report;
use bulkhead_protocol::wire::Link;
use bulkhead_protocol::{Call, Code, Failure, Reply};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::child::{Child, Launch};
use crate::home::Home;
use crate::output::{self, FRAMING_BYTES, STREAMS};
use crate::running::Running;
use crate::spool::Spool;
use crate::streams::{Stdio, Streams};
use crate::supervise::Shared;
use crate::{Commands, environment, program, siblings};

const PERMISSION_HINT: &str = "[A command can read only the roots, the system's folders and known toolchains; \
    the user can add more to `exec.read`.]\n";

/// What a worker still has to do when it has replied.
pub type Afterwards = Box<dyn FnOnce() -> std::io::Result<()>>;

/// A worker that is ready for a command: its child is forked and filtered, and is being listened to.
pub struct Supervisor {
    commands: &'static Commands,
    pub(crate) boundary: &'static Boundary,
    broker: &'static Link,
    child: Child,
    pub(crate) shared: Shared,
    exits: SignalFd,
}

fn failed(step: &'static str) -> impl Fn(std::io::Error) -> Failure {
    move |error| Failure::io(step, "the command", error)
}

impl Supervisor {
    pub fn new(
        commands: &'static Commands,
        boundary: &'static Boundary,
        broker: &'static Link,
    ) -> anyhow::Result<Supervisor> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let child_exits = SigSet::from(Signal::SIGCHLD);
        child_exits.thread_block()?;
        let exits = SignalFd::with_flags(&child_exits, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let (child, listener) = Child::fork(&commands.filters)?;
        commands.filters.supervisor.install()?;
        Ok(Supervisor {
            shared: Shared::start(commands, boundary, listener)?,
            commands,
            boundary,
            broker,
            child,
            exits,
        })
    }

    /// `fds` are those that come with the charter.
    pub fn serve(
        self,
        mut call: Call,
        charter: Charter,
        fds: Vec<OwnedFd>,
        afterwards: &mut Option<Afterwards>,
    ) -> Result<Reply, Failure> {
        let mut fds = self.without_proxy(fds).into_iter();
        let spool =
            Spool(fds.next().ok_or_else(|| Code::IoError.because("the command came without its spool"))?.into());
        let text = call.arguments_mut().contents().pop().map(|content| std::mem::take(&mut content.0));
        let job = charter.job.clone();
        let line = call.arguments().command().ok_or_else(|| Code::Unsupported.because("this call has no command"))?;
        match &call {
            Call::ProcessStart(args) => {
                let streams = if args.pty == Some(true) { Streams::terminal } else { Streams::pipes };
                let streams = streams(text, fds.next()).map_err(failed("connect"))?;
                let mut running = self.launch(line, charter, streams, spool, args.timeout_ms)?;
                let watch = move || {
                    running.watch().and_then(|exit| running.broker.send(&Report::Exited { exit, keep: true }, &[]))
                };
                *afterwards = Some(Box::new(watch));
                Ok(format!("id: {job}\nrunning; process_read_output shows its output").into())
            }
            Call::ProcessRun(args) => {
                let limit = args.timeout_ms.unwrap_or(RUN_MS);
                if !(1..=RUN_MAX_MS).contains(&limit) {
                    let message = format!("`timeout_ms` is from 1 to {RUN_MAX_MS}; for longer work use process_start");
                    return Err(if limit == 0 { Code::InvalidArguments } else { Code::TooLarge }.because(message));
                }
                let (streams, limit) = match Stdio::try_from(fds.collect::<Vec<_>>()) {
                    Ok(operators) => (Streams::attached(operators), None),
                    Err(_) => (Streams::pipes(text, None), Some(limit)),
                };
                let is_attached = charter.attached;
                let mut running = self.launch(line, charter, streams.map_err(failed("connect"))?, spool, limit)?;
                let exit = running.watch().map_err(failed("watch"))?;
                let (text, keep) = match is_attached {
                    true => running.spool.notes().map(|(refusals, _)| (refusals, false)),
                    false => describe(&running.spool, exit, &job),
                }
                .map_err(failed("read the output of"))?;
                running.broker.send(&Report::Exited { exit, keep }, &[]).map_err(failed("report on"))?;
                if exit == Exit::TimedOut {
                    let limit = limit.unwrap_or_default();
                    let next = "raise `timeout_ms`, or use process_start for long work";
                    return Err(
                        Code::Timeout.because(format!("the command was ended after {limit} ms; {next}\n{text}"))
                    );
                }
                Ok(text.into())
            }
            _ => Err(Code::Unsupported.because(format!("{} starts no command", call.tool().name))),
        }
    }

    pub(crate) fn without_proxy(&self, mut fds: Vec<OwnedFd>) -> Vec<OwnedFd> {
        self.shared.lock().use_proxy(fds.pop_if(|_| !self.boundary.policy().network.allow.is_empty()));
        fds
    }

    pub(crate) fn launch(
        self,
        line: CommandLine,
        charter: Charter,
        (streams, stdio): (Streams, Stdio),
        spool: Spool,
        limit: Option<u64>,
    ) -> Result<Running, Failure> {
        let Supervisor { commands, boundary, broker, child, shared, exits } = self;
        let home = Home { boundary, shared: &commands.shared };
        let argv: Vec<String> = line.words()?.into_iter().map(String::from).collect();
        let place = match boundary.policy().server() {
            Some(_) => home.top().map_err(|error| Failure::io("enter", "its home", error))?,
            None => boundary.resolve(line.cwd.unwrap_or("."), Follow::Yes)?,
        };
        let cwd = place.enter().map_err(|error| Failure::io("enter `cwd`", &boundary.show(place.path()), error))?;
        let env = environment::build(&commands.profile.environment, boundary.policy(), charter.env, line.env)?;
        let program = program::find(boundary, &charter.program, &argv[0], cwd.path())?;
        home.prepare().map_err(failed("prepare a home for"))?;
        if streams.is_terminal {
            shared.lock().terminals.adopt(&stdio[0]);
        }

        let unconfinable = |error: anyhow::Error| {
            Code::IoError.because(format!("the command could not be confined, and did not run: {error:#}"))
        };
        let built;
        let ruleset = match &commands.ruleset {
            Some(prebuilt) => prebuilt,
            None => {
                let granted = siblings::list(boundary);
                built = commands.plan.build(siblings::open(&granted)).map_err(unconfinable)?;
                shared.lock().granted = siblings::paths(&granted);
                &built
            }
        };
        let launch =
            Launch { program: program.as_os_str().as_bytes().into(), argv, env, terminal: streams.is_terminal };
        child
            .launch(&launch, ruleset, cwd.as_fd(), &stdio)
            .map_err(unconfinable)?
            .map_err(|errno| program::cannot_start(&program, errno))?;
        Ok(Running {
            boundary,
            broker,
            shared,
            exits,
            program: child.pid,
            streams,
            spool,
            time_limit: limit.map(Duration::from_millis),
        })
    }
}

/// The result of a command that has ended, and whether it leaves output out.
fn describe(spool: &Spool, exit: Exit, job: &str) -> std::io::Result<(String, bool)> {
    let (refusals, changes) = spool.notes()?;
    let kept = [spool.ends(STREAMS[0], RESULT_BYTES)?, spool.ends(STREAMS[1], RESULT_BYTES)?];
    let budget = RESULT_BYTES.saturating_sub(refusals.len() + changes.len() + FRAMING_BYTES);
    let budgets = output::share(budget, kept.each_ref().map(|kept| kept.total));
    let (mut text, mut is_shortened) = (format!("{refusals}{exit}\n"), false);
    for (stream, (kept, budget)) in STREAMS.into_iter().zip(kept.iter().zip(budgets)) {
        let (shown, is_cut) = output::both_ends(kept, budget);
        text.push_str(&output::section(stream, &shown));
        is_shortened |= is_cut;
    }
    if is_shortened {
        text.push_str(&format!("id: {job}\n[shortened; process_read_output with this id and an offset gives more]\n"));
    }
    // Landlock refuses reads by itself, and tells the supervisor nothing.
    if exit != Exit::Code(0) && refusals.is_empty() && text.contains("Permission denied") {
        text.push_str(PERMISSION_HINT);
    }
    Ok((text + &changes, is_shortened))
}
