//! The tools that change files. Each asks the guard about every path before it changes the first,
//! and a file only ever gets its name once it is whole.

mod attributes;
mod copy;
mod delete;
mod diff;
mod edit;
mod fresh;
mod matching;
mod parents;
mod style;
mod target;
mod transfer;
mod trash;
mod tree;
mod write;
mod xattr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bulkhead_paths::{Boundary, Guard, Place, Refusal};
use bulkhead_protocol::args::Content;
use bulkhead_protocol::messages::Briefing;
use bulkhead_protocol::text::clip;
use bulkhead_protocol::{Call, Code, Failure, Reply};
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

pub use fresh::{IfPresent, put_fresh};

pub fn serve(boundary: &Boundary, call: Call, briefing: &Briefing) -> Result<Reply, Failure> {
    let scope = Scope { boundary, guard: Guard::new(boundary)? };
    let text = match call {
        Call::FsCopy(args) => transfer::copy(&scope, args),
        Call::FsMove(args) => transfer::rename(&scope, args),
        Call::FsDelete(args) => delete::delete(&scope, args, briefing),
        Call::FsWrite(args) => write::write(&scope, args),
        Call::FsEdit(args) => edit::edit(&scope, args),
        Call::FsMakeDir(args) => parents::make_dir(&scope, args),
        Call::FsXattrSet(args) => xattr::set(&scope, args),
        other => Err(Code::Unsupported.because(format!("{} is not served by this worker", other.tool().name))),
    };
    text.map(Reply::from)
}

/// Where a call may act.
struct Scope<'a> {
    boundary: &'a Boundary,
    guard: Guard<'a>,
}

impl Scope<'_> {
    fn show(&self, place: &Place) -> String {
        clip(&self.boundary.show(place.path()), 4096)
    }

    fn allowed<T>(&self, answer: Result<T, Refusal>) -> Result<T, Failure> {
        answer.map_err(|refusal| self.guard.failure(refusal))
    }

    /// For `map_err`. `step` is a verb.
    fn failed<E: Into<std::io::Error>>(&self, step: &str, place: &Place) -> impl Fn(E) -> Failure {
        move |error| match error.into() {
            error if error.kind() == std::io::ErrorKind::WouldBlock => Code::Busy.because(format!(
                "cannot {step} {}: another program keeps its folder locked; try again later",
                self.show(place)
            )),
            error => Failure::io(step, &self.show(place), error),
        }
    }

    /// The failure for an entry of `folder` that the resolver will not name.
    fn denied_in(&self, folder: &Place) -> Failure {
        let shown = self.show(folder);
        Code::DeniedPath.because(format!("a path below {shown} is denied by the user's policy; ask the user"))
    }

    /// What is at `place`, if anything.
    fn look(&self, place: &Place) -> Result<Option<Stat>, Failure> {
        match place.stat() {
            Err(Errno::NOENT) => Ok(None),
            found => found.map(Some).map_err(self.failed("reach", place)),
        }
    }
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Line breaks are ignored, since `base64` and mail programs wrap what they print.
fn decode_base64(Content(mut text): Content, argument: &str) -> Result<Vec<u8>, Failure> {
    if memchr::memchr3(b'\n', b'\r', b' ', text.as_bytes()).is_some() {
        text.retain(|c| !c.is_ascii_whitespace());
    }
    STANDARD_PAD_INDIFFERENT.decode(text).map_err(|error| {
        Code::InvalidArguments.because(format!("`{argument}` is not base64 ({error}); use the standard alphabet"))
    })
}
