//! The folders of a server's commands: made when it starts, and removed when it ends.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bulkhead_protocol::policy::Places;
use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmodat, openat, renameat, unlinkat};
use rustix::io::Errno;
use rustix::path::Arg;

use crate::dirs::make_private;

/// The server must exit promptly. What takes longer to remove is left for the next one.
const PATIENCE: Duration = Duration::from_millis(150);
const MAX_DEPTH: usize = 64;

pub struct Scratch {
    supervisors: PathBuf,
    /// Held on the supervisors' folder, to tell a live server's folders from a killed one's.
    _lock: File,
}

impl Scratch {
    pub fn make(places: &Places) -> Result<Scratch> {
        let all = places.supervisors.parent().unwrap_or(&places.supervisors);
        make_private(all)?;
        // While this is held, no server is between making its folder and locking it.
        let turn = File::open(all)?;
        turn.lock()?;
        let is_dead = |folder: &PathBuf| {
            folder.extension().is_some() && File::open(folder).is_ok_and(|open| open.try_lock().is_ok())
        };
        let dead: Vec<_> = fs::read_dir(all)?.flatten().map(|entry| entry.path()).filter(is_dead).collect();
        if !dead.is_empty() {
            std::thread::spawn(move || dead.iter().for_each(|supervisors| remove(supervisors)));
        }
        [&places.supervisors, &places.scratch, &places.private_home]
            .into_iter()
            .try_for_each(|folder| make_private(folder))?;
        let lock = File::open(&places.supervisors)?;
        lock.lock()?;
        Ok(Scratch { supervisors: places.supervisors.clone(), _lock: lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let (supervisors, (done, wait)) = (self.supervisors.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            remove(&supervisors);
            done.send(())
        });
        let _ = wait.recv_timeout(PATIENCE);
    }
}

/// The scratch folder has the name of the supervisors' one, without its extension.
fn remove(supervisors: &Path) {
    let scratch = supervisors.with_extension("");
    if let Ok(top) = enter(CWD, &scratch) {
        let mut lifted = 0;
        while empty(&top, &top, 0, &mut lifted) {}
    }
    if fs::remove_dir(&scratch).is_ok() || !scratch.exists() {
        let _ = fs::remove_dir_all(supervisors);
    }
}

/// Commands made this tree, so no link is followed, and a folder may have any mode.
fn enter(folder: impl AsFd, name: impl Arg) -> Result<OwnedFd, Errno> {
    let pinned =
        openat(folder, name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    chmodat(CWD, format!("/proc/self/fd/{}", pinned.as_raw_fd()), Mode::RWXU, AtFlags::empty())?;
    openat(pinned, ".", OFlags::CLOEXEC, Mode::empty())
}

/// What lies too deep for the stack is lifted to the top, for the next round. Says whether any was.
fn empty(top: &OwnedFd, folder: &OwnedFd, depth: usize, lifted: &mut u64) -> bool {
    let before = *lifted;
    for entry in Dir::read_from(folder).into_iter().flatten().map_while(Result::ok) {
        let name = entry.file_name();
        if name == c"." || name == c".." || unlinkat(folder, name, AtFlags::empty()).is_ok() {
            continue;
        }
        let Ok(inner) = enter(folder, name) else { continue };
        if depth < MAX_DEPTH {
            empty(top, &inner, depth + 1, lifted);
            let _ = unlinkat(folder, name, AtFlags::REMOVEDIR);
        } else {
            *lifted += u64::from(renameat(folder, name, top, format!("lifted-{}", entry.ino())).is_ok());
        }
    }
    *lifted > before
}
