//! Turns kept output into text of a bounded size, cut only between characters.

use bulkhead_protocol::args::Stream;

use crate::spool::Kept;

pub const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// The room that headings and hints may take, beside the output and the notes.
pub const FRAMING_BYTES: usize = 800;

pub fn name(stream: Stream) -> &'static str {
    match stream {
        Stream::Stdout => "stdout",
        Stream::Stderr => "stderr",
    }
}

/// A stream's text under its heading. Nothing, if it is empty.
pub fn section(stream: Stream, text: &str) -> String {
    let end = if text.ends_with('\n') { "" } else { "\n" };
    if text.is_empty() { String::new() } else { format!("{}:\n{text}{end}", name(stream)) }
}

/// Divides `budget` between two streams of these sizes. What one does not need, the other gets.
pub fn share(budget: usize, [first, second]: [u64; 2]) -> [usize; 2] {
    let for_second = (budget / 3).max(budget.saturating_sub(first as usize)).min((second as usize).saturating_mul(3));
    [budget - for_second, for_second]
}

/// The text of as many of the first bytes as fit, and how many those are. If `may_grow`, an
/// unfinished character at the end is left for later.
fn prefix(bytes: &[u8], budget: usize, may_grow: bool) -> (String, usize) {
    let (mut text, mut used) = (String::new(), 0);
    for chunk in bytes.utf8_chunks() {
        let fits = chunk.valid().floor_char_boundary(budget - text.len());
        text.push_str(&chunk.valid()[..fits]);
        used += fits;
        let is_unfinished = || {
            used + chunk.invalid().len() == bytes.len()
                && str::from_utf8(chunk.invalid()).is_err_and(|error| error.error_len().is_none())
        };
        let is_full = fits < chunk.valid().len() || text.len() + char::REPLACEMENT_CHARACTER.len_utf8() > budget;
        if chunk.invalid().is_empty() || is_full || (may_grow && is_unfinished()) {
            break;
        }
        text.push(char::REPLACEMENT_CHARACTER);
        used += chunk.invalid().len();
    }
    (text, used)
}

/// How many of the first bytes belong to a character that began before them.
fn partial(bytes: &[u8]) -> usize {
    bytes.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count()
}

/// The whole stream if it fits. Otherwise its start and its end, and `true`.
pub fn both_ends(kept: &Kept, budget: usize) -> (String, bool) {
    let (whole, used) = prefix(&kept.head, budget, false);
    if used as u64 == kept.total {
        return (whole, false);
    }
    let (start, used) = prefix(&kept.head, budget / 2, true);
    let mut end = if kept.tail.is_empty() { &kept.head[used..] } else { &kept.tail[..] };
    end = &end[end.len().saturating_sub(budget / 2)..];
    // Each stray byte grows to three.
    while String::from_utf8_lossy(end).len() > budget / 2 + 9 {
        end = &end[end.len() / 4 + 1..];
    }
    end = &end[partial(end)..];
    let gap = kept.total - (used + end.len()) as u64;
    (format!("{start}\n[... {gap} bytes left out, from offset {used} ...]\n{}", String::from_utf8_lossy(end)), true)
}

/// The text from `offset` on, and the offset after it.
pub fn page(kept: &Kept, offset: u64, budget: usize, is_running: bool) -> (String, u64) {
    let offset = offset.min(kept.total);
    let has_gap = !kept.tail.is_empty();
    let (mut text, used) = prefix(kept.head.get(offset as usize..).unwrap_or_default(), budget, is_running || has_gap);
    let mut next = offset + used as u64;
    // Up to three bytes stay behind where the gap begins inside a character.
    if has_gap && next + 3 >= kept.head.len() as u64 {
        let tail_start = kept.total - (kept.tail.len() - partial(&kept.tail)) as u64;
        let room = budget - text.len();
        if next < tail_start {
            text.push_str(&format!("\n[... {} bytes were not kept ...]\n", tail_start - next));
            next = tail_start;
        }
        let (more, used) = prefix(&kept.tail[kept.tail.len() - (kept.total - next) as usize..], room, is_running);
        text.push_str(&more);
        next += used as u64;
    }
    (text, next)
}
