//! The one walk of a tree, for listing, finding and searching. It goes from descriptor to
//! descriptor, follows no symlink, and never meets a denied entry.

mod queue;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bulkhead_paths::{Boundary, Folder, Follow, Place, Stop};
use bulkhead_protocol::Failure;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::filter::Filter;
use crate::ignores::Ignores;
use crate::locate::Located;
use crate::names::Names;
use crate::rows::{After, Amount, Row, Rows};

/// Each level holds a descriptor open.
const MAX_DEPTH: u32 = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    List,
    Find,
    Search,
}

pub struct Walk<'a> {
    pub boundary: &'a Boundary,
    pub start: &'a Located,
    pub purpose: Purpose,
    /// How many levels to go down.
    pub depth: u32,
    pub honours_ignores: bool,
    pub filter: Option<&'a Filter>,
    pub after: Option<&'a After>,
    pub limit: Amount,
}

/// An open folder, shared by those of its entries that still wait.
struct Level {
    folder: Folder,
    ignores: Arc<Ignores>,
    depth: u32,
}

pub struct Entry {
    level: Arc<Level>,
    pub path: PathBuf,
    pub kind: FileType,
    /// Whether the tool is to see it. If not, it is only on the way.
    wanted: bool,
}

impl Entry {
    fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub fn place(&self) -> Result<Place, Errno> {
        self.level.folder.child(self.name()).ok_or(Errno::NOENT)
    }
}

/// What came of one entry.
#[derive(Default)]
pub struct Outcome {
    pub rows: Vec<Row>,
    pub trouble: Option<String>,
    /// The entries below it, the first one last.
    below: Vec<Entry>,
    ignored: usize,
}

impl Outcome {
    /// What has vanished since it was listed is no trouble.
    pub fn failed(&mut self, error: impl Into<std::io::Error>) {
        let error = error.into();
        self.trouble = (error.kind() != std::io::ErrorKind::NotFound).then(|| format!("unreadable, {error}"));
    }
}

impl Walk<'_> {
    /// `visitor` makes, for each thread, the function that turns an entry into rows.
    pub fn run<V: FnMut(&Entry, &mut Outcome)>(&self, visitor: impl Fn() -> V + Sync) -> Result<Rows, Failure> {
        let first = self.begin().map_err(|errno| Failure::io("list", &self.start.shown, errno))?;
        let worker = || {
            let (mut visit, mut names) = (visitor(), Names::default());
            move |entry: &Entry| {
                let mut outcome = self.explore(entry, &mut names);
                if entry.wanted {
                    visit(entry, &mut outcome);
                }
                outcome
            }
        };
        // A thread costs as much as a few dozen small files.
        let worth_threads = |done: usize, next: &Entry| {
            let is_large = || next.place().and_then(|place| place.stat()).is_ok_and(|stat| stat.st_size > 1 << 20);
            match self.purpose {
                Purpose::List => false,
                Purpose::Find => done >= 32,
                Purpose::Search => done >= 32 || is_large(),
            }
        };
        let mut rows = Rows::new(self.limit);
        rows.ignored = first.ignored;
        Ok(queue::run(first.below, rows, worker, worth_threads))
    }

    /// Where the walk went, for an answer with no hits.
    pub fn scope(&self) -> String {
        format!("`{}`{}", self.start.shown, if self.after.is_some() { " past `after`" } else { "" })
    }

    /// What the ignore files did, for the same.
    pub fn ignoring(&self, ignored: usize) -> String {
        match self.honours_ignores {
            true => format!(".gitignore and its kin hid {ignored} files or folders (include_ignored=true adds them)"),
            false => "ignored files included".into(),
        }
    }

    fn begin(&self) -> Result<Outcome, Errno> {
        let (place, kind) = (&self.start.place, self.start.kind());
        if !kind.is_dir() {
            let level = Arc::new(Level { folder: place.at()?.0.clone(), ignores: Arc::default(), depth: 1 });
            let below = vec![Entry { level, path: place.path().into(), kind, wanted: true }];
            return Ok(Outcome { below, ..Outcome::default() });
        }
        let folder = place.open_folder()?;
        let ignores = if self.honours_ignores { Ignores::above(&folder) } else { Arc::default() };
        self.expand(folder, &ignores, 1, &mut Names::default())
    }

    fn explore(&self, entry: &Entry, names: &mut Names) -> Outcome {
        let Level { ignores, depth, .. } = &*entry.level;
        let mut outcome = Outcome::default();
        match entry.kind {
            FileType::Symlink if self.purpose != Purpose::List => outcome.trouble = self.loss_behind(&entry.path),
            FileType::Directory if *depth >= self.depth || entry.name() == ".git" => {}
            FileType::Directory if *depth >= MAX_DEPTH => {
                outcome.trouble = Some(format!("it lies {MAX_DEPTH} levels down; give it as `path`"));
            }
            FileType::Directory => {
                let folder = entry.place().and_then(|place| place.open_folder());
                match folder.and_then(|folder| self.expand(folder, ignores, depth + 1, names)) {
                    Ok(expanded) => return expanded,
                    Err(errno) => outcome.failed(errno),
                }
            }
            _ => {}
        }
        outcome
    }

    /// What to say of a symlink. Nothing, if the walk comes to its target anyway.
    fn loss_behind(&self, link: &Path) -> Option<String> {
        let why = match self.boundary.walk(link, Follow::Yes, |_| None) {
            Err(Stop::Errno(Errno::LOOP)) => "a symlink loop",
            Ok(target) if link.starts_with(target.path()) => "a symlink loop",
            Ok(target) if target.path().starts_with(self.start.place.path()) => return None,
            _ => "a symlink, which is not followed",
        };
        Some(why.into())
    }

    fn expand(&self, folder: Folder, above: &Arc<Ignores>, depth: u32, names: &mut Names) -> Result<Outcome, Errno> {
        names.read(&folder)?;
        let ignores = if self.honours_ignores { above.within(&folder, |name| names.has(name)) } else { above.clone() };
        let mut path = [folder.path().as_os_str().as_bytes(), b"/"].concat();
        let prefix = path.len();
        let level = Arc::new(Level { folder, ignores, depth });
        let mut outcome = Outcome::default();
        for (name, kind) in names.iter() {
            path.truncate(prefix);
            path.extend_from_slice(name.as_bytes());
            let path = Path::new(OsStr::from_bytes(&path));
            let Some(wanted) = self.wants(path, name, kind) else { continue };
            if level.ignores.hide(path, kind.is_dir()) {
                outcome.ignored += 1;
            } else {
                outcome.below.push(Entry { level: level.clone(), path: path.into(), kind, wanted });
            }
        }
        outcome.below.sort_unstable_by(|a, b| b.path.as_os_str().cmp(a.path.as_os_str()));
        Ok(outcome)
    }

    /// Whether the tool is to see this entry. `None` if the walk has no use for it either.
    fn wants(&self, path: &Path, name: &OsStr, kind: FileType) -> Option<bool> {
        if name == ".git" && self.purpose != Purpose::List {
            return None;
        }
        let admitted = self.filter.is_none_or(|filter| filter.admits(path, name, kind.is_dir()));
        if !admitted && self.filter.is_some_and(|filter| filter.excludes) {
            return None;
        }
        if let Some(after) = self.after.filter(|after| path <= after.path.as_path()) {
            let unfinished = after.line > 0 && path == after.path;
            if !unfinished {
                return (kind.is_dir() && after.path.starts_with(path)).then_some(false);
            }
        }
        let wanted = admitted && (self.purpose != Purpose::Search || kind.is_file());
        (wanted || kind.is_dir() || kind.is_symlink()).then_some(wanted)
    }
}
