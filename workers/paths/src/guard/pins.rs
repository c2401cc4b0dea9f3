//! The folders that accepted pointers and remotes name by an absolute path.
//!
//! Were a folder on such a path later replaced by a symlink, git would follow it to a configuration
//! and hooks that nobody judged, in the scratch folder for one. So the paths are kept in a file of
//! Bulkhead's own, and no symlink is ever made or moved onto them. Nor is a file made at the end of
//! one: git reads a file at a remote's path as a pointer, whatever its name.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Refusal;
use crate::case::Case;
use crate::{Boundary, Place};

/// Keeps the list as it was checked until the permitted change has been made.
#[must_use]
pub struct Permit {
    _locked: File,
}

fn read(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn paths(list: &[u8]) -> impl Iterator<Item = &Path> {
    list.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path)))
}

/// `None` if `place` is on the way to a pinned folder.
pub(super) fn permit(boundary: &Boundary, place: &Place) -> Result<Option<Permit>, Refusal> {
    let check = || -> io::Result<_> {
        let file = File::open(&boundary.policy().places.git_pins)?;
        file.lock_shared()?;
        let case = Case::of(place.parent.as_fd());
        let pinned = paths(&read(&file)?).any(|pin| case.within(pin, &place.path));
        Ok((!pinned).then_some(Permit { _locked: file }))
    };
    check().map_err(|error| unreadable(place, error))
}

/// Whether `place` is itself a pinned folder.
pub(super) fn holds(boundary: &Boundary, place: &Place) -> Result<bool, Refusal> {
    let list = match std::fs::read(&boundary.policy().places.git_pins) {
        // `init` asks before any server has run.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        list => list.map_err(|error| unreadable(place, error))?,
    };
    let case = Case::of(place.parent.as_fd());
    Ok(paths(&list).any(|pin| case.within(pin, &place.path) && case.within(&place.path, pin)))
}

fn unreadable(place: &Place, error: io::Error) -> Refusal {
    Refusal::of(place, format!("the list of linked repositories cannot be read: {error}"))
}

/// Pins `folders` if they are fit. From that check on, no symlink can newly appear on the way to them.
pub(super) fn add(boundary: &Boundary, folders: &[PathBuf], are_fit: impl FnOnce() -> bool) -> Result<bool, String> {
    let add = || -> io::Result<bool> {
        let mut file = OpenOptions::new().read(true).append(true).open(&boundary.policy().places.git_pins)?;
        file.lock()?;
        if !are_fit() {
            return Ok(false);
        }
        let list = read(&file)?;
        for folder in folders.iter().filter(|folder| !paths(&list).any(|pin| pin == *folder)) {
            file.write_all(&[b"\0", folder.as_os_str().as_bytes()].concat())?;
        }
        Ok(true)
    };
    add().map_err(|error| format!("its target cannot be pinned: {error}"))
}
