//! `fs_search`: the lines that match, in the files that the walk finds.

use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::args::FsSearch;
use bulkhead_protocol::limits::MB;
use bulkhead_protocol::{Block, Code, Failure, Reply};
use grep_matcher::LineTerminator;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::SearcherBuilder;
use rustix::buffer::spare_capacity;
use rustix::fs::{self, FileType, Mode, OFlags};

use crate::answer::{echo, limit, max_bytes};
use crate::filter::Filter;
use crate::locate::Located;
use crate::rows::{After, Amount};
use crate::snippet::{BREAK, Snippets};
use crate::source::{Form, PIECE, is_binary};
use crate::walk::{Entry, Outcome, Purpose, Walk};

const RESULTS: usize = 200;
const MAX_CONTEXT: usize = 1000;
/// The searcher holds a whole line and its context in memory.
const LINE_MB: usize = 32;

pub fn search(boundary: &Boundary, args: FsSearch) -> Result<Reply, Failure> {
    let results = limit("max_results", args.max_results, usize::MAX)?.unwrap_or(RESULTS);
    let files_only = args.files_only.unwrap_or(false);
    let context = args.context_lines.filter(|lines| *lines > 0 && !files_only).map(u64::from);
    let context = limit("context_lines", context, MAX_CONTEXT)?.unwrap_or(0);
    let start = Located::new(boundary, args.path.as_deref().unwrap_or("."), Follow::Yes)?;
    if !start.kind().is_dir() {
        // The one file that was asked for is not skipped with a note.
        start.place.open_file(&start.shown)?;
    }
    let filter = args.glob.as_deref().filter(|glob| !glob.is_empty()).map(|glob| {
        let below = if glob.ends_with('/') && !glob.starts_with('!') { "**" } else { "" };
        Filter::glob(boundary, start.place.path(), &format!("{glob}{below}"))
    });
    let filter = filter.transpose()?;
    let after = After::parse(boundary, args.after.as_deref(), !files_only)?;
    let walk = Walk {
        boundary,
        start: &start,
        purpose: Purpose::Search,
        depth: u32::MAX,
        honours_ignores: args.include_ignored != Some(true),
        filter: filter.as_ref(),
        after: after.as_ref(),
        limit: Amount { results, bytes: max_bytes(args.max_bytes)? },
    };
    let (matcher, mode) = matcher(&args, b'\n')?;
    let tally = Tally::default();
    let rows = walk.run(|| visitor(&walk, &args, matcher.clone(), context, &tally))?;
    let mut reply = rows.answer(boundary, |ignored| {
        let filter = filter.as_ref().map_or("no glob", |filter| &filter.meaning);
        let [texts, binaries] = [&tally.texts, &tally.binaries].map(|count| count.load(Ordering::Relaxed));
        format!(
            "No match in {} for {mode}; {filter}; {texts} files searched, {binaries} skipped as binary (they hold NUL \
             bytes); {}.",
            walk.scope(),
            walk.ignoring(ignored)
        )
    });
    if let Some(Block::Text(text)) = reply.0.first_mut().filter(|_| context > 0) {
        text.drain(..if text.starts_with(BREAK) { BREAK.len() } else { 0 });
    }
    Ok(reply)
}

/// The matcher, and its mode in words.
fn matcher(args: &FsSearch, line_end: u8) -> Result<(RegexMatcher, String), Failure> {
    let (query, regex) = (&args.query, args.regex.unwrap_or(false));
    if query.is_empty() || query.contains('\n') {
        return Err(Code::InvalidArguments.because("`query` is empty or holds a line end; give a part of one line"));
    }
    // In a regex, `\S` is no capital letter, so the library decides.
    let sensitive = args.case_sensitive.or((!regex).then(|| query.contains(char::is_uppercase)));
    let mut builder = RegexMatcherBuilder::new();
    builder.fixed_strings(!regex).case_smart(sensitive.is_none()).case_insensitive(sensitive == Some(false));
    // `$` matches before CRLF too, while a bare LF still ends a line.
    builder.multi_line(true).crlf(true).line_terminator(Some(line_end));
    let matcher = builder.size_limit(10 * MB).dfa_size_limit(10 * MB).build(query).map_err(|error| {
        let cause = echo(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "));
        Code::InvalidArguments.because(format!("`query` cannot be compiled: {cause}; mend it, or use regex=false"))
    })?;
    let case = match sensitive {
        Some(true) => "case-sensitive",
        Some(false) => "in any case",
        None => "case-sensitive only if it has a capital letter",
    };
    let (kind, hint) = if regex { ("regex", "") } else { ("literal text", " (regex=true for a pattern)") };
    Ok((matcher, format!("the {kind} `{}`{hint}, {case}", echo(query))))
}

#[derive(Default)]
struct Tally {
    texts: AtomicUsize,
    binaries: AtomicUsize,
}

fn visitor(
    walk: &Walk,
    args: &FsSearch,
    usual: RegexMatcher,
    context: usize,
    tally: &Tally,
) -> impl FnMut(&Entry, &mut Outcome) {
    let files_only = args.files_only.unwrap_or(false);
    let searcher = move |line_end| {
        let mut builder = SearcherBuilder::new();
        builder.line_number(!files_only).before_context(context).after_context(context);
        builder.line_terminator(LineTerminator::byte(line_end)).heap_limit(Some(LINE_MB * MB)).build()
    };
    let mut usual = (usual, searcher(b'\n'));
    // Few files have lines that end in CR, so their pair is made only when one turns up.
    let mut for_cr = None;
    let mut start = Vec::with_capacity(PIECE as usize);
    move |entry, outcome| {
        let rest = match read_start(entry, &mut start) {
            Ok(rest) => rest,
            Err(error) => return outcome.failed(error),
        };
        if is_binary(&start) {
            tally.binaries.fetch_add(1, Ordering::Relaxed);
            return;
        }
        tally.texts.fetch_add(1, Ordering::Relaxed);
        let special = match Form::of(&start).line_end {
            b'\n' => None,
            end => for_cr.get_or_insert_with(|| Some((matcher(args, end).ok()?.0, searcher(end)))).as_mut(),
        };
        let (matcher, searcher) = special.unwrap_or(&mut usual);
        let matcher = &*matcher;
        let snippets = Snippets {
            boundary: walk.boundary,
            matcher,
            path: &entry.path,
            after: walk.after.filter(|after| after.path == entry.path).map_or(0, |after| after.line),
            files_only,
            limit: walk.limit,
            amount: Amount::default(),
            rows: &mut outcome.rows,
            counted: false,
        };
        let searched = match rest {
            None => searcher.search_slice(matcher, &start, snippets),
            Some(rest) => searcher.search_reader(matcher, start.as_slice().chain(rest), snippets),
        };
        match searched {
            Ok(()) => {}
            Err(error) if error.raw_os_error().is_some() => outcome.failed(error),
            Err(_) => outcome.trouble = Some(format!("the part from a line of over {LINE_MB} MB on")),
        }
    }
}

/// Fills `start`, which takes most files whole in one read. Returns the file if there is more.
fn read_start(entry: &Entry, start: &mut Vec<u8>) -> io::Result<Option<File>> {
    // It was a regular file when it was listed, but it may be a FIFO by now.
    let file = entry.place()?.open(OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?;
    let stat = fs::fstat(&file)?;
    if !FileType::from_raw_mode(stat.st_mode).is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    start.clear();
    let read = rustix::io::read(&file, spare_capacity(start))?;
    Ok((read < stat.st_size as usize).then(|| file.into()))
}
