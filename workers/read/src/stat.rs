//! `fs_stat` and `fs_xattr_get`: what is known of a path beside its content.

use std::os::fd::{AsFd, OwnedFd};

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::args::{FsStat, FsXattrGet};
use bulkhead_protocol::text::quote;
use bulkhead_protocol::{Block, Code, Failure, Reply};
use jiff::Timestamp;
use rustix::buffer::spare_capacity;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use crate::answer::{echo, max_bytes, reply};
use crate::locate::Located;
use crate::names::kind_name;

/// The kernel's limits on an attribute.
const XATTR_NAME_BYTES: usize = 255;
const XATTR_BYTES: usize = 64 << 10;

pub fn stat(boundary: &Boundary, args: FsStat) -> Result<Reply, Failure> {
    // A symlink that leads outside or to a denied path is refused here, as it is everywhere.
    let (target, link) = match Located::new(boundary, &args.path, Follow::Yes) {
        Err(failure) if failure.code.is_refusal() => return Err(failure),
        target => (target, Located::new(boundary, &args.path, Follow::No)?),
    };
    Ok(match (link.place.read_link(), target) {
        (Err(_), target) => describe(&target?),
        (Ok(to), target) => {
            let target = target.map_or_else(|failure| format!("{failure}\n"), |target| describe(&target));
            format!("{}target: {}\n\nIt leads to:\n{target}", describe(&link), quote(to))
        }
    }
    .into())
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between targets")]
fn describe(located: &Located) -> String {
    let Located { stat, shown, .. } = located;
    let time = |seconds: i64, nanos: u64| {
        Timestamp::new(seconds, nanos as i32).map_or_else(|_| format!("{seconds} s from 1970"), |at| format!("{at:.3}"))
    };
    format!(
        "path: {shown}\ntype: {}\nsize: {}\nmode: {:04o}\nowner: {}:{}\nlinks: {}\nmodified: {}\nchanged: {}\n\
         accessed: {}\n",
        kind_name(located.kind()),
        stat.st_size,
        stat.st_mode & 0o7777,
        stat.st_uid,
        stat.st_gid,
        stat.st_nlink,
        time(stat.st_mtime as i64, stat.st_mtime_nsec as u64),
        time(stat.st_ctime as i64, stat.st_ctime_nsec as u64),
        time(stat.st_atime as i64, stat.st_atime_nsec as u64),
    )
}

pub fn xattr(boundary: &Boundary, args: FsXattrGet) -> Result<Reply, Failure> {
    let (name, most) = (echo(&args.name), max_bytes(args.max_bytes)?);
    if !args.name.contains('.') || args.name.contains('\0') || args.name.len() > XATTR_NAME_BYTES {
        return Err(Code::InvalidArguments.because(format!("`name` is `{name}`; give one such as user.comment")));
    }
    let located = Located::new(boundary, &args.path, Follow::Yes)?;
    let Located { place, shown, .. } = &located;
    let file: OwnedFd = if located.kind().is_dir() {
        place.open(OFlags::DIRECTORY, Mode::empty()).map_err(|errno| Failure::io("read", shown, errno))?
    } else {
        place.open_file(shown)?.0.into()
    };
    let mut value = Vec::with_capacity(XATTR_BYTES);
    fs::fgetxattr(file.as_fd(), &args.name, spare_capacity(&mut value)).map_err(|errno| match errno {
        Errno::NODATA => Code::NotFound.because(format!("{shown} has no attribute {name}; check the name")),
        Errno::NOTSUP => Code::Unsupported
            .because(format!("the file system of {shown} keeps no attribute such as {name}; try a name in `user.`")),
        _ => Failure::io("read an attribute of", shown, errno),
    })?;
    let (text, note) = match String::from_utf8(value) {
        Ok(text) if !text.contains('\0') => (text, None),
        other => {
            let bytes = other.map_or_else(|error| error.into_bytes(), String::into_bytes);
            (BASE64_STANDARD.encode(bytes), Some("The value is binary, and shown as base64.".to_owned()))
        }
    };
    match text.len() + note.as_ref().map_or(0, |note| note.len() + 3) {
        size if size > most => Err(Code::TooLarge.because(format!("{name} is long; ask with max_bytes={size}"))),
        _ => Ok(reply(Block::Text(text), note.as_slice())),
    }
}
