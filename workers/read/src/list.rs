//! `fs_list` and `fs_find`: one row for each entry.

use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::args::{FsFind, FsList};
use bulkhead_protocol::limits::LIST_ENTRIES;
use bulkhead_protocol::{Code, Failure, Reply};
use rustix::fs::FileType;

use crate::answer::{limit, max_bytes};
use crate::filter::Filter;
use crate::locate::Located;
use crate::names::kind_name;
use crate::rows::{After, Amount, Row};
use crate::walk::{Entry, Outcome, Purpose, Walk};

pub fn list(boundary: &Boundary, args: FsList) -> Result<Reply, Failure> {
    let results = limit("max_entries", args.max_entries, LIST_ENTRIES)?.unwrap_or(LIST_ENTRIES);
    let depth = limit("depth", args.depth.map(u64::from), usize::MAX)?;
    let start = folder(boundary, &args.path)?;
    let glob = args.glob.as_deref().filter(|glob| !glob.is_empty());
    let filter = glob.map(|glob| Filter::glob(boundary, start.place.path(), glob)).transpose()?;
    let reaches_down =
        filter.as_ref().is_some_and(Filter::is_for_paths) || glob.is_some_and(|glob| glob.contains("**"));
    let depth = depth.map_or(if args.recursive.unwrap_or(reaches_down) { u32::MAX } else { 1 }, |depth| depth as u32);
    let after = After::parse(boundary, args.after.as_deref(), false)?;
    let walk = Walk {
        boundary,
        start: &start,
        purpose: Purpose::List,
        depth,
        honours_ignores: false,
        filter: filter.as_ref(),
        after: after.as_ref(),
        limit: Amount { results, bytes: max_bytes(args.max_bytes)? },
    };
    Ok(walk.run(|| describe(boundary))?.answer(boundary, |_| {
        let levels = match depth {
            u32::MAX => "at any depth".into(),
            depth => format!("to depth {depth}"),
        };
        let filter = filter.iter().map(|filter| format!(" for {}, {levels}", filter.meaning)).collect::<String>();
        format!("No entries in {}{filter}.", walk.scope())
    }))
}

pub fn find(boundary: &Boundary, args: FsFind) -> Result<Reply, Failure> {
    let start = folder(boundary, args.path.as_deref().unwrap_or("."))?;
    let filter = Filter::pattern(boundary, start.place.path(), &args.pattern)?;
    let after = After::parse(boundary, args.after.as_deref(), false)?;
    let walk = Walk {
        boundary,
        start: &start,
        purpose: Purpose::Find,
        depth: u32::MAX,
        honours_ignores: args.include_ignored != Some(true),
        filter: Some(&filter),
        after: after.as_ref(),
        limit: Amount { results: usize::MAX, bytes: max_bytes(args.max_bytes)? },
    };
    Ok(walk.run(|| describe(boundary))?.answer(boundary, |ignored| {
        format!("No match in {} for {}; {}.", walk.scope(), filter.meaning, walk.ignoring(ignored))
    }))
}

fn folder(boundary: &Boundary, path: &str) -> Result<Located, Failure> {
    let start = Located::new(boundary, path, Follow::Yes)?;
    match start.kind() {
        FileType::Directory => Ok(start),
        kind => Err(Code::InvalidArguments.because(format!(
            "{} is a {}, not a folder; use fs_read or fs_stat",
            start.shown,
            kind_name(kind)
        ))),
    }
}

/// A name never holds a bare tab, so what follows one cannot be forged.
fn describe(boundary: &Boundary) -> impl FnMut(&Entry, &mut Outcome) {
    |entry, outcome| {
        let shown = boundary.show(&entry.path);
        outcome.rows = vec![Row::entry(match entry.kind {
            FileType::RegularFile => shown,
            FileType::Directory if shown.starts_with('"') => shown + "\t(folder)",
            FileType::Directory => shown + "/",
            kind => format!("{shown}\t({})", kind_name(kind)),
        })];
    }
}
