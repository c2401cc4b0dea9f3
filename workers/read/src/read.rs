//! `fs_read`: a page of text, a run of bytes, or an image.

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_paths::Boundary;
use bulkhead_protocol::args::{FsRead, ReadAs};
use bulkhead_protocol::limits::{READ_BYTES, RESULT_BYTES};
use bulkhead_protocol::{Block, Code, Failure, Reply};
use sha2::{Digest, Sha256};

use crate::answer::{limit, reply};
use crate::page::{Page, Window};
use crate::source::{PIECE, Source, is_binary};

/// A default page leaves room for its notes.
const PAGE_BYTES: usize = RESULT_BYTES - 400;

pub fn read(boundary: &Boundary, args: FsRead) -> Result<Reply, Failure> {
    let max_bytes = limit("max_bytes", args.max_bytes, READ_BYTES)?;
    let by_line = args.start_line.is_some() || args.end_line.is_some();
    if by_line {
        check_lines(&args)?;
    }
    let source = Source::open(boundary, &args.path)?;
    // First, so that a change between the two reads makes the edit that trusts it fail.
    let digest = args.sha256.unwrap_or(false).then(|| digest(&source)).transpose()?;
    let offset = match args.offset.unwrap_or(0) {
        back @ ..0 => source.size.saturating_sub(back.unsigned_abs()),
        offset => offset as u64,
    };
    if let Some(mime) = image_type(&source.head).filter(|_| args.r#as.is_none() && offset == 0 && !by_line) {
        return Ok(reply(image(&source, mime, max_bytes)?, digest.as_slice()));
    }
    let mut page = if offset > 0 && offset >= source.size {
        Page::note(format!("Nothing lies at byte {offset}: the file has {} bytes.", source.size))
    } else if args.r#as == Some(ReadAs::Base64) {
        bytes(&source, offset, max_bytes.unwrap_or(PAGE_BYTES / 4 * 3))?
    } else {
        text(&source, &args, offset, max_bytes)?
    };
    page.notes.extend(digest);
    Ok(reply(Block::Text(page.text), &page.notes))
}

fn check_lines(args: &FsRead) -> Result<(), Failure> {
    let fault = match (args.start_line.unwrap_or(1), args.end_line) {
        _ if args.offset.is_some_and(|offset| offset != 0) => "`offset` and line numbers exclude each other; give one",
        _ if args.r#as == Some(ReadAs::Base64) => "base64 has no lines; use `offset` and `max_bytes`",
        (0, _) => "`start_line` is 0; lines count from 1",
        (..0, Some(_)) => "a negative `start_line` reads to the end; leave `end_line` out",
        (start, Some(end)) if end < start as u64 => "`end_line` lies before `start_line`; lines count from 1",
        _ => return Ok(()),
    };
    Err(Code::InvalidArguments.because(fault))
}

fn text(source: &Source, args: &FsRead, offset: u64, max_bytes: Option<usize>) -> Result<Page, Failure> {
    let mut window = Window {
        start: 0,
        line: None,
        lines: None,
        file_bytes: max_bytes.unwrap_or(PAGE_BYTES * source.form.unit()),
        text_bytes: max_bytes.unwrap_or(0).max(PAGE_BYTES),
        whole_lines: true,
    };
    match args.start_line.or(args.end_line.map(|_| 1)) {
        Some(back @ ..0) => window.start = source.last_lines(back.unsigned_abs())?,
        Some(line) => {
            let line = line as u64;
            window.start = match source.line(line)? {
                Ok(start) => start,
                Err(lines) => return Ok(Page::note(format!("There is no line {line}: the file has {lines} lines."))),
            };
            (window.line, window.lines) = (Some(line), args.end_line.map(|end| end - line + 1));
        }
        None => {
            window.start = source.character_at(offset)?;
            if let Some(most) = max_bytes {
                // Both ends step back alike, so a caller that adds `max_bytes` to `offset` misses nothing.
                window.file_bytes = (offset + most as u64).saturating_sub(window.start) as usize;
                window.text_bytes += offset.saturating_sub(window.start) as usize;
                window.whole_lines = false;
            }
        }
    }
    Page::of(source, window)
}

fn bytes(source: &Source, offset: u64, most: usize) -> Result<Page, Failure> {
    let bytes = source.bytes(offset..offset + most as u64)?;
    let (end, size) = (offset + bytes.len() as u64, source.size);
    let rest =
        || format!("Bytes {offset} to {end} of {size}. For the rest, call fs_read with as=base64 and offset={end}.");
    Ok(Page { text: BASE64_STANDARD.encode(bytes), notes: (end < size).then(rest).into_iter().collect() })
}

/// The kinds that models take, known by their first bytes.
pub fn image_type(head: &[u8]) -> Option<&'static str> {
    match head {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        // A text could start as the other two do.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if is_binary(head) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] if is_binary(head) => Some("image/webp"),
        _ => None,
    }
}

fn image(source: &Source, mime: &str, max_bytes: Option<usize>) -> Result<Block, Failure> {
    let (Source { shown, size, .. }, most) = (source, max_bytes.unwrap_or(READ_BYTES));
    if *size > most as u64 {
        return Err(Code::TooLarge.because(format!(
            "{shown} is an image of {size} bytes, and the limit is {most}; as=base64 gives its bytes in pages"
        )));
    }
    Ok(Block::Image { mime: mime.into(), base64: BASE64_STANDARD.encode(source.bytes(0..*size)?) })
}

fn digest(source: &Source) -> Result<String, Failure> {
    let mut hash = Sha256::new();
    for from in (0..source.size).step_by(PIECE as usize) {
        hash.update(source.bytes(from..from + PIECE)?);
    }
    Ok(format!("sha256: {}", hex::encode(hash.finalize())))
}
