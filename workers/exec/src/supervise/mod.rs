//! Answers a command's trapped calls, one at a time, on a thread of its own.
//!
//! A call on a path in a root, the scratch folder or the private home is made here, on our own copy
//! of its arguments. Any other is passed back to the kernel only if Landlock covers it, so that
//! changing an argument after the check wins nothing.

mod attributes;
mod caller;
mod drafts;
mod locate;
mod looks;
mod names;
mod open;
mod ports;
mod proxy;
mod signals;
mod sockets;
mod table;
mod terminals;
mod unix;

use std::collections::HashSet;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bulkhead_paths::{Boundary, Guard, Place, Turn};
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::sys::notify::{Listener, Notification};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Stat;
use rustix::io::Errno;

use crate::Commands;
use crate::ledger::{Ledger, Refused};
use caller::Caller;

/// A file, by device and number.
type Inode = (u64, u64);

fn inode(stat: &Stat) -> Inode {
    (stat.st_dev, stat.st_ino)
}

/// What is known of one command.
#[derive(Default)]
pub struct State {
    pub ledger: Ledger,
    pub proxy: Option<Arc<Link>>,
    pub terminals: terminals::Terminals,
    /// Where a root is split, the parts that the command's own domain was granted.
    pub granted: Vec<PathBuf>,
    /// The files whose every hard link this command made, so that none lies outside.
    own_links: HashSet<Inode>,
    last_made: Option<Place>,
    drafts: Vec<drafts::Draft>,
    sockets: sockets::Sockets,
    watchers: Vec<looks::Watcher>,
}

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub fn start(
        commands: &'static Commands,
        boundary: &'static Boundary,
        listener: Result<Listener, Errno>,
    ) -> anyhow::Result<Shared> {
        let shared = Shared::default();
        match listener {
            Ok(listener) => {
                let (guard, shared) = (Guard::new(boundary)?, shared.clone());
                guard.end_turn();
                std::thread::Builder::new().spawn(move || listen(commands, boundary, &guard, &Arc::new(listener), &shared))?;
            }
            Err(errno) => shared.lock().ledger.refuse(Refused {
                act: "any change in the roots, sockets, and signals".into(),
                why: format!(
                    "commands cannot be supervised on this machine ({errno}), so they can write only $TMPDIR and $HOME; \
                     use the file tools, and have the user run `bulkhead doctor`"
                ),
                is_routine: false,
            }),
        }
        Ok(shared)
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state is not locked while it waits, so that the command's limits are still watched.
    fn in_turn<T>(&self, guard: &Guard, turn: Turn, act: impl FnOnce(&mut State) -> T) -> Option<T> {
        let taken = guard.take_turn(turn);
        let state = &mut *self.lock();
        let done = taken.map(|()| act(state)).map_err(|failure| {
            state.ledger.refuse(Refused { act: "any change".into(), why: failure.message, is_routine: false })
        });
        guard.end_turn();
        done.ok()
    }

    /// Lets go of the sockets and watches that the command has closed.
    pub fn tidy(&self) {
        let state = &mut *self.lock();
        state.sockets.release_closed();
        state.watchers.retain(looks::Watcher::is_open);
    }

    /// For when no process of the command is left. A draft of one that was killed may be half-written.
    pub fn finish(&self, boundary: &Boundary, ended_by_itself: bool) {
        let has_drafts = !self.lock().drafts.is_empty();
        if ended_by_itself
            && has_drafts
            && let Ok(guard) = Guard::new(boundary)
        {
            drafts::submit_each(boundary, &guard, self, |_| true);
        }
        let state = &mut *self.lock();
        state.drafts.clear();
        state.hear_proxy();
        state.sockets.forget_ports();
        state.ledger.settle(boundary);
    }
}

/// How a call is answered, if it goes well.
enum Verdict {
    Done,
    /// It returns this number.
    Value(i64),
    /// It has its answer already.
    Answered,
    /// It returns this descriptor.
    Lend {
        fd: OwnedFd,
        close_on_exec: bool,
        at: Option<RawFd>,
    },
    /// It may block, so another thread works out the answer.
    Slowly(Box<dyn FnOnce() -> Outcome + Send>),
    /// All that was checked is in registers, which the command cannot change.
    Continue,
}

enum Halt {
    Errno(Errno),
    /// It is none of ours. Landlock decides if it can, and otherwise the call is refused.
    Pass,
    /// Nothing is done yet. Start again in the guard's sole turn.
    NeedsSoleTurn,
}

impl From<Errno> for Halt {
    fn from(errno: Errno) -> Self {
        Halt::Errno(errno)
    }
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Self {
        Halt::Errno(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

type Outcome = Result<Verdict, Halt>;

/// One trapped call, and all that is needed to answer it.
struct Trap<'a> {
    commands: &'static Commands,
    boundary: &'static Boundary,
    guard: &'a Guard<'static>,
    shared: &'a Shared,
    state: &'a mut State,
    caller: Caller,
}

impl Trap<'_> {
    /// Notes the refusal for the result.
    fn refuse(&mut self, act: String, why: impl Into<String>) -> Halt {
        self.state.ledger.refuse(Refused { act, why: why.into(), is_routine: false });
        Errno::ACCESS.into()
    }

    fn refuse_routine(&mut self, act: String, why: impl Into<String>) -> Halt {
        self.state.ledger.refuse(Refused { act, why: why.into(), is_routine: true });
        Errno::ACCESS.into()
    }
}

fn listen(
    commands: &'static Commands,
    boundary: &'static Boundary,
    guard: &Guard<'static>,
    listener: &Arc<Listener>,
    shared: &Shared,
) {
    listener.hand_over_directly();
    loop {
        let notification = match listener.receive() {
            Ok(notification) => notification,
            // Its caller was interrupted, or else no process has the filter any more.
            Err(_) => {
                let mut ready = [PollFd::new(listener, PollFlags::IN)];
                match poll(&mut ready, None).map(|_| ready[0].revents().contains(PollFlags::HUP)) {
                    Ok(true) => return,
                    _ => continue,
                }
            }
        };
        let caller = Caller::new(listener.clone(), notification);
        drafts::submit_closed(boundary, guard, shared, &caller);
        let serve =
            |state: &mut State| Trap { commands, boundary, guard, shared, state, caller: caller.clone() }.serve();
        let in_turn = |turn| shared.in_turn(guard, turn, serve).unwrap_or(Err(Errno::ACCESS.into()));
        let first =
            if table::names_no_file(&caller.call_name()) { serve(&mut shared.lock()) } else { in_turn(Turn::Shared) };
        let outcome = if matches!(first, Err(Halt::NeedsSoleTurn)) { in_turn(Turn::Sole) } else { first };
        answer(listener, notification, commands.filters.covered.contains(&notification.number), outcome);
    }
}

fn answer(listener: &Arc<Listener>, call: Notification, is_covered: bool, outcome: Outcome) {
    let result = match outcome {
        Ok(Verdict::Done) => Ok(0),
        Ok(Verdict::Value(value)) => Ok(value),
        Ok(Verdict::Answered) => return,
        Ok(Verdict::Continue) => return listener.let_continue(call.id),
        Err(Halt::Pass) if is_covered => return listener.let_continue(call.id),
        Err(Halt::Pass | Halt::NeedsSoleTurn) => Err(Errno::PERM),
        Err(Halt::Errno(errno)) => Err(errno),
        Ok(Verdict::Lend { fd, close_on_exec, at }) => match listener.lend(call.id, fd.as_fd(), close_on_exec, at) {
            Ok(_) => return,
            Err(errno) => Err(errno),
        },
        Ok(Verdict::Slowly(work)) => {
            let listener = listener.clone();
            match std::thread::Builder::new().spawn(move || answer(&listener, call, is_covered, work())) {
                Ok(_) => return,
                Err(_) => Err(Errno::AGAIN),
            }
        }
    };
    listener.answer(call.id, result)
}
