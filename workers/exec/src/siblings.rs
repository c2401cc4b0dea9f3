//! Where a denied path lies inside a root, a command is granted what lies beside that path.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bulkhead_paths::{Boundary, Place};
use rustix::fs::{Dir, Mode, OFlags};

/// The parts of the roots, as they are now, that hold nothing denied.
pub fn list(boundary: &Boundary) -> Vec<Place> {
    let mut granted = Vec::new();
    let mut todo: Vec<_> = boundary.roots().map(|root| root.itself()).collect();
    while let Some(place) = todo.pop() {
        if !place.holds_denied() {
            granted.push(place);
        } else if let Ok(folder) = place.open_folder() {
            let entries = Dir::read_from(&folder).into_iter().flatten().map_while(Result::ok);
            todo.extend(entries.filter_map(|entry| folder.child(OsStr::from_bytes(entry.file_name().to_bytes()))));
        }
    }
    granted
}

/// One at a time, since a root may have more entries than a process has descriptors.
pub fn open(granted: &[Place]) -> impl Iterator<Item = OwnedFd> {
    granted.iter().filter_map(|place| place.open(OFlags::PATH, Mode::empty()).ok())
}

pub fn paths(granted: &[Place]) -> Vec<PathBuf> {
    granted.iter().map(|place| place.path().to_owned()).collect()
}
