//! Adds an entry to the user's home Trash, as the freedesktop.org specification lays it out.
//!
//! The worker may only add names there. So what it must write, it puts together in a staging
//! folder of its own inside the Trash, and then moves into place.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use bulkhead_paths::{Boundary, Folder, Follow, Place};
use bulkhead_protocol::text::quote;
use bulkhead_protocol::{Code, Failure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rustix::fs::{self, AtFlags, Mode, OFlags, StatxFlags};
use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::copy::{self, Copier};
use crate::fresh::{self, IfPresent, Slot};
use crate::tree::{self, Node, Purpose, Which};
use crate::{Scope, parents};

/// The `delete` profile names it too.
const STAGING: &str = ".bulkhead-staging";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// This leaves room for a suffix and `.trashinfo` in a name of 255 bytes.
const NAME_BYTES: usize = 200;

pub struct Trash<'a> {
    scope: &'a Scope<'a>,
    files: Folder,
    info: Folder,
    staging: Folder,
}

impl<'a> Trash<'a> {
    pub fn open(scope: &'a Scope) -> Result<Self, Failure> {
        let path = &scope.boundary.policy().places.trash;
        let open = || {
            let mut beside = Boundary::new(Default::default(), Vec::new());
            beside.annex(path.clone(), fs::openat(fs::CWD, path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?);
            let place = |name| beside.walk(&path.join(name), Follow::No, |_| None).map_err(|_| Errno::NOENT);
            // Emptying the Trash by hand often takes these two away.
            let folder = |name| place(name).and_then(|place| parents::make(&place, 0o700).and_then(|_| place.enter()));
            Ok(Trash { scope, staging: place(STAGING)?.open_folder()?, files: folder("files")?, info: folder("info")? })
        };
        open().map_err(|errno: Errno| {
            Code::IoError.because(format!(
                "cannot use the Trash at {}: {errno}; nothing was deleted. Ask the user to check that folder \
                 and run `bulkhead reload`, or set permanent to delete for good",
                quote(path)
            ))
        })
    }

    /// Returns the notes for the result.
    pub fn take(&self, place: &Place, now: &str) -> Result<String, Failure> {
        let scope = self.scope;
        let (failed, io_failed) = (scope.failed::<Errno>("trash", place), scope.failed::<io::Error>("trash", place));
        let mut name = None;
        // A folder on the way to a denied or protected path could gain that entry after the survey.
        let is_movable = scope.guard.rename(place, place).is_ok();
        if is_movable && self.is_reached_by_rename(place).map_err(&failed)? {
            let name = name.insert(self.announce(place, now).map_err(&io_failed)?);
            match self.receive(place, name) {
                Err(Errno::XDEV) => {}
                moved => return moved.map(|()| String::new()).map_err(&failed),
            }
        }

        let mut node = tree::survey(scope, place, Purpose::Remove)?;
        let desk = self.staging.child("copy").ok_or_else(|| failed(Errno::INVAL))?;
        parents::make(&desk, 0o700).map_err(&failed)?;
        let _turn = fresh::lock_folder(&self.staging, "copy".as_ref()).map_err(&failed)?;
        let copy = desk.enter().ok().and_then(|desk| desk.child("entry")).ok_or_else(|| failed(Errno::NOENT))?;
        self.clear(&copy)?;
        let notes = Copier::new(scope, true).run(place, &mut node, &copy, IfPresent::Fail).map_err(|mut failure| {
            failure.message += "\nnote: this was the copy into the Trash; nothing was deleted";
            failure
        })?;
        let name = name.map_or_else(|| self.announce(place, now), Ok);
        name.and_then(|name| Ok(self.receive(&copy, &name)?))
            .map_err(&io_failed)
            .inspect_err(|_| drop(self.clear(&copy)))?;
        copy::remove_originals(scope, place, &node, fs::syncfs(&self.staging))?;
        Ok(notes)
    }

    /// A `.trashinfo` cannot be taken back, so what would stop the rename is looked for first.
    fn is_reached_by_rename(&self, place: &Place) -> Result<bool, Errno> {
        let mount = |folder: &Folder| {
            let stat = fs::statx(folder, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?;
            Ok::<_, Errno>((stat.stx_mnt_id, stat.stx_dev_major, stat.stx_dev_minor))
        };
        if let Ok(folder) = place.enter() {
            tree::may_change(&folder)?;
        }
        Ok(mount(place.at()?.0)? == mount(&self.files)?)
    }

    /// Removes a copy that never arrived. Its original is still where it was.
    fn clear(&self, copy: &Place) -> Result<(), Failure> {
        let left: Option<Node> =
            self.scope.look(copy)?.map(|_| tree::survey(self.scope, copy, Purpose::Clear)).transpose()?;
        left.map_or(Ok(()), |node| tree::remove(self.scope, copy, &node, Which::All))
    }

    /// Writes the `.trashinfo`, which claims the name that it returns.
    fn announce(&self, place: &Place, now: &str) -> io::Result<OsString> {
        let path = percent_encode(place.path().as_os_str().as_bytes(), ESCAPED);
        let record = format!("[Trash Info]\nPath={path}\nDeletionDate={now}\n");
        let own = place.path().file_name().unwrap_or_default().to_string_lossy();
        let stem = &own[..own.floor_char_boundary(NAME_BYTES)];
        let mut name = stem.to_owned();
        loop {
            let info = self.info.child(format!("{name}.trashinfo")).ok_or(Errno::INVAL)?;
            if fs::statat(&self.files, &name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
                let slot = Slot::at(&info)?.drafted_in(self.staging.as_fd());
                let mut draft = slot.draft(Mode::RUSR | Mode::WUSR)?;
                draft.file.write_all(record.as_bytes())?;
                draft.file.sync_all()?;
                match draft.publish(self.scope.boundary, IfPresent::Fail) {
                    Err(Errno::EXIST) => {}
                    published => return Ok(published.map(|()| name.into())?),
                }
            }
            // Counting up would be slow in a full Trash.
            let mut suffix = [0; 4];
            getrandom(&mut suffix, GetRandomFlags::empty())?;
            name = format!("{stem}.{}", hex::encode(suffix));
        }
    }

    fn receive(&self, place: &Place, name: &OsStr) -> Result<(), Errno> {
        let (folder, old) = place.at()?;
        fresh::rename((folder.as_fd(), old), (self.files.as_fd(), name), IfPresent::Fail)
    }
}
