//! Changes modes, owners, times and extended attributes for the command. Landlock covers none of
//! these, so each is done on a descriptor of our own for the very file that was checked.

use std::ffi::OsString;
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use bulkhead_paths::{Follow, Place, own_path};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Stat, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::locate::{Found, Named, Needs, following, was_removed};
use super::{Halt, Outcome, Trap, Verdict, inode};
use crate::ledger::Change;

pub(super) const XATTR_MAX: u64 = 65_536;
const SET_ID: u32 = 0o6000;

/// Numbers are as the call gave them; names, values and times are addresses.
#[derive(Clone, Copy)]
pub(super) enum Attribute {
    Mode(u64),
    Owner(u64, u64),
    Times(u64, Times),
    SetXattr { name: u64, value: u64, size: u64, flags: u64 },
    RemoveXattr(u64),
}

#[derive(Clone, Copy)]
pub(super) enum Times {
    Seconds,
    Micros,
    Nanos,
}

#[derive(Default)]
struct Xattr {
    name: OsString,
    value: Vec<u8>,
}

/// A file that exists, pinned by a descriptor of ours.
pub(super) enum Object {
    Inside(Place, OwnedFd),
    /// A pipe, a socket, or a file that has no name left.
    Nameless(OwnedFd),
    Outside(PathBuf),
}

impl Trap<'_> {
    pub(super) fn object(
        &mut self,
        verb: &str,
        named: Named,
        follows: bool,
        may_be_empty: bool,
        needs: Needs,
    ) -> Result<Object, Halt> {
        let (fd, path) = self.written(named)?;
        if matches!(named, Named::Descriptor(_)) && self.caller.is_path_only(fd) {
            return Err(Errno::BADF.into());
        }
        if path.as_os_str().is_empty() && (may_be_empty || matches!(named, Named::Descriptor(_))) {
            return self.behind(verb, fd);
        }
        match self.find(verb, fd, &path, following(follows, &path), needs)? {
            Found::Inside(place) => {
                place.open(OFlags::PATH, Mode::empty()).map(|pinned| Object::Inside(place, pinned)).map_err(Halt::from)
            }
            Found::Outside(path) => match self.own_descriptor(&path) {
                Some(fd) if follows => self.behind(verb, fd),
                _ => Ok(Object::Outside(path.symlink_metadata().map(|_| path)?)),
            },
        }
    }

    fn own_descriptor(&self, link: &Path) -> Option<RawFd> {
        link.file_name()?.to_str()?.parse().ok().filter(|fd| self.caller.link_to(*fd) == link && link.is_symlink())
    }

    fn behind(&mut self, verb: &str, fd: RawFd) -> Result<Object, Halt> {
        let pinned = self.readable(self.caller.pin(fd))?;
        // If it is renamed meanwhile, look again.
        for _ in 0..4 {
            let (path, stat) = (std::fs::read_link(own_path(&pinned))?, fs::fstat(&pinned)?);
            let is_nameless = match FileType::from_raw_mode(stat.st_mode) {
                FileType::Fifo | FileType::Socket if !path.is_absolute() => true,
                // The name under which it was opened may be gone, though the command gave it others.
                _ if was_removed(&path) && self.state.own_links.contains(&inode(&stat)) => true,
                FileType::CharacterDevice | FileType::BlockDevice => false,
                _ => path.is_absolute() && stat.st_nlink == 0,
            };
            if is_nameless || !path.is_absolute() {
                self.caller.check_waiting()?;
                return Ok(if is_nameless { Object::Nameless(pinned) } else { Object::Outside(path) });
            }
            match self.find(verb, fd, &path, Follow::No, Needs::Reading)? {
                Found::Inside(place) if place.stat().is_ok_and(|there| inode(&there) == inode(&stat)) => {
                    return Ok(Object::Inside(place, pinned));
                }
                Found::Inside(_) => {}
                Found::Outside(path) => return Ok(Object::Outside(path)),
            }
        }
        Err(Errno::NOENT.into())
    }

    pub(super) fn set(&mut self, named: Named, flags: i32, attribute: Attribute) -> Outcome {
        if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL.into());
        }
        if let (Named::Descriptor(fd), Attribute::Times(address, unit), 0) = (named, attribute, flags)
            && let Some(made) = &self.state.last_made
            && let Ok(there) = made.stat()
            && self.caller.inode_of(fd) == Ok(inode(&there))
            && !self.caller.is_path_only(fd)
        {
            // Unpackers do this to each file that they make, and the guard has just passed that name.
            let (folder, name) = made.at()?;
            fs::utimensat(folder, name, &self.times(address, unit)?, AtFlags::SYMLINK_NOFOLLOW)?;
            return Ok(Verdict::Done);
        }
        let verb = match attribute {
            Attribute::Mode(_) => "chmod",
            Attribute::Owner(..) => "chown",
            Attribute::Times(..) => "touch",
            Attribute::SetXattr { .. } | Attribute::RemoveXattr(_) => "change the attributes of",
        };
        let (follows, may_be_empty) = (flags & libc::AT_SYMLINK_NOFOLLOW == 0, flags & libc::AT_EMPTY_PATH != 0);
        let (place, pinned) = match self.object(verb, named, follows, may_be_empty, Needs::Something)? {
            Object::Inside(place, pinned) => (Some(place), pinned),
            Object::Nameless(pinned) => (None, pinned),
            Object::Outside(path) => return Err(self.pass(verb, &path, Needs::Something)),
        };
        let stat = fs::fstat(&pinned)?;
        let is_folder = FileType::from_raw_mode(stat.st_mode).is_dir();
        // Installers set what is set already, and that need not be refused.
        let changes = !is_set_already(attribute, &stat);
        let xattr = self.xattr(attribute)?;
        let (needed, left) = (if is_folder { 0o500 } else { 0o400 }, owners_rights(attribute, &xattr));
        if let (Some(place), true) = (&place, changes) {
            self.permit(verb, place, Needs::Something, |guard| {
                if is_folder { guard.existing_folder(place) } else { guard.file(place).map(drop) }?;
                if left.is_some_and(|left| left & needed != needed) { guard.hide(place) } else { Ok(()) }
            })?;
            if !matches!(attribute, Attribute::Times(..)) {
                self.check_links(verb, place, &stat)?;
            }
        }
        if let Attribute::Mode(mode) = attribute
            && mode as u32 & !stat.st_mode & SET_ID != 0
            && !is_folder
        {
            self.refuse(
                "set a setuid or setgid bit".into(),
                "the program would run with the user's rights for anyone; leave the bit out",
            );
            return Err(Errno::PERM.into());
        }
        if changes {
            self.apply(&own_path(&pinned), attribute, xattr)?;
        }
        if let (Some(place), true) = (&place, changes && !is_folder) {
            self.changed(place, Change::Altered);
        }
        Ok(Verdict::Done)
    }

    /// Read once, so that what is checked is what is set.
    fn xattr(&self, attribute: Attribute) -> Result<Xattr, Errno> {
        let (name, value) = match attribute {
            Attribute::SetXattr { size, .. } if size > XATTR_MAX => return Err(Errno::TOOBIG),
            Attribute::SetXattr { name, value, size, .. } => (name, self.caller.bytes(value, size as usize)?),
            Attribute::RemoveXattr(name) => (name, Vec::new()),
            _ => return Ok(Xattr::default()),
        };
        let name = self.caller.string(name)?;
        self.caller.check_waiting().map(|()| Xattr { name, value })
    }

    /// `file` is a link in /proc, which leads to the pinned file even if that is a symlink.
    fn apply(&self, file: &Path, attribute: Attribute, xattr: Xattr) -> Result<(), Errno> {
        match attribute {
            Attribute::Mode(mode) => {
                fs::chmodat(CWD, file, Mode::from_raw_mode(mode as u32 & 0o7777), AtFlags::empty())
            }
            Attribute::Owner(user, group) => fs::chownat(
                CWD,
                file,
                given(user).map(Uid::from_raw),
                given(group).map(Gid::from_raw),
                AtFlags::empty(),
            ),
            Attribute::Times(address, unit) => fs::utimensat(CWD, file, &self.times(address, unit)?, AtFlags::empty()),
            Attribute::SetXattr { flags, .. } => {
                fs::setxattr(file, xattr.name, &xattr.value, XattrFlags::from_bits_retain(flags as u32))
            }
            Attribute::RemoveXattr(_) => fs::removexattr(file, xattr.name),
        }
    }

    fn times(&self, address: u64, unit: Times) -> Result<Timestamps, Errno> {
        let (fields, scale) = match unit {
            Times::Seconds => (1, 0),
            Times::Micros => (2, 1000),
            Times::Nanos => (2, 1),
        };
        let bytes = self.caller.bytes(address, if address == 0 { 0 } else { 2 * fields * 8 })?;
        let numbers: Vec<_> = bytes.as_chunks::<8>().0.iter().map(|number| i64::from_ne_bytes(*number)).collect();
        let time = |index: usize| match numbers.chunks(fields).nth(index) {
            Some(time) => {
                Timespec { tv_sec: time[0], tv_nsec: time.get(1).map_or(0, |part| part.saturating_mul(scale)) }
            }
            None => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
        };
        Ok(Timestamps { last_access: time(0), last_modification: time(1) })
    }
}

/// -1 leaves an owner as it is.
fn given(id: u64) -> Option<u32> {
    Some(id as u32).filter(|id| *id != u32::MAX)
}

/// The mode that the call leaves to the owner, if it sets one. An ACL's first entry is the owner's.
fn owners_rights(attribute: Attribute, xattr: &Xattr) -> Option<u32> {
    match attribute {
        Attribute::Mode(mode) => Some(mode as u32),
        _ if xattr.name == "system.posix_acl_access" => xattr.value.get(6).map(|rights| u32::from(*rights) << 6),
        _ => None,
    }
}

fn is_set_already(attribute: Attribute, stat: &Stat) -> bool {
    match attribute {
        Attribute::Mode(mode) => {
            mode as u32 & 0o7777 == stat.st_mode & 0o7777 && !FileType::from_raw_mode(stat.st_mode).is_symlink()
        }
        Attribute::Owner(user, group) => {
            given(user).is_none_or(|id| id == stat.st_uid) && given(group).is_none_or(|id| id == stat.st_gid)
        }
        _ => false,
    }
}
