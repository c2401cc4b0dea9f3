//! Surveys a tree before anything is done to it, and removes what was surveyed and nothing else.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bulkhead_paths::{Folder, Place};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Access, AtFlags, FileType, RawDir, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use crate::target::Stamp;
use crate::{Scope, counted, fresh, kind};

const MAX_ENTRIES: usize = 2_000_000;
/// Each level holds descriptors open.
const MAX_DEPTH: usize = 500;

pub struct Node {
    /// Empty at the top of the tree.
    pub name: OsString,
    pub kind: Kind,
    /// What a copy has done with it: the original as it was read, and whether the copy's name is new.
    pub copied: Option<(Stamp, bool)>,
}

pub enum Kind {
    File,
    Folder(Vec<Node>),
    Symlink(PathBuf),
    /// A FIFO, a socket or a device.
    Special,
    /// What a killed worker left.
    Litter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Denied entries are left out.
    Read,
    /// Every entry must be one that the guard lets go.
    Trash,
    /// The same, and one that the kernel will let go.
    Remove,
    /// The tree is Bulkhead's own, so there is nothing to ask.
    Clear,
}

impl Node {
    pub fn children(&self) -> &[Node] {
        if let Kind::Folder(children) = &self.kind { children } else { &[] }
    }

    pub fn count(&self, wanted: fn(&Kind) -> bool) -> usize {
        usize::from(wanted(&self.kind)) + self.children().iter().map(|child| child.count(wanted)).sum::<usize>()
    }

    /// For a result, after the name of a folder.
    pub fn summary(&self) -> String {
        let files = self.count(|kind| matches!(kind, Kind::File | Kind::Symlink(_)));
        match self.count(|kind| matches!(kind, Kind::Folder(_))) {
            0 => String::new(),
            folders => format!(" ({} in {})", counted(files, "file"), counted(folders, "folder")),
        }
    }
}

pub fn survey(scope: &Scope, place: &Place, purpose: Purpose) -> Result<Node, Failure> {
    let stat = place.stat().map_err(scope.failed("reach", place))?;
    if matches!(purpose, Purpose::Trash | Purpose::Remove) {
        let (folder, _) = place.at().map_err(scope.failed("reach", place))?;
        may_change(folder).map_err(scope.failed("remove", place))?;
    }
    Survey { scope, purpose, entries: 0, litter: fresh::temporary() }.node(place, OsString::new(), kind(&stat), 0)
}

struct Survey<'a> {
    scope: &'a Scope<'a>,
    purpose: Purpose,
    entries: usize,
    litter: String,
}

impl Survey<'_> {
    fn node(&mut self, place: &Place, name: OsString, found: FileType, depth: usize) -> Result<Node, Failure> {
        let (scope, asks) = (self.scope, matches!(self.purpose, Purpose::Trash | Purpose::Remove));
        self.entries += 1;
        if self.entries > MAX_ENTRIES || depth > MAX_DEPTH {
            let limits = format!("{MAX_ENTRIES} entries or {MAX_DEPTH} levels");
            return Err(Code::TooLarge.because(format!("the tree has more than {limits}; take it in parts")));
        }
        let kind = match found {
            FileType::Unknown => {
                let stat = place.stat().map_err(scope.failed("reach", place))?;
                return self.node(place, name, kind(&stat), depth + 1);
            }
            FileType::Directory => {
                if asks {
                    scope.allowed(scope.guard.existing_folder(place))?;
                }
                Kind::Folder(self.children(place, asks, depth)?)
            }
            _ if name == *self.litter => Kind::Litter,
            FileType::Symlink => Kind::Symlink(place.read_link().map_err(scope.failed("read", place))?),
            FileType::RegularFile => Kind::File,
            _ => Kind::Special,
        };
        match kind {
            Kind::File | Kind::Special if asks => scope.allowed(scope.guard.ordinary(place))?,
            Kind::Symlink(_) if asks => scope.allowed(scope.guard.unlink(place)).map(drop)?,
            _ => {}
        }
        Ok(Node { name, kind, copied: None })
    }

    fn children(&mut self, place: &Place, asks: bool, depth: usize) -> Result<Vec<Node>, Failure> {
        let scope = self.scope;
        let folder = place.open_folder().map_err(scope.failed("list", place))?;
        let entries = entries(&folder).map_err(scope.failed("list", place))?;
        if asks && is_mount_point(&folder) {
            let shown = scope.show(place);
            return Err(Code::Unsupported.because(format!("{shown} is a mount point; ask the user to unmount it")));
        }
        if self.purpose == Purpose::Remove && !entries.is_empty() {
            may_change(&folder).map_err(scope.failed("empty", place))?;
        }
        let mut children = Vec::with_capacity(entries.len());
        for (name, found) in entries {
            match folder.child(&name) {
                Some(child) => children.push(self.node(&child, name, found, depth + 1)?),
                None if asks => return Err(scope.denied_in(place)),
                None => {}
            }
        }
        Ok(children)
    }
}

/// In the order of their inodes, in which file systems reach them fastest.
fn entries(folder: &Folder) -> Result<Vec<(OsString, FileType)>, Errno> {
    let mut buffer = vec![MaybeUninit::uninit(); 32 << 10];
    let (mut listing, mut entries) = (RawDir::new(folder, &mut buffer), Vec::new());
    while let Some(entry) = listing.next().transpose()? {
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            entries.push((entry.ino(), OsStr::from_bytes(name).to_owned(), entry.file_type()));
        }
    }
    entries.sort_unstable_by_key(|(inode, ..)| *inode);
    Ok(entries.into_iter().map(|(_, name, kind)| (name, kind)).collect())
}

pub fn is_empty(scope: &Scope, place: &Place) -> Result<bool, Failure> {
    Ok(place.open_folder().and_then(|folder| entries(&folder)).map_err(scope.failed("list", place))?.is_empty())
}

pub fn may_change(folder: &Folder) -> Result<(), Errno> {
    fs::accessat(folder, ".", Access::WRITE_OK | Access::EXEC_OK, AtFlags::empty())
}

fn is_mount_point(folder: &Folder) -> bool {
    let stat = fs::statx(folder, "", AtFlags::EMPTY_PATH, StatxFlags::empty());
    stat.is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[derive(Clone, Copy)]
pub enum Which {
    All,
    /// Of the originals, those that are still as they were copied.
    Copied,
    /// Of the copies, those that replaced nothing.
    Made,
}

/// Goes on past an entry that will not go, and returns the first such failure.
pub fn remove(scope: &Scope, place: &Place, node: &Node, which: Which) -> Result<(), Failure> {
    let mut result = Ok(());
    let mut flags = AtFlags::empty();
    if let Kind::Folder(children) = &node.kind {
        let folder = place.enter().map_err(scope.failed("enter", place))?;
        for child in children {
            if let Some(place) = folder.child(&child.name) {
                result = result.and(remove(scope, &place, child, which));
            }
        }
        flags = AtFlags::REMOVEDIR;
    }
    match (which, &node.kind, node.copied) {
        (Which::Made, _, None | Some((_, false))) => return result,
        (Which::Copied, Kind::File | Kind::Symlink(_), copied)
            if scope.look(place)?.is_some_and(|now| copied.is_none_or(|(then, _)| then != Stamp::of(&now))) =>
        {
            return Err(Code::Busy.because(format!("another program changed {} meanwhile", scope.show(place))));
        }
        _ => {}
    }
    match place.at().and_then(|(folder, name)| fs::unlinkat(folder, name, flags)) {
        Ok(()) | Err(Errno::NOENT) => result,
        Err(errno) => result.and(Err(scope.failed("remove", place)(errno))),
    }
}
