//! The built-in rules, which need nothing but the names in a path.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Judged;
use crate::case::Case;

/// Bulkhead's own files on their way into place. No call can name one.
pub const TEMPORARY_PREFIX: &str = ".bulkhead-tmp-";

pub(super) const STEERS_GIT: &str = "it can make git run a program";
const HOOK: &str = "git runs its hooks unasked";
const HEAD: &str = "a file named HEAD makes git take its folder for a repository";
const RUNS_CODE: &str = "an editor, agent or shell runs what it says unasked";

/// Protected at any depth, with all that lies below them.
pub(super) const PROTECTED: &[&str] = &[
    ".husky",
    ".mcp.json",
    ".claude",
    ".codex",
    ".cursor",
    ".vscode",
    ".idea",
    ".envrc",
    ".gitconfig",
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".zlogin",
    ".zlogout",
    ".kshrc",
    ".cshrc",
    ".tcshrc",
    ".login",
    ".xprofile",
    ".xinitrc",
    ".xsessionrc",
    ".pam_environment",
];

/// What a push runs in the repository that it goes to. A relative `core.hooksPath` then starts in the git folder.
const PUSH_HOOKS: &[&str] = &[
    "pre-receive",
    "update",
    "proc-receive",
    "post-receive",
    "post-update",
    "push-to-checkout",
    "reference-transaction",
    "post-index-change",
    "pre-auto-gc",
];

const JUDGED: &[(&str, Judged)] = &[
    ("config", Judged::Config),
    ("config.worktree", Judged::Config),
    ("opts", Judged::Config),
    ("commondir", Judged::CommonDir),
    ("git-rebase-todo", Judged::RebaseTodo),
    ("strategy", Judged::Strategy),
];

#[derive(Clone, Copy)]
pub(super) enum Class {
    Ordinary,
    Judged(Judged),
    /// An empty folder may come and go here, and nothing else.
    FolderOnly(&'static str),
    Protected(&'static str),
}

impl Class {
    pub fn stricter(self, other: Class) -> Class {
        let rank = |class| match class {
            Class::Ordinary => 0,
            Class::Judged(_) => 1,
            Class::FolderOnly(_) => 2,
            Class::Protected(_) => 3,
        };
        if rank(other) > rank(self) { other } else { self }
    }
}

/// Which rules apply to the entries of a folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Zone {
    Plain,
    /// Below `node_modules` or `site-packages`: only git's rules.
    Package,
    /// So many levels below a `.git` folder. The depth decides where a relative `commondir` leads.
    Git(usize),
    /// References and objects. Their names are the user's, so a branch may be called `config`.
    GitStore,
    /// Directly in `refs`, `objects` or `lfs` deep in a `.git` folder. That may as well be the
    /// repository of a submodule or a worktree of that name.
    GitStoreOrRepository,
    /// Further below those. A submodule's name can send git here, so no repository may come about.
    DeepGitStore,
    Hooks,
    Sealed(&'static str),
    /// Below a path that `unprotect` names.
    Lifted,
}

impl Zone {
    pub fn is_git(self) -> bool {
        matches!(self, Zone::Git(_) | Zone::GitStore | Zone::GitStoreOrRepository | Zone::DeepGitStore)
    }

    /// Whether a folder here could be, or hold, the repository of a submodule or a worktree.
    pub fn may_hold_repository(self) -> bool {
        self.is_git() && self != Zone::GitStore
    }
}

/// The class of `path`, and the zone below it. Of the names that lead to `root` only git's count:
/// the operator chose that folder, but may have chosen a `.git` folder.
pub(super) fn classify(path: &Path, root: &Path, case: &Case, is_repository: impl Fn(&Path) -> bool) -> (Class, Zone) {
    let (mut class, mut zone) = (Class::Ordinary, Zone::Plain);
    let mut at = PathBuf::new();
    let to_root = root.iter().count();
    for (index, name) in path.iter().enumerate() {
        let steers_git = || case.same(name, "hooks") || JUDGED.iter().any(|(judged, _)| case.same(name, judged));
        if matches!(zone, Zone::Plain | Zone::Package) && steers_git() && is_repository(&at) {
            zone = Zone::Git(0);
        }
        (class, zone) = step(zone, at.file_name().unwrap_or_default(), name, case);
        if index < to_root && !zone.is_git() && zone != Zone::Hooks {
            (class, zone) = (Class::Ordinary, Zone::Plain);
        }
        at.push(name);
    }
    (class, zone)
}

fn step(zone: Zone, parent: &OsStr, name: &OsStr, case: &Case) -> (Class, Zone) {
    let is = |wanted: &&str| case.same(name, wanted);
    let sealed = |why| (Class::Protected(why), Zone::Sealed(why));
    let by_judged_name =
        || JUDGED.iter().find(|(judged, _)| is(judged)).map_or(Class::Ordinary, |(_, kind)| Class::Judged(*kind));
    // There, `refs` is a submodule's name, or a file that `git gc` writes.
    let holds_no_store = |folder| ["modules", "info"].iter().any(|wanted| case.same(folder, wanted));
    let bytes = name.as_encoded_bytes();
    let start = bytes.get(..TEMPORARY_PREFIX.len()).unwrap_or_default();
    match zone {
        Zone::Sealed(why) => sealed(why),
        _ if start.eq_ignore_ascii_case(TEMPORARY_PREFIX.as_bytes()) => sealed("Bulkhead writes through it"),
        Zone::Hooks if bytes.ends_with(b".sample") => (Class::Ordinary, Zone::Sealed(HOOK)),
        Zone::Hooks => sealed(HOOK),
        _ if is(&".git") => (Class::Judged(Judged::GitFile), Zone::Git(0)),
        // Git takes a folder for a repository only if it has one of these.
        Zone::DeepGitStore if ["refs", "commondir"].iter().any(is) => sealed(STEERS_GIT),
        Zone::GitStore | Zone::DeepGitStore | Zone::Lifted => (Class::Ordinary, zone),
        Zone::Git(_) | Zone::GitStoreOrRepository if is(&"hooks") => (Class::FolderOnly(HOOK), Zone::Hooks),
        // Before there was a configuration, git kept the address of each remote in a file here.
        Zone::Git(_) if ["remotes", "branches"].iter().any(is) => {
            (Class::FolderOnly(STEERS_GIT), Zone::Sealed(STEERS_GIT))
        }
        Zone::Git(depth) if ["refs", "objects", "lfs"].iter().any(is) && !holds_no_store(parent) => {
            (Class::FolderOnly(STEERS_GIT), if depth == 0 { Zone::GitStore } else { Zone::GitStoreOrRepository })
        }
        // The rule above looks at these names, so no folder may be renamed to one.
        Zone::Git(depth) if holds_no_store(name) => (Class::FolderOnly(STEERS_GIT), Zone::Git(depth + 1)),
        Zone::Git(depth) if PUSH_HOOKS.iter().any(is) => (Class::FolderOnly(HOOK), Zone::Git(depth + 1)),
        Zone::Git(depth) => (by_judged_name(), Zone::Git(depth + 1)),
        Zone::GitStoreOrRepository => (by_judged_name(), Zone::DeepGitStore),
        Zone::Plain | Zone::Package if is(&"HEAD") => (Class::FolderOnly(HEAD), zone),
        Zone::Plain if PROTECTED.iter().any(is) => sealed(RUNS_CODE),
        Zone::Plain if ["node_modules", "site-packages"].iter().any(is) => (Class::Ordinary, Zone::Package),
        Zone::Plain | Zone::Package => (Class::Ordinary, zone),
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    /// The guard lets two ordinary folders trade places if their zones are equal.
    #[test]
    fn what_lies_below_an_ordinary_folder_depends_on_its_zone_alone() {
        const NAMES: &str =
            "x .git modules info refs remotes hooks config commondir HEAD node_modules .claude a.sample";
        let folder = std::fs::File::open("/").unwrap();
        let case = Case::of(folder.as_fd());
        let of = |path: &Path| {
            let (class, zone) = classify(path, "/".as_ref(), &case, |_| false);
            (std::mem::discriminant(&class), zone)
        };
        let below = |path: &PathBuf| NAMES.split(' ').map(|name| path.join(name)).collect::<Vec<_>>();
        let (mut level, mut first_seen) = (vec![PathBuf::from("/")], Vec::new());
        for _ in 0..3 {
            level = level.iter().flat_map(below).collect();
            for path in level.iter().filter(|path| of(path).0 == std::mem::discriminant(&Class::Ordinary)) {
                let (zone, entries) = (of(path).1, below(path).iter().map(|entry| of(entry)).collect::<Vec<_>>());
                match first_seen.iter().find(|(seen, _, _)| *seen == zone) {
                    Some((_, other, expected)) => assert!(entries == *expected, "{path:?} and {other:?} differ"),
                    None => first_seen.push((zone, path.clone(), entries)),
                }
            }
        }
    }
}
