//! Cuts the client's input into lines, in bounded memory.

use bulkhead_protocol::limits::{KB, MB, REQUEST_LINE_BYTES};

use crate::stream::Stream;

const CHUNK: usize = 64 * KB;
/// How much of each end of an oversized line is kept, to look for its id.
const END: usize = KB;

pub enum Line<'a> {
    Whole(&'a [u8]),
    TooLong { head: &'a [u8], tail: &'a [u8] },
}

pub struct Input {
    stream: Stream,
    buffer: Vec<u8>,
    /// Where the current line starts, and how far it is known to hold no newline.
    start: usize,
    scanned: usize,
    overflowed: bool,
}

impl Input {
    pub fn new(stream: Stream) -> Input {
        Input { stream, buffer: Vec::new(), start: 0, scanned: 0, overflowed: false }
    }

    /// Passes the next line to `take`. Dropping the future loses nothing.
    pub async fn next<T>(&mut self, take: impl FnOnce(Line) -> T) -> Option<T> {
        let end = loop {
            if let Some(found) = memchr::memchr(b'\n', &self.buffer[self.scanned..]) {
                break self.scanned + found;
            }
            self.compact();
            if self.buffer.len() > if self.overflowed { MB } else { REQUEST_LINE_BYTES } {
                self.overflowed = true;
                self.buffer.drain(END..self.buffer.len() - END);
                self.buffer.shrink_to(2 * MB);
            }
            self.scanned = self.buffer.len();
            self.buffer.reserve(CHUNK);
            match self.stream.read(&mut self.buffer).await {
                Ok(1..) => {}
                _ if self.buffer.is_empty() => return None,
                _ => self.buffer.push(b'\n'),
            }
        };
        let line = &self.buffer[self.start..end];
        let taken = take(match std::mem::take(&mut self.overflowed) || line.len() > REQUEST_LINE_BYTES {
            true => Line::TooLong { head: &line[..END], tail: &line[line.len() - END..] },
            false => Line::Whole(line),
        });
        let was_large = line.len() > 4 * MB;
        (self.start, self.scanned) = (end + 1, end + 1);
        if was_large {
            self.compact();
            self.buffer.shrink_to(CHUNK);
        }
        Some(taken)
    }

    fn compact(&mut self) {
        self.buffer.drain(..self.start);
        self.scanned -= self.start;
        self.start = 0;
    }
}
