//! The ignore files in force in a folder, with the precedence that git and ripgrep give them.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use bulkhead_paths::Folder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

const MAX_BYTES: u64 = 1 << 20;

/// In each list, a later file beats an earlier one.
#[derive(Default)]
pub struct Ignores {
    git: Vec<Arc<Gitignore>>,
    /// From `.ignore` files, which beat all of git's.
    own: Vec<Arc<Gitignore>>,
}

impl Ignores {
    /// What `folder` inherits from the folders above it, up to its root.
    pub fn above(folder: &Folder) -> Arc<Ignores> {
        let above: Vec<_> = folder.ancestors().skip(1).collect();
        above.into_iter().rev().fold(Arc::default(), |ignores, folder| {
            ignores.within(folder, |name| folder.child(name).is_some_and(|place| place.stat().is_ok()))
        })
    }

    /// These rules and those of `folder`. `has` says whether it holds an entry.
    pub fn within(self: &Arc<Self>, folder: &Folder, has: impl Fn(&str) -> bool) -> Arc<Ignores> {
        let [repository, git_file, own_file] = [".git", ".gitignore", ".ignore"].map(has);
        if !(repository || git_file || own_file) {
            return self.clone();
        }
        // A repository inside another does not take the outer one's rules.
        let mut git = if repository { Vec::from_iter(load(folder, ".git/info/exclude")) } else { self.git.clone() };
        let mut own = self.own.clone();
        git.extend(git_file.then(|| load(folder, ".gitignore")).flatten());
        own.extend(own_file.then(|| load(folder, ".ignore")).flatten());
        Arc::new(Ignores { git, own })
    }

    pub fn hide(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.git.iter().chain(&self.own).rev().map(|file| file.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// As in git, a file that is a symlink or cannot be read hides nothing, and nor does a bad line.
fn load(folder: &Folder, path: &str) -> Option<Arc<Gitignore>> {
    let place = path.split('/').try_fold(None, |above: Option<bulkhead_paths::Place>, name| match above {
        Some(above) => above.enter().ok()?.child(name).map(Some),
        None => folder.child(name).map(Some),
    })??;
    let (file, stat) = place.open_file(path).ok().filter(|(_, stat)| stat.st_size as u64 <= MAX_BYTES)?;
    let mut bytes = Vec::with_capacity(stat.st_size as usize);
    file.take(stat.st_size as u64).read_to_end(&mut bytes).ok()?;
    let mut builder = GitignoreBuilder::new(folder.path());
    for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().filter(|rules| !rules.is_empty()).map(Arc::new)
}
