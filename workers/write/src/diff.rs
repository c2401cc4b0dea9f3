//! A short unified diff, in bounded time and space whatever the size of the file.

use std::time::{Duration, Instant};

use bulkhead_protocol::text::is_disruptive;
use memchr::{memchr_iter, memrchr_iter};
use similar::{Algorithm, DiffOp, DiffTag};

const CONTEXT: usize = 2;
const DIFF_BYTES: usize = 8_000;
const LINE_BYTES: usize = 300;
/// From the first change to the last.
const COMPARED_LINES: usize = 200_000;
/// After this the diff is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn unified(old: &[u8], new: &[u8]) -> String {
    let head = common_prefix(old, new);
    let tail = common_suffix(&old[head..], &new[head..]);
    let start = memrchr_iter(b'\n', &old[..head]).nth(CONTEXT).map_or(0, |feed| feed + 1);
    let spare = memchr_iter(b'\n', &old[old.len() - tail..]).nth(CONTEXT).map_or(0, |feed| tail - feed - 1);
    let skipped = memchr_iter(b'\n', &old[..start]).count();
    let [mut old, mut new] = [old, new].map(|text| {
        let lines = text[start..text.len() - spare].split_inclusive(|byte| *byte == b'\n');
        lines.take(COMPARED_LINES).collect::<Vec<_>>()
    });
    let is_partial = old.len().max(new.len()) == COMPARED_LINES;
    if is_partial {
        [&mut old, &mut new].into_iter().for_each(|lines| lines.truncate(COMPARED_LINES / 10));
    }
    let mut ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    // Where the comparison was cut, the two sides differ only for that reason.
    while is_partial && ops.pop_if(|op| op.tag() != DiffTag::Equal).is_some() {}

    let mut diff = String::new();
    for hunk in similar::group_diff_ops(ops, CONTEXT) {
        let span = |range: fn(&DiffOp) -> std::ops::Range<usize>| {
            let (start, length) = (range(&hunk[0]).start, hunk.iter().map(|op| range(op).len()).sum::<usize>());
            format!("{},{length}", skipped + start + usize::from(length > 0))
        };
        diff += &format!("\n@@ -{} +{} @@", span(DiffOp::old_range), span(DiffOp::new_range));
        for op in &hunk {
            let (gone, come) = (&old[op.old_range()], &new[op.new_range()]);
            let sides: &[_] = if op.tag() == DiffTag::Equal {
                &[(' ', gone, &[][..])]
            } else {
                &[('-', gone, come), ('+', come, gone)]
            };
            for (sign, lines, others) in sides {
                for (index, line) in lines.iter().enumerate() {
                    if diff.len() > DIFF_BYTES {
                        return diff + "\n[the diff is cut here; the file has all the changes]";
                    }
                    let column = others.get(index).map_or(0, |other| common_prefix(line, other));
                    diff += &format!("\n{sign}{}", excerpt(line, column));
                }
            }
        }
    }
    if is_partial {
        diff += "\n[the changes span too many lines to show them all]";
    }
    diff
}

/// A line as a result shows it. Of a long one, that is the part around `column`.
pub fn excerpt(line: &[u8], column: usize) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let boundary =
        |at: usize| (at..line.len()).take(4).find(|at| line[*at] & 0xc0 != 0x80).unwrap_or(at).min(line.len());
    let start = if line.len() > LINE_BYTES && column > LINE_BYTES / 2 { boundary(column - LINE_BYTES / 3) } else { 0 };
    let end = boundary(start + LINE_BYTES);
    let mut shown = String::from(if start > 0 { "…" } else { "" });
    for c in String::from_utf8_lossy(&line[start..end]).chars() {
        if c != '\t' && is_disruptive(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown + if end < line.len() { "…" } else { "" }
}

/// Whole blocks are compared first, which is many times faster than byte by byte.
const BLOCK: usize = 256;

pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let same = BLOCK * a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}

pub fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let same = BLOCK * a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
    same + a.iter().rev().skip(same).zip(b.iter().rev().skip(same)).take_while(|(a, b)| a == b).count()
}
