//! Puts a fresh inode at a name in one step. Nothing here asks the guard: the caller has.
//!
//! A draft has no name until it is whole, so a killed worker leaves nothing of it. Linux cannot
//! link over an existing name, though, so a replacement needs a name for an instant. That name is
//! in Bulkhead's staging folder. Only on another file system is it beside the target, and there
//! the next replacement in that folder removes what a kill in that instant has left.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use bulkhead_paths::{Boundary, Place, TEMPORARY_PREFIX, own_path};
use rustix::fs::{self, AtFlags, CWD, FlockOperation, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

const LOCK_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub enum IfPresent {
    /// With `EEXIST`.
    Fail,
    Replace,
}

/// Puts `bytes` at `place`, synced, as an inode that no other process has had open and whose mode
/// is exactly `mode`. The caller must have the guard's sole turn. Its profile needs the `new-files`, `folders`
/// and `attributes` calls. If it grants `$staging`, it must do so with every right that files in the roots have.
pub fn put_fresh(boundary: &Boundary, place: &Place, bytes: &[u8], mode: Mode, present: IfPresent) -> io::Result<()> {
    // Waiting for a command's lock on the folder would stall all other workers.
    let slot = Slot { patience: Duration::ZERO, ..Slot::at(place)? };
    let mut draft = slot.draft(Mode::RUSR | Mode::WUSR)?;
    draft.file.write_all(bytes)?;
    fs::fchmod(&draft.file, mode)?;
    draft.file.sync_all()?;
    Ok(draft.publish(boundary, present)?)
}

/// Waits for the lock that all workers, of all servers, take on a folder. It lasts while the
/// returned descriptor is open.
pub(crate) fn lock_folder(folder: impl AsFd, path: &Path) -> Result<OwnedFd, Errno> {
    lock_within(folder, path, LOCK_PATIENCE)
}

fn lock_within(folder: impl AsFd, path: &Path, patience: Duration) -> Result<OwnedFd, Errno> {
    let open = fs::openat(folder, path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let start = Instant::now();
    loop {
        match fs::flock(&open, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) if start.elapsed() < patience => {
                std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(10)))
            }
            locked => return locked.map(|()| open),
        }
    }
}

/// A name that is to get a new inode.
pub(crate) struct Slot<'a> {
    folder: BorrowedFd<'a>,
    name: &'a OsStr,
    /// Where drafts are made. In the same folder, they inherit its group and default ACL.
    desk: BorrowedFd<'a>,
    patience: Duration,
    lock: OnceCell<OwnedFd>,
}

impl<'a> Slot<'a> {
    pub fn at(place: &'a Place) -> Result<Self, Errno> {
        let (folder, name) = place.at()?;
        Ok(Slot { folder: folder.as_fd(), name, desk: folder.as_fd(), patience: LOCK_PATIENCE, lock: OnceCell::new() })
    }

    /// For a folder in which the worker may add names, but not write.
    pub fn drafted_in(self, desk: BorrowedFd<'a>) -> Self {
        Slot { desk, ..self }
    }

    /// From here on, no other worker replaces a file in this folder.
    pub fn lock(&self) -> Result<(), Errno> {
        if self.lock.get().is_none() {
            let _ = self.lock.set(lock_within(self.desk, ".".as_ref(), self.patience)?);
        }
        Ok(())
    }

    /// `mode` is subject to the umask.
    pub fn draft(&self, mode: Mode) -> Result<Draft<'_>, Errno> {
        match fs::openat(self.desk, ".", OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, mode) {
            Ok(file) => Ok(Draft { file: file.into(), slot: self, named: false }),
            // NFS, FAT and most FUSE file systems have no files without a name.
            Err(Errno::OPNOTSUPP) => self.named_draft(mode),
            Err(errno) => Err(errno),
        }
    }

    fn named_draft(&self, mode: Mode) -> Result<Draft<'_>, Errno> {
        self.lock()?;
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = claim(self.desk, |name| fs::openat(self.desk, name, flags, mode))?;
        Ok(Draft { file: file.into(), slot: self, named: true })
    }

    pub fn symlink(&self, target: &Path, present: IfPresent) -> Result<(), Errno> {
        if present == IfPresent::Fail {
            return fs::symlinkat(target, self.folder, self.name);
        }
        self.lock()?;
        claim(self.desk, |name| fs::symlinkat(target, self.desk, name))?;
        self.take_from(self.desk, present)
    }

    /// Moves the temporary entry of `from` here. Either way it is gone from there.
    fn take_from(&self, from: BorrowedFd, present: IfPresent) -> Result<(), Errno> {
        rename((from, temporary().as_ref()), (self.folder, self.name), present).inspect_err(|_| discard(from))
    }
}

pub(crate) struct Draft<'a> {
    pub file: File,
    slot: &'a Slot<'a>,
    /// Whether it has the temporary name beside its target.
    named: bool,
}

impl Draft<'_> {
    pub fn publish(mut self, boundary: &Boundary, present: IfPresent) -> Result<(), Errno> {
        let slot = self.slot;
        if std::mem::take(&mut self.named) {
            return slot.take_from(slot.desk, present);
        }
        let link = |folder: BorrowedFd, name: &OsStr| {
            fs::linkat(CWD, own_path(&self.file), folder, name, AtFlags::SYMLINK_FOLLOW)
        };
        if present == IfPresent::Fail {
            return link(slot.folder, slot.name);
        }
        slot.lock()?;
        if let Ok(staging) = lock_folder(CWD, &boundary.policy().places.staging)
            && claim(staging.as_fd(), |name| link(staging.as_fd(), name)).is_ok()
        {
            return slot.take_from(staging.as_fd(), present);
        }
        claim(slot.desk, |name| link(slot.desk, name))?;
        slot.take_from(slot.desk, present)
    }

    /// Fills the draft with the content of `source`, which is at its start, keeping its holes.
    pub fn copy_from(&mut self, mut source: &File, stat: &Stat) -> io::Result<()> {
        let size = stat.st_size as usize;
        if stat.st_blocks as usize * 512 >= size {
            // This nearly always does it. The library knows what to do when it does not.
            if fs::copy_file_range(source, None, &self.file, None, size) != Ok(size) {
                io::copy(&mut source, &mut self.file)?;
            }
            return Ok(());
        }
        let mut end = 0;
        loop {
            let start = match fs::seek(source, fs::SeekFrom::Data(end)) {
                Err(Errno::NXIO) => break,
                start => start?,
            };
            end = fs::seek(source, fs::SeekFrom::Hole(start))?;
            source.seek(SeekFrom::Start(start))?;
            self.file.seek(SeekFrom::Start(start))?;
            io::copy(&mut io::Read::take(source, end - start), &mut self.file)?;
        }
        self.file.set_len(stat.st_size as u64)?;
        self.file.seek(SeekFrom::End(0)).map(drop)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if self.named {
            discard(self.slot.desk);
        }
    }
}

type Entry<'a> = (BorrowedFd<'a>, &'a OsStr);

pub(crate) fn rename((from, old): Entry, (to, new): Entry, present: IfPresent) -> Result<(), Errno> {
    if present == IfPresent::Fail {
        match fs::renameat_with(from, old, to, new, RenameFlags::NOREPLACE) {
            // NFS lacks the flag. Looking first is the nearest thing.
            Err(Errno::INVAL) if fs::statat(to, new, AtFlags::SYMLINK_NOFOLLOW).is_ok() => return Err(Errno::EXIST),
            Err(Errno::INVAL) => {}
            renamed => return renamed,
        }
    }
    fs::renameat(from, old, to, new)
}

/// A folder has one temporary name, which belongs to whoever holds its lock.
pub(crate) fn temporary() -> String {
    format!("{TEMPORARY_PREFIX}new")
}

/// Has `make` create the temporary entry of a locked folder. One that is there is a dead worker's.
fn claim<T>(folder: BorrowedFd, make: impl Fn(&OsStr) -> Result<T, Errno>) -> Result<T, Errno> {
    match make(temporary().as_ref()) {
        Err(Errno::EXIST) => {
            discard(folder);
            make(temporary().as_ref())
        }
        made => made,
    }
}

fn discard(folder: BorrowedFd) {
    let _ = fs::unlinkat(folder, temporary(), AtFlags::empty());
}

#[cfg(test)]
mod tests {
    use bulkhead_paths::Follow;
    use bulkhead_protocol::policy::{Policy, Root};

    use super::*;

    fn boundary_of(dir: &tempfile::TempDir) -> Boundary {
        let root = Root { path: dir.path().into(), spelled: dir.path().into() };
        Boundary::new(Policy { roots: vec![root], ..Default::default() }, vec![File::open(dir).unwrap().into()])
    }

    #[test]
    fn a_descriptor_for_the_old_file_cannot_reach_the_fresh_one() {
        let dir = tempfile::tempdir().unwrap();
        let (boundary, path) = (boundary_of(&dir), dir.path().join("file"));
        let place = boundary.resolve("file", Follow::No).unwrap();
        let mut old = File::create(&path).unwrap();
        let put = |present| put_fresh(&boundary, &place, b"judged", Mode::from_raw_mode(0o664), present);
        assert_eq!(put(IfPresent::Fail).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        put(IfPresent::Replace).unwrap();
        old.write_all(b"late").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"judged");
        assert_eq!(place.stat().unwrap().st_mode & 0o7777, 0o664);
    }

    #[test]
    fn a_named_draft_leaves_nothing_and_clears_what_a_dead_worker_left() {
        let dir = tempfile::tempdir().unwrap();
        let boundary = boundary_of(&dir);
        let place = boundary.resolve("file", Follow::No).unwrap();
        std::fs::write(dir.path().join(temporary()), "left behind").unwrap();
        let slot = Slot::at(&place).unwrap();
        let put = |text: &str, present| {
            let mut draft = slot.named_draft(Mode::RWXU).unwrap();
            draft.file.write_all(text.as_bytes()).unwrap();
            draft.publish(&boundary, present)
        };
        assert_eq!(put("first", IfPresent::Fail), Ok(()));
        assert_eq!(put("second", IfPresent::Replace), Ok(()));
        assert_eq!(put("third", IfPresent::Fail), Err(Errno::EXIST));
        drop(slot.named_draft(Mode::RWXU).unwrap());
        assert_eq!(std::fs::read(dir.path().join("file")).unwrap(), b"second");
        assert_eq!(std::fs::read_dir(&dir).unwrap().count(), 1);
    }
}
