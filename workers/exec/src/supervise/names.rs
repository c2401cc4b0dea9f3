//! Makes, removes and moves names for the command.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bulkhead_paths::{Follow, Place, own_path};
use rustix::fs::{self, Access, AtFlags, CWD, FileType, RenameFlags};
use rustix::io::Errno;

use super::attributes::Object;
use super::locate::{Found, Named, Needs, entry};
use super::open::{file_mode, is_only_name};
use super::{Outcome, Trap, Verdict, drafts, inode};
use crate::ledger::Change;

impl Trap<'_> {
    fn done(&mut self, place: &Place, change: Change) -> Outcome {
        self.changed(place, change);
        Ok(Verdict::Done)
    }

    pub(super) fn make_folder(&mut self, named: Named, mode: u64) -> Outcome {
        let place = self.inside("make", named, Follow::No, Needs::Nothing)?;
        self.permit("make", &place, Needs::Nothing, |guard| guard.folder(&place))?;
        self.caller.share_umask()?;
        let (folder, name) = entry(&place)?;
        fs::mkdirat(folder, name, file_mode(mode))?;
        self.done(&place, Change::Made)
    }

    pub(super) fn make_node(&mut self, named: Named, mode: u64) -> Outcome {
        let kind = match mode as u32 & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO => FileType::Fifo,
            libc::S_IFSOCK => FileType::Socket,
            _ => return Err(Errno::PERM.into()),
        };
        let place = self.inside("make", named, Follow::No, Needs::Nothing)?;
        self.permit("make", &place, Needs::Nothing, |guard| guard.ordinary(&place))?;
        self.caller.share_umask()?;
        let (folder, name) = entry(&place)?;
        fs::mknodat(folder, name, kind, file_mode(mode), 0)?;
        self.done(&place, Change::Made)
    }

    pub(super) fn symlink(&mut self, target: u64, named: Named) -> Outcome {
        let target = PathBuf::from(self.readable(self.caller.string(target))?);
        if target.as_os_str().is_empty() {
            return Err(Errno::NOENT.into());
        }
        let place = self.inside("link", named, Follow::No, Needs::Nothing)?;
        self.permit("link", &place, Needs::Nothing, |guard| guard.symlink(&place, &target))?;
        let (folder, name) = entry(&place)?;
        fs::symlinkat(target, folder, name)?;
        self.done(&place, Change::Made)
    }

    pub(super) fn remove(&mut self, named: Named, flags: i32) -> Outcome {
        if flags & !libc::AT_REMOVEDIR != 0 {
            return Err(Errno::INVAL.into());
        }
        let (base, path) = self.written(named)?;
        let place = match self.find("remove", base, &path, Follow::No, Needs::Something)? {
            Found::Inside(place) => place,
            Found::Outside(path) => return Err(self.pass("remove", &path, Needs::Something)),
        };
        let (folder, name) = entry(&place)?;
        if flags == libc::AT_REMOVEDIR {
            // The walk has turned `..` into `.`, for which the kernel has another error.
            if path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').find(|name| !name.is_empty()) == Some(b"..") {
                return Err(Errno::NOTEMPTY.into());
            }
            self.permit("remove", &place, Needs::Something, |guard| guard.folder(&place))?;
            fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?;
        } else {
            // Programs try this on a folder to learn that it is one.
            if FileType::from_raw_mode(place.stat()?.st_mode).is_dir() {
                if !place.wants_folder() {
                    fs::accessat(folder, ".", Access::WRITE_OK, AtFlags::empty())?;
                }
                return Err(Errno::ISDIR.into());
            }
            self.permit("remove", &place, Needs::Something, |guard| match guard.unlink(&place)? {
                Some(kind) => guard.judge(&place, kind, &drafts::current(&place)?, b""),
                None => Ok(()),
            })?;
            fs::unlinkat(folder, name, AtFlags::empty())?;
        }
        self.done(&place, Change::Removed)
    }

    pub(super) fn rename(&mut self, from: Named, to: Named, flags: u32) -> Outcome {
        let flags = RenameFlags::from_bits_retain(flags);
        if ![RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE].contains(&flags) {
            return Err(Errno::INVAL.into());
        }
        let from = self.locate("move", from, Follow::No, Needs::Something)?;
        if let Found::Inside(from) = &from {
            from.at()?;
        }
        let (from, to) = match (from, self.locate("move to", to, Follow::No, Needs::Either)?) {
            (Found::Inside(from), Found::Inside(to)) if self.is_in_root(&from) == self.is_in_root(&to) => (from, to),
            (Found::Outside(from), Found::Outside(_)) => return Err(self.pass("move", &from, Needs::Something)),
            // Programs then copy, and each of those calls is checked in its turn.
            _ => return Err(Errno::XDEV.into()),
        };
        let ((old_folder, old), (new_folder, new)) = (entry(&from)?, entry(&to)?);
        if old == "./" || new == "./" {
            return Err(if old != "./" && flags == RenameFlags::NOREPLACE { Errno::EXIST } else { Errno::BUSY }.into());
        }
        let replaces = to.stat().is_ok();
        // `mv` tries this first, and it is no refusal.
        if replaces && flags == RenameFlags::NOREPLACE && from.stat().is_ok() {
            return Err(Errno::EXIST.into());
        }
        let judged = self.is_in_root(&to).then(|| self.guard.file(&to).ok()).flatten().flatten();
        if let (Some(kind), false) =
            (judged, flags == RenameFlags::EXCHANGE || (replaces && flags == RenameFlags::NOREPLACE))
        {
            self.permit("move", &from, Needs::Something, |guard| guard.ordinary(&from))?;
            self.submit_file(&from, &to, kind)?;
            fs::unlinkat(old_folder, old, AtFlags::empty())?;
        } else {
            self.permit("move", &from, Needs::Something, |guard| match flags {
                RenameFlags::EXCHANGE => guard.rename(&from, &to).and_then(|()| guard.rename(&to, &from)),
                _ => guard.rename(&from, &to),
            })?;
            fs::renameat_with(old_folder, old, new_folder, new, flags)?;
        }
        self.state.ledger.forget_below(from.path());
        self.changed(&from, if flags == RenameFlags::EXCHANGE { Change::Altered } else { Change::Removed });
        self.done(&to, if replaces { Change::Altered } else { Change::Made })
    }

    pub(super) fn link(&mut self, from: Named, to: Named, flags: i32) -> Outcome {
        if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL.into());
        }
        let source = self.object(
            "link",
            from,
            flags & libc::AT_SYMLINK_FOLLOW != 0,
            flags & libc::AT_EMPTY_PATH != 0,
            Needs::Reading,
        )?;
        let to = self.inside("link", to, Follow::No, Needs::Nothing)?;
        let (pinned, from) = match source {
            Object::Inside(place, pinned) if self.is_in_root(&place) == self.is_in_root(&to) => (pinned, Some(place)),
            Object::Nameless(pinned) => (pinned, None),
            _ => return Err(Errno::XDEV.into()),
        };
        let stat = fs::fstat(&pinned)?;
        // The file is pinned, so its kind cannot change. Only a symlink's meaning depends on where it is.
        self.permit("link", &to, Needs::Nothing, |guard| match &from {
            Some(from) if FileType::from_raw_mode(stat.st_mode).is_symlink() => guard.rename(from, &to),
            Some(from) if !FileType::from_raw_mode(stat.st_mode).is_dir() => {
                guard.ordinary(from).and(guard.ordinary(&to))
            }
            _ => guard.ordinary(&to),
        })?;
        let is_own = from.as_ref().is_none_or(|from| is_only_name(from, &stat));
        let (folder, name) = entry(&to)?;
        fs::linkat(CWD, own_path(&pinned), folder, name, AtFlags::SYMLINK_FOLLOW)?;
        if is_own {
            self.state.own_links.insert(inode(&stat));
        }
        self.done(&to, Change::Made)
    }
}
