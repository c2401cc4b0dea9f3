//! The first rows of a walk in the order of their paths, whichever thread finds them when, and the
//! answer made of them.

use std::path::{Path, PathBuf};

use bulkhead_paths::Boundary;
use bulkhead_protocol::text::{clip, unquote};
use bulkhead_protocol::{Block, Code, Failure, Reply};

use crate::answer::{bracketed, reply, spelled_out};

const NAMED_TROUBLES: usize = 5;

pub struct Row {
    /// With its line end.
    pub text: String,
    /// Its line in the file, or 0 if it stands for the whole entry.
    pub line: u64,
    /// Whether a new result starts here. Context belongs to the result beside it.
    pub counts: bool,
}

impl Row {
    pub fn entry(text: String) -> Row {
        Row { text: text + "\n", line: 0, counts: true }
    }
}

/// The size of some rows, or the most that an answer holds.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub results: usize,
    pub bytes: usize,
}

impl Amount {
    pub fn plus(self, row: &Row) -> Amount {
        Amount { results: self.results + usize::from(row.counts), bytes: self.bytes + row.text.len() }
    }

    fn minus(self, row: &Row) -> Amount {
        Amount { results: self.results - usize::from(row.counts), bytes: self.bytes - row.text.len() }
    }

    pub fn exceeds(self, limit: Amount) -> bool {
        self.results > limit.results || self.bytes > limit.bytes
    }
}

/// The last row of the page before. Its path is only ever compared.
pub struct After {
    pub path: PathBuf,
    pub line: u64,
}

impl After {
    pub fn parse(boundary: &Boundary, given: Option<&str>, with_line: bool) -> Result<Option<After>, Failure> {
        let Some(given) = given.filter(|given| !given.is_empty()) else { return Ok(None) };
        let split = || given.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
        let (path, line) = if with_line { split() } else { Some((given, 0)) }
            .ok_or_else(|| Code::InvalidArguments.because("`after` is not PATH:LINE; copy it from the cut result"))?;
        let workspace = boundary.policy().workspace().unwrap_or(Path::new("/"));
        Ok(Some(After { path: workspace.join(unquote(path)), line }))
    }
}

pub struct Rows {
    limit: Amount,
    /// Sorted, and just enough to tell whether there are more than the limit allows.
    kept: Vec<(PathBuf, Row)>,
    amount: Amount,
    /// What could not be looked at, and why.
    pub troubles: Vec<(PathBuf, String)>,
    /// How many entries the ignore files hid.
    pub ignored: usize,
}

impl Rows {
    pub fn new(limit: Amount) -> Rows {
        Rows { limit, kept: Vec::new(), amount: Amount::default(), troubles: Vec::new(), ignored: 0 }
    }

    pub fn add(&mut self, path: &Path, rows: Vec<Row>) {
        if rows.is_empty() {
            return;
        }
        let at = match self.kept.last() {
            Some((last, _)) if last.as_path() > path => self.kept.partition_point(|(other, _)| other.as_path() < path),
            _ => self.kept.len(),
        };
        self.amount = rows.iter().fold(self.amount, Amount::plus);
        self.kept.splice(at..at, rows.into_iter().map(|row| (path.to_owned(), row)));
        // Two stay in any case: one to show, and one to prove that more follow.
        while self.kept[2.min(self.kept.len())..]
            .last()
            .is_some_and(|(_, row)| self.amount.minus(row).exceeds(self.limit))
        {
            self.pop();
        }
    }

    fn pop(&mut self) {
        if let Some((_, row)) = self.kept.pop() {
            self.amount = self.amount.minus(&row);
        }
    }

    /// Whether nothing at `path` or later can get into the answer.
    pub fn is_closed_to(&self, path: &Path) -> bool {
        self.amount.exceeds(self.limit) && matches!(&self.kept[..], [_, .., (last, _)] if last.as_path() < path)
    }

    /// `nothing` words the answer if there is no row, given the number of ignored entries.
    pub fn answer(mut self, boundary: &Boundary, nothing: impl FnOnce(usize) -> String) -> Reply {
        self.troubles.sort();
        let mut notes = self.notes(boundary, false);
        if self.kept.is_empty() {
            notes.insert(0, nothing(self.ignored));
        }
        let with =
            |amount: Amount, notes: &[String]| Amount { bytes: amount.bytes + bracketed(notes).len() + 1, ..amount };
        while self.kept.len() > 1 && with(self.amount, &notes).exceeds(self.limit) {
            self.pop();
            notes = self.notes(boundary, true);
        }
        let mut text = String::with_capacity(self.amount.bytes);
        text.extend(self.kept.iter().map(|(_, row)| row.text.as_str()));
        reply(Block::Text(text), &notes)
    }

    fn notes(&self, boundary: &Boundary, cut: bool) -> Vec<String> {
        let last = self.kept.last().filter(|_| cut);
        // What a thread met beyond the cut is a matter of chance, and belongs to a later page.
        let met = self.troubles.partition_point(|(path, _)| last.is_none_or(|(last, _)| path <= last));
        let named = self.troubles[..met.min(NAMED_TROUBLES)].iter();
        let mut notes: Vec<_> =
            named.map(|(path, why)| format!("Skipped {}: {why}.", clip(&boundary.show(path), 300))).collect();
        if met > NAMED_TROUBLES {
            notes.push(format!("Skipped {} more.", met - NAMED_TROUBLES));
        }
        if let Some((path, row)) = last {
            let line = if row.line > 0 { format!(":{}", row.line) } else { String::new() };
            notes.push(format!(
                "Cut after {} results. For the rest, repeat the call with after={}",
                self.amount.results,
                spelled_out(&(boundary.show(path) + &line))
            ));
        }
        notes
    }
}
