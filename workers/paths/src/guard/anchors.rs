//! Paths that are protected not for their own names but because something points at them.
//! What is read here comes from the workspace, and can only ever protect more. What cannot be read
//! could point anywhere, so then all of its repository is protected.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bulkhead_protocol::policy::expand_home;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::judge::Setting;
use super::{judge, names, remotes};
use crate::{Boundary, Folder, Place, Stop};

pub(super) const WHY: &str = "it is a program, hook or configuration that runs outside the sandbox";
pub(super) const UNREADABLE: &str = "its repository's configuration cannot be read, and may name it as a hook";

/// As deep as git follows includes.
const MAX_INCLUDES: usize = 10;

#[derive(PartialEq)]
pub(super) enum Anchor {
    /// A hooks folder or an included file, which is protected with all below it.
    Runs(PathBuf, &'static str),
    /// Where git looks for a remote. Only a folder may be there.
    Remote(PathBuf),
}

/// What the repositories in the folders from a root down to the last place anchor, folder by folder.
#[derive(Default)]
pub(super) struct Memory(Vec<(Folder, Vec<Anchor>)>);

impl Memory {
    /// The anchors of each root's repository, and of those around `folder`.
    pub fn around(&mut self, boundary: &Boundary, folder: &Folder) -> impl Iterator<Item = &Anchor> + use<'_> {
        let mut folders: Vec<_> = folder.ancestors().filter(|folder| folder.up().is_some()).collect();
        folders.extend(boundary.roots());
        folders.reverse();
        let known = self.0.iter().zip(&folders).take_while(|((known, _), folder)| known.is(folder)).count();
        self.0.truncate(known);
        self.0.extend(folders[known..].iter().map(|folder| ((*folder).clone(), of_repository(boundary, folder))));
        self.0.iter().flat_map(|(_, anchors)| anchors)
    }
}

fn of_repository(boundary: &Boundary, folder: &Folder) -> Vec<Anchor> {
    match fs::statat(folder, ".git", AtFlags::SYMLINK_NOFOLLOW) {
        Ok(found) => {
            let (git, mut repository) = (folder.path().join(".git"), Repository::at(boundary, folder));
            let pointer = FileType::from_raw_mode(found.st_mode).is_file().then(|| repository.contents(&git));
            repository.read(git, pointer.as_deref())
        }
        Err(errno) if hides(errno) => vec![Anchor::Runs(folder.path().into(), UNREADABLE)],
        // Inside a `.git` folder a `HEAD` is no sign of a bare repository.
        Err(_) if has_head(folder) && !folder.path().iter().any(|name| name == ".git") => {
            Repository::at(boundary, folder).read(folder.path().into(), None)
        }
        Err(_) => Vec::new(),
    }
}

/// A `.git` at `place`, a folder or a file that holds `pointer`, would anchor paths beside it. Until
/// now anyone could write those, so nothing may be waiting there.
pub(super) fn check_new_repository(boundary: &Boundary, place: &Place, pointer: Option<&[u8]>) -> Result<(), String> {
    let Ok((top, _)) = place.at() else { return Ok(()) };
    let in_force = of_repository(boundary, top);
    let anchors = Repository::at(boundary, top).read(place.path.clone(), pointer);
    for anchor in anchors.iter().filter(|anchor| !in_force.contains(anchor)) {
        let (Anchor::Runs(path, _) | Anchor::Remote(path)) = anchor;
        let is_harmless = |found: Place| matches!(anchor, Anchor::Remote(_)) || found.stat().is_err();
        let is_inside = path.strip_prefix(top.path()).is_ok_and(|rest| !rest.starts_with(".."));
        if is_inside && !remotes::folder_or_nothing(boundary, path).is_some_and(is_harmless) {
            return Err(format!("a repository here would take its hooks, or a remote, from {}", boundary.show(path)));
        }
    }
    Ok(())
}

struct Repository<'a> {
    boundary: &'a Boundary,
    folder: &'a Folder,
    top: &'a Path,
    anchors: Vec<Anchor>,
    includes: usize,
}

impl<'a> Repository<'a> {
    fn at(boundary: &'a Boundary, folder: &'a Folder) -> Self {
        let top = folder.path();
        let usual = remotes::USUAL.iter().flat_map(|name| remotes::candidates(name.as_bytes()));
        Repository {
            boundary,
            folder,
            top,
            anchors: usual.map(|name| Anchor::Remote(top.join(name))).collect(),
            includes: 0,
        }
    }

    /// `pointer` is the content of `git`, if that is a file.
    fn read(mut self, git: PathBuf, pointer: Option<&[u8]>) -> Vec<Anchor> {
        let boundary = self.boundary;
        boundary.policy().git.hooks_path.iter().for_each(|hooks| self.hooks(hooks));
        let mut folders = BTreeSet::from([git]);
        if let Some(pointer) = pointer {
            // It may be moved to where it leads into a root's repository, and may have been moved from there.
            let written = judge::first_line(pointer.strip_prefix(b"gitdir: ").unwrap_or_default());
            let tail: PathBuf = written.iter().skip_while(|name| *name != ".git").skip(1).collect();
            folders = boundary.roots().map(|root| root.path().join(".git")).collect();
            let moved: Vec<_> = folders.iter().filter(|_| written.is_relative()).map(|git| git.join(&tail)).collect();
            for target in moved.into_iter().chain([self.top.join(written)]) {
                folders.insert(target.join(judge::first_line(&self.contents(&target.join("commondir")))));
                // It may yet get a `commondir`.
                let above = target.ancestors().nth(2).filter(|above| above.iter().any(|name| name == ".git"));
                folders.extend(above.map(Path::to_owned));
                folders.insert(target);
            }
        }
        for folder in folders {
            self.includes = 0;
            ["config", "config.worktree"].iter().for_each(|name| self.read_config(&folder.join(name)));
        }
        self.anchors
    }

    fn hooks(&mut self, value: &Path) {
        self.anchor(self.top, value);
        // For a push, git starts in `.git`. Inside that, hooks are known by their names.
        if let Ok(beside) = value.strip_prefix("..") {
            self.anchor(self.top, beside);
        }
    }

    fn read_config(&mut self, file: &Path) {
        let Some(settings) = settings_of(self.contents(file)) else { return self.give_up() };
        for path in remotes::local_addresses(&settings).into_iter().flat_map(remotes::candidates) {
            let path = self.top.join(expand_home(&path, &self.boundary.policy().places.home));
            self.anchors.extend(spellings(self.boundary, self.folder, &path).into_iter().map(|anchor| match anchor {
                Anchor::Runs(path, WHY) => Anchor::Remote(path),
                unreadable => unreadable,
            }));
        }
        for setting in settings.iter() {
            let value = Path::new(OsStr::from_bytes(&setting.value));
            match setting.key.as_str() {
                "core.hookspath" => self.hooks(value),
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
        self.anchors.push(Anchor::Runs(self.top.into(), UNREADABLE));
    }

    fn contents(&mut self, path: &Path) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(1000);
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

/// The same few configurations are read again and again while a command makes changes, and parsing is slow.
fn settings_of(bytes: Vec<u8>) -> Option<Rc<[Setting]>> {
    const KEPT: usize = 8;
    type Parsed = (Vec<u8>, Option<Rc<[Setting]>>);
    thread_local!(static RECENT: RefCell<Vec<Parsed>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, known)) = recent.iter().find(|(seen, _)| *seen == bytes) {
            return known.clone();
        }
        // Nearly every configuration has none of these.
        let lower = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        let is_local_url = |line: &str| line.contains("url") && (!line.contains(':') || line.contains("file:"));
        let matters = lower.contains("hookspath") || lower.contains("include") || lower.lines().any(is_local_url);
        let settings = if matters { judge::settings(&bytes).map(Rc::from) } else { Some(Rc::default()) };
        recent.truncate(KEPT - 1);
        recent.insert(0, (bytes, settings.clone()));
        settings
    })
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
    paths.into_iter().map(|path| Anchor::Runs(path, why)).collect()
}

/// The targets of protected names at the top of a root, and of its hooks, that are symlinks.
pub(super) fn behind_links(boundary: &Boundary) -> Vec<Anchor> {
    let mut anchors = Vec::new();
    for root in boundary.roots() {
        let is_link = |name: &Path| fs::readlinkat(root, name, Vec::new()).is_ok();
        let hooks = hook_names(root).unwrap_or_else(|errno| {
            // No call can take the right to list them away, and a link may lead out of the roots.
            let is_blind = hides(errno) && errno != Errno::ACCESS;
            anchors.extend(is_blind.then(|| Anchor::Runs(root.path().into(), UNREADABLE)));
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
