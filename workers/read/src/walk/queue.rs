//! Shares a walk among threads. Each takes the earliest entry that waits, so few folders are open
//! at a time, and the walk ends soon after the answer is full.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::{Entry, Outcome};
use crate::rows::Rows;

const MAX_THREADS: u32 = 32;

struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Sorted by path, the first one last.
    waiting: Vec<Entry>,
    rows: Rows,
    busy: usize,
    idle: usize,
}

/// Works through `waiting` and all that lies below. The other threads start once `worth_threads`
/// says so, given the number of entries done and the next one.
pub fn run<W: FnMut(&Entry) -> Outcome>(
    waiting: Vec<Entry>,
    rows: Rows,
    worker: impl Fn() -> W + Sync,
    worth_threads: impl Fn(usize, &Entry) -> bool,
) -> Rows {
    let queue = Queue { state: Mutex::new(State { waiting, rows, busy: 0, idle: 0 }), changed: Condvar::new() };
    thread::scope(|scope| {
        let (mut work, mut done, mut alone) = (worker(), 0, true);
        queue.drain(|entry| {
            if alone && worth_threads(done, entry) && !queue.lock().waiting.is_empty() {
                alone = false;
                let cores = rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count());
                for _ in 1..cores.min(MAX_THREADS) {
                    // With fewer threads it only takes longer.
                    let _ = thread::Builder::new().spawn_scoped(scope, || queue.drain(worker()));
                }
            }
            done += 1;
            work(entry)
        });
    });
    queue.state.into_inner().unwrap_or_else(PoisonError::into_inner).rows
}

impl Queue {
    /// A panic ends the worker, so a poisoned lock is never seen.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn drain(&self, mut work: impl FnMut(&Entry) -> Outcome) {
        let mut state = self.lock();
        loop {
            match state.waiting.pop() {
                Some(entry) if state.rows.is_closed_to(&entry.path) => state.waiting.clear(),
                Some(entry) => {
                    state.busy += 1;
                    self.release(state);
                    let outcome = work(&entry);
                    // This may close its folder, which is better done outside the lock.
                    let Entry { path, level, .. } = entry;
                    drop(level);
                    state = self.lock();
                    state.busy -= 1;
                    state.take(path, outcome);
                }
                None if state.busy == 0 => return self.release(state),
                None => {
                    state.idle += 1;
                    state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                    state.idle -= 1;
                }
            }
        }
    }

    /// Unlocks, and wakes the idle threads if there is work for them, or never will be again.
    fn release(&self, state: MutexGuard<State>) {
        let wake = state.idle > 0 && (!state.waiting.is_empty() || state.busy == 0);
        drop(state);
        if wake {
            self.changed.notify_all();
        }
    }
}

impl State {
    fn take(&mut self, path: std::path::PathBuf, Outcome { rows, trouble, below, ignored }: Outcome) {
        if !below.is_empty() {
            let at = self.waiting.partition_point(|entry| entry.path > path);
            self.waiting.splice(at..at, below);
        }
        self.rows.add(&path, rows);
        self.rows.ignored += ignored;
        self.rows.troubles.extend(trouble.map(|why| (path, why)));
    }
}
