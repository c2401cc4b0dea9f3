//! Pseudo-terminals. A command can open those that it made, and none of the user's.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use bulkhead_paths::own_path;
use rustix::fs::{self, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::open::reopen;

/// Each is pinned by its inode, which dies with it: a later terminal of the same number has another.
#[derive(Default)]
pub struct Terminals(HashMap<PathBuf, OwnedFd>);

impl Terminals {
    /// For the one that the command was started on.
    pub fn adopt(&mut self, terminal: impl AsFd) {
        let _ = std::fs::read_link(own_path(terminal)).map(|path| self.pin(path));
    }

    fn pin(&mut self, path: PathBuf) -> Result<(), Errno> {
        let pinned = fs::openat(CWD, &path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        self.0.insert(path, pinned);
        Ok(())
    }

    /// `None` if `path` is no terminal of this command's.
    pub(super) fn open(&mut self, path: &Path, flags: OFlags) -> Option<Result<OwnedFd, Errno>> {
        let flags = flags & (OFlags::ACCMODE | OFlags::NONBLOCK | OFlags::APPEND);
        if path != "/dev/ptmx" && path != "/dev/pts/ptmx" {
            return self.0.get(path).map(|pinned| reopen(pinned, flags));
        }
        Some(fs::openat(CWD, path, flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).and_then(|master| {
            self.pin(OsString::from_vec(rustix::pty::ptsname(&master, Vec::new())?.into_bytes()).into())?;
            Ok(master)
        }))
    }
}
