//! Watches a command from its start until nothing of it is left.

use std::io;
use std::time::{Duration, Instant};

use bulkhead_paths::Boundary;
use bulkhead_protocol::command::Exit;
use bulkhead_protocol::limits::{PROCESSES, TERMINATE_GRACE, THREADS};
use bulkhead_protocol::messages::{JobOrder, Report};
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::reaper;
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::child::all_threads;
use crate::ledger::Refused;
use crate::spool::Spool;
use crate::streams::Streams;
use crate::supervise::Shared;

const TICK: Duration = Duration::from_millis(100);
/// How often the broker and the spool hear of new effects. Listing them takes time.
const NOTE_EVERY: Duration = Duration::from_secs(1);
/// How long what the program leaves behind may go on, as the `tee` of `> >(tee log)` must.
const LINGER: Duration = Duration::from_millis(100);
/// From SIGTERM to SIGKILL at a time limit. git removes its lock files in less.
const TIMEOUT_GRACE: Duration = Duration::from_millis(300);

pub struct Running {
    pub boundary: &'static Boundary,
    pub broker: &'static Link,
    pub shared: Shared,
    pub exits: SignalFd,
    pub program: Pid,
    pub streams: Streams,
    pub spool: Spool,
    pub time_limit: Option<Duration>,
}

impl Running {
    /// Returns when the spool has all of the output and the notes, and the broker the effects.
    pub fn watch(&mut self) -> io::Result<Exit> {
        let start = Instant::now();
        let (mut next_tick, mut next_note, mut threads_before) = (start + TICK, start, None);
        let times_out = self.time_limit.and_then(|limit| start.checked_add(limit));
        let (mut exit, mut kill_at, mut buffer) = (None, None::<Instant>, Vec::new());
        loop {
            let wake =
                [kill_at, times_out.filter(|_| exit.is_none())].into_iter().flatten().fold(next_tick, Instant::min);
            let proxy = self.shared.lock().proxy.clone();
            let mut ready = vec![PollFd::new(&self.exits, PollFlags::IN), PollFd::new(self.broker, PollFlags::IN)];
            ready.extend(proxy.iter().map(|proxy| PollFd::new(proxy, PollFlags::IN)));
            ready.extend(self.streams.poll_fds());
            let _ = poll(&mut ready, wake.saturating_duration_since(Instant::now()).try_into().ok().as_ref());
            let [has_exits, has_order] = [0, 1].map(|index| !ready[index].revents().is_empty());
            if proxy.is_some() && !ready[2].revents().is_empty() && self.shared.lock().hear_proxy() {
                self.note(false)?;
            }
            self.streams.pump(&self.spool, &mut buffer)?;
            let now = Instant::now();
            if has_exits && let Some(own) = self.reap() {
                exit.get_or_insert(own);
                kill_at.get_or_insert(now + LINGER);
            }
            if has_order {
                let (JobOrder::Terminate, _) = self.broker.recv()?;
                ask_to_end();
                kill_at.get_or_insert(now + TERMINATE_GRACE);
            }
            if exit.is_none() && times_out.is_some_and(|at| now >= at) {
                ask_to_end();
                (exit, kill_at) = (Some(Exit::TimedOut), Some(now + TIMEOUT_GRACE));
            }
            if now >= next_tick {
                next_tick = now + TICK;
                if is_runaway(&mut threads_before) {
                    exit = Some(Exit::TooManyProcesses);
                    break;
                }
                self.streams.follow_screen_size();
                self.shared.tidy();
                if now >= next_note && self.shared.lock().ledger.is_dirty {
                    next_note = now + NOTE_EVERY;
                    self.note(false)?;
                }
            }
            if kill_at.is_some_and(|at| now >= at || !reaper::has_children()) {
                break;
            }
        }
        let exit = exit.unwrap_or(Exit::Signal(Signal::KILL.as_raw()));
        if matches!(exit, Exit::Code(_)) && reaper::has_children() {
            self.shared.lock().ledger.refuse(Refused {
                act: "leave processes running".into(),
                why: "they were ended with the command; use process_start, and keep the program in the foreground"
                    .into(),
                is_routine: false,
            });
        }
        reaper::end_strays(&[]);
        while self.streams.pump(&self.spool, &mut buffer)? {}
        self.shared.finish(self.boundary, matches!(exit, Exit::Code(_)));
        self.note(exit != Exit::Code(0))?;
        Ok(exit)
    }

    /// How the program itself ended, if it has just now.
    fn reap(&mut self) -> Option<Exit> {
        let _ = self.exits.read_signal();
        let mut own = None;
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == self.program {
                own = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
            }
            // A process that asked its parent, which we are, to trace it would wait for ever.
            if status.stopped() {
                let _ = process::kill_process(pid, Signal::KILL);
            }
        }
        own
    }

    fn note(&self, failed: bool) -> io::Result<()> {
        let ledger = &mut self.shared.lock().ledger;
        self.spool.set_notes(&ledger.refusals(failed), &ledger.changes(self.boundary))?;
        match ledger.is_dirty {
            true => self.broker.send(&Report::Effects(ledger.effects(self.boundary)), &[]),
            false => Ok(()),
        }
    }
}

fn ask_to_end() {
    for stray in reaper::strays(&[]) {
        let _ = stray.signal(Signal::TERM).and_then(|()| stray.signal(Signal::CONT));
    }
}

/// The kernel's own limit does not hold for root, and counts the user's other processes too.
/// `counted_at` is the machine's number of threads when the command's were last counted.
fn is_runaway(counted_at: &mut Option<u64>) -> bool {
    let threads = all_threads();
    if let Some(before) = counted_at.as_mut().filter(|before| threads < **before + 64) {
        *before = threads.min(*before);
        return false;
    }
    *counted_at = Some(threads);
    let own = reaper::strays(&[]);
    own.len() > PROCESSES || own.iter().map(|process| process.threads).sum::<u64>() > THREADS
}
