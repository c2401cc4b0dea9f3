//! Checked positions in a root. Each holds a descriptor, so what was checked is what is used.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::case::Case;

/// An open folder inside a root.
#[derive(Clone)]
pub struct Folder(Arc<Node>);

struct Node {
    fd: OwnedFd,
    path: PathBuf,
    /// Other paths by which it was reached, through symlinks.
    aliases: Vec<PathBuf>,
    up: Option<Folder>,
    /// The denied paths inside this root. Usually there are none.
    denied: Arc<[PathBuf]>,
    /// Its device and number, once asked for.
    inode: OnceLock<Result<(u64, u64), Errno>>,
    /// The folder in it that was entered last.
    entered: Mutex<Weak<Node>>,
}

impl Folder {
    pub(crate) fn top(fd: OwnedFd, path: PathBuf, denied: Arc<[PathBuf]>) -> Self {
        Folder::new(fd, path, Vec::new(), None, denied)
    }

    fn new(fd: OwnedFd, path: PathBuf, aliases: Vec<PathBuf>, up: Option<Folder>, denied: Arc<[PathBuf]>) -> Self {
        Folder(Arc::new(Node { fd, path, aliases, up, denied, inode: OnceLock::new(), entered: Mutex::default() }))
    }

    /// Whether the two are one descriptor, and so one folder under one path.
    pub(crate) fn is(&self, other: &Folder) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The folder above, unless this is a root.
    pub fn up(&self) -> Option<&Folder> {
        self.0.up.as_ref()
    }

    /// This folder and those above it, up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = &Folder> {
        std::iter::successors(Some(self), |folder| folder.up())
    }

    pub(crate) fn denied(&self) -> &[PathBuf] {
        &self.0.denied
    }

    pub(crate) fn denies_path(&self, path: &Path) -> bool {
        let case = Case::of(self.as_fd());
        self.0.denied.iter().any(|denied| case.within(path, denied))
    }

    /// Whether the entry `name` must be left out of a listing.
    pub fn denies(&self, name: &OsStr) -> bool {
        !self.0.denied.is_empty() && self.denies_path(&self.path().join(name))
    }

    /// The entry `name`, present or not. `None` if it is denied, or not a single plain name.
    pub fn child(&self, name: impl AsRef<OsStr>) -> Option<Place> {
        let name = name.as_ref();
        (is_plain(name) && !self.denies(name)).then(|| Place {
            parent: self.clone(),
            missing: Vec::new(),
            name: name.to_owned(),
            path: self.path().join(name),
            aliases: self.0.aliases.iter().map(|alias| alias.join(name)).collect(),
            wants_folder: false,
        })
    }

    /// The folder as the entry `.` of itself.
    pub fn itself(&self) -> Place {
        Place {
            parent: self.clone(),
            missing: Vec::new(),
            name: ".".into(),
            path: self.0.path.clone(),
            aliases: self.0.aliases.clone(),
            wants_folder: true,
        }
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.fd.as_fd()
    }
}

/// A name in an open folder, where something may or may not be. No method follows a symlink.
#[derive(Clone)]
pub struct Place {
    pub(crate) parent: Folder,
    /// The folders between `parent` and `name` that do not exist.
    pub(crate) missing: Vec<OsString>,
    pub(crate) name: OsString,
    pub(crate) path: PathBuf,
    /// How the path read at each symlink that was followed on the way here.
    pub(crate) aliases: Vec<PathBuf>,
    pub(crate) wants_folder: bool,
}

impl Place {
    /// Absolute and free of symlinks. For showing and comparing, never for opening.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder and the name, for an `*at` call that does not follow symlinks.
    pub fn at(&self) -> Result<(&Folder, &OsStr), Errno> {
        if self.missing.is_empty() { Ok((&self.parent, &self.name)) } else { Err(Errno::NOENT) }
    }

    /// The deepest folder on the way that exists, and the names still to go from there.
    pub fn nearest(&self) -> (&Folder, impl Iterator<Item = &OsStr>) {
        (&self.parent, self.missing.iter().chain([&self.name]).map(OsString::as_os_str))
    }

    /// The entry `name` of the folder that is yet to be made here. `None` as for [`Folder::child`].
    pub fn below(&self, name: &OsStr) -> Option<Place> {
        let path = self.path.join(name);
        (is_plain(name) && !self.parent.denies_path(&path)).then(|| Place {
            parent: self.parent.clone(),
            missing: self.nearest().1.map(OsStr::to_owned).collect(),
            name: name.to_owned(),
            path,
            aliases: self.aliases.iter().map(|alias| alias.join(name)).collect(),
            wants_folder: false,
        })
    }

    /// Whether a denied path lies below it.
    pub fn holds_denied(&self) -> bool {
        let case = Case::of(self.parent.as_fd());
        self.parent.denied().iter().any(|denied| case.within(denied, &self.path))
    }

    pub fn is_root(&self) -> bool {
        self.name == "." && self.parent.up().is_none()
    }

    /// Whether the path ended in a slash.
    pub fn wants_folder(&self) -> bool {
        self.wants_folder
    }

    pub fn stat(&self) -> Result<Stat, Errno> {
        let (folder, name) = self.at()?;
        match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)? {
            stat if self.wants_folder && !FileType::from_raw_mode(stat.st_mode).is_dir() => Err(Errno::NOTDIR),
            stat => Ok(stat),
        }
    }

    pub fn read_link(&self) -> Result<PathBuf, Errno> {
        let (folder, name) = self.at()?;
        Ok(OsString::from_vec(fs::readlinkat(folder, name, Vec::new())?.into_bytes()).into())
    }

    pub fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
        let (folder, name) = self.at()?;
        let folder_only = if self.wants_folder { OFlags::DIRECTORY } else { OFlags::empty() };
        fs::openat(folder, name, flags | folder_only | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC, mode)
    }

    /// Opens a regular file for reading, and refuses anything else without waiting on it.
    /// `shown` names it in an error.
    pub fn open_file(&self, shown: &str) -> Result<(File, Stat), Failure> {
        let failed = |error| Failure::io("read", shown, error);
        let regular = |stat: Stat| match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Ok(stat),
            FileType::Directory => Err(Code::InvalidArguments.because(format!("{shown} is a folder; use fs_list"))),
            other => Err(Code::Unsupported
                .because(format!("{shown} is not a regular file but a {other:?}; fs_stat describes it"))),
        };
        // Opening a device can have effects, so look first. The second look is the one that counts.
        regular(self.stat().map_err(failed)?)?;
        let fd = self.open(OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty()).map_err(failed)?;
        let stat = regular(fs::fstat(&fd).map_err(failed)?)?;
        Ok((fd.into(), stat))
    }

    /// Opens the folder here so that its entries can be read.
    pub fn open_folder(&self) -> Result<Folder, Errno> {
        self.folder(OFlags::RDONLY)
    }

    /// Opens the folder here only to reach what is below it, which needs no right to read it.
    pub fn enter(&self) -> Result<Folder, Errno> {
        let mut entered = self.parent.0.entered.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = match entered.upgrade().filter(|last| self.holds(last)) {
            Some(last) => Folder(last),
            None => self.folder(OFlags::PATH)?,
        };
        *entered = Arc::downgrade(&folder.0);
        Ok(folder)
    }

    /// Whether opening it would give that very folder. A look costs less, and keeps what the guard knows of it.
    fn holds(&self, folder: &Node) -> bool {
        let inode = |stat: Stat| (stat.st_dev, stat.st_ino);
        let is_there = |there| *folder.inode.get_or_init(|| fs::fstat(&folder.fd).map(inode)) == Ok(inode(there));
        folder.path.as_os_str() == self.path.as_os_str()
            && folder.aliases == self.aliases
            && self.stat().is_ok_and(is_there)
    }

    fn folder(&self, flags: OFlags) -> Result<Folder, Errno> {
        let fd = self.open(flags | OFlags::DIRECTORY, Mode::empty())?;
        let up = if self.name == "." { self.parent.up().cloned() } else { Some(self.parent.clone()) };
        Ok(Folder::new(fd, self.path.clone(), self.aliases.clone(), up, self.parent.0.denied.clone()))
    }
}

fn is_plain(name: &OsStr) -> bool {
    !matches!(name.as_bytes(), b"" | b"." | b"..") && !name.as_bytes().contains(&b'/')
}

/// A path that names exactly the file behind `fd`, for calls that have no descriptor form.
pub fn own_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}
