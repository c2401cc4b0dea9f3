//! What the tools' answers share: limits, notes, and the spelling of a value to pass back.

use std::fmt::Write;

use bulkhead_protocol::limits::{READ_BYTES, RESULT_BYTES};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Block, Code, Failure, Reply};

/// The argument `name`, which must lie between 1 and `most`.
pub fn limit(name: &str, given: Option<u64>, most: usize) -> Result<Option<usize>, Failure> {
    match given {
        Some(0) => Err(Code::InvalidArguments.because(format!("`{name}` is 0; give at least 1, or leave it out"))),
        Some(over) if over > most as u64 => {
            Err(Code::TooLarge.because(format!("`{name}` is {over}, and the limit is {most}; ask for less")))
        }
        _ => Ok(given.map(|given| given as usize)),
    }
}

pub fn max_bytes(given: Option<u64>) -> Result<usize, Failure> {
    Ok(limit("max_bytes", given, READ_BYTES)?.unwrap_or(RESULT_BYTES))
}

/// Each note on a line of its own, in brackets.
pub fn bracketed(notes: &[String]) -> String {
    notes.iter().map(|note| format!("[{note}]")).collect::<Vec<_>>().join("\n")
}

/// The notes get a block of their own, so that they are never taken for content.
pub fn reply(content: Block, notes: &[String]) -> Reply {
    match content {
        _ if notes.is_empty() => Reply(vec![content]),
        Block::Text(text) if text.is_empty() => bracketed(notes).into(),
        _ => Reply(vec![content, Block::Text(bracketed(notes))]),
    }
}

/// An argument, short and safe enough to repeat in a message.
pub fn echo(argument: &str) -> String {
    clip(&quote(clip(argument, 200)), 400)
}

/// `text` as a JSON string in ASCII, which a model can copy even where two characters look alike.
pub fn spelled_out(text: &str) -> String {
    let mut json = String::from('"');
    for unit in text.encode_utf16() {
        let _ = match u8::try_from(unit) {
            Ok(byte @ (b'"' | b'\\')) => write!(json, "\\{}", char::from(byte)),
            Ok(byte @ b' '..=b'~') => json.write_char(byte.into()),
            _ => write!(json, "\\u{unit:04x}"),
        };
    }
    json + "\""
}
