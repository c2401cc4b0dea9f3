//! The lines of the log and its rotated files, oldest first, each once, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bulkhead_broker::audit::rotated;

/// Far more than any line that Bulkhead writes.
const LINE_BYTES: usize = 4 << 20;

/// Takes a line, its file and its number.
type Sink<'a> = &'a mut dyn FnMut(&[u8], &Path, u64) -> io::Result<()>;

pub struct Log {
    path: PathBuf,
    /// Rotated files that were last written before this Unix time are passed over.
    since: i64,
    /// The name of the last rotated file that was read. Names sort by age.
    done: PathBuf,
    /// That file. A line that raced with its rotation still lands there.
    previous: Option<Lines>,
    /// What was at `path` at the last look.
    live: Option<Lines>,
}

impl Log {
    pub fn new(path: PathBuf, since: i64) -> Log {
        Log { path, since, done: PathBuf::new(), previous: None, live: None }
    }

    /// Passes on each whole line that is new since the last call.
    pub fn read_on(&mut self, sink: Sink) -> Result<()> {
        // Opened before the listing, so that a rotation in between cannot hide a file.
        let now = Lines::open(&self.path)?;
        self.previous.iter_mut().try_for_each(|lines| lines.read_on(sink))?;
        for path in rotated(&self.path) {
            let Some(found) = (path > self.done).then(|| Lines::open(&path)).transpose()?.flatten() else { continue };
            if now.as_ref().is_some_and(|now| now.inode == found.inode) {
                break;
            }
            let mut lines = self.live.take_if(|live| live.inode == found.inode).unwrap_or(found);
            if lines.file.get_ref().metadata()?.mtime() >= self.since {
                lines.read_on(sink)?;
                lines.finish(sink)?;
                self.previous = Some(lines);
            }
            self.done = path;
        }
        self.live.iter_mut().try_for_each(|lines| lines.read_on(sink))?;
        if now.as_ref().is_some_and(|now| self.live.as_ref().is_none_or(|live| live.inode != now.inode)) {
            self.finish(sink)?;
            self.live = now;
            self.live.iter_mut().try_for_each(|lines| lines.read_on(sink))?;
        }
        Ok(())
    }

    /// Passes on a last line that has no end.
    pub fn finish(&mut self, sink: Sink) -> io::Result<()> {
        self.live.iter_mut().try_for_each(|lines| lines.finish(sink))
    }
}

struct Lines {
    path: PathBuf,
    file: BufReader<File>,
    inode: u64,
    count: u64,
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
}

impl Lines {
    fn open(path: &Path) -> Result<Option<Lines>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.with_context(|| format!("cannot read {path:?}"))?,
        };
        let inode = file.metadata()?.ino();
        Ok(Some(Lines {
            path: path.into(),
            file: BufReader::with_capacity(64 << 10, file),
            inode,
            count: 0,
            partial: Vec::new(),
        }))
    }

    fn read_on(&mut self, sink: Sink) -> io::Result<()> {
        // Someone emptied it.
        if self.file.stream_position()? > self.file.get_ref().metadata()?.len() {
            self.file.rewind()?;
            (self.count, self.partial) = (0, Vec::new());
        }
        while (&mut self.file).take(LINE_BYTES as u64).read_until(b'\n', &mut self.partial)? > 0 {
            if self.partial.ends_with(b"\n") {
                self.finish(sink)?;
            } else if self.partial.len() > LINE_BYTES {
                // It is damaged in any case, but a whole line may have been added to its end.
                self.partial.drain(1..self.partial.len() - LINE_BYTES / 2);
            }
        }
        Ok(())
    }

    fn finish(&mut self, sink: Sink) -> io::Result<()> {
        self.count += u64::from(!self.partial.is_empty());
        if !self.partial.trim_ascii().is_empty() {
            sink(self.partial.trim_ascii(), &self.path, self.count)?;
        }
        self.partial.clear();
        Ok(())
    }
}
