//! Copies a surveyed tree: first it asks about every new path, and only then makes them.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use bulkhead_paths::Place;
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Mode, Stat, Timespec, Timestamps};

use crate::fresh::{IfPresent, Slot};
use crate::target::{Stamp, Target, check_writable};
use crate::tree::{self, Kind, Node, Which};
use crate::{Scope, attributes, counted, kind, parents};

/// Asks whether `node` may be put at `to`.
pub fn check(scope: &Scope, node: &Node, to: &Place) -> Result<(), Failure> {
    let is_folder = matches!(node.kind, Kind::Folder(_));
    match &node.kind {
        Kind::Special | Kind::Litter => return Ok(()),
        Kind::Folder(_) => scope.allowed(scope.guard.folder(to))?,
        Kind::File => scope.allowed(scope.guard.ordinary(to))?,
        Kind::Symlink(target) => scope.allowed(scope.guard.symlink(to, target))?,
    }
    let found = scope.look(to)?;
    if let Some(found) = &found {
        check_replaceable(scope, to, found, is_folder)?;
    }
    let existing = found.filter(|_| is_folder).map(|_| to.enter()).transpose().map_err(scope.failed("enter", to))?;
    node.children().iter().try_for_each(|child| {
        let place = existing.as_ref().map_or_else(|| to.below(&child.name), |folder| folder.child(&child.name));
        check(scope, child, &place.ok_or_else(|| scope.denied_in(to))?)
    })
}

/// Whether what was `found` at `to` may give way to a folder, or to something else.
pub fn check_replaceable(scope: &Scope, to: &Place, found: &Stat, by_folder: bool) -> Result<(), Failure> {
    match kind(found) {
        found if found.is_dir() != by_folder => Err(Code::Exists.because(format!(
            "{} exists, and a folder and a file never replace each other; give the full new path, or delete it first",
            scope.show(to)
        ))),
        found if found.is_file() => check_writable(scope, to),
        found if found.is_symlink() => scope.allowed(scope.guard.unlink(to)).map(drop),
        _ => Ok(()),
    }
}

pub struct Copier<'a> {
    scope: &'a Scope<'a>,
    /// The originals are to go, so the copies keep their attributes and times.
    moves: bool,
    notes: String,
    owners_lost: usize,
}

impl<'a> Copier<'a> {
    pub fn new(scope: &'a Scope, moves: bool) -> Self {
        Copier { scope, moves, notes: String::new(), owners_lost: 0 }
    }

    /// Returns the notes for the result. If it fails, the entries that it added go again.
    pub fn run(mut self, from: &Place, node: &mut Node, to: &Place, present: IfPresent) -> Result<String, Failure> {
        let scope = self.scope;
        let specials = node.count(|kind| matches!(kind, Kind::Special));
        if specials > 0 && self.moves {
            return Err(Code::Unsupported.because(format!(
                "{} would have to be copied, and is or holds a FIFO, socket or device; delete that for good first",
                scope.show(from)
            )));
        }
        if let Err(mut failure) = self.entry(from, node, to, present) {
            let _ = tree::remove(scope, to, node, Which::Made);
            if present == IfPresent::Replace && !node.children().is_empty() {
                failure.message += "\nnote: files that were overwritten before this stay so";
            }
            return Err(failure);
        }
        if specials > 0 {
            self.notes += &format!("\nnote: left out {} (FIFO, socket or device)", counted(specials, "special file"));
        }
        if self.owners_lost > 0 {
            let lost = counted(self.owners_lost, "path");
            self.notes += &format!("\nnote: the owner or group of {lost} could not be kept, and is now this user's");
        }
        Ok(self.notes)
    }

    fn entry(&mut self, from: &Place, node: &mut Node, to: &Place, present: IfPresent) -> Result<(), Failure> {
        let scope = self.scope;
        let found = if present == IfPresent::Replace { scope.look(to)? } else { None };
        let present = if found.is_some() { IfPresent::Replace } else { IfPresent::Fail };
        match &mut node.kind {
            Kind::Special | Kind::Litter => {}
            Kind::Symlink(target) => {
                let stat = from.stat().map_err(scope.failed("read", from))?;
                Slot::at(to).and_then(|slot| slot.symlink(target, present)).map_err(scope.failed("write", to))?;
                node.copied = Some((Stamp::of(&stat), found.is_none()));
            }
            Kind::File => {
                let (file, stat) = from.open_file(&scope.show(from))?;
                let is_alone = node.name.is_empty();
                if !self.moves && found.is_some_and(|found| kind(&found).is_file()) {
                    let notes = Target::open(scope, to)?.replace(|draft| draft.copy_from(&file, &stat))?;
                    self.note(&notes, is_alone);
                } else {
                    // A tree's new files are not synced one by one: no old content depends on them.
                    let syncs = is_alone || found.is_some();
                    self.file(&file, &stat, to, present, syncs).map_err(scope.failed("write", to))?;
                }
                node.copied = Some((Stamp::of(&stat), found.is_none()));
            }
            Kind::Folder(children) => {
                let source = from.open_folder().map_err(scope.failed("list", from))?;
                let stat = fs::fstat(&source).map_err(scope.failed("list", from))?;
                let made = parents::make(to, stat.st_mode & 0o777 | 0o700).map_err(scope.failed("make", to))?;
                node.copied = Some((Stamp::of(&stat), made));
                let target = to.open_folder().map_err(scope.failed("enter", to))?;
                for child in children {
                    let places = source.child(&child.name).zip(target.child(&child.name));
                    let (from, to) = places.ok_or_else(|| scope.denied_in(to))?;
                    self.entry(&from, child, &to, present)?;
                }
                self.keep(&source, &stat, &target).map_err(scope.failed("write", to))?;
            }
        }
        Ok(())
    }

    fn file(&mut self, source: &File, stat: &Stat, to: &Place, present: IfPresent, syncs: bool) -> io::Result<()> {
        let slot = Slot::at(to)?;
        let mut draft = slot.draft(Mode::from_raw_mode(if self.moves { 0o600 } else { stat.st_mode & 0o777 }))?;
        draft.copy_from(source, stat)?;
        self.keep(source, stat, &draft.file)?;
        if syncs {
            draft.file.sync_all()?;
        }
        Ok(draft.publish(self.scope.boundary, present)?)
    }

    fn keep(&mut self, old: impl AsFd, stat: &Stat, new: impl AsFd) -> io::Result<()> {
        if self.moves {
            self.owners_lost += usize::from(!attributes::carry(old, stat, &new)?);
            let last_access = Timespec { tv_sec: stat.st_atime as _, tv_nsec: stat.st_atime_nsec as _ };
            let last_modification = Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ };
            fs::futimens(new, &Timestamps { last_access, last_modification })?;
        }
        Ok(())
    }

    fn note(&mut self, notes: &str, is_alone: bool) {
        if is_alone {
            self.notes += notes;
        } else if !notes.is_empty() && self.notes.is_empty() {
            self.notes += "\nnote: overwritten files lost their set-id bits or left their other hard links behind";
        }
    }
}

/// The last step of a move by copying. `synced` is the answer of the copy's file system.
pub fn remove_originals(
    scope: &Scope,
    from: &Place,
    node: &Node,
    synced: rustix::io::Result<()>,
) -> Result<(), Failure> {
    let removed = synced.map_err(scope.failed("sync the copy of", from));
    removed.and_then(|()| tree::remove(scope, from, node, Which::Copied)).map_err(|mut failure| {
        failure.message +=
            &format!("\nnote: the copy was made, and {} is still there, whole or in part", scope.show(from));
        failure
    })
}
