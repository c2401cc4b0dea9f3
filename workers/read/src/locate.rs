//! From a path argument to something that exists, or to an error that helps to find it.

use std::ffi::OsStr;
use std::path::PathBuf;

use bulkhead_paths::{Boundary, Follow, Place};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, FileType, Stat};
use rustix::io::Errno;
use unicode_normalization::UnicodeNormalization;

use crate::answer::spelled_out;
use crate::names::Names;

pub struct Located {
    pub place: Place,
    pub stat: Stat,
    /// Its name for messages.
    pub shown: String,
}

impl Located {
    pub fn new(boundary: &Boundary, path: &str, follow: Follow) -> Result<Located, Failure> {
        let place = boundary.resolve(path, follow)?;
        let shown = clip(&boundary.show(place.path()), 500);
        match place.stat() {
            Ok(stat) => {
                if place.is_root() {
                    root_is_there(&place)?;
                }
                Ok(Located { place, stat, shown })
            }
            Err(Errno::NOENT) => {
                root_is_there(&place)?;
                let next = match near_path(boundary, &place).map(|near| boundary.show(&near)) {
                    Some(near) if near.is_ascii() => format!("did you mean {near}?"),
                    Some(near) => format!("did you mean {near} (in JSON, {})?", spelled_out(&near)),
                    None => "fs_find looks for a file by a part of its name".into(),
                };
                Err(Code::NotFound.because(format!("{shown} does not exist; {next}")))
            }
            Err(errno) => Err(Failure::io("reach", &shown, errno)),
        }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

/// A root is held by descriptor, so a new folder of the same name is not the root.
pub fn root_is_there(place: &Place) -> Result<(), Failure> {
    match place.nearest().0.ancestors().last() {
        Some(root) if fs::fstat(root).is_ok_and(|stat| stat.st_nlink == 0) => Err(Code::NotFound.because(format!(
            "the root {} was deleted after the server opened it; once it is there again, ask the user to run \
             `bulkhead reload`, or to restart a server that was started in it",
            quote(root.path())
        ))),
        _ => Ok(()),
    }
}

/// An existing path whose names differ from those of `missing` only in ways that are hard to see.
fn near_path(boundary: &Boundary, missing: &Place) -> Option<PathBuf> {
    let (folder, wanted) = missing.nearest();
    let mut place = folder.itself();
    let mut names = Names::default();
    for wanted in wanted {
        let folder = place.open_folder().ok()?;
        names.read(&folder).ok()?;
        let look = appearance(wanted);
        let alike = names.iter().map(|(name, _)| name).filter(|name| appearance(name) == look);
        place = folder.child(alike.min_by_key(|name| (*name != wanted, *name))?)?;
    }
    // A symlink that would be refused is no help.
    boundary.walk(place.path(), Follow::Yes, |_| None).ok().map(|_| place.path().to_owned())
}

/// The name without its case, composition, kind of space or apostrophe, and outer spaces.
fn appearance(name: &OsStr) -> String {
    let plain = |c| if matches!(c, '‘' | '’') { '\'' } else { c };
    name.to_string_lossy().trim().nfkc().flat_map(char::to_lowercase).map(plain).collect()
}
