//! `fs_watch_once`: looks at a path again and again until it differs.
//!
//! inotify is not used: it takes a path that Landlock does not check, so a worker that had it could
//! watch folders outside the roots. Looking also works on network file systems.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bulkhead_paths::{Boundary, Follow};
use bulkhead_protocol::args::FsWatchOnce;
use bulkhead_protocol::limits::{RESULT_BYTES, WAIT_MS};
use bulkhead_protocol::{Failure, Reply};
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::answer::{echo, limit};
use crate::locate::root_is_there;
use crate::names::Names;

const PAUSE: Duration = Duration::from_millis(20);

#[derive(PartialEq)]
struct Mark {
    identity: [i128; 2],
    state: [i128; 6],
}

impl Mark {
    fn of(stat: &Stat) -> Mark {
        let state = match FileType::from_raw_mode(stat.st_mode) {
            // A folder's times would tell of its denied entries.
            FileType::Directory => [stat.st_mode.into(), stat.st_uid.into(), stat.st_gid.into(), 0, 0, 0],
            _ => [
                stat.st_mode.into(),
                stat.st_size.into(),
                stat.st_mtime.into(),
                stat.st_mtime_nsec.into(),
                stat.st_ctime.into(),
                stat.st_ctime_nsec.into(),
            ],
        };
        Mark { identity: [stat.st_dev.into(), stat.st_ino.into()], state }
    }
}

type Snapshot = BTreeMap<PathBuf, Mark>;

pub fn watch(boundary: &Boundary, args: FsWatchOnce) -> Result<Reply, Failure> {
    let ms = args.timeout_ms();
    limit("timeout_ms", Some(ms.max(1)), WAIT_MS as usize)?;
    let mut looked = Instant::now();
    let deadline = looked + Duration::from_millis(ms);
    let before = look(boundary, &args.path)?;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        // A huge folder is looked at less often, to keep to a fifth of a core.
        std::thread::sleep(PAUSE.max(looked.elapsed() * 4).min(left));
        looked = Instant::now();
        let now = look(boundary, &args.path)?;
        if now != before {
            return Ok(changes(boundary, &before, &now).into());
        }
    }
    let absent = if before.is_empty() { ", which does not exist," } else { "" };
    Ok(format!("No change to {}{absent} before the timeout of {ms} ms.", echo(&args.path)).into())
}

/// The path is resolved afresh each time, so a file that is replaced or made later is seen.
fn look(boundary: &Boundary, path: &str) -> Result<Snapshot, Failure> {
    let place = boundary.resolve(path, Follow::Yes)?;
    root_is_there(&place)?;
    let mut marks = Vec::new();
    let mut fill = || {
        let stat = place.stat()?;
        if FileType::from_raw_mode(stat.st_mode).is_dir() {
            let (folder, mut names) = (place.open_folder()?, Names::default());
            names.read(&folder)?;
            let entries = names.iter().filter_map(|(name, _)| folder.child(name));
            marks.extend(entries.filter_map(|entry| Some((entry.path().to_owned(), Mark::of(&entry.stat().ok()?)))));
        }
        marks.push((place.path().to_owned(), Mark::of(&stat)));
        Ok(())
    };
    match fill() {
        Ok(()) | Err(Errno::NOENT) => Ok(marks.into_iter().collect()),
        Err(errno) => Err(Failure::io("watch", &echo(path), errno)),
    }
}

fn changes(boundary: &Boundary, before: &Snapshot, now: &Snapshot) -> String {
    let removed = before.keys().filter(|path| !now.contains_key(*path)).map(|path| (path, "removed"));
    let others = now.iter().filter_map(|(path, mark)| match before.get(path) {
        None => Some((path, "created")),
        Some(old) if old.identity != mark.identity => Some((path, "replaced")),
        Some(old) => (old != mark).then_some((path, "modified")),
    });
    let changes: BTreeMap<_, _> = removed.chain(others).collect();
    let mut text = String::new();
    for (done, (path, change)) in changes.iter().enumerate() {
        let row = format!("{change}: {}\n", boundary.show(path));
        if text.len() + row.len() > RESULT_BYTES - 100 {
            return text + &format!("[{} more changes; fs_list shows the folder as it is now.]", changes.len() - done);
        }
        text += &row;
    }
    text
}
