//! One page of a text file: whole characters, and a note that says where the next page starts.

use bulkhead_protocol::Failure;
use bulkhead_sandbox::sys::memory::into_text;

use crate::source::{Form, Source, is_binary};

#[derive(Clone, Copy)]
pub struct Window {
    /// The first byte, which starts a character.
    pub start: u64,
    /// The number of the line that starts there, if the caller counts in lines.
    pub line: Option<u64>,
    /// How many lines are wanted, if not all.
    pub lines: Option<u64>,
    /// The most to take from the file.
    pub file_bytes: usize,
    /// The most to give. Decoding can triple the length.
    pub text_bytes: usize,
    /// Whether a page that is cut ends with a line, where it can.
    pub whole_lines: bool,
}

#[derive(Default)]
pub struct Page {
    pub text: String,
    pub notes: Vec<String>,
}

impl Page {
    pub fn note(note: String) -> Page {
        Page { text: String::new(), notes: vec![note] }
    }

    pub fn of(source: &Source, window: Window) -> Result<Page, Failure> {
        let Source { form, size, .. } = *source;
        // A little more, to see whether a character goes on past the end.
        let mut bytes = source.bytes(window.start..window.start + window.file_bytes as u64 + 8)?;
        let last_line = window.lines.and_then(|lines| form.line_ends(&bytes).nth(lines as usize - 1));
        let wanted = last_line.map_or(size.saturating_sub(window.start), |end| end as u64);
        let mut most = window.file_bytes.min(wanted as usize).min(bytes.len());
        if is_binary(&source.head) && form.has(0, &bytes[..most]) {
            return Ok(Page::note(format!(
                "This file of {size} bytes holds NUL bytes: it is binary, or text in an encoding other than UTF-8 \
                 and UTF-16 with a byte-order mark. fs_read with as=base64 gives its bytes."
            )));
        }
        let (end, decoded, damaged) = loop {
            let end = if most as u64 == wanted { most } else { cut(form, &bytes, most, window.whole_lines) };
            let (text, damaged) = form.encoding.decode_without_bom_handling(&bytes[..end]);
            if text.len() <= window.text_bytes || most == 0 {
                let changed = damaged || form.unit() > 1;
                break (end, changed.then(|| text.into_owned()), damaged);
            }
            most = end.min(most) * window.text_bytes / text.len();
        };
        bytes.truncate(end);

        let mut notes = Vec::new();
        if damaged {
            let name = form.encoding.name();
            notes.push(format!("Bytes that are not {name} show as U+FFFD; as=base64 gives them exactly."));
        }
        if (end as u64) < wanted {
            notes.push(way_on(source, window, &bytes));
        }
        // Plain UTF-8 is not copied again.
        let text = decoded.or_else(|| into_text(bytes).ok()).unwrap_or_default();
        Ok(Page { text, notes })
    }
}

/// Where to end a page of at most `most` bytes. It always takes one character, so paging ends.
fn cut(form: Form, bytes: &[u8], most: usize, whole_lines: bool) -> usize {
    let line_end = whole_lines.then(|| form.line_ends(&bytes[..most]).next_back()).flatten();
    let character_end = || (most..=bytes.len()).map(|at| form.floor(bytes, at)).find(|end| *end > 0);
    line_end.or_else(character_end).unwrap_or(0)
}

fn way_on(source: &Source, window: Window, page: &[u8]) -> String {
    let (start, end, size) = (window.start, window.start + page.len() as u64, source.size);
    let line_ends = || source.form.line_ends(page);
    match window.line {
        Some(first) if line_ends().next_back() == Some(page.len()) => {
            let next = first + line_ends().count() as u64;
            format!("Lines {first} to {}. For the rest, call fs_read with start_line={next}.", next - 1)
        }
        Some(line) => format!("Line {line} is cut. For the rest, call fs_read with offset={end} and no line numbers."),
        None => format!("Bytes {start} to {end} of {size}. For the rest, call fs_read with offset={end}."),
    }
}
