//! `fs_read_many`: the start of each of several files, within one budget.

use bulkhead_paths::Boundary;
use bulkhead_protocol::args::FsReadMany;
use bulkhead_protocol::limits::READ_MANY_FILES;
use bulkhead_protocol::text::clip;
use bulkhead_protocol::{Block, Code, Failure, Reply};

use crate::answer::{bracketed, echo, max_bytes};
use crate::page::{Page, Window};
use crate::read::image_type;
use crate::source::Source;

/// The most that a page's notes take.
const NOTE_BYTES: usize = 240;

/// Each file gets a block of its own, so that its text cannot pose as the next file.
pub fn read_many(boundary: &Boundary, args: FsReadMany) -> Result<Reply, Failure> {
    let mut room = max_bytes(args.max_bytes)?;
    let count = args.paths.len();
    if count == 0 {
        return Err(Code::InvalidArguments.because("`paths` is empty; name at least one file"));
    }
    if count > READ_MANY_FILES {
        let message = format!("`paths` names {count} files, and the limit is {READ_MANY_FILES}; split the call");
        return Err(Code::TooLarge.because(message));
    }
    let mut files: Vec<_> = args.paths.iter().map(|path| Source::open(boundary, path)).enumerate().collect();
    // Smallest first: what one leaves of its share goes to the larger ones.
    files.sort_by_key(|(_, source)| source.as_ref().map_or(0, |source| source.size));
    let mut blocks = vec![String::new(); count];
    let mut failures = vec![None; count];
    for (done, (index, source)) in files.into_iter().enumerate() {
        let header = format!("==> {} <==\n", echo(&args.paths[index]));
        let share = (room / (count - done)).saturating_sub(header.len() + 1);
        let body =
            source.and_then(|source| body(&source, share)).inspect_err(|failure| failures[index] = Some(failure.code));
        blocks[index] = body.unwrap_or_else(|failure| bracketed(&[clip(&failure.to_string(), 370)]));
        blocks[index].reserve_exact(header.len());
        blocks[index].insert_str(0, &header);
        room = room.saturating_sub(blocks[index].len() + 1);
    }
    if let Some(codes) = failures.iter().copied().collect::<Option<Vec<_>>>() {
        // A refusal is what the audit log most needs to show.
        let code = codes.iter().find(|code| code.is_refusal()).unwrap_or(&codes[0]);
        return Err(code.because(format!("no file could be read\n{}", blocks.join("\n"))));
    }
    let block = |(text, failure): (String, Option<Code>)| match failure {
        Some(code) if code.is_refusal() => Block::Refused(code, text),
        _ => Block::Text(text),
    };
    Ok(Reply(blocks.into_iter().zip(failures).map(block).collect()))
}

fn body(source: &Source, share: usize) -> Result<String, Failure> {
    if image_type(&source.head).is_some() {
        return Ok(bracketed(&["This is an image; fs_read shows it.".into()]));
    }
    let page = |text_bytes: usize| {
        let (start, file_bytes) = (source.form.mark, text_bytes.max(1) * source.form.unit());
        Page::of(source, Window { start, line: None, lines: None, file_bytes, text_bytes, whole_lines: true })
    };
    let whole = page(share)?;
    if whole.notes.is_empty() {
        return Ok(whole.text);
    }
    let Page { text, notes } = page(share.saturating_sub(NOTE_BYTES))?;
    let line_end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    Ok(text + line_end + &bracketed(&notes))
}
