//! Turns the lines that the searcher reports for one file into rows.

use std::io;
use std::path::Path;

use bulkhead_paths::Boundary;
use bulkhead_protocol::text::is_disruptive;
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkContextKind, SinkMatch};

use crate::rows::{Amount, Row};
use crate::source::Form;

const LINE_BYTES: usize = 500;
/// Stands between lines that are not neighbours, when there is context.
pub const BREAK: &str = "--\n";

pub struct Snippets<'a> {
    pub boundary: &'a Boundary,
    pub matcher: &'a RegexMatcher,
    pub path: &'a Path,
    /// The lines up to this one were on an earlier page.
    pub after: u64,
    pub files_only: bool,
    pub limit: Amount,
    pub amount: Amount,
    pub rows: &'a mut Vec<Row>,
    /// The coming match has been counted, at the first line of its context.
    pub counted: bool,
}

impl Snippets<'_> {
    /// Returns whether there is room for more.
    fn add(&mut self, searcher: &Searcher, line: u64, mark: char, bytes: &[u8], counts: bool) -> bool {
        let apart = searcher.after_context() > 0 && self.rows.last().is_none_or(|last| last.line + 1 != line);
        let (gap, shown) = (if apart { BREAK } else { "" }, self.boundary.show(self.path));
        let row = Row { text: format!("{gap}{shown}{mark}{line}{mark}{}\n", self.excerpt(bytes)), line, counts };
        self.amount = self.amount.plus(&row);
        self.rows.push(row);
        self.rows.len() < 2 || !self.amount.exceeds(self.limit)
    }

    /// The line, or the part of a long one around its first match, with nothing that could start a row.
    fn excerpt(&self, line: &[u8]) -> String {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let found = (line.len() > LINE_BYTES).then(|| self.matcher.find(line).ok().flatten()).flatten();
        let from = Form::UTF_8.floor(line, found.map_or(0, |found| found.start().saturating_sub(LINE_BYTES / 4)));
        let to = Form::UTF_8.floor(line, from + LINE_BYTES);
        let mut text = String::with_capacity(to - from);
        text.extend((from > 0).then_some('…'));
        for c in String::from_utf8_lossy(&line[from..to]).chars() {
            if c != '\t' && is_disruptive(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        text.extend((to < line.len()).then_some('…'));
        text
    }
}

impl Sink for Snippets<'_> {
    type Error = io::Error;

    fn matched(&mut self, searcher: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        if self.files_only {
            self.rows.push(Row::entry(self.boundary.show(self.path)));
            return Ok(false);
        }
        let (line, counts) = (found.line_number().unwrap_or(0), !std::mem::take(&mut self.counted));
        Ok(line <= self.after || self.add(searcher, line, ':', found.bytes(), counts))
    }

    fn context(&mut self, searcher: &Searcher, context: &SinkContext) -> io::Result<bool> {
        let line = context.line_number().unwrap_or(0);
        if line <= self.after {
            return Ok(true);
        }
        let counts = *context.kind() == SinkContextKind::Before && !std::mem::replace(&mut self.counted, true);
        Ok(self.add(searcher, line, '-', context.bytes(), counts))
    }
}
