//! `fs_write`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use bulkhead_paths::{Follow, Place};
use bulkhead_protocol::args::{FsWrite, WriteMode};
use bulkhead_protocol::limits::{KB, MB, WRITE_BYTES};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Mode, OFlags};

use crate::fresh::{IfPresent, Slot};
use crate::parents::with_parents;
use crate::style::{self, Mark};
use crate::target::Target;
use crate::{Scope, counted, decode_base64, kind};

/// How much of the old file tells how it is saved.
const SAMPLE: usize = 16 * KB;

pub fn write(scope: &Scope, args: FsWrite) -> Result<String, Failure> {
    let (bytes, is_text) = match (args.text, args.base64) {
        (Some(text), None) => (text.0.into_bytes(), true),
        (None, Some(encoded)) => (decode_base64(encoded, "base64")?, false),
        _ => return Err(Code::InvalidArguments.because("give exactly one of `text` and `base64`")),
    };
    if bytes.len() > WRITE_BYTES {
        let limit = WRITE_BYTES / MB;
        return Err(Code::TooLarge.because(format!("one write is limited to {limit} MB; append the rest in parts")));
    }
    let mode = args.mode.unwrap_or(WriteMode::Create);
    let place = scope.boundary.resolve(&args.path, Follow::Yes)?;
    let shown = scope.show(&place);
    let found = scope.look(&place)?;
    if place.wants_folder() || found.is_some_and(|stat| kind(&stat).is_dir()) {
        return Err(Code::InvalidArguments.because(format!("{shown} names a folder; give the path of a file")));
    }
    scope.allowed(scope.guard.ordinary(&place))?;
    with_parents(scope, &place, |place| {
        // Another call may create it first. Then it is a file that exists.
        if found.is_none() && create(scope, place, &bytes).map_err(scope.failed("write", place))? {
            return Ok(format!("created {shown}: {}", counted(bytes.len(), "byte")));
        }
        if mode == WriteMode::Create {
            return Err(Code::Exists.because(format!("{shown} exists; use fs_edit, or mode overwrite or append")));
        }
        change(scope, place, &bytes, is_text, mode == WriteMode::Append)
    })
}

/// Returns false if the name is taken.
fn create(scope: &Scope, place: &Place, bytes: &[u8]) -> io::Result<bool> {
    let slot = Slot::at(place)?;
    let mut draft = slot.draft(Mode::from_raw_mode(0o666))?;
    draft.file.write_all(bytes)?;
    draft.file.sync_all()?;
    match draft.publish(scope.boundary, IfPresent::Fail) {
        Err(rustix::io::Errno::EXIST) => Ok(false),
        published => Ok(published.map(|()| true)?),
    }
}

fn change(scope: &Scope, place: &Place, bytes: &[u8], is_text: bool, appends: bool) -> Result<String, Failure> {
    let shown = scope.show(place);
    let target = Target::open(scope, place)?;
    let mut sample = Vec::with_capacity(SAMPLE);
    if is_text {
        (&target.file).take(SAMPLE as u64).read_to_end(&mut sample).map_err(scope.failed("read", place))?;
    }
    let (mark, body) = Mark::split(&sample);
    let old = mark.decode(body).0;
    // The sample may end inside a character or a line end.
    let old = &old
        [..if sample.len() == SAMPLE { old.iter().rposition(u8::is_ascii_graphic).unwrap_or(0) } else { old.len() }];
    if appends {
        style::check_fits(old, bytes, &shown)?;
    }
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).filter(|_| mark.name().is_some()).unwrap_or(bytes);
    let text = style::with_line_end(unmarked, style::line_end(old));
    let body = mark.encode(&text);

    let is_whole_line =
        is_text && bytes.ends_with(b"\n") && !unmarked.starts_with(b"\n") && !unmarked.starts_with(b"\r");
    let runs_on = appends && is_whole_line && !old.is_empty() && ends_within_a_line(&target.file, mark);

    let (verb, length, mut notes) = if !appends {
        let notes =
            target.replace(|draft| [&mark.bytes(), &body].iter().try_for_each(|part| draft.file.write_all(part)))?;
        ("overwrote", mark.bytes().len() + body.len(), notes)
    } else if target.stat.st_nlink == 1 && target.stat.st_size as usize > WRITE_BYTES {
        append_in_place(place, &body).map_err(scope.failed("append to", place))?;
        ("appended to", body.len(), String::new())
    } else {
        let notes = target.replace(|draft| {
            (&target.file).rewind()?;
            draft.copy_from(&target.file, &target.stat)?;
            draft.file.write_all(&body)
        })?;
        ("appended to", body.len(), notes)
    };
    target.finish();
    let kept: Vec<_> = [
        mark.name().map(|name| format!("{name} byte-order mark")),
        matches!(text, Cow::Owned(_)).then(|| format!("{} line ends", style::line_end(old).escape_ascii())),
    ]
    .into_iter()
    .flatten()
    .collect();
    if !kept.is_empty() {
        notes += &format!("\nnote: the file keeps its {}; base64 writes exact bytes", kept.join(" and "));
    }
    if !bytes.is_ascii() && style::is_other_encoding(old) {
        notes += "\nnote: the old content was not UTF-8, and the new content is";
    }
    if runs_on {
        notes += "\nnote: the file had no last line end, so the text continues its last line";
    }
    Ok(format!("{verb} {shown}: {}{notes}", counted(length, "byte")))
}

fn ends_within_a_line(mut file: &File, mark: Mark) -> bool {
    let mut last = mark.encode(b"\n").into_owned();
    let read = file.seek(SeekFrom::End(-(last.len() as i64))).and_then(|_| file.read_exact(&mut last));
    read.is_ok() && !matches!(mark.decode(&last).0[..], [b'\n' | b'\r'])
}

/// For a file too large to copy for each addition. A failed write is taken back.
fn append_in_place(place: &Place, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::from(place.open(OFlags::WRONLY | OFlags::APPEND | OFlags::NONBLOCK, Mode::empty())?);
    let stat = fs::fstat(&file)?;
    if stat.st_nlink != 1 || !kind(&stat).is_file() {
        return Err(io::Error::other("another program replaced or linked it meanwhile"));
    }
    file.write_all(bytes).and_then(|()| file.sync_all()).inspect_err(|_| drop(file.set_len(stat.st_size as u64)))
}
