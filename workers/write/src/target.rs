//! An existing file on its way to being replaced: locked, read, and swapped for a new inode that
//! differs from it only in content.

use std::fs::File;
use std::io;

use bulkhead_paths::Place;
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Access, AtFlags, Mode, Stat};
use rustix::io::Errno;

use crate::fresh::{Draft, IfPresent, Slot};
use crate::{Scope, attributes, counted};

/// Tells whether a file is still as it was seen.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp([i64; 4]);

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "their types differ between targets")]
    pub fn of(stat: &Stat) -> Stamp {
        Stamp([stat.st_ino as i64, stat.st_size as i64, stat.st_mtime as i64, stat.st_mtime_nsec as i64])
    }
}

pub struct Target<'a> {
    scope: &'a Scope<'a>,
    place: &'a Place,
    slot: Slot<'a>,
    pub file: File,
    pub stat: Stat,
}

/// A rename needs only the folder to be writable, and would pass over the file's own mode.
pub fn check_writable(scope: &Scope, place: &Place) -> Result<(), Failure> {
    match place.at().and_then(|(folder, name)| fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty())) {
        Err(Errno::ACCESS) => Err(Code::IoError
            .because(format!("{} is read-only; if it is meant to change, make it writable first", scope.show(place)))),
        answer => answer.map_err(scope.failed("write", place)),
    }
}

impl<'a> Target<'a> {
    pub fn open(scope: &'a Scope, place: &'a Place) -> Result<Self, Failure> {
        let slot = Slot::at(place).map_err(scope.failed("read", place))?;
        slot.lock().map_err(scope.failed("write", place))?;
        let (file, stat) = place.open_file(&scope.show(place))?;
        check_writable(scope, place)?;
        Ok(Target { scope, place, slot, file, stat })
    }

    /// Gives up the lock, but leaves the old inode open until the worker exits. The last close
    /// frees its blocks, which can take as long as the write, and the answer need not wait for it.
    pub fn finish(self) {
        std::mem::forget(self.file);
    }

    /// Returns the notes for the result, each on a line of its own.
    pub fn replace(&self, fill: impl FnOnce(&mut Draft) -> io::Result<()>) -> Result<String, Failure> {
        let (scope, place) = (self.scope, self.place);
        let prepare = || {
            let mut draft = self.slot.draft(Mode::RUSR | Mode::WUSR)?;
            fill(&mut draft)?;
            let owner_kept = attributes::carry(&self.file, &self.stat, &draft.file)?;
            draft.file.sync_all()?;
            io::Result::Ok((draft, owner_kept))
        };
        let (draft, owner_kept) = prepare().map_err(scope.failed("write", place))?;
        if !owner_kept {
            return Err(Code::IoError.because(format!(
                "{} belongs to another user or group ({}:{}), which a replacement cannot keep; \
                 ask the user to change its owner, or delete it and write it anew",
                scope.show(place),
                self.stat.st_uid,
                self.stat.st_gid
            )));
        }
        // An editor does not take our lock.
        if scope.look(place)?.is_none_or(|now| Stamp::of(&now) != Stamp::of(&self.stat)) {
            let shown = scope.show(place);
            return Err(Code::Busy.because(format!("another program changed {shown} meanwhile; read it and try again")));
        }
        draft.publish(scope.boundary, IfPresent::Replace).map_err(scope.failed("write", place))?;
        let mut notes = String::new();
        if self.stat.st_nlink > 1 {
            let links = counted(self.stat.st_nlink as usize - 1, "other hard link");
            notes += &format!("\nnote: {links} to this file kept the old content");
        }
        if attributes::is_set_id(&self.stat) {
            notes += "\nnote: the set-user-id and set-group-id bits were cleared";
        }
        Ok(notes)
    }
}
