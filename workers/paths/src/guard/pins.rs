//! The `.git` folders that accepted pointers name by an absolute path.
//!
//! Were a folder on such a path later replaced by a symlink, git would follow the pointer to a
//! configuration that nobody judged, in the scratch folder for one. So the paths are kept in a file
//! of Bulkhead's own, and no symlink is ever made or moved onto them.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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
    check().map_err(|error| Refusal::of(place, format!("the list of linked repositories cannot be read: {error}")))
}

/// Once this returns, no symlink can newly appear on the way to `git_folder`.
pub(super) fn add(boundary: &Boundary, git_folder: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new().read(true).append(true).open(&boundary.policy().places.git_pins)?;
    file.lock()?;
    if !paths(&read(&file)?).any(|pin| pin == git_folder) {
        file.write_all(&[b"\0", git_folder.as_os_str().as_bytes()].concat())?;
    }
    Ok(())
}
