//! Opens files for the command, and lends it the descriptors.

use std::os::fd::OwnedFd;
use std::time::Duration;

use bulkhead_paths::{Follow, Place, own_path};
use rustix::fs::{self, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::caller::Caller;
use super::locate::{Found, Named, Needs, following};
use super::{Halt, Outcome, Trap, Verdict, inode};
use crate::ledger::Change;

const HARD_LINKED: &str =
    "it has other hard links, which may lie outside the workspace; write a new file and rename it over this one";
/// The devices that the command's own domain may write.
const HARMLESS: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) fn lend(fd: OwnedFd, flags: OFlags) -> Outcome {
    Ok(Verdict::Lend { fd, close_on_exec: flags.contains(OFlags::CLOEXEC), at: None })
}

/// Opens the very file that was checked.
pub(super) fn reopen(pinned: &OwnedFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    let flags = flags - (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW);
    fs::openat(CWD, own_path(pinned), flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
}

/// No command makes a program that runs with the user's rights for whoever starts it.
pub(super) fn file_mode(mode: u64) -> Mode {
    Mode::from_raw_mode(mode as u32 & 0o1777)
}

impl Trap<'_> {
    pub(super) fn open(&mut self, named: Named, flags: u32, mode: u64) -> Outcome {
        let flags = OFlags::from_bits_retain(flags);
        if flags.contains(OFlags::PATH) {
            return Err(Halt::Pass);
        }
        let (creates, writes) = (flags.contains(OFlags::CREATE), flags.intersects(OFlags::WRONLY | OFlags::RDWR));
        let is_exclusive = creates && flags.contains(OFlags::EXCL);
        let (verb, needs) = match (creates, writes) {
            (false, false) => ("read", Needs::Reading),
            (false, true) => ("write", Needs::Something),
            (true, _) => ("write", if is_exclusive { Needs::Nothing } else { Needs::Either }),
        };
        let (folder, path) = self.written(named)?;
        let follow = match flags.contains(OFlags::NOFOLLOW) {
            no_follow if !creates => following(!no_follow, &path),
            false if !is_exclusive => Follow::UnlessSlash,
            _ => Follow::No,
        };
        let place = match self.find(verb, folder, &path, follow, needs)? {
            Found::Inside(place) => place,
            Found::Outside(path) if HARMLESS.iter().any(|device| path.as_os_str() == *device) => {
                return Err(Halt::Pass);
            }
            Found::Outside(path) if path.starts_with("/proc") && path.is_symlink() => return Err(Halt::Pass),
            Found::Outside(path) => match self.state.terminals.open(&path, flags) {
                Some(terminal) => return lend(terminal?, flags),
                None => return Err(self.pass(verb, &path, needs)),
            },
        };
        if flags.contains(OFlags::TMPFILE) {
            self.permit(verb, &place, needs, |guard| guard.existing_folder(&place))?;
            self.caller.share_umask()?;
            return lend(place.open(flags, file_mode(mode))?, flags);
        }
        if creates && flags.contains(OFlags::DIRECTORY) {
            return Err(Errno::INVAL.into());
        }
        if creates && place.wants_folder() && place.at()?.1 != "." {
            return Err(Errno::ISDIR.into());
        }
        self.open_place(&place, flags, mode, needs)
    }

    fn open_place(&mut self, place: &Place, flags: OFlags, mode: u64, needs: Needs) -> Outcome {
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        // Another process may make or remove the file between the two attempts.
        for _ in 0..8 {
            let existing = match place.open(OFlags::PATH | (flags & OFlags::DIRECTORY), Mode::empty()) {
                Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => None,
                Ok(_) if needs == Needs::Nothing => return Err(Errno::EXIST.into()),
                pinned => Some(pinned?),
            };
            let Some(pinned) = existing else {
                if self.permit("write", place, needs, |guard| guard.file(place))?.flatten().is_some() {
                    return self.lend_draft(place, flags);
                }
                self.caller.share_umask()?;
                match place.open(flags | OFlags::EXCL, file_mode(mode)) {
                    Err(Errno::EXIST) => continue,
                    made => {
                        let made = made?;
                        self.changed(place, Change::Made);
                        self.state.last_made = Some(place.clone());
                        return lend(made, flags);
                    }
                }
            };
            let stat = fs::fstat(&pinned)?;
            return match FileType::from_raw_mode(stat.st_mode) {
                FileType::Symlink => Err(Errno::LOOP.into()),
                FileType::Directory if needs != Needs::Reading => Err(Errno::ISDIR.into()),
                FileType::Socket => Err(reopen(&pinned, flags).err().unwrap_or(Errno::NXIO).into()),
                FileType::CharacterDevice | FileType::BlockDevice => {
                    Err(self.refuse(format!("open {}", self.boundary.show(place.path())), "it is a device"))
                }
                FileType::Fifo => {
                    if writes {
                        self.permit("write", place, needs, |guard| guard.ordinary(place))?;
                    }
                    let caller = self.caller.clone();
                    Ok(Verdict::Slowly(Box::new(move || lend(open_fifo(&pinned, flags, &caller)?, flags))))
                }
                _ if !writes => lend(reopen(&pinned, flags)?, flags),
                _ => {
                    if self.permit("write", place, needs, |guard| guard.file(place))?.flatten().is_some() {
                        return self.lend_draft(place, flags);
                    }
                    self.check_links("write", place, &stat)?;
                    let file = reopen(&pinned, flags)?;
                    self.changed(
                        place,
                        if flags.contains(OFlags::TRUNC) { Change::Altered } else { Change::opened(&stat) },
                    );
                    lend(file, flags)
                }
            };
        }
        Err(Errno::AGAIN.into())
    }

    pub(super) fn check_links(&mut self, verb: &str, place: &Place, stat: &Stat) -> Result<(), Halt> {
        let is_shared = !is_only_name(place, stat)
            && !FileType::from_raw_mode(stat.st_mode).is_dir()
            && !self.state.own_links.contains(&inode(stat));
        match is_shared && self.is_in_root(place) {
            true => Err(self.refuse(format!("{verb} {}", self.boundary.show(place.path())), HARD_LINKED)),
            false => Ok(()),
        }
    }

    pub(super) fn truncate(&mut self, named: Named, len: i64) -> Outcome {
        let len = u64::try_from(len).map_err(|_| Errno::INVAL)?;
        let place = self.inside("truncate", named, Follow::Yes, Needs::Something)?;
        let pinned = place.open(OFlags::PATH, Mode::empty())?;
        let stat = fs::fstat(&pinned)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => {
                self.permit("truncate", &place, Needs::Something, |guard| guard.ordinary(&place))?
            }
            FileType::Directory => return Err(Errno::ISDIR.into()),
            _ => return Err(Errno::INVAL.into()),
        };
        self.check_links("truncate", &place, &stat)?;
        fs::ftruncate(reopen(&pinned, OFlags::WRONLY)?, len)?;
        self.changed(&place, Change::Altered);
        Ok(Verdict::Done)
    }

    /// Landlock decides. Where it is going to refuse for want of a grant, the result says why.
    pub(super) fn explain_execution(&mut self, named: Named) -> Outcome {
        if let Found::Inside(place) = self.locate("run", named, Follow::Yes, Needs::Reading)?
            && self.is_in_root(&place)
            && !self.state.granted.iter().any(|granted| place.path().starts_with(granted))
            && place.stat().is_ok()
        {
            let why = "it is new, and lies beside a denied path; it can be run from the next call on";
            self.refuse(format!("run {}", self.boundary.show(place.path())), why);
        }
        Err(Halt::Pass)
    }
}

/// Another command may have removed the name since it was pinned, and left one that lies outside.
pub(super) fn is_only_name(place: &Place, stat: &Stat) -> bool {
    let is_still_there = || place.stat().is_ok_and(|now| inode(&now) == inode(stat) && now.st_nlink == 1);
    stat.st_nlink == 0 || (stat.st_nlink == 1 && is_still_there())
}

/// A writer waits for a reader only while its caller does, or a later reader would find it there.
fn open_fifo(pinned: &OwnedFd, flags: OFlags, caller: &Caller) -> Result<OwnedFd, Errno> {
    if !flags.contains(OFlags::WRONLY) || flags.contains(OFlags::NONBLOCK) {
        return reopen(pinned, flags);
    }
    loop {
        match reopen(pinned, flags | OFlags::NONBLOCK) {
            Err(Errno::NXIO) => std::thread::sleep(Duration::from_millis(1)),
            opened => return opened.and_then(|fd| rustix::io::ioctl_fionbio(&fd, false).map(|()| fd)),
        }
        caller.check_waiting()?;
    }
}
