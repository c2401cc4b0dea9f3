//! Compares names as the file system that holds them would.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use unicode_normalization::UnicodeNormalization;

/// ext4, tmpfs, btrfs, XFS, overlayfs, F2FS and bcachefs fold case only in a flagged folder.
const FOLD_ONLY_BY_FLAG: [u32; 7] =
    [0xEF53, 0x0102_1994, 0x9123_683E, 0x5846_5342, 0x794C_7630, 0xF2F5_2010, 0xCA45_1A4E];
const CASEFOLD_FLAG: u32 = 0x4000_0000;

/// Asks the file system only when two names differ by case alone, which is rare.
pub(crate) struct Case<'a> {
    folder: BorrowedFd<'a>,
    folds: OnceCell<bool>,
}

impl<'a> Case<'a> {
    pub fn of(folder: BorrowedFd<'a>) -> Self {
        Case { folder, folds: OnceCell::new() }
    }

    /// In doubt it says yes, which can only refuse more.
    pub fn folds(&self) -> bool {
        let ask = || -> Result<bool, Errno> {
            if !FOLD_ONLY_BY_FLAG.contains(&(fs::fstatfs(self.folder)?.f_type as u32)) {
                return Ok(true);
            }
            let open = fs::openat(self.folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
            match fs::ioctl_getflags(open) {
                Err(Errno::NOTTY) => Ok(false),
                flags => Ok(flags?.bits() & CASEFOLD_FLAG != 0),
            }
        };
        *self.folds.get_or_init(|| ask().unwrap_or(true))
    }

    pub fn same(&self, a: &OsStr, b: impl AsRef<OsStr>) -> bool {
        let b = b.as_ref();
        // The guard asks this of every name and every rule, and nearly always the first letter tells.
        if let ([first @ ..0x80, ..], [other @ ..0x80, ..]) = (a.as_bytes(), b.as_bytes())
            && !first.eq_ignore_ascii_case(other)
        {
            return false;
        }
        let alike = || match a.is_ascii() && b.is_ascii() {
            true => a.as_bytes().eq_ignore_ascii_case(b.as_bytes()),
            false => fold(a) == fold(b),
        };
        a == b || (alike() && self.folds())
    }

    /// Whether `path` is `base` or lies below it.
    pub fn within(&self, path: &Path, base: &Path) -> bool {
        let (path, base) = where_they_part(path, base);
        let mut names = path.iter();
        base.iter().all(|wanted| names.next().is_some_and(|name| self.same(name, wanted)))
    }
}

/// As [`Path::starts_with`], and faster for paths that have much in common.
pub fn starts_with(path: &Path, base: &Path) -> bool {
    let (path, base) = where_they_part(path, base);
    path.starts_with(base)
}

/// Each path from the last slash up to which the two are the same.
fn where_they_part<'a>(one: &'a Path, other: &'a Path) -> (&'a Path, &'a Path) {
    let [one, other] = [one, other].map(|path| path.as_os_str().as_bytes());
    let same = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let slash = one[..same].iter().rposition(|byte| *byte == b'/').unwrap_or(0);
    (OsStr::from_bytes(&one[slash..]).as_ref(), OsStr::from_bytes(&other[slash..]).as_ref())
}

pub(crate) fn fold(name: &OsStr) -> String {
    name.to_string_lossy().nfd().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
}
