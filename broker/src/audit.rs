//! The audit log: JSON Lines, shared by all of a user's servers.
//!
//! A line is one append, and rotation is one rename. So no writer waits for another, and a line
//! that races with a rotation lands in the rotated file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::config::AuditSettings;

const ROTATE_BYTES: u64 = 10 << 20;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warn,
}

pub struct Audit {
    path: PathBuf,
    /// The open log, and its inode.
    file: Option<(File, u64)>,
    /// Whether the last write may have left half a line.
    torn: bool,
    /// `None` for a command of the operator's that involves no server.
    server: Option<String>,
    sequence: u64,
    pub settings: AuditSettings,
}

#[derive(Serialize)]
struct Line<'a, T> {
    timestamp: jiff::Timestamp,
    level: Level,
    msg: &'a str,
    meta: Meta<'a, T>,
}

#[derive(Serialize)]
struct Meta<'a, T> {
    server: Option<&'a str>,
    seq: u64,
    #[serde(flatten)]
    details: T,
}

impl Audit {
    pub fn new(path: PathBuf, server: Option<String>, settings: AuditSettings) -> Audit {
        Audit { path, file: None, torn: false, server, sequence: 0, settings }
    }

    /// Each line takes the next sequence number, so a gap shows that one could not be written.
    pub fn write(&mut self, level: Level, msg: &str, details: impl Serialize) -> io::Result<()> {
        self.sequence += 1;
        let meta = Meta { server: self.server.as_deref(), seq: self.sequence, details };
        let mut line = Vec::with_capacity(512);
        line.extend(self.torn.then_some(b'\n'));
        serde_json::to_writer(&mut line, &Line { timestamp: jiff::Timestamp::now(), level, msg, meta })?;
        line.push(b'\n');
        let written = self.current()?.write(&line)?;
        self.torn = written < line.len();
        if self.torn { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// For a line whose loss must stop nothing.
    pub fn note(&mut self, level: Level, msg: &str, details: impl Serialize) {
        static WARNED: std::sync::Once = std::sync::Once::new();
        if let Err(error) = self.write(level, msg, details) {
            WARNED.call_once(|| tracing::warn!("cannot write the audit log {:?}: {error}", self.path));
        }
    }

    /// The file that is at the log's path now: another server may have rotated it.
    fn current(&mut self) -> io::Result<&File> {
        let mut on_disk = fs::metadata(&self.path).ok();
        if on_disk.take_if(|log| log.len() >= ROTATE_BYTES).is_some() {
            self.rotate()?;
        }
        let open = match self.file.take().filter(|(_, inode)| on_disk.is_some_and(|log| log.ino() == *inode)) {
            Some(open) => open,
            None => {
                let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
                let inode = file.metadata()?.ino();
                (file, inode)
            }
        };
        Ok(&self.file.insert(open).0)
    }

    fn rotate(&self) -> io::Result<()> {
        let Ok(full) = File::open(&self.path) else { return Ok(()) };
        // Whoever gets the lock rotates. The others write on, into one file or the other.
        let is_still_the_log = || Ok::<_, io::Error>(fs::metadata(&self.path)?.ino() == full.metadata()?.ino());
        if full.try_lock().is_err() || full.metadata()?.len() < ROTATE_BYTES || !is_still_the_log().unwrap_or(false) {
            return Ok(());
        }
        let stamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.9fZ");
        fs::rename(&self.path, self.path.with_added_extension(stamp.to_string()))?;
        self.prune();
        Ok(())
    }

    /// Removes rotated files that are too old, or beyond the size to keep.
    pub fn prune(&self) {
        let max_age = Duration::from_secs(self.settings.keep_days.saturating_mul(24 * 3600));
        let mut bytes = 0;
        for path in rotated(&self.path).iter().rev() {
            let Ok(file) = fs::metadata(path) else { continue };
            bytes += file.len();
            let age = file.modified().ok().and_then(|modified| modified.elapsed().ok());
            if bytes >> 20 > self.settings.keep_mb || age.is_some_and(|age| age > max_age) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The rotated files beside `log`, oldest first.
pub fn rotated(log: &Path) -> Vec<PathBuf> {
    let prefix = format!("{}.", log.display());
    let is_rotated = |path: &PathBuf| {
        let stamp = path.to_str().and_then(|path| path.strip_prefix(&prefix));
        stamp.is_some_and(|stamp| stamp.starts_with(|c: char| c.is_ascii_digit()) && stamp.ends_with('Z'))
    };
    let entries = log.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(is_rotated).collect();
    files.sort();
    files
}
