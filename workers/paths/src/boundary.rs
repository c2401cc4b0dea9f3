//! The walk from a root's descriptor to a [`Place`], one name at a time, never through a symlink
//! that it has not read itself.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bulkhead_protocol::limits::PATH_BYTES;
use bulkhead_protocol::policy::{Policy, expand_home};
use bulkhead_protocol::text::{clip, quote, unquote};
use bulkhead_protocol::{Code, Failure};
use rustix::io::Errno;

use crate::{Folder, Place};

const MAX_SYMLINKS: usize = 40;

/// Whether a symlink in the last position is followed. Those before it always are.
#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    Yes,
    No,
    /// As `O_CREAT` has it: not once the path, or a link's target, has ended in a slash.
    UnlessSlash,
}

/// Why a walk gave no [`Place`].
#[derive(Debug)]
pub enum Stop {
    /// `crossed` says that the way there led through a root or an annex.
    Outside {
        path: PathBuf,
        crossed: bool,
    },
    Denied(PathBuf),
    Errno(Errno),
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Stop::Errno(errno)
    }
}

pub struct Boundary {
    policy: Policy,
    /// The roots, in order, and then any annexes.
    trees: Vec<Folder>,
}

impl Boundary {
    /// `fds` are the open roots of `policy`, in order.
    pub fn new(policy: Policy, fds: Vec<OwnedFd>) -> Self {
        let trees = policy.roots.iter().zip(fds).map(|(root, fd)| {
            let inside = policy.denied.iter().filter(|denied| denied.starts_with(&root.path));
            Folder::top(fd, root.path.clone(), inside.cloned().collect())
        });
        Boundary { trees: trees.collect(), policy }
    }

    /// Adds a folder that is no root but that [`Boundary::walk`] enters, such as the scratch folder.
    pub fn annex(&mut self, path: PathBuf, fd: OwnedFd) {
        self.trees.push(Folder::top(fd, path, [].into()));
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn roots(&self) -> impl Iterator<Item = &Folder> {
        self.trees.iter().take(self.policy.roots.len())
    }

    /// All that it holds open.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.trees.iter().map(AsFd::as_fd)
    }

    /// A path as results show it: escaped, and relative if it lies in the first root.
    pub fn show(&self, path: &Path) -> String {
        match self.policy.workspace().and_then(|root| path.strip_prefix(root).ok()) {
            Some(inside) if inside.as_os_str().is_empty() => ".".into(),
            // Bare, it would read as the home folder when it is passed back.
            Some(inside) if inside.starts_with("~") => quote(Path::new(".").join(inside)),
            Some(inside) => quote(inside),
            None => quote(path),
        }
    }

    /// Resolves a tool's path argument. Nothing outside the roots is looked at, so a refusal
    /// cannot reveal what exists there.
    pub fn resolve(&self, argument: &str, follow: Follow) -> Result<Place, Failure> {
        let shown = || quote(clip(argument, 300));
        let Some(workspace) = self.policy.workspace() else {
            return Err(Code::OutsideWorkspace.because(
                "this server has no root, as it was started in /, the home folder or a denied folder; \
                 ask the user to name one: `bulkhead serve ROOT`",
            ));
        };
        let given = PathBuf::from(unquote(argument));
        if argument.is_empty() || given.as_os_str().as_bytes().contains(&0) || given.as_os_str().len() >= PATH_BYTES {
            let message = format!("the path `{}` is empty, too long or holds a NUL; `.` is the first root", shown());
            return Err(Code::InvalidArguments.because(message));
        }
        if given.components().any(|part| part == Component::ParentDir) {
            let message = format!("{} holds `..`; give the path from the first root, or an absolute one", shown());
            return Err(Code::OutsideWorkspace.because(message));
        }
        let mut path: PathBuf = workspace.join(expand_home(&given, &self.policy.places.home)).components().collect();
        if follow == Follow::Yes && argument.ends_with('/') {
            path.push("");
        }
        let spelling = |at: &Path| {
            let root = self.policy.roots.iter().find(|root| root.spelled == at)?;
            Some(root.path.clone())
        };
        self.walk(&path, follow, spelling).map_err(|stop| match stop {
            Stop::Outside { .. } => {
                let roots: Vec<_> = self.policy.roots.iter().map(|root| quote(&root.path)).collect();
                Code::OutsideWorkspace.because(format!(
                    "{} leads outside the roots; use a path in {}",
                    shown(),
                    roots.join(" or ")
                ))
            }
            Stop::Denied(_) => Code::DeniedPath
                .because(format!("{} is denied by the user's policy; go on without it, or ask the user", shown())),
            Stop::Errno(errno) => Failure::io("reach", &shown(), errno),
        })
    }

    /// Walks the absolute `path` as the kernel would. Outside the roots there are no descriptors:
    /// there, `outside_link` says whether a path is a symlink, and to where.
    pub fn walk(
        &self,
        path: &Path,
        follow: Follow,
        outside_link: impl FnMut(&Path) -> Option<PathBuf>,
    ) -> Result<Place, Stop> {
        self.walk_on(None, path, follow, outside_link)
    }

    /// Follows `path` from the open `folder`, which may have been moved since it was opened.
    pub(crate) fn walk_from(&self, folder: &Folder, path: &Path) -> Result<Place, Stop> {
        self.walk_on(Some(folder.clone()), path.strip_prefix(folder.path()).unwrap_or(path), Follow::Yes, |_| None)
    }

    fn walk_on(
        &self,
        here: Option<Folder>,
        path: &Path,
        follow: Follow,
        mut outside_link: impl FnMut(&Path) -> Option<PathBuf>,
    ) -> Result<Place, Stop> {
        let at = here.as_ref().map(|folder| folder.path().into()).unwrap_or_default();
        let mut walk = Walk { boundary: self, at, here, todo: Vec::new(), slash: false };
        let (mut aliases, mut crossed) = (Vec::new(), false);
        walk.splice(path);
        while let Some(name) = walk.todo.pop() {
            let last = walk.todo.is_empty();
            crossed |= walk.here.is_some();
            if name == "." {
                continue;
            }
            if name == ".." {
                walk.go_up();
                continue;
            }
            let next = walk.at.join(&name);
            if let Some(tree) = self.tree_at(&next) {
                (walk.at, walk.here) = (next, Some(tree.clone()));
                continue;
            }
            let follows = !last || follow == Follow::Yes || (follow == Follow::UnlessSlash && !walk.slash);
            let target = match walk.here.as_ref().map(|folder| folder.child(&name)) {
                Some(Some(place)) if last => match follows.then(|| place.read_link()) {
                    Some(Ok(target)) => target,
                    _ => return Ok(Place { aliases, wants_folder: walk.slash, ..place }),
                },
                Some(Some(place)) => match place.enter() {
                    Ok(folder) => {
                        (walk.at, walk.here) = (next, Some(folder));
                        continue;
                    }
                    Err(Errno::NOTDIR) => place.read_link().map_err(|_| Errno::NOTDIR)?,
                    Err(Errno::NOENT) => return walk.beyond(Place { aliases, ..place }),
                    Err(errno) => return Err(errno.into()),
                },
                Some(None) if last || !self.leads_to_tree(&next) => return Err(Stop::Denied(next)),
                Some(None) | None => match follows.then(|| outside_link(&next)).flatten() {
                    Some(target) => target,
                    None => {
                        (walk.at, walk.here) = (next, None);
                        continue;
                    }
                },
            };
            if aliases.len() == MAX_SYMLINKS {
                return Err(Errno::LOOP.into());
            }
            aliases.push(walk.as_written(next));
            walk.splice(&target);
        }
        match walk.here {
            Some(folder) => Ok(Place { aliases, ..folder.itself() }),
            None => Err(Stop::Outside { path: walk.at, crossed }),
        }
    }

    fn tree_at(&self, path: &Path) -> Option<&Folder> {
        self.trees.iter().find(|tree| tree.path().as_os_str() == path.as_os_str())
    }

    /// A root that the operator named inside a denied folder can still be reached through it.
    pub fn leads_to_tree(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| tree.path().starts_with(path))
    }
}

struct Walk<'a> {
    boundary: &'a Boundary,
    at: PathBuf,
    /// The folder at `at`, unless that is outside.
    here: Option<Folder>,
    /// The names still to go, the next one last.
    todo: Vec<OsString>,
    slash: bool,
}

impl Walk<'_> {
    /// Puts `path` in front of what is still to go.
    fn splice(&mut self, path: &Path) {
        let bytes = path.as_os_str().as_bytes();
        self.slash |= self.todo.is_empty() && bytes.ends_with(b"/");
        let names = bytes.split(|byte| *byte == b'/').filter(|name| !name.is_empty());
        self.todo.extend(names.rev().map(|name| OsStr::from_bytes(name).to_owned()));
        if path.is_absolute() {
            self.at = "/".into();
            self.here = self.boundary.tree_at(&self.at).cloned();
        }
    }

    /// `..` is never given to the kernel: a folder that was moved meanwhile would lead elsewhere.
    fn go_up(&mut self) {
        self.at.pop();
        self.here = self.here.as_ref().and_then(Folder::up).cloned();
        if self.here.is_none() && self.boundary.trees.iter().any(|tree| self.at.starts_with(tree.path())) {
            // Out of one root and into another that holds it.
            let above = self.at.join(".");
            self.splice(&above);
        }
    }

    /// The whole path as it reads from `link` on.
    fn as_written(&self, mut link: PathBuf) -> PathBuf {
        for name in self.todo.iter().rev().filter(|name| *name != ".") {
            if name == ".." {
                link.pop();
            } else {
                link.push(name);
            }
        }
        link
    }

    /// Finishes by name alone, below a folder that does not exist.
    fn beyond(self, mut place: Place) -> Result<Place, Stop> {
        for name in self.todo.into_iter().rev() {
            if name == "." || name == ".." {
                return Err(Errno::NOENT.into());
            }
            place.path.push(&name);
            place.missing.push(std::mem::replace(&mut place.name, name));
        }
        if place.parent.denies_path(&place.path) {
            return Err(Stop::Denied(place.path));
        }
        Ok(Place { wants_folder: self.slash, ..place })
    }
}
