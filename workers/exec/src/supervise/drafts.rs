//! Judged files. A command never holds one open for writing: it writes a draft, whose bytes are
//! read once, judged, and put in place as a fresh inode.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;

use bulkhead_paths::{Boundary, Follow, Guard, Judged, Place, Refusal, Turn};
use bulkhead_write::{IfPresent, put_fresh};
use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::caller::{Caller, open_files};
use super::locate::{Needs, protected};
use super::open::reopen;
use super::{Halt, Inode, Outcome, Shared, State, Trap, Verdict, inode};
use crate::ledger::{Change, Ledger, Refused};

/// The profile traps `close` on these numbers, and git reads such a file back right after it.
const NUMBERS: std::ops::Range<RawFd> = 1016..1024;
const MODE: u32 = 0o644;

pub(super) struct Draft {
    path: PathBuf,
    memory: File,
    inode: Inode,
}

/// One byte more than can be judged, so that the judge sees that it is too long.
fn read_bounded(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(Judged::MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What a file holds now. One that is absent holds nothing.
pub(super) fn current(place: &Place) -> Result<Vec<u8>, Refusal> {
    if place.stat().err() == Some(Errno::NOENT) {
        return Ok(Vec::new());
    }
    let bytes = place.open_file("").ok().and_then(|(file, _)| read_bounded(file).ok());
    bytes.ok_or_else(|| Refusal::Protected {
        path: place.path().into(),
        why: "git reads it, and it is not a file that can be judged".into(),
    })
}

fn put(boundary: &Boundary, place: &Place, bytes: &[u8], mode: u32, ledger: &mut Ledger) -> io::Result<()> {
    let change = if place.stat().is_ok() { Change::Altered } else { Change::Made };
    put_fresh(boundary, place, bytes, Mode::from_raw_mode(mode & 0o777), IfPresent::Replace)?;
    ledger.change(place.path(), change);
    Ok(())
}

impl Draft {
    /// The path is looked up again: the folder may have been removed or moved since it was opened.
    fn submit(&self, boundary: &Boundary, guard: &Guard, ledger: &mut Ledger) {
        if let Err(why) = self.judge_and_put(boundary, guard, ledger) {
            ledger.refuse(Refused { act: format!("write {}", boundary.show(&self.path)), why, is_routine: false });
        }
    }

    fn judge_and_put(&self, boundary: &Boundary, guard: &Guard, ledger: &mut Ledger) -> Result<(), String> {
        let Ok(place) = boundary.walk(&self.path, Follow::No, |_| None) else { return Ok(()) };
        let bytes = (&self.memory).rewind().and_then(|()| read_bounded(&self.memory)).unwrap_or_default();
        let judged = guard
            .file(&place)
            .and_then(|kind| kind.map_or(Ok(()), |kind| guard.judge(&place, kind, &current(&place)?, &bytes)));
        match judged {
            Ok(()) => put(boundary, &place, &bytes, place.stat().map_or(MODE, |stat| stat.st_mode), ledger)
                .map_err(|error| error.to_string()),
            Err(Refusal::Protected { why, .. }) => Err(protected(&why)),
            Err(Refusal::CrossesClass | Refusal::NeedsSoleTurn) => Ok(()),
        }
    }
}

/// Submits each draft that no process holds any more, counting a `close` that `caller` asks for.
pub(super) fn submit_closed(boundary: &Boundary, guard: &Guard, shared: &Shared, caller: &Caller) {
    if shared.lock().drafts.is_empty() {
        return;
    }
    let closing = (caller.call_name() == "close").then_some(caller.arguments()[0] as RawFd);
    let open = open_files(caller.process().ok().zip(closing));
    submit_each(boundary, guard, shared, |draft| !open.contains(&draft.inode));
}

/// A draft stays in the state until its turn has come, so that the command's end cannot miss it.
pub(super) fn submit_each(boundary: &Boundary, guard: &Guard, shared: &Shared, is_due: impl Fn(&Draft) -> bool) {
    let submit_next = |State { drafts, ledger, .. }: &mut State| {
        drafts.extract_if(.., |draft| is_due(draft)).take(1).for_each(|draft| draft.submit(boundary, guard, ledger))
    };
    let has_more = || shared.lock().drafts.iter().any(&is_due);
    while has_more() && shared.in_turn(guard, Turn::Sole, submit_next).is_some() {}
}

impl Trap<'_> {
    pub(super) fn lend_draft(&mut self, place: &Place, flags: OFlags) -> Outcome {
        let old = self.permit("write", place, Needs::Either, |_| current(place))?.unwrap_or_default();
        let free = NUMBERS.clone().find(|fd| self.caller.inode_of(*fd) == Err(Errno::BADF));
        let at = free.filter(|_| self.state.drafts.len() < NUMBERS.len()).ok_or(Errno::MFILE)?;
        let mut memory = File::from(fs::memfd_create("draft", MemfdFlags::CLOEXEC)?);
        memory.write_all(&old)?;
        let pinned = OwnedFd::from(memory);
        // With an offset and flags of its own.
        let fd = reopen(&pinned, flags)?;
        self.state.drafts.push(Draft {
            path: place.path().into(),
            inode: inode(&fs::fstat(&pinned)?),
            memory: pinned.into(),
        });
        Ok(Verdict::Lend { fd, close_on_exec: flags.contains(OFlags::CLOEXEC), at: Some(at) })
    }

    /// For a rename onto a judged file, which is how git writes its configuration.
    pub(super) fn submit_file(&mut self, from: &Place, to: &Place, kind: Judged) -> Result<(), Halt> {
        let mode = from.stat()?.st_mode;
        let bytes = self.permit("write", to, Needs::Either, |guard| {
            guard.check_sole_turn()?;
            // What is not a file, such as a folder that is to become `.git`, cannot be read.
            let bytes = current(from).map_err(|_| Refusal::Protected {
                path: to.path().into(),
                why: "git takes its settings from it".into(),
            })?;
            let old = current(to)?;
            let bytes = kind.completed(&old, bytes);
            guard.judge(to, kind, &old, &bytes).map(|()| bytes)
        })?;
        Ok(put(self.boundary, to, &bytes.unwrap_or_default(), mode, &mut self.state.ledger)?)
    }
}
