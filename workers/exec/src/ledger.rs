//! What a command changed, and what it was refused.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::command::Effects;
use bulkhead_protocol::limits::HOSTS;
use bulkhead_protocol::text::clip;
use rustix::fs::Stat;

/// Beyond this many paths, changes are only counted.
const MAX_CHANGES: usize = 100_000;
const MAX_REFUSALS: usize = 1000;
/// How many lines of each a result shows.
const SHOWN: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Made,
    Altered,
    Removed,
    /// Opened for writing, with this change time and size. It may never have been written.
    Opened(i64, i64, i64),
}

impl Change {
    pub fn opened(stat: &Stat) -> Change {
        // Timestamps are coarse, so a file that has just changed can change again unseen.
        let is_fresh = rustix::time::clock_gettime(rustix::time::ClockId::Realtime).tv_sec - stat.st_ctime < 2;
        if is_fresh { Change::Altered } else { Change::Opened(stat.st_ctime, stat.st_ctime_nsec as i64, stat.st_size) }
    }
}

#[derive(PartialEq)]
pub struct Refused {
    /// A verb and its object, ready to show.
    pub act: String,
    /// The cause, and the way forward.
    pub why: String,
    /// Programs try this in passing and do without, so it is shown only if the command fails.
    pub is_routine: bool,
}

#[derive(Default)]
pub struct Ledger {
    changes: BTreeMap<OsString, Change>,
    uncounted: u64,
    refusals: Vec<Refused>,
    /// Each host that it was let through to, with the reason if it never answered.
    hosts: BTreeMap<String, Option<String>>,
    local_ports: BTreeSet<u16>,
    /// Whether anything was added since [`Ledger::effects`].
    pub is_dirty: bool,
}

impl Ledger {
    pub fn change(&mut self, path: &Path, change: Change) {
        self.is_dirty = true;
        let merged = match (self.changes.get(path.as_os_str()), change) {
            (None, _) if self.changes.len() >= MAX_CHANGES => return self.uncounted += 1,
            (Some(Change::Made), Change::Removed) => {
                self.changes.remove(path.as_os_str());
                return;
            }
            (Some(Change::Removed), _) | (Some(Change::Opened(..)), Change::Made) => Change::Altered,
            (Some(Change::Made), _) | (Some(_), Change::Opened(..)) => return,
            _ => change,
        };
        self.changes.insert(path.into(), merged);
    }

    /// What was noted below a folder that has moved is told by that folder's own entry.
    pub fn forget_below(&mut self, folder: &Path) {
        let bound = |last: &str| [folder.as_os_str(), last.as_ref()].join("".as_ref());
        self.changes.extract_if(bound("/")..bound("0"), |_, _| true).for_each(drop);
    }

    pub fn refuse(&mut self, refused: Refused) {
        let room = if refused.is_routine { MAX_REFUSALS / 2 } else { MAX_REFUSALS };
        if self.refusals.len() < room && !self.refusals.contains(&refused) {
            self.refusals.push(refused);
            self.is_dirty = true;
        }
    }

    /// Says whether the host is new.
    pub fn visit(&mut self, host: &str, failure: Option<&str>) -> bool {
        let (before, failure) = (self.hosts.len(), failure.map(|why| clip(why, 200)));
        match self.hosts.get_mut(host) {
            Some(known) => *known = known.take().and(failure),
            None if before < HOSTS => drop(self.hosts.insert(clip(host, 260), failure)),
            None => {}
        }
        self.is_dirty |= self.hosts.len() > before;
        self.hosts.len() > before
    }

    pub fn visit_local(&mut self, port: u16) {
        self.is_dirty |= self.local_ports.len() < Effects::MAX_ITEMS && self.local_ports.insert(port);
    }

    fn hosts(&self) -> impl Iterator<Item = (String, Option<&String>)> {
        let local = self.local_ports.iter().map(|port| (format!("localhost:{port}"), None));
        self.hosts.iter().map(|(host, failure)| (host.clone(), failure.as_ref())).chain(local)
    }

    /// Whole lines, or nothing.
    fn visits(&self) -> String {
        let line = |title: &str, items: Vec<String>, shown| match items.len() {
            0 => String::new(),
            count => format!("{title}: {}\n", some_of(items.into_iter(), count as u64, shown)),
        };
        let reached = self.hosts().filter_map(|(host, failure)| failure.is_none().then_some(host));
        let failed = self.hosts().filter_map(|(host, failure)| Some(format!("{host} ({})", failure?)));
        line("reached", reached.collect(), SHOWN) + &line("allowed, but not reached", failed.collect(), 3)
    }

    /// Drops the files that were opened for writing and left as they were.
    pub fn settle(&mut self, boundary: &Boundary) {
        self.changes.retain(|path, change| {
            let now = || boundary.walk(path.as_ref(), Follow::No, |_| None).ok()?.stat().ok();
            !matches!(change, Change::Opened(..)) || now().is_none_or(|stat| Change::opened(&stat) != *change)
        });
    }

    pub fn effects(&mut self, boundary: &Boundary) -> Effects {
        self.is_dirty = false;
        let short = |text: &str| clip(text, Effects::MAX_ITEM_BYTES);
        // What lies near the top says more than the first fifty files of a build folder.
        let mut paths: Vec<_> = self.changes.keys().collect();
        paths.sort_by_cached_key(|path| path.as_encoded_bytes().iter().filter(|byte| **byte == b'/').count());
        let mut refusals: Vec<_> = self.refusals.iter().collect();
        refusals.sort_by_key(|refused| refused.is_routine);
        Effects {
            changed: paths
                .into_iter()
                .take(Effects::MAX_ITEMS)
                .map(|path| short(&boundary.show(path.as_ref())))
                .collect(),
            changed_count: self.changes.len() as u64 + self.uncounted,
            refused: refusals.into_iter().take(Effects::MAX_ITEMS).map(|refused| short(&refused.act)).collect(),
            hosts: self.hosts().map(|(host, _)| host).collect(),
        }
    }

    /// Whole lines, or nothing.
    pub fn refusals(&self, failed: bool) -> String {
        let mut by_cause: Vec<(&str, Vec<&str>)> = Vec::new();
        for Refused { act, why, .. } in self.refusals.iter().filter(|refused| failed || !refused.is_routine) {
            match by_cause.iter_mut().find(|(cause, _)| cause == why) {
                Some((_, acts)) => acts.push(act),
                None => by_cause.push((why, vec![act])),
            }
        }
        let line = |(why, acts): &(&str, Vec<&str>)| {
            format!("- {}: {why}\n", some_of(acts.iter().map(|act| clip(act, 200)), acts.len() as u64, 3))
        };
        let lines: String = by_cause.iter().take(SHOWN).map(line).collect();
        if lines.is_empty() { lines } else { format!("refused by the sandbox:\n{lines}") }
    }

    /// The hosts, and one line of paths or none. Folders stand for their entries until the list is short.
    pub fn changes(&self, boundary: &Boundary) -> String {
        let mut groups: BTreeMap<&Path, (u64, Change)> = BTreeMap::new();
        let is_long = self.changes.keys().filter(|path| git_folder(path.as_ref()).is_none()).count() > SHOWN;
        let roots: Vec<PathBuf> = boundary.roots().map(|root| root.path().into()).collect();
        for (path, change) in &self.changes {
            let path = Path::new(path);
            let top = || {
                path.ancestors()
                    .find(|above| above.parent().is_some_and(|parent| roots.iter().any(|root| root == parent)))
            };
            let group = is_long.then(top).flatten().or(git_folder(path)).unwrap_or(path);
            groups.entry(group).or_insert((0, *change)).0 += u64::from(group != path);
        }
        let item = |(path, (below, change)): (&&Path, &(u64, Change))| {
            let path = clip(&boundary.show(path), 200);
            match (below, change) {
                (1.., _) => format!("{path}/ ({below} {})", if *below == 1 { "entry" } else { "entries" }),
                (0, Change::Made) => format!("{path} (new)"),
                (0, Change::Removed) => format!("{path} (removed)"),
                (0, _) => path,
            }
        };
        let list = some_of(groups.iter().map(item), groups.len() as u64 + self.uncounted, SHOWN);
        if list.is_empty() { self.visits() } else { format!("{}changed: {list}\n", self.visits()) }
    }
}

fn git_folder(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|above| above.ends_with(".git")).last()
}

fn some_of(items: impl Iterator<Item = String>, count: u64, shown: usize) -> String {
    let rest = count.checked_sub(shown as u64).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
    items.take(shown).chain(rest).collect::<Vec<_>>().join(", ")
}
