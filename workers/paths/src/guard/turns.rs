//! Keeps an answer true until its change is made, among all workers of the user's servers.
//!
//! A new `.git`, or new content in a judged file, can protect further paths. So that change needs a
//! sole turn, and all others share one. A turn is a lock on the list of pins.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rustix::fs::fstat;

/// The user's own programs take no turn. What they change counts after this long at the latest.
const TRUSTED_FOR: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Turn {
    Shared,
    Sole,
}

pub(super) struct Turns {
    path: PathBuf,
    file: File,
    pub held: Option<Turn>,
    pub pins: Vec<u8>,
    /// The size and time of the list when it was read, and when that was.
    seen: Option<((i64, i64), Instant)>,
}

impl Turns {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Turns { path: path.into(), file: File::open(path)?, held: None, pins: Vec::new(), seen: None })
    }

    /// Waits for the turn. Returns whether what was learned in earlier turns still holds.
    pub fn take(&mut self, turn: Turn) -> io::Result<bool> {
        if self.held >= Some(turn) {
            return Ok(true);
        }
        self.held = None;
        if turn == Turn::Sole {
            // Closing the old one gives up a shared turn.
            self.file = OpenOptions::new().read(true).append(true).open(&self.path)?;
            self.file.lock()?;
            // This tells the others. The clock may not have ticked, so the file's time serves as a counter,
            // in steps and in a range that any disk keeps.
            let next = (fstat(&self.file)?.st_mtime as u64).wrapping_add(2) % (1 << 30) + (1 << 30);
            self.file.set_modified(UNIX_EPOCH + Duration::from_secs(next))?;
        } else {
            self.file.lock_shared()?;
        }
        let stat = fstat(&self.file)?;
        let version = (stat.st_size, stat.st_mtime);
        let holds = self.seen.is_some_and(|(seen, at)| seen == version && at.elapsed() < TRUSTED_FOR);
        let is_in_place = || rustix::fs::stat(&self.path).is_ok_and(|there| there.st_ino == stat.st_ino);
        if stat.st_nlink == 0 || !(holds || is_in_place()) {
            return Err(io::Error::other("it was removed or replaced; have the user run `bulkhead reload`"));
        }
        if !holds {
            self.pins.clear();
            self.file.rewind()?;
            self.file.read_to_end(&mut self.pins)?;
            self.seen = (turn == Turn::Shared).then(|| (version, Instant::now()));
        }
        self.held = Some(turn);
        Ok(holds)
    }

    pub fn end(&mut self) {
        let _ = self.file.unlock();
        self.held = None;
    }

    /// For a sole turn.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.pins.extend(bytes);
        self.file.write_all(bytes)
    }
}
