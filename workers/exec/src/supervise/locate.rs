//! Finds what a command's path means, with the resolver that the file tools use, and asks the guard.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bulkhead_paths::{Folder, Follow, Guard, Place, Refusal, Stop, starts_with};
use bulkhead_protocol::Capability;
use bulkhead_protocol::text::quote;
use rustix::fs::{self, AtFlags, CWD, Mode};
use rustix::io::Errno;

use super::{Halt, Trap};
use crate::home::Home;
use crate::ledger::Change;

const OUTSIDE: &str = "it is outside the workspace; use a path in a root, or $TMPDIR for scratch files";
const READ_ONLY: &str =
    "the roots are read-only to commands unless both `write` and `delete` are enabled; ask the user";
const DENIED: &str = "it is denied by the user's policy; go on without it, or ask the user";

/// How a call names its file.
#[derive(Clone, Copy)]
pub(super) enum Named {
    /// `path` is an address in the caller's memory.
    Path {
        folder: RawFd,
        path: u64,
    },
    Descriptor(RawFd),
}

pub(super) enum Found {
    /// In a root, the scratch folder or the private home.
    Inside(Place),
    Outside(PathBuf),
}

/// What a call needs to find at its path in order to do anything.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    Something,
    Either,
    /// It changes nothing.
    Reading,
}

impl Needs {
    /// Otherwise it fails for a reason of its own, as `mkdir -p` does at each folder that is there.
    pub fn is_met_at(self, path: &Path) -> bool {
        let (exists, has_folder) = (path.symlink_metadata().is_ok(), || path.parent().is_some_and(Path::is_dir));
        match self {
            Needs::Nothing => !exists && has_folder(),
            Needs::Something => exists,
            Needs::Either => has_folder(),
            Needs::Reading => false,
        }
    }
}

impl Trap<'_> {
    /// A program that has made itself non-dumpable cannot be read.
    pub(super) fn readable<T>(&mut self, read: Result<T, Errno>) -> Result<T, Halt> {
        read.map_err(|errno| match errno {
            Errno::PERM | Errno::ACCESS => {
                let act = format!("{} in {}", self.caller.call_name(), quote(self.caller.program()));
                self.refuse_routine(
                    act,
                    "the program hides its memory, so it cannot be supervised; it can write only $TMPDIR",
                );
                Halt::Pass
            }
            errno => errno.into(),
        })
    }

    /// The path as the caller wrote it. A descriptor has an empty one.
    pub(super) fn written(&mut self, named: Named) -> Result<(RawFd, PathBuf), Halt> {
        match named {
            Named::Path { folder, path } => Ok((folder, self.readable(self.caller.string(path))?.into())),
            Named::Descriptor(..0) => Err(Errno::BADF.into()),
            Named::Descriptor(fd) => Ok((fd, PathBuf::new())),
        }
    }

    pub(super) fn locate(&mut self, verb: &str, named: Named, follow: Follow, needs: Needs) -> Result<Found, Halt> {
        let (folder, path) = self.written(named)?;
        self.find(verb, folder, &path, follow, needs)
    }

    pub(super) fn find(
        &mut self,
        verb: &str,
        folder: RawFd,
        path: &Path,
        follow: Follow,
        needs: Needs,
    ) -> Result<Found, Halt> {
        let absolute = match path.as_os_str().as_bytes() {
            [] => return Err(Errno::NOENT.into()),
            [b'/', ..] => path.to_owned(),
            _ => {
                let base = self.readable(self.caller.path_of(folder))?;
                // A pipe or a socket has no path, and that of a file may lead elsewhere by now.
                if !base.is_absolute() || (folder != libc::AT_FDCWD && !self.caller.link_to(folder).is_dir()) {
                    return Err(Errno::NOTDIR.into());
                }
                base.join(path)
            }
        };
        loop {
            let walked = self.boundary.walk(&absolute, follow, |path| self.link_outside(path));
            self.caller.check_waiting()?;
            return match walked {
                Ok(place) => Ok(Found::Inside(place)),
                Err(Stop::Errno(errno)) => Err(errno.into()),
                Err(Stop::Outside { path, crossed }) => {
                    let home = Home { boundary: self.boundary, shared: &self.commands.shared };
                    if crossed && needs.is_met_at(&path) && home.unshare(&absolute).is_some() {
                        continue;
                    }
                    Ok(Found::Outside(path))
                }
                // A root may hold a system folder, and then the profile says what of it can be used.
                Err(Stop::Denied(path))
                    if !self
                        .boundary
                        .policy()
                        .private
                        .iter()
                        .any(|private| private.starts_with(&path) || path.starts_with(private)) =>
                {
                    Ok(Found::Outside(absolute))
                }
                Err(Stop::Denied(path)) if needs == Needs::Reading && path.symlink_metadata().is_err() => {
                    Err(Errno::NOENT.into())
                }
                Err(Stop::Denied(path)) => Err(self.refuse(format!("{verb} {}", self.boundary.show(&path)), DENIED)),
            };
        }
    }

    /// Where a symlink outside the roots leads, as the caller would see it.
    fn link_outside(&self, path: &Path) -> Option<PathBuf> {
        let scratch = &self.boundary.policy().places.scratch;
        match path.as_os_str().as_bytes() {
            _ if self.boundary.leads_to_tree(path) => None,
            b"/proc/self" | b"/proc/thread-self" => Some(self.caller.thread().to_string().into()),
            // Each command has a /dev/shm of its own, so it reaches only what it made there.
            b"/dev/shm" => {
                let own = scratch.join(format!(".shm-{}", std::process::id()));
                let _ = fs::mkdirat(CWD, &own, Mode::RWXU);
                Some(own)
            }
            // The link of a descriptor names no path if that is a pipe, or a file that was removed.
            [b'/', b'p', b'r', b'o', b'c', b'/', ..]
                if fs::statat(CWD, path, AtFlags::empty()).is_ok_and(|stat| stat.st_nlink == 0)
                    || std::fs::read_link(path).is_ok_and(|target| was_removed(&target)) =>
            {
                None
            }
            bytes => {
                std::fs::read_link(path).ok().filter(|target| target.is_absolute() || !bytes.starts_with(b"/proc/"))
            }
        }
    }

    /// For a call that is ours only inside. Outside it is passed on, and noted if it will be refused.
    pub(super) fn inside(&mut self, verb: &str, named: Named, follow: Follow, needs: Needs) -> Result<Place, Halt> {
        match self.locate(verb, named, follow, needs)? {
            Found::Inside(place) => Ok(place),
            Found::Outside(path) => Err(self.pass(verb, &path, needs)),
        }
    }

    pub(super) fn pass(&mut self, verb: &str, path: &Path, needs: Needs) -> Halt {
        if needs.is_met_at(path) {
            let act = format!("{verb} {}", quote(path));
            let is_routine = ["/dev", "/proc", "/sys"].iter().any(|kernels| path.starts_with(kernels))
                || path.iter().any(|name| name == "__pycache__");
            let ungranted =
                |name| format!("it is not granted; the user can add a folder to `write` under [mcp.{name}]");
            let why = self.boundary.policy().server().map_or(OUTSIDE.into(), ungranted);
            if is_routine {
                self.refuse_routine(act, why)
            } else {
                self.refuse(act, why)
            };
        }
        Halt::Pass
    }

    /// As opposed to the scratch folder or the private home, where nothing is protected.
    pub(super) fn is_in_root(&self, place: &Place) -> bool {
        let places = &self.boundary.policy().places;
        !starts_with(place.path(), &places.scratch) && !starts_with(place.path(), &places.private_home)
    }

    /// Asks the guard, if `place` is in a root. A call that would have failed anyway gets its own error.
    pub(super) fn permit<T>(
        &mut self,
        verb: &str,
        place: &Place,
        needs: Needs,
        ask: impl FnOnce(&Guard) -> Result<T, Refusal>,
    ) -> Result<Option<T>, Halt> {
        place.at()?;
        if !self.is_in_root(place) {
            return Ok(None);
        }
        let policy = self.boundary.policy();
        let refusal = match policy.enables(Capability::Write) && policy.enables(Capability::Delete) {
            true => match ask(self.guard) {
                Ok(answer) => return Ok(Some(answer)),
                Err(refusal) => Some(refusal),
            },
            false => None,
        };
        Err(match (needs, place.stat(), refusal) {
            (Needs::Nothing, Ok(_), _) => Errno::EXIST.into(),
            (Needs::Something, Err(errno), _) | (_, Err(errno @ Errno::ACCESS), _) => errno.into(),
            (.., Some(Refusal::NeedsSoleTurn)) => Halt::NeedsSoleTurn,
            (.., Some(Refusal::CrossesClass)) => Errno::XDEV.into(),
            (.., Some(Refusal::Protected { path, why })) => {
                self.refuse(format!("{verb} {}", self.boundary.show(&path)), protected(&why))
            }
            (.., None) => self.refuse(format!("{verb} {}", self.boundary.show(place.path())), READ_ONLY),
        })
    }

    pub(super) fn changed(&mut self, place: &Place, change: Change) {
        if self.is_in_root(place) {
            self.state.ledger.change(place.path(), change);
        }
    }
}

/// Whether `target`, from a link in /proc, tells of a name that is gone.
pub(super) fn was_removed(target: &Path) -> bool {
    target.as_os_str().as_bytes().ends_with(b" (deleted)") && target.symlink_metadata().is_err()
}

pub(super) fn protected(why: &str) -> String {
    format!("it is protected, since {why}; ask the user to make this change, or to list the path under `unprotect`")
}

/// The folder and the name with its trailing slash, to which the kernel gives a meaning in each call.
pub(super) fn entry(place: &Place) -> Result<(&Folder, OsString), Errno> {
    let (folder, name) = place.at()?;
    Ok((folder, [name, if place.wants_folder() { "/" } else { "" }.as_ref()].join("".as_ref())))
}

/// A trailing slash has a call follow a last symlink that it otherwise would not.
pub(super) fn following(follows: bool, path: &Path) -> Follow {
    if follows || path.as_os_str().as_bytes().ends_with(b"/") { Follow::Yes } else { Follow::No }
}
