//! Paths that are protected not for their own names but because something points at them.
//! What is read here comes from the workspace, and can only ever protect more. What cannot be read
//! could point anywhere, so then all of its repository is protected.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bulkhead_protocol::policy::expand_home;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::{judge, names};
use crate::{Boundary, Folder, Place, Stop};

pub(super) const WHY: &str = "it is a program, hook or configuration that runs outside the sandbox";
pub(super) const UNREADABLE: &str = "its repository's configuration cannot be read, and may name it as a hook";

/// As deep as git follows includes.
const MAX_INCLUDES: usize = 10;

pub(super) struct Anchor {
    pub path: PathBuf,
    pub why: &'static str,
}

/// What the repositories in the folders from a root down to the last place anchor, folder by folder.
#[derive(Default)]
pub(super) struct Memory(Vec<(OsString, Vec<Anchor>)>);

impl Memory {
    /// The hook folders and included files of each root's repository, and of those around `folder`.
    pub fn around(&mut self, boundary: &Boundary, folder: &Folder) -> impl Iterator<Item = &Anchor> + use<'_> {
        let mut folders: Vec<_> = folder.ancestors().filter(|folder| folder.up().is_some()).collect();
        folders.extend(boundary.roots());
        folders.reverse();
        let known = self.0.iter().zip(&folders).take_while(|((path, _), folder)| path == folder.path().as_os_str());
        let known = known.count();
        self.0.truncate(known);
        self.0.extend(folders[known..].iter().map(|folder| (folder.path().into(), of_repository(boundary, folder))));
        self.0.iter().flat_map(|(_, anchors)| anchors)
    }
}

fn of_repository(boundary: &Boundary, folder: &Folder) -> Vec<Anchor> {
    let mut anchors = Vec::new();
    let mut repository = Repository { boundary, folder, top: folder.path(), anchors: &mut anchors, includes: 0 };
    match fs::statat(folder, ".git", AtFlags::SYMLINK_NOFOLLOW) {
        Ok(git) => repository.read(folder.path().join(".git"), FileType::from_raw_mode(git.st_mode).is_file()),
        Err(errno) if hides(errno) => repository.give_up(),
        // Inside a `.git` folder a `HEAD` is no sign of a bare repository.
        Err(_) if has_head(folder) && !folder.path().iter().any(|name| name == ".git") => {
            repository.read(folder.path().into(), false)
        }
        Err(_) => {}
    }
    anchors
}

struct Repository<'a> {
    boundary: &'a Boundary,
    folder: &'a Folder,
    top: &'a Path,
    anchors: &'a mut Vec<Anchor>,
    includes: usize,
}

impl Repository<'_> {
    fn read(&mut self, mut git: PathBuf, is_linked: bool) {
        if let Some(hooks) = &self.boundary.policy().git.hooks_path {
            self.anchor(self.top, hooks);
        }
        if is_linked {
            let pointer = self.contents(&git);
            git = self.top.join(judge::first_line(pointer.strip_prefix(b"gitdir: ").unwrap_or_default()));
            let common = git.join(judge::first_line(&self.contents(&git.join("commondir"))));
            self.read_config(&common.join("config"));
        }
        self.read_config(&git.join("config"));
        self.read_config(&git.join("config.worktree"));
    }

    fn read_config(&mut self, file: &Path) {
        let bytes = self.contents(file);
        // Nearly every configuration has neither, and this runs for each change.
        let lower = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        if !lower.contains("hookspath") && !lower.contains("include") {
            return;
        }
        for setting in judge::settings(&bytes).unwrap_or_default() {
            let value = Path::new(OsStr::from_bytes(&setting.value));
            match setting.key.as_str() {
                "core.hookspath" => drop(self.anchor(self.top, value)),
                "include.path" | "includeif.*.path" if self.includes < MAX_INCLUDES => {
                    self.includes += 1;
                    let included = self.anchor(file.parent().unwrap_or(self.top), value);
                    self.read_config(&included);
                }
                _ => {}
            }
        }
    }

    fn anchor(&mut self, base: &Path, value: &Path) -> PathBuf {
        let path = base.join(expand_home(value, &self.boundary.policy().places.home));
        // An empty `core.hooksPath` turns hooks off.
        if !value.as_os_str().is_empty() {
            self.anchors.extend(spellings(self.boundary, self.folder, &path));
        }
        path
    }

    fn give_up(&mut self) {
        self.anchors.push(Anchor { path: self.top.into(), why: UNREADABLE });
    }

    fn contents(&mut self, path: &Path) -> Vec<u8> {
        let mut bytes = Vec::new();
        let read = self.boundary.walk_from(self.folder, path).and_then(|place| {
            if FileType::from_raw_mode(place.stat()?.st_mode).is_file() {
                let file = File::from(place.open(OFlags::NONBLOCK, Mode::empty())?);
                file.take(judge::MAX_BYTES).read_to_end(&mut bytes).map_err(|_| Errno::IO)?;
            }
            Ok(())
        });
        if matches!(read, Err(Stop::Errno(errno)) if hides(errno)) {
            self.give_up();
        }
        bytes
    }
}

/// Whether something may be there in spite of this error.
fn hides(errno: Errno) -> bool {
    ![Errno::NOENT, Errno::NOTDIR, Errno::LOOP, Errno::NAMETOOLONG].contains(&errno)
}

/// Where `path` really is, and each symlink on the way there.
fn spellings(boundary: &Boundary, from: &Folder, path: &Path) -> Vec<Anchor> {
    let (paths, why) = match boundary.walk_from(from, path) {
        Ok(place) => ([place.aliases, vec![place.path]].concat(), WHY),
        Err(Stop::Errno(errno)) if hides(errno) => (vec![from.path().into()], UNREADABLE),
        // A part of it may be a file today, and a folder tomorrow.
        Err(_) => (vec![path.components().collect()], WHY),
    };
    paths.into_iter().map(|path| Anchor { path, why }).collect()
}

/// The targets of protected names at the top of a root, and of its hooks, that are symlinks.
pub(super) fn behind_links(boundary: &Boundary) -> Vec<Anchor> {
    let mut anchors = Vec::new();
    for root in boundary.roots() {
        let is_link = |name: &Path| fs::readlinkat(root, name, Vec::new()).is_ok();
        let hooks = hook_names(root).unwrap_or_else(|errno| {
            // No call can take the right to list them away, and a link may lead out of the roots.
            let is_blind = hides(errno) && errno != Errno::ACCESS;
            anchors.extend(is_blind.then(|| Anchor { path: root.path().into(), why: UNREADABLE }));
            Vec::new()
        });
        let hooks = hooks.into_iter().map(|name| Path::new(".git/hooks").join(name));
        let names = names::PROTECTED.iter().chain(&[".git/hooks", ".git/config"]).map(PathBuf::from);
        let mut links: Vec<_> = names.chain(hooks).filter(|name| is_link(name)).collect();
        if is_link(".git".as_ref()) {
            links.extend([".git/hooks", ".git/config", ".git/commondir"].map(PathBuf::from));
        }
        anchors.extend(links.iter().flat_map(|link| spellings(boundary, root, &root.path().join(link))));
    }
    anchors
}

fn hook_names(root: &Folder) -> Result<Vec<PathBuf>, Errno> {
    let hooks = Dir::new(fs::openat(root, ".git/hooks", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)?;
    let names = hooks.map_while(Result::ok).map(|entry| PathBuf::from(OsStr::from_bytes(entry.file_name().to_bytes())));
    // A call may make a `*.sample` link, and must not be able to lock other paths with it.
    Ok(names.filter(|name| name.extension().is_none_or(|extension| extension != "sample")).collect())
}

/// Whether `dir`, a folder on the way to `place`, is a repository though it is not named `.git`.
/// No call can make or remove its `HEAD`, so the answer cannot be changed from inside.
pub(super) fn is_bare_repository(place: &Place, dir: &Path) -> bool {
    place.parent.ancestors().find(|folder| folder.path() == dir).is_some_and(has_head)
}

fn has_head(folder: &Folder) -> bool {
    let head = fs::statat(folder, "HEAD", AtFlags::SYMLINK_NOFOLLOW);
    head.map_or_else(hides, |head| !FileType::from_raw_mode(head.st_mode).is_dir())
}
