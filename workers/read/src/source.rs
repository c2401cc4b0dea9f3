//! An open file as a run of characters and lines, read in bounded pieces whatever its size.

use std::fs::File;
use std::ops::Range;

use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::Failure;
use bulkhead_sandbox::sys::memory::prefault;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use rustix::buffer::spare_capacity;

use crate::locate::Located;

/// How much of a file's start decides whether it is text.
const HEAD: usize = 8192;
pub const PIECE: u64 = 256 << 10;

/// How a file stores its text: as its byte-order mark says, or else as UTF-8.
#[derive(Clone, Copy)]
pub struct Form {
    pub encoding: &'static Encoding,
    /// The length of the mark.
    pub mark: u64,
    /// The character that ends a line.
    pub line_end: u8,
}

impl Form {
    pub const UTF_8: Form = Form { encoding: UTF_8, mark: 0, line_end: b'\n' };

    /// `start` is the first [`PIECE`] of the file, or less if that holds a line feed.
    pub fn of(start: &[u8]) -> Form {
        let (encoding, mark) = Encoding::for_bom(start).unwrap_or((UTF_8, 0));
        let form = Form { encoding, mark: mark as u64, ..Form::UTF_8 };
        // As some spreadsheets on a Mac save text.
        if !form.has(b'\n', start) && form.has(b'\r', start) { Form { line_end: b'\r', ..form } } else { form }
    }

    /// The bytes in one code unit.
    pub fn unit(self) -> usize {
        if self.encoding == UTF_8 { 1 } else { 2 }
    }

    /// The position just past each `ascii` character. `bytes` must start on a code unit.
    fn past_each(self, ascii: u8, bytes: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
        let wide = if self.encoding == UTF_16BE { [0, ascii] } else { [ascii, 0] };
        memchr::memchr_iter(ascii, bytes).filter_map(move |at| match self.unit() {
            1 => Some(at + 1),
            _ => (bytes.get(at & !1..(at & !1) + 2)? == wide).then_some((at & !1) + 2),
        })
    }

    pub fn has(self, ascii: u8, bytes: &[u8]) -> bool {
        self.past_each(ascii, bytes).next().is_some()
    }

    /// The position just past each line end.
    pub fn line_ends(self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
        self.past_each(self.line_end, bytes)
    }

    /// The last position up to `at` that splits no character. `bytes` must start on a code unit.
    pub fn floor(self, bytes: &[u8], at: usize) -> usize {
        if at >= bytes.len() {
            return bytes.len();
        }
        if self.unit() == 1 {
            return (at.saturating_sub(3)..=at).rev().find(|at| bytes[*at] & 0xC0 != 0x80).unwrap_or(at);
        }
        let at = at & !1;
        let high_byte = |at: usize| bytes.get(at + usize::from(self.encoding == UTF_16LE)).map(|byte| byte & 0xFC);
        if at >= 2 && high_byte(at - 2) == Some(0xD8) && high_byte(at) == Some(0xDC) { at - 2 } else { at }
    }
}

/// Git's rule: a NUL near the start.
pub fn is_binary(start: &[u8]) -> bool {
    let head = &start[..start.len().min(HEAD)];
    Form::of(head).has(0, head)
}

pub struct Source {
    /// `None` if `head` is all of it.
    file: Option<File>,
    pub shown: String,
    pub size: u64,
    pub head: Vec<u8>,
    pub form: Form,
}

impl Source {
    pub fn open(boundary: &Boundary, path: &str) -> Result<Source, Failure> {
        let Located { place, shown, .. } = Located::new(boundary, path, Follow::Yes)?;
        let (file, stat) = place.open_file(&shown)?;
        let mut source =
            Source { file: Some(file), shown, size: stat.st_size as u64, head: Vec::new(), form: Form::UTF_8 };
        source.head = source.bytes(0..HEAD as u64)?;
        source.form = Form::of(&source.head);
        if !source.form.has(b'\n', &source.head) {
            source.form = Form::of(&source.bytes(0..PIECE)?);
        }
        Ok(source)
    }

    pub fn of_text(text: String) -> Source {
        Source {
            file: None,
            shown: String::new(),
            size: text.len() as u64,
            form: Form::of(text.as_bytes()),
            head: text.into(),
        }
    }

    /// As much of `range` as the file holds.
    pub fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        let range = range.start as usize..range.end.min(self.size) as usize;
        if let Some(known) = self.head.get(range.clone()) {
            return Ok(known.to_vec());
        }
        let mut bytes = Vec::with_capacity(range.len());
        prefault(bytes.spare_capacity_mut());
        while bytes.len() < range.len()
            && let Some(file) = &self.file
        {
            let at = (range.start + bytes.len()) as u64;
            match rustix::io::pread(file, spare_capacity(&mut bytes), at) {
                Ok(0) => break,
                Ok(_) => {}
                Err(errno) => return Err(Failure::io("read", &self.shown, errno)),
            }
        }
        bytes.truncate(range.len());
        Ok(bytes)
    }

    /// The start of the character that holds the byte at `offset`.
    pub fn character_at(&self, offset: u64) -> Result<u64, Failure> {
        if offset <= self.form.mark {
            return Ok(self.form.mark);
        }
        let from = offset.saturating_sub(4) & !1;
        let at = from + self.form.floor(&self.bytes(from..offset + 4)?, (offset - from) as usize) as u64;
        Ok(at.max(self.form.mark))
    }

    /// Where line `number` starts, or else how many lines there are.
    pub fn line(&self, number: u64) -> Result<Result<u64, u64>, Failure> {
        let (mut line, mut start) = (1, self.form.mark);
        for from in (start..self.size).step_by(PIECE as usize) {
            if line == number {
                break;
            }
            for past in self.form.line_ends(&self.bytes(from..from + PIECE)?).take((number - line) as usize) {
                (line, start) = (line + 1, from + past as u64);
            }
        }
        let begun = start < self.size;
        Ok(if line == number && (begun || number == 1) { Ok(start) } else { Err(line - u64::from(!begun)) })
    }

    /// Where the last `count` lines start.
    pub fn last_lines(&self, mut count: u64) -> Result<u64, Failure> {
        for piece in (0..self.size.div_ceil(PIECE)).rev() {
            let from = piece * PIECE;
            let bytes = self.bytes(from..from + PIECE)?;
            let starts = self.form.line_ends(&bytes).rev().map(|past| from + past as u64);
            for start in starts.filter(|start| *start < self.size) {
                count -= 1;
                if count == 0 {
                    return Ok(start);
                }
            }
        }
        Ok(self.form.mark)
    }
}
