//! A template forks the workers of one profile. It has one thread, trusts the broker, and never
//! sees a call. When its link closes it ends all that descends from it.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use anyhow::{Context as _, Result};
use bulkhead_desktop::Confinement;
use bulkhead_exec::Commands;
use bulkhead_paths::Boundary;
use bulkhead_protocol::messages::{Order, Report, Setup, WorkerId};
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::{Filters, Profile, Ruleset, drop_privileges, reaper, sys};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, WaitOptions};

use crate::worker::{self, Context, Handler, Life};

/// Serves the broker, whose link is standard input. Each worker passes its call to `handler`.
pub fn run(handler: Handler) -> Result<()> {
    run_for(Life::Call(handler))
}

/// The same, with the product's own code for that profile.
pub fn run_profile(profile: &str) -> Result<()> {
    run_for(match profile {
        "proxy" => Life::Resident(|_, broker| bulkhead_proxy::serve(broker)),
        "mcp" => Life::Resident(bulkhead_mcp::serve),
        _ => Life::Call(crate::dispatch),
    })
}

fn run_for(life: Life) -> Result<()> {
    let broker = Link::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (setup, roots) = broker.recv::<Setup>()?;
    match Template::new(setup, roots, life) {
        Ok(mut template) => template.serve(&broker),
        // Stay, so that each call can be told why it has no worker.
        Err(error) => {
            while let Ok((_, fds)) = broker.recv::<Order>() {
                if let Some(link) = fds.into_iter().next() {
                    let _ = Link::from(link).send(&Report::Fault(format!("it could not be confined: {error:#}")), &[]);
                }
            }
        }
    }
    Ok(())
}

struct Template {
    context: &'static Context,
    life: Life,
    /// Each worker takes its copy, and closes it once it is confined.
    ruleset: Option<Ruleset>,
    seal: Filters,
    /// What a worker holds beside its two streams.
    kept: Vec<RawFd>,
    exits: SignalFd,
    /// Each with whether it is known to leave nothing behind.
    workers: HashMap<WorkerId, (Pid, bool)>,
}

impl Template {
    fn new(Setup { profile, policy }: Setup, roots: Vec<OwnedFd>, life: Life) -> Result<Template> {
        // In a session of its own it survives a signal to the client's whole group, and can clean up.
        process::setsid().context("cannot start a session")?;
        // `nohup`, and a script's `&`, have these ignored, and every command would inherit that.
        [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP, Signal::SIGTERM]
            .into_iter()
            .try_for_each(sys::stop_ignoring)?;
        process::set_child_subreaper(Some(process::getpid()))?;
        process::chdir("/")?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
        let child_exits = SigSet::from(Signal::SIGCHLD);
        child_exits.thread_set_mask()?;
        let exits = SignalFd::with_flags(&child_exits, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;

        let profile = Profile::load(&profile)?;
        let ruleset = Ruleset::new(&profile, &policy, &roots.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        let mut boundary = Boundary::new(policy, roots);
        let (commands, desktop) = match &profile.command {
            Some(command) if profile.sockets.is_empty() => {
                (Some(Commands::new(&profile, command, &mut boundary)?), None)
            }
            Some(program) => (None, Some(Confinement::new(&profile, program, boundary.policy())?)),
            None => (None, None),
        };
        let inner = commands.as_ref().and_then(Commands::ruleset).or(desktop.as_ref().map(|desktop| &desktop.ruleset));
        let rulesets = [&ruleset].into_iter().chain(inner).map(AsFd::as_fd);
        let kept = boundary.descriptors().chain(rulesets).map(|fd| fd.as_raw_fd()).collect();
        let (filters, seal) = Filters::for_template(&profile)?;
        drop_privileges(&profile, boundary.policy())?;
        worker::report_faults()?;
        // Libraries ask the processor what it can do on first use, which is slow in a virtual machine.
        bulkhead_read::rehearse();
        let context = Box::leak(Box::new(Context { profile, boundary, commands, desktop }));
        filters.install()?;
        sys::memory::release_freed();
        Ok(Template { context, life, ruleset: Some(ruleset), seal, kept, exits, workers: HashMap::new() })
    }

    fn serve(&mut self, broker: &Link) {
        loop {
            let mut ready = [PollFd::new(broker, PollFlags::IN), PollFd::new(&self.exits, PollFlags::IN)];
            let _ = poll(&mut ready, None);
            let [ordered, exited] = ready.map(|fd| !fd.revents().is_empty());
            if ordered {
                let Ok((order, fds)) = broker.recv::<Order>() else { break };
                order.end.into_iter().for_each(|(id, is_tidy)| self.end(id, is_tidy));
                if let (Some(id), Ok([link, content])) = (order.start, <[OwnedFd; 2]>::try_from(fds)) {
                    self.start(id, link.into(), content);
                }
            }
            if exited {
                let _ = self.exits.read_signal();
                self.reap();
            }
        }
        for (pid, _) in self.workers.values() {
            let _ = process::kill_process(*pid, process::Signal::KILL);
        }
        for (pid, _) in self.workers.values() {
            let _ = process::waitpid(Some(*pid), WaitOptions::empty());
        }
        reaper::end_strays(&[]);
    }

    fn start(&mut self, id: WorkerId, link: Link, content: OwnedFd) {
        let keep = [&self.kept[..], &[link.as_raw_fd(), content.as_raw_fd()]].concat();
        let mut streams = Some((link, content));
        let forked = sys::fork(&keep, || {
            let (Some((link, content)), Some(ruleset)) = (streams.take(), self.ruleset.take()) else { return 1 };
            let confined = ruleset.enforce().and_then(|()| self.seal.install());
            worker::live(self.context, self.life, confined, link, content.into())
        });
        match (forked, streams) {
            (Ok(pid), _) => drop(self.workers.insert(id, (pid, false))),
            (Err(error), Some((link, _))) => {
                drop(link.send(&Report::Fault(format!("it could not be started: {error}")), &[]))
            }
            (Err(_), None) => {}
        }
    }

    fn end(&mut self, id: WorkerId, is_tidy: bool) {
        if let Some((pid, tidy)) = self.workers.get_mut(&id) {
            let _ = process::kill_process(*pid, process::Signal::KILL);
            *tidy = is_tidy;
        }
    }

    fn reap(&mut self) {
        let mut is_untidy = false;
        while let Ok(Some((pid, _))) = process::wait(WaitOptions::NOHANG) {
            is_untidy |= self.workers.extract_if(|_, (worker, _)| *worker == pid).any(|(_, (_, is_tidy))| !is_tidy);
        }
        // The command of a supervisor that was killed has fallen to us.
        if is_untidy && self.context.profile.command.is_some() {
            reaper::end_strays(&[]);
        }
    }
}
