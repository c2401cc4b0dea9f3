//! The `read` tools. They trust neither their arguments nor the workspace, and reach a file only
//! through the resolver's descriptors.

mod answer;
mod filter;
mod ignores;
mod list;
mod locate;
mod names;
mod page;
mod read;
mod read_many;
mod rows;
mod search;
mod snippet;
mod source;
mod stat;
mod walk;
mod watch;

use bulkhead_paths::Boundary;
use bulkhead_protocol::{Call, Code, Failure, Reply};

pub fn serve(boundary: &Boundary, call: Call) -> Result<Reply, Failure> {
    match call {
        Call::FsRead(args) => read::read(boundary, args),
        Call::FsReadMany(args) => read_many::read_many(boundary, args),
        Call::FsList(args) => list::list(boundary, args),
        Call::FsFind(args) => list::find(boundary, args),
        Call::FsSearch(args) => search::search(boundary, args),
        Call::FsStat(args) => stat::stat(boundary, args),
        Call::FsXattrGet(args) => stat::xattr(boundary, args),
        Call::FsWatchOnce(args) => watch::watch(boundary, args),
        other => Err(Code::Unsupported.because(format!("{} is not a read tool", other.tool().name))),
    }
}

/// Makes a page of a built-in text, to have that code ready.
pub fn rehearse() -> Reply {
    let source = source::Source::of_text("line\n".repeat(1024));
    let window =
        page::Window { start: 0, line: None, lines: None, file_bytes: 8192, text_bytes: 8192, whole_lines: true };
    page::Page::of(&source, window).unwrap_or_default().text.into()
}
