//! Finds exact text and replaces it. A plain line feed in the text to find stands for any line end.

use std::borrow::Cow;

use bulkhead_protocol::limits::{MB, WRITE_BYTES};
use bulkhead_protocol::{Code, Failure};
use bulkhead_sandbox::sys::memory::prefault;
use memchr::{memchr, memchr_iter, memmem};

use crate::diff::{common_prefix, common_suffix, excerpt};
use crate::style::{self, replace_all, with_line_end};

const LISTED_LINES: usize = 20;

pub struct Change<'a> {
    pub find: &'a [u8],
    pub replace: &'a [u8],
    /// How many matches there must be. With `None`, any number but none.
    pub count: Option<usize>,
}

impl Change<'_> {
    /// The new text, and the number of replacements. `place` says where, in an error.
    pub fn apply(&self, text: &[u8], place: &str) -> Result<(Vec<u8>, usize), Failure> {
        let usual_end = style::line_end(text);
        let literal = memchr(b'\r', self.find).is_some();
        // `plain` is the text with line feeds alone. The search runs there.
        let plain = match usual_end {
            _ if literal => Cow::Borrowed(text),
            b"\r" => replace_all(text, b"\r", b"\n"),
            _ => replace_all(text, b"\r\n", b"\n"),
        };
        let count = self.count_matches(&plain, place)?;
        if (text.len() + count.saturating_mul(self.replace.len())).saturating_sub(count * self.find.len()) > WRITE_BYTES
        {
            return Err(
                Code::TooLarge.because(format!("{place} would grow past {} MB; replace less", WRITE_BYTES / MB))
            );
        }

        // What both texts start and end with stays untouched, and so keeps its own line ends.
        let trims = !literal && memchr(b'\r', self.replace).is_none();
        let head = if trims { common_prefix(self.find, self.replace) } else { 0 };
        let tail = if trims { common_suffix(&self.find[head..], &self.replace[head..]) } else { 0 };
        let middle = &self.replace[head..self.replace.len() - tail];

        let mut removed = memmem::find_iter(if literal { &[] } else { text }, b"\r\n").peekable();
        let mut passed = 0;
        let mut in_text = |in_plain: usize| {
            while removed.next_if(|at| at - passed < in_plain).is_some() {
                passed += 1;
            }
            in_plain + passed
        };
        let (mut result, mut done) = (Vec::with_capacity(text.len() + middle.len()), 0);
        prefault(result.spare_capacity_mut());
        let mut feed = memchr(b'\n', text);
        for at in memmem::find_iter(&plain, self.find) {
            let (start, end) = (in_text(at + head), in_text(at + self.find.len() - tail));
            if feed.is_some_and(|feed| feed < start) {
                feed = memchr(b'\n', &text[start..]).map(|ahead| start + ahead);
            }
            // New lines end as the line does that they go into.
            let line_end: &[u8] = match feed {
                _ if literal => b"\n",
                Some(feed) if text[..feed].ends_with(b"\r") => b"\r\n",
                Some(_) => b"\n",
                None => usual_end,
            };
            result.extend_from_slice(&text[done..start]);
            result.extend_from_slice(&with_line_end(middle, line_end));
            done = end;
        }
        result.extend_from_slice(&text[done..]);
        Ok((result, count))
    }

    fn count_matches(&self, text: &[u8], place: &str) -> Result<usize, Failure> {
        let mut matches = memmem::find_iter(text, self.find);
        let mut first: Vec<_> = matches.by_ref().take(LISTED_LINES).collect();
        let mut count = first.len() + matches.count();
        // `aa` is in `aaa` twice, as far as choosing one goes.
        if let (&[only], Some(1)) = (&first[..], self.count) {
            first.extend(memmem::find(&text[only + 1..], self.find).map(|next| only + 1 + next));
            count = first.len();
        }
        if count == 0 {
            return Err(Code::NoMatch.because(format!("the text to find is not in {place}; {}", self.hint(text))));
        }
        let Some(wanted) = self.count.filter(|wanted| *wanted != count) else { return Ok(count) };
        let mut lines: Vec<_> =
            first.iter().map(|at| (memchr_iter(b'\n', &text[..*at]).count() + 1).to_string()).collect();
        lines.dedup();
        let lines = format!("line{} {}", if lines.len() > 1 { "s" } else { "" }, lines.join(", "));
        let more = if count > first.len() { " and later" } else { "" };
        let (code, next) = match wanted {
            1 => (Code::Ambiguous, "add the text around it, or set occurrences to all"),
            _ => (if count > wanted { Code::Ambiguous } else { Code::NoMatch }, "check expect_count"),
        };
        let found = crate::counted(count, "time");
        Err(code.because(format!("the text to find is in {place} {found}, not {wanted}, at {lines}{more}; {next}")))
    }

    fn hint(&self, text: &[u8]) -> String {
        if text.is_empty() {
            return "it is empty, so use fs_write".into();
        }
        if style::is_wide(text) {
            return "it is full of NUL bytes, so it is binary, UTF-32, or UTF-16 with no byte-order mark; \
                    convert it to UTF-8 first"
                .into();
        }
        if !self.find.is_ascii() && str::from_utf8(text).is_err() {
            return "it has bytes that are not UTF-8, which no text matches; find only the text beside them".into();
        }
        // The line to look for is the first that the file lacks.
        let lines = || self.find.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).take(50);
        // Failing that, it is the first whose end differs, as by trailing spaces.
        let lacks = |part: &[u8]| memmem::find(text, part).is_none();
        let wanted =
            lines().find(|line| lacks(line)).or_else(|| lines().find(|line| lacks(&[line, &b"\n"[..]].concat())));
        let wanted = wanted.or(lines().next());
        match wanted.and_then(|wanted| nearest_line(text, wanted.trim_ascii())) {
            Some((number, line)) => format!(
                "copy it exactly, with its spaces, tabs and accents. The nearest is line {number}{}:\n{}",
                if line.ends_with(b" ") || line.ends_with(b"\t") { ", which ends in white space" } else { "" },
                excerpt(line, 0)
            ),
            None => "no line is like it, so read the file again".into(),
        }
    }
}

/// The line that shares the most pairs of adjacent bytes with `wanted`, for its length.
/// An edit distance would take too long on a large file.
fn nearest_line<'a>(text: &'a [u8], wanted: &[u8]) -> Option<(usize, &'a [u8])> {
    let index =
        |pair: &[u8]| usize::from(pair[0].to_ascii_lowercase()) << 8 | usize::from(pair[1].to_ascii_lowercase());
    // For each pair of `wanted`, the last line that had it, so that it counts once a line.
    let mut seen: Vec<Option<usize>> = vec![None; 1 << 16];
    wanted.windows(2).for_each(|pair| seen[index(pair)] = Some(0));
    let (mut best, mut best_score) = (None, 0.0);
    for (number, line) in (1..).zip(text.split(|byte| *byte == b'\n')) {
        let mut is_new =
            |pair| seen[index(pair)].as_mut().is_some_and(|last| std::mem::replace(last, number) != number);
        let shared = line.trim_ascii().windows(2).filter(|pair| is_new(*pair)).count();
        let score = shared as f64 / (line.trim_ascii().len() + 2 * wanted.len()) as f64;
        if score > best_score {
            (best, best_score) = (Some((number, line)), score);
        }
    }
    best
}
