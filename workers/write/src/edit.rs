//! `fs_edit`. The whole batch is applied in memory, and the file is then replaced once.

use std::borrow::Cow;
use std::io::{Read, Write};

use bulkhead_paths::Follow;
use bulkhead_protocol::args::{Content, FsEdit, Occurrences};
use bulkhead_protocol::limits::{MB, WRITE_BYTES};
use bulkhead_protocol::{Code, Failure};
use bulkhead_sandbox::sys::memory::prefault;
use sha2::{Digest, Sha256};

use crate::matching::Change;
use crate::style::{self, Mark};
use crate::target::Target;
use crate::{Scope, counted, diff};

/// Each edit of a batch passes over the whole file.
const BATCH_BYTES: usize = 2048 * MB;

pub fn edit(scope: &Scope, args: FsEdit) -> Result<String, Failure> {
    let changes = changes(&args)?;
    let place = scope.boundary.resolve(&args.path, Follow::Yes)?;
    let shown = scope.show(&place);
    scope.allowed(scope.guard.ordinary(&place))?;
    let target = Target::open(scope, &place)?;
    let size = target.stat.st_size as usize;
    if size > WRITE_BYTES {
        return Err(Code::TooLarge.because(format!("{shown} is over {} MB; edit it with a command", WRITE_BYTES / MB)));
    }
    if size * changes.len() > BATCH_BYTES {
        let most = BATCH_BYTES / size;
        return Err(Code::TooLarge.because(format!("{shown} is large; give at most {most} edits in one call")));
    }
    let mut bytes = Vec::with_capacity(size + 1);
    prefault(bytes.spare_capacity_mut());
    // If it has grown meanwhile, the replacement is refused.
    (&target.file).take(size as u64).read_to_end(&mut bytes).map_err(scope.failed("read", &place))?;
    if let Some(expected) = &args.expect_sha256 {
        check_digest(expected, &bytes, &shown)?;
    }
    let (mark, body) = Mark::split(&bytes);
    let (old, is_exact) = mark.decode(body);
    if !is_exact {
        let why = "starts as UTF-16 but is not, so an edit would damage it; write it anew with fs_write";
        return Err(Code::Unsupported.because(format!("{shown} {why}")));
    }

    let (mut new, mut count) = (Cow::Borrowed(&old[..]), 0);
    for (index, change) in changes.iter().enumerate() {
        let place = match changes.len() {
            1 => shown.clone(),
            all => format!("{shown} (at edit {} of {all}; none was applied)", index + 1),
        };
        let (text, replaced) = change.apply(&new, &place)?;
        style::check_fits(&old, change.replace, &shown)?;
        (new, count) = (text.into(), count + replaced);
    }
    let replacements = counted(count, "replacement");
    if new == old {
        return Ok(format!("{shown} is unchanged: {replacements} gave the same text"));
    }
    let (mark, body) = (mark.bytes(), mark.encode(&new));
    let mut result = if args.dry_run == Some(true) {
        format!("would edit {shown}: {replacements}\nsha256 now: {}", hex::encode(Sha256::digest(&bytes)))
    } else {
        let notes = target.replace(|draft| [&mark, &body].iter().try_for_each(|part| draft.file.write_all(part)))?;
        let digest = || hex::encode(Sha256::new().chain_update(&mark).chain_update(&body).finalize());
        let digest = args.expect_sha256.as_ref().map(|_| format!("\nsha256 now: {}", digest()));
        format!("edited {shown}: {replacements}{notes}{}", digest.unwrap_or_default())
    };
    target.finish();
    result += &match style::line_end(&old) {
        b"\r" => diff::unified(&style::replace_all(&old, b"\r", b"\n"), &style::replace_all(&new, b"\r", b"\n")),
        _ => diff::unified(&old, &new),
    };
    Ok(result)
}

fn changes<'a>(args: &'a FsEdit) -> Result<Vec<Change<'a>>, Failure> {
    let invalid = |why: &str| Code::InvalidArguments.because(why);
    let change = |find: &'a Content, replace: &'a Content, occurrences: Option<Occurrences>, count: Option<u64>| {
        let count = match (occurrences.or(args.occurrences), count) {
            _ if find.0.is_empty() => return Err(invalid("`find` is empty; to add text, find a line beside it")),
            (_, Some(0)) => return Err(invalid("`expect_count` is 0; it must be at least 1")),
            (Some(Occurrences::One), Some(2..)) => {
                return Err(invalid("`expect_count` is above 1; set occurrences to all"));
            }
            (_, Some(count)) => Some(count as usize),
            (Some(Occurrences::All), None) => None,
            (_, None) => Some(1),
        };
        Ok(Change { find: find.0.as_bytes(), replace: replace.0.as_bytes(), count })
    };
    match (&args.find, &args.replace, args.edits.as_deref().unwrap_or_default()) {
        (Some(find), Some(replace), []) => Ok(vec![change(find, replace, None, args.expect_count)?]),
        (None, None, [_, ..]) if args.expect_count.is_some() => {
            Err(invalid("`expect_count` goes with `find`; in a batch, give it in each edit"))
        }
        (None, None, edits @ [_, ..]) => {
            edits.iter().map(|edit| change(&edit.find, &edit.replace, edit.occurrences, edit.expect_count)).collect()
        }
        _ => Err(invalid("give either both `find` and `replace`, or at least one entry in `edits`")),
    }
}

fn check_digest(expected: &str, bytes: &[u8], shown: &str) -> Result<(), Failure> {
    let actual = Sha256::digest(bytes);
    match hex::decode(expected.trim()) {
        Ok(expected) if expected[..] == actual[..] => Ok(()),
        Ok(expected) if expected.len() == actual.len() => {
            Err(Code::NoMatch
                .because(format!("{shown} has changed: its sha256 is {}; read it again", hex::encode(actual))))
        }
        _ => Err(Code::InvalidArguments.because("`expect_sha256` is not a digest; give 64 hexadecimal digits")),
    }
}
