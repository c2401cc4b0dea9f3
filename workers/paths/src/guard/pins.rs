//! The folders that accepted pointers and remotes name by an absolute path.
//!
//! Were a folder on such a path later replaced by a symlink, git would follow it to a configuration
//! and hooks that nobody judged, in the scratch folder for one. So the paths are kept in a file of
//! Bulkhead's own, and no symlink is ever made or moved onto them. Nor is a file made at the end of
//! one: git reads a file at a remote's path as a pointer, whatever its name.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Guard;
use crate::Place;
use crate::case::Case;

impl Guard<'_> {
    fn has_pin(&self, matches: impl Fn(&Path) -> bool) -> bool {
        self.turns.borrow().pins.split(|byte| *byte == 0).any(|pin| matches(OsStr::from_bytes(pin).as_ref()))
    }

    /// Whether `place` is a pinned folder, or on the way to one.
    pub(super) fn leads_to_pin(&self, place: &Place) -> bool {
        let case = Case::of(place.parent.as_fd());
        self.has_pin(|pin| case.within(pin, &place.path))
    }

    pub(super) fn is_pin(&self, place: &Place) -> bool {
        let case = Case::of(place.parent.as_fd());
        self.has_pin(|pin| case.within(pin, &place.path) && case.within(&place.path, pin))
    }

    pub(super) fn add_pins(&self, folders: &[PathBuf]) -> Result<(), String> {
        for folder in folders.iter().filter(|folder| !self.has_pin(|pin| pin == *folder)) {
            let added = self.turns.borrow_mut().append(&[b"\0", folder.as_os_str().as_bytes()].concat());
            added.map_err(|error| format!("its target cannot be pinned: {error}"))?;
        }
        Ok(())
    }
}
