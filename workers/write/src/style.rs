//! How a text file is saved: its byte-order mark, encoding and line ends.

use std::borrow::Cow;

use bulkhead_protocol::{Code, Failure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use memchr::{memchr, memchr_iter, memmem};

const UTF_32LE_MARK: &[u8] = b"\xff\xfe\0\0";

/// The encoding that a byte-order mark names. With no mark, bytes are taken as they are.
#[derive(Clone, Copy)]
pub struct Mark(Option<&'static Encoding>);

impl Mark {
    /// The mark, and what follows it.
    pub fn split(bytes: &[u8]) -> (Mark, &[u8]) {
        match Encoding::for_bom(bytes).filter(|_| !bytes.starts_with(UTF_32LE_MARK)) {
            Some((encoding, length)) => (Mark(Some(encoding)), &bytes[length..]),
            None => (Mark(None), bytes),
        }
    }

    pub fn name(self) -> Option<&'static str> {
        self.0.map(Encoding::name)
    }

    pub fn bytes(self) -> Cow<'static, [u8]> {
        self.encode(self.0.map_or("", |_| "\u{feff}").as_bytes())
    }

    fn utf_16(self) -> Option<&'static Encoding> {
        self.0.filter(|encoding| *encoding != UTF_8)
    }

    /// The text as UTF-8, stray bytes included, and whether [`Mark::encode`] gives `body` back.
    pub fn decode(self, body: &[u8]) -> (Cow<'_, [u8]>, bool) {
        match self.utf_16().map(|encoding| encoding.decode_without_bom_handling(body)) {
            Some((text, malformed)) => (text.into_owned().into_bytes().into(), !malformed),
            None => (body.into(), true),
        }
    }

    pub fn encode(self, text: &[u8]) -> Cow<'_, [u8]> {
        let Some(encoding) = self.utf_16() else { return text.into() };
        // encoding_rs decodes UTF-16 but does not encode it.
        let order = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(text).encode_utf16().flat_map(order).collect()
    }
}

/// The line end that most lines of `text` have.
pub fn line_end(text: &[u8]) -> &'static [u8] {
    if memchr(b'\r', text).is_none() || memchr(0, text).is_some() {
        return b"\n";
    }
    match memchr_iter(b'\n', text).count() {
        0 => b"\r",
        lines if 2 * memmem::find_iter(text, b"\r\n").count() > lines => b"\r\n",
        _ => b"\n",
    }
}

/// Text that holds a carriage return has chosen its own line ends, and stays as it is.
pub fn with_line_end<'a>(text: &'a [u8], end: &[u8]) -> Cow<'a, [u8]> {
    if end == b"\n" || memchr(b'\r', text).is_some() { text.into() } else { replace_all(text, b"\n", end) }
}

pub fn replace_all<'a>(text: &'a [u8], old: &[u8], new: &[u8]) -> Cow<'a, [u8]> {
    let (mut result, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, old) {
        result.extend_from_slice(&text[done..at]);
        result.extend_from_slice(new);
        done = at + old.len();
    }
    if done == 0 {
        return text.into();
    }
    result.extend_from_slice(&text[done..]);
    result.into()
}

/// Whether `text` has bytes beyond ASCII and none of them is UTF-8, as in Latin-1.
pub fn is_other_encoding(text: &[u8]) -> bool {
    !text.is_ascii() && text.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

/// Western text in UTF-16 or UTF-32 has a NUL for every second byte, or more.
pub fn is_wide(text: &[u8]) -> bool {
    3 * memchr_iter(0, text).count() > text.len()
}

/// Refuses to mix two encodings in one file.
pub fn check_fits(text: &[u8], added: &[u8], shown: &str) -> Result<(), Failure> {
    if is_wide(text) {
        return Err(Code::Unsupported.because(format!(
            "{shown} is binary, UTF-32, or UTF-16 with no byte-order mark, so text cannot be added; \
             convert the file first, or write its bytes with fs_write and base64"
        )));
    }
    if !added.is_ascii() && is_other_encoding(text) {
        return Err(Code::Unsupported.because(format!(
            "{shown} is not UTF-8 and its encoding is unknown, so only ASCII text can be added; \
             convert the file first, or write its bytes with fs_write and base64"
        )));
    }
    Ok(())
}
