//! The entries of one folder, without the denied ones. All listing goes through here.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use bulkhead_paths::Folder;
use rustix::fs::{FileType, RawDir};
use rustix::io::Errno;

/// The names lie end to end in one buffer, which the next folder uses again.
#[derive(Default)]
pub struct Names {
    bytes: Vec<u8>,
    entries: Vec<(Range<usize>, FileType)>,
}

impl Names {
    /// `folder` must be fresh from `open_folder`.
    pub fn read(&mut self, folder: &Folder) -> Result<(), Errno> {
        self.bytes.clear();
        self.entries.clear();
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut raw = RawDir::new(folder, &mut buffer);
        while let Some(entry) = raw.next() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." || folder.denies(name) {
                continue;
            }
            let kind = match entry.file_type() {
                // Some file systems do not say.
                FileType::Unknown => match folder.child(name).map(|place| place.stat()) {
                    Some(Ok(stat)) => FileType::from_raw_mode(stat.st_mode),
                    _ => FileType::Unknown,
                },
                kind => kind,
            };
            self.entries.push((self.bytes.len()..self.bytes.len() + name.len(), kind));
            self.bytes.extend_from_slice(name.as_bytes());
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, FileType)> {
        self.entries.iter().map(|(range, kind)| (OsStr::from_bytes(&self.bytes[range.clone()]), *kind))
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.iter().any(|(name, _)| name == wanted)
    }
}

pub fn kind_name(kind: FileType) -> &'static str {
    match kind {
        FileType::RegularFile => "file",
        FileType::Directory => "folder",
        FileType::Symlink => "symlink",
        FileType::Fifo => "fifo",
        FileType::Socket => "socket",
        FileType::CharacterDevice | FileType::BlockDevice => "device",
        FileType::Unknown => "unknown",
    }
}
