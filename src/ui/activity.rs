//! The newest lines of the audit log that pass a filter, and then each new one.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use bulkhead_broker::Dirs;
use bulkhead_broker::audit::rotated;
use bulkhead_protocol::Tool;
use bulkhead_protocol::policy::expand_home;
use jiff::Timestamp;
use jiff::civil::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::audit_log::{Entry, Filter, Log};
use crate::commands::audit::moment;

const MOST_LINES: usize = 2_000;
/// One for each open tab. A tab whose tail was dropped asks for a new one.
const MOST_TAILS: usize = 8;
/// In seconds. File times come from a coarser clock.
const SLACK: i64 = 60;

/// The filters of `bulkhead audit`, as they were typed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    since: Option<String>,
    until: Option<String>,
    workspace: Option<PathBuf>,
    tools: Vec<String>,
    denied: bool,
    lines: usize,
}

impl Query {
    fn filter(self, home: &Path) -> Result<Filter> {
        let since = self.since.map(|text| moment(&text, Time::MIN)).transpose().context("Since")?;
        let until = self.until.map(|text| moment(&text, Time::MAX)).transpose().context("Until")?;
        ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "Since is after Until");
        for tool in &self.tools {
            Tool::named(tool).with_context(|| format!("there is no tool {tool:?}"))?;
        }
        let workspace = self.workspace.map(|folder| expand_home(&folder, home));
        let workspace = workspace.map(|folder| folder.canonicalize().unwrap_or(folder));
        Ok(Filter { since, until, workspace, tools: self.tools, denied: self.denied })
    }
}

struct Tail {
    log: Log,
    filter: Filter,
    lines: usize,
}

impl Tail {
    /// The last of the lines that are new, oldest first, and whether any were left out before them.
    fn read_on(&mut self) -> Result<(VecDeque<String>, bool)> {
        let (mut newest, mut cut) = (VecDeque::new(), false);
        self.log.read_on(&mut |line, _, _| {
            let entry = Entry::parse(line).or_else(|| Entry::salvage(line));
            newest.extend(entry.filter(|entry| entry.passes(&self.filter)).map(|entry| entry.json().into_owned()));
            cut |= newest.len() > self.lines && newest.pop_front().is_some();
            Ok(())
        })?;
        Ok((newest, cut))
    }
}

#[derive(Default)]
pub struct Tails(Mutex<VecDeque<(u64, Tail)>>);

impl Tails {
    pub fn open(&self, query: Query, dirs: &Dirs) -> Result<Value> {
        let (lines, path) = (query.lines.clamp(1, MOST_LINES), dirs.audit_log());
        let filter = query.filter(&dirs.home)?;
        let earliest = filter.since.map_or(i64::MIN, |since| since.as_second() - SLACK);
        let times = rotated(&path).into_iter().rev().filter_map(|file| Some(file.metadata().ok()?.mtime()));
        let times: Vec<_> = times.filter(|time| *time >= earliest).collect();
        // A log reads forwards, and can hold a gigabyte: go back over 0, 1, 4, 16... rotated files until it is enough.
        let lately = Timestamp::now().as_second() - SLACK;
        let (mut tail, mut files) = (Tail { log: Log::new(path.clone(), lately), filter, lines }, 0);
        let (entries, cut) = loop {
            let (entries, cut) = tail.read_on()?;
            if cut || files == times.len() {
                break (entries, cut);
            }
            files = (files * 4).clamp(1, times.len());
            tail.log = Log::new(path.clone(), times[..files].iter().copied().fold(lately, i64::min));
        };
        let mut tails = self.lock();
        let id = tails.front().map_or(0, |(id, _)| id + 1);
        tails.push_front((id, tail));
        tails.truncate(MOST_TAILS);
        Ok(json!({ "tail": id, "entries": entries, "cut": cut }))
    }

    pub fn more(&self, id: u64) -> Result<Value> {
        let mut tails = self.lock();
        let (_, tail) = tails.iter_mut().find(|(known, _)| *known == id).context("that view of the log was closed")?;
        let (entries, cut) = tail.read_on()?;
        Ok(json!({ "tail": id, "entries": entries, "cut": cut }))
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(u64, Tail)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
