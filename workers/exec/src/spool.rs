//! A job's kept output, in a memory file that outlives its supervisor. Of each stream the first
//! half of the limit is kept for good, and the other half is a ring of the latest bytes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bulkhead_protocol::args::Stream;
use bulkhead_protocol::command::{ENDING_BYTES, read_ending};
use bulkhead_protocol::limits::{KB, STDERR_BYTES, STDOUT_BYTES};
use rustix::fs::{FlockOperation, fcntl_lock};

/// After the broker's bytes come five counters, then the supervisor's notes, then the streams.
const COUNTERS: u64 = ENDING_BYTES as u64;
const NOTES: u64 = COUNTERS + 5 * 8;
const STREAMS: u64 = 16 * KB as u64;

pub struct Spool(pub File);

#[derive(Clone, Copy)]
enum Counter {
    Written(Stream),
    Read(Stream),
    Notes,
}

/// A stream as it was at one moment.
pub struct Kept {
    pub head: Vec<u8>,
    /// Empty if nothing was dropped: then `head` is all of it.
    pub tail: Vec<u8>,
    pub total: u64,
}

/// Where the stream's space starts, and the size of each half.
fn space(stream: Stream) -> (u64, u64) {
    match stream {
        Stream::Stdout => (STREAMS, STDOUT_BYTES as u64 / 2),
        Stream::Stderr => (STREAMS + STDOUT_BYTES as u64, STDERR_BYTES as u64 / 2),
    }
}

/// Where the stream's byte `offset` is kept, and how many follow it there.
fn position(stream: Stream, offset: u64) -> (u64, usize) {
    let (start, half) = space(stream);
    let within = if offset < half { offset } else { half + offset % half };
    (start + within, (2 * half - within) as usize)
}

impl Spool {
    pub fn append(&self, stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
        self.locked(|| {
            let mut total = self.get(Counter::Written(stream))?;
            while !bytes.is_empty() {
                let (at, room) = position(stream, total);
                let (now, later) = bytes.split_at(room.min(bytes.len()));
                self.0.write_all_at(now, at)?;
                (bytes, total) = (later, total + now.len() as u64);
            }
            self.set(Counter::Written(stream), total)
        })
    }

    pub fn kept(&self, stream: Stream) -> io::Result<Kept> {
        self.ends(stream, usize::MAX)
    }

    /// As if no more than `most` bytes were kept at each end.
    pub fn ends(&self, stream: Stream, most: usize) -> io::Result<Kept> {
        let read = |from: u64, to: u64| {
            let mut bytes = vec![0; (to - from) as usize];
            let (at, room) = position(stream, from);
            let (first, wrapped) = bytes.split_at_mut(room.min((to - from) as usize));
            self.0.read_exact_at(first, at)?;
            self.0.read_exact_at(wrapped, position(stream, from + room as u64).0)?;
            io::Result::Ok(bytes)
        };
        self.locked(|| {
            let (total, half) = (self.get(Counter::Written(stream))?, space(stream).1.min(most as u64));
            let (head_end, tail_start) = if total <= 2 * half { (total, total) } else { (half, total - half) };
            Ok(Kept { head: read(0, head_end)?, tail: read(tail_start, total)?, total })
        })
    }

    pub fn written(&self, stream: Stream) -> io::Result<u64> {
        self.get(Counter::Written(stream))
    }

    /// How far `process_read_output` has come.
    pub fn cursor(&self, stream: Stream) -> io::Result<u64> {
        self.get(Counter::Read(stream))
    }

    pub fn set_cursor(&self, stream: Stream, offset: u64) -> io::Result<()> {
        self.set(Counter::Read(stream), offset)
    }

    /// What was refused and what was changed, ready to show.
    pub fn set_notes(&self, refusals: &str, changes: &str) -> io::Result<()> {
        let notes = format!("{refusals}\0{changes}");
        let notes = &notes[..notes.floor_char_boundary((STREAMS - NOTES) as usize)];
        self.locked(|| {
            self.0.write_all_at(notes.as_bytes(), NOTES).and_then(|()| self.set(Counter::Notes, notes.len() as u64))
        })
    }

    pub fn notes(&self) -> io::Result<(String, String)> {
        let notes = self.locked(|| {
            let mut notes = vec![0; self.get(Counter::Notes)?.min(STREAMS) as usize];
            self.0.read_exact_at(&mut notes, NOTES).map(|()| notes)
        })?;
        let notes = String::from_utf8_lossy(&notes);
        let (refusals, changes) = notes.split_once('\0').unwrap_or((&notes, ""));
        Ok((refusals.into(), changes.into()))
    }

    pub fn ending(&self) -> io::Result<Option<String>> {
        read_ending(&self.0)
    }

    /// The descriptor is shared between processes, so this must be a lock that belongs to the process.
    fn locked<T>(&self, act: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        fcntl_lock(&self.0, FlockOperation::LockExclusive)?;
        let result = act();
        fcntl_lock(&self.0, FlockOperation::Unlock)?;
        result
    }

    fn get(&self, counter: Counter) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_at(&mut bytes, counter.at())?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn set(&self, counter: Counter, value: u64) -> io::Result<()> {
        self.0.write_all_at(&value.to_le_bytes(), counter.at())
    }
}

impl Counter {
    fn at(self) -> u64 {
        COUNTERS
            + 8 * match self {
                Counter::Written(stream) => stream as u64,
                Counter::Read(stream) => 2 + stream as u64,
                Counter::Notes => 4,
            }
    }
}
