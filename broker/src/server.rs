//! The broker's one thread and its event loop.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bulkhead_protocol::command::Exit;
use bulkhead_protocol::messages::CallId;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{Capability, Tool};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use serde_json::json;

use crate::always;
use crate::audit::{Audit, Level};
use crate::calls::Calls;
use crate::children::Children;
use crate::config::{self, Options};
use crate::control::Listener;
use crate::desktop::Desk;
use crate::dirs::{self, Dirs};
use crate::externals::Externals;
use crate::front::Front;
use crate::jobs::{JobId, Jobs};
use crate::lease::Lease;
use crate::pool::Pool;
use crate::scratch::Scratch;
use crate::zone::Challenge;

/// How long a worker that has sent its reply may take to report, when the server is ending.
const LAST_REPORTS: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// For an agent: it starts locked, and has a control socket.
    Serve,
    /// For one act of the operator's own, which needs no lease.
    Operator,
}

pub struct Server {
    pub(crate) id: String,
    pub(crate) dirs: Dirs,
    pub(crate) options: Options,
    /// The path of the working directory at the start, from which the options are read.
    pub(crate) started_in: Option<std::path::PathBuf>,
    pub(crate) lease: Lease,
    pub(crate) challenge: Option<Challenge>,
    pub(crate) audit: Audit,
    pub(crate) calls: Calls,
    pub(crate) jobs: Jobs,
    pub(crate) desk: Desk,
    pub(crate) externals: Externals,
    pub(crate) pool: Pool,
    pub(crate) front: Front,
    pub(crate) children: Children,
    pub(crate) control: Option<Listener>,
    /// Why the server is about to end.
    pub(crate) stopping: Option<&'static str>,
    scratch: Option<Scratch>,
    signals: SignalFd,
    /// Wakes the loop when the lease runs out, even if the machine slept meanwhile.
    timer: OwnedFd,
    timer_set_for: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Event {
    Signal,
    Timer,
    Worker(CallId),
    Job(JobId),
    External,
    Control,
    Front,
}

impl Server {
    /// `streams` are the client's input and output. Call this before starting any thread.
    pub fn start(options: Options, mode: Mode, streams: [OwnedFd; 2]) -> Result<Server> {
        bulkhead_sandbox::landlock_abi()?;
        // The front inherits the mask, so that a signal to the whole group is handled here alone.
        let handled = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGCHLD]);
        handled.thread_block()?;
        // Otherwise children would end unseen, and their pids be reused.
        bulkhead_sandbox::sys::stop_ignoring(Signal::SIGCHLD)?;
        if mode == Mode::Serve {
            // Ctrl-Z in the client's terminal would stop the lease and the lock, but no worker.
            SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]).thread_block()?;
        }
        let signals = SignalFd::with_flags(&handled, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;

        let (id, dirs) = (dirs::random_hex(4)?, Dirs::from_env()?);
        let config = config::load(&options, &dirs, &id)?;
        let mut children = Children::new()?;
        config::make_places(&dirs, &config.policy)?;
        let control = (mode == Mode::Serve).then(|| Listener::bind(&dirs, &id)).transpose()?;
        // After the socket: once a client has its first answer, `unlock` must find this server.
        let front = Front::start(&mut children, config.policy.capabilities.clone(), streams)
            .context("cannot start the front")?;
        // Read after the socket is there: a `lock` that this misses has to find the socket.
        let is_always = config.policy.workspace().is_some_and(|workspace| always::is_set(&dirs, workspace));
        let mut server = Server {
            lease: if mode == Mode::Operator || is_always { Lease::Always } else { Lease::Locked },
            audit: Audit::new(dirs.audit_log(), Some(id.clone()), config.audit),
            pool: Pool::new(config.policy, mode == Mode::Serve)?,
            timer: time::timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?,
            timer_set_for: None,
            calls: Calls::default(),
            jobs: Jobs::default(),
            desk: Desk::default(),
            externals: Externals::new(config.launches),
            scratch: None,
            challenge: None,
            stopping: None,
            id,
            dirs,
            options,
            started_in: std::env::current_dir().ok(),
            front,
            children,
            control,
            signals,
        };
        server.make_scratch(&server.pool.policy.clone())?;
        let lock = if mode == Mode::Operator { json!({ "state": "operator" }) } else { json!(server.lock_state()) };
        let details = json!({ "version": env!("CARGO_PKG_VERSION"), "pid": std::process::id(), "lock": lock, "policy": server.pool.policy });
        server.note(Level::Info, "server started", details);
        server.warn_of_foreign_roots();
        if mode == Mode::Serve {
            server.audit.prune();
            server.warm_up();
        }
        Ok(server)
    }

    /// Gives the operator's own three streams to the next command.
    pub fn attach(&mut self, streams: [OwnedFd; 3]) {
        self.jobs.attached = Some(streams);
    }

    /// Serves until the input ends, a signal comes or the operator says stop. Returns how the last
    /// command in the foreground ended.
    pub fn run(mut self) -> Result<Option<Exit>> {
        let served = self.serve();
        self.control = None;
        let patience = Instant::now() + LAST_REPORTS;
        while !self.calls.running.is_empty() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(1));
            self.running_ids(|_| true).into_iter().for_each(|id| self.on_report(id));
        }
        self.children.end(|_| true);
        self.cancel_all();
        self.end_jobs("ended with the server");
        let reason = served.as_ref().map_or_else(|error| format!("{error:#}"), |reason| reason.to_string());
        self.note(
            if served.is_ok() { Level::Info } else { Level::Warn },
            "server stopped",
            json!({ "reason": reason }),
        );
        served.map(|_| self.jobs.last_exit)
    }

    pub(crate) fn make_scratch(&mut self, policy: &Policy) -> Result<()> {
        if policy.runs_commands() && self.scratch.is_none() {
            self.scratch = Some(Scratch::make(&policy.places)?);
        }
        Ok(())
    }

    /// Logs an event of this server's that is not a call.
    pub(crate) fn note(&mut self, level: Level, msg: &str, mut details: serde_json::Value) {
        details["root"] = json!(self.pool.policy.workspace());
        self.audit.note(level, msg, details);
    }

    /// Says now what would otherwise show only as a puzzling "permission denied", to root above all.
    fn warn_of_foreign_roots(&mut self) {
        let policy = &self.pool.policy;
        let roots =
            policy.roots.iter().filter(|_| policy.enables(Capability::Write) || policy.enables(Capability::Delete));
        for diagnosis in roots.filter_map(|root| config::foreign_root(&root.path)).collect::<Vec<_>>() {
            tracing::warn!("{diagnosis}");
            self.note(Level::Warn, "root not writable", json!({ "reason": diagnosis }));
        }
    }

    /// Has workers waiting for the most frequent call. Other profiles start on first use.
    pub(crate) fn warm_up(&mut self) {
        if let Some(tool) = Tool::named("fs_read").filter(|tool| tool.is_listed(&self.pool.policy.capabilities)) {
            // If this fails, the first call tries again and reports it.
            let _ = self.pool.prepare(tool, &mut self.children);
            self.pool.refill();
        }
    }

    fn serve(&mut self) -> Result<&'static str> {
        loop {
            let events = self.wait()?;
            self.expire_lease();
            for event in events {
                match event {
                    Event::Signal => self.on_signal()?,
                    Event::Timer => self.timer_set_for = None,
                    Event::Worker(id) => self.on_report(id),
                    Event::Job(id) => self.on_job_report(id),
                    Event::External => self.hear_externals(),
                    Event::Control => self.on_control(),
                    Event::Front => self.on_front()?,
                }
                if let Some(reason) = self.stopping {
                    return Ok(reason);
                }
            }
            self.end_overdue();
            self.start_queued();
            self.wind_down();
        }
    }

    fn wait(&mut self) -> Result<Vec<Event>> {
        let lease_ends = self.lease.deadline();
        if let Some(at) = lease_ends.filter(|at| self.timer_set_for != Some(*at)) {
            let once = Itimerspec { it_interval: Timespec::default(), it_value: at.try_into()? };
            time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once)?;
            self.timer_set_for = lease_ends;
        }
        let mut watched = vec![(Event::Signal, PollFd::new(&self.signals, PollFlags::IN))];
        watched.extend(lease_ends.map(|_| (Event::Timer, PollFd::new(&self.timer, PollFlags::IN))));
        for (id, running) in &self.calls.running {
            watched.push((Event::Worker(*id), PollFd::new(&running.worker.link, PollFlags::IN)));
        }
        watched
            .extend(self.jobs.workers().map(|(id, worker)| (Event::Job(id), PollFd::new(&worker.link, PollFlags::IN))));
        watched.extend(self.externals.links().map(|link| (Event::External, PollFd::new(link, PollFlags::IN))));
        watched.extend(self.control.iter().flat_map(Listener::poll_fds).map(|fd| (Event::Control, fd)));
        watched.push((Event::Front, self.front.poll_fd()));

        let deadlines = self.calls.running.values().filter_map(|running| running.deadline);
        let next_deadline = deadlines.chain(self.jobs.deadlines().map(|(_, at)| at)).chain(self.pool.tidy_at).min();
        let timeout = next_deadline.map(|at| at.saturating_duration_since(Instant::now()).try_into()).transpose()?;
        let (events, mut fds): (Vec<_>, Vec<_>) = watched.into_iter().unzip();
        rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
        Ok(events.into_iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty()).map(|(event, _)| event).collect())
    }

    fn on_signal(&mut self) -> Result<()> {
        match self.signals.read_signal()? {
            Some(info) if info.ssi_signo != Signal::SIGCHLD as u32 => self.stopping = Some("a signal"),
            _ => {
                for (pid, status) in self.children.reap() {
                    self.pool.template_ended(pid);
                    if pid == self.front.pid {
                        match (status.exit_status(), status.terminating_signal()) {
                            (Some(0), _) => self.stopping = Some("the input ended"),
                            (Some(code), _) => bail!("the front failed with exit code {code}"),
                            (_, signal) => bail!("the front was ended by signal {}", signal.unwrap_or_default()),
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn on_front(&mut self) -> Result<()> {
        match self.front.request() {
            Ok(Some(request)) => self.on_request(request).context("the front broke the protocol"),
            Ok(None) => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(error).context("the front broke the protocol")
            }
            // It is exiting, and its status says whether in order.
            Err(_) => {
                let mut exit = [PollFd::new(&self.signals, PollFlags::IN)];
                poll(&mut exit, Some(&Duration::from_millis(100).try_into()?))?;
                self.on_signal()?;
                self.stopping.get_or_insert("the front closed its link");
                Ok(())
            }
        }
    }
}
