//! Decides whether new content for one of git's own files is inert.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use bulkhead_protocol::text::{clip, quote};
use gix_config::file::Metadata;
use gix_config::parse::EventRef;

use super::names::{self, Zone};
use super::remotes::{self, ADDRESS_KEYS, NAME_KEYS};
use super::{Guard, Refusal, anchors};
use crate::case::Case;
use crate::{Follow, Place};

pub(super) const MAX_BYTES: u64 = 8 << 20;

/// A file that may change only if its new content is inert.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Judged {
    Config,
    GitFile,
    CommonDir,
    RebaseTodo,
    Strategy,
}

impl Judged {
    pub const MAX_BYTES: u64 = MAX_BYTES;

    /// What to judge and put in place when git replaces `old` with `new`.
    pub fn completed(self, old: &[u8], new: Vec<u8>) -> Vec<u8> {
        if self == Judged::Config { remotes::with_names_mended(old, new) } else { new }
    }
}

/// Keys that name no program, and no file that git would run or include. `*` is a subsection.
const INERT_KEYS: &str = "
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
    core.precomposeunicode core.autocrlf core.eol core.safecrlf core.quotepath core.abbrev core.compression
    core.sparsecheckout core.sparsecheckoutcone core.untrackedcache core.commentchar core.whitespace core.longpaths
    extensions.objectformat extensions.worktreeconfig extensions.refstorage
    extensions.relativeworktrees index.sparse index.version init.defaultbranch
    user.name user.email author.name author.email committer.name committer.email
    remote.*.fetch remote.*.push remote.*.mirror remote.*.tagopt remote.*.prune
    remote.*.promisor remote.*.partialclonefilter remote.*.followremotehead remote.*.gh-resolved
    branch.autosetupmerge branch.autosetuprebase branch.*.merge branch.*.rebase branch.*.description
    submodule.active submodule.*.active submodule.*.branch submodule.*.ignore
    pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune fetch.prunetags
    merge.ff merge.conflictstyle rebase.autosquash rebase.autostash rebase.updaterefs rerere.enabled rerere.autoupdate
    diff.algorithm diff.renames diff.renamelimit status.showuntrackedfiles log.date color.ui
    commit.gpgsign commit.verbose tag.gpgsign gc.auto gc.autodetach gc.autopacklimit gc.pruneexpire maintenance.auto
    advice.detachedhead receive.denynonfastforwards receive.denydeletes lfs.repositoryformatversion
    options.no-commit options.edit options.allow-empty options.allow-empty-message options.keep-redundant-commits
    options.drop-redundant-commits options.signoff options.record-origin options.allow-ff options.mainline
    options.strategy-option options.allow-rerere-auto options.default-msg-cleanup
";
/// For any other scheme git runs `git-remote-SCHEME`.
const SCHEMES: &str = "https http ssh git file git+ssh ssh+git";
/// For any other name git runs `git-merge-NAME`.
const STRATEGIES: &str = "ort recursive resolve octopus ours subtree";
const TODO_COMMANDS: &str =
    "pick p reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop revert";

pub(super) fn lists(list: &str, word: &[u8]) -> bool {
    list.split_whitespace().any(|listed| listed.as_bytes() == word)
}

#[derive(PartialEq)]
pub(super) struct Setting {
    /// In lower case, with `*` for the subsection.
    pub key: String,
    pub subsection: Option<Rc<[u8]>>,
    pub value: Vec<u8>,
}

pub(super) fn settings(bytes: &[u8]) -> Option<Vec<Setting>> {
    let file = gix_config::File::from_bytes_no_includes(bytes, Metadata::api(), Default::default()).ok()?;
    // Git also reads keys that come before the first section.
    let stray = |event| match event {
        EventRef::SectionValueName(name) => Some(Setting { key: name.to_string(), subsection: None, value: vec![] }),
        _ => None,
    };
    let mut settings: Vec<_> = file.frontmatter().into_iter().flatten().filter_map(stray).collect();
    for section in file.sections() {
        let header = section.header();
        // Git reads `[remote.Name]` in lower case.
        let as_git_reads = |name: &[u8]| if header.is_legacy() { name.to_ascii_lowercase() } else { name.to_vec() };
        let subsection = header.subsection_name().map(|name| Rc::from(as_git_reads(name)));
        let middle = if subsection.is_some() { ".*." } else { "." };
        let (start, section_name) = (settings.len(), header.name());
        settings.extend(section.body().into_iter().map(|(name, value)| Setting {
            key: format!("{section_name}{middle}{name}").to_ascii_lowercase(),
            subsection: subsection.clone(),
            value: value.into(),
        }));
        // A key with no value still means "true", and must not be passed over.
        if settings.len() - start != section.value_names().count() {
            return None;
        }
    }
    Some(settings)
}

pub(super) fn first_line(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default()))
}

impl Guard<'_> {
    /// May the judged file at `place` go from `old` to `new`? An absent file counts as empty.
    pub fn judge(&self, place: &Place, kind: Judged, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
        self.check_sole_turn()?;
        let verdict = match kind {
            _ if new.len() as u64 > MAX_BYTES => Err("it is too large to judge".into()),
            _ if new == old => Ok(()),
            Judged::Config => self.config(place, old, new),
            _ if new.is_empty() => Ok(()),
            Judged::GitFile => match new.strip_prefix(b"gitdir: ") {
                Some(pointer) => anchors::check_new_repository(self.boundary, place, Some(new))
                    .and_then(|()| self.pointer(place, pointer)),
                None => Err("a .git file must be `gitdir: PATH`".into()),
            },
            // Any other could bring a worktree under a `core.hooksPath` whose folder is already filled.
            Judged::CommonDir if new.trim_ascii_end() != b"../.." => Err("it must be `../..`, as git writes it".into()),
            Judged::CommonDir => self.pointer(place, new),
            Judged::RebaseTodo => todo(new),
            Judged::Strategy if lists(STRATEGIES, new.trim_ascii()) => Ok(()),
            Judged::Strategy => Err("git would run a merge strategy that is not its own".into()),
        };
        verdict.map_err(|why: String| Refusal::of(place, why))
    }

    /// Whatever is not known to be inert must stay exactly as the user set it.
    fn config(&self, place: &Place, old: &[u8], new: &[u8]) -> Result<(), String> {
        // These are where two parsers of the format could disagree on what is a key.
        let unclear = |line: &[u8]| {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            line.ends_with(b"\\") || line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t')
        };
        if new.split(|byte| *byte == b'\n').any(unclear) {
            return Err("a git configuration with continued lines or control characters cannot be judged".into());
        }
        let (old, new) = settings(old).zip(settings(new)).ok_or("it is not a valid git configuration")?;
        // A relative hooks folder goes where the work tree goes.
        let is_relative = |path: &Path| path.is_relative() && !path.starts_with("~") && path != "";
        let has_own_hooks = self.boundary.policy().git.hooks_path.as_deref().is_some_and(is_relative)
            || old.iter().any(|Setting { key, value, .. }| {
                key.starts_with("include") || (key == "core.hookspath" && is_relative(first_line(value)))
            });
        let matters = |it: &&Setting| (has_own_hooks && it.key == "core.worktree") || !self.is_inert(place, it);
        let [before, after] = [&old, &new].map(|all| all.iter().filter(matters).collect::<Vec<_>>());
        let same = before.iter().zip(&after).take_while(|(a, b)| a == b).count();
        match after.get(same).or(before.get(same)) {
            Some(changed) => {
                Err(format!("`{}` is not among the git settings known to run nothing", quote(clip(&changed.key, 80))))
            }
            None => self.remotes(place, &old, &new),
        }
    }

    fn is_inert(&self, place: &Place, Setting { key, subsection, value }: &Setting) -> bool {
        match key.as_str() {
            // To get a missing object, even `git log` runs `git fetch NAME`.
            _ if key.starts_with("remote.") && !subsection.as_deref().is_none_or(is_plain_address) => false,
            _ if lists(ADDRESS_KEYS, key.as_bytes()) || lists(NAME_KEYS, key.as_bytes()) => is_plain_address(value),
            "submodule.*.update" => lists("checkout rebase merge none", value),
            "options.strategy" => lists(STRATEGIES, value),
            // Submodules need it. Elsewhere it would only aim the user's next checkout at another folder.
            "core.worktree" => {
                let target = beside(place, OsStr::from_bytes(value).as_ref()).filter(|_| !value.starts_with(b"~"));
                let is_plain_folder = |(_, target): (_, PathBuf)| {
                    let found = self.boundary.walk(&target, Follow::Yes, |_| None).ok();
                    found.is_some_and(|found| found.path == target && self.is_plain(&found))
                };
                place.path.iter().skip_while(|name| *name != ".git").any(|name| name == "modules")
                    && target.is_some_and(is_plain_folder)
            }
            _ => lists(INERT_KEYS, key.as_bytes()),
        }
    }

    fn is_plain(&self, place: &Place) -> bool {
        matches!(self.standing(place).below.0, Zone::Plain | Zone::Package | Zone::Lifted)
    }

    /// A pointer must lead into a `.git` folder now, and after every change that could follow.
    fn pointer(&self, place: &Place, content: &[u8]) -> Result<(), String> {
        let refused = || "it must point straight into a .git folder in the roots".to_owned();
        let written = first_line(content);
        let (base, target) = beside(place, written).ok_or_else(refused)?;
        let case = Case::of(place.parent.as_fd());
        let zone = |path: &Path| names::classify(path, path, &case, |_| false).1;
        let git_folder = target.ancestors().find(|above| zone(above) == Zone::Git(0)).ok_or_else(refused)?;
        let whole = written.as_os_str().as_bytes() == content.trim_ascii_end() && !content.contains(&0);
        if !whole || !matches!(zone(&target), Zone::Git(_)) {
            return Err(refused());
        }
        let real = self.boundary.walk(&target, Follow::Yes, |_| None);
        let is_straight = real.is_ok_and(|real| real.path == target) && self.boundary.policy().in_a_root(&target);
        match is_straight {
            true if written.is_absolute() => self.add_pins(&[git_folder.into()]),
            // A relative pointer moves with its folder. Only `..` and `.git` can never be symlinks.
            true if git_folder.parent().is_some_and(|top| base.starts_with(top)) => Ok(()),
            _ => Err(refused()),
        }
    }
}

/// `ext::` and its kin name a program, and a leading dash would be an option of git or ssh.
fn is_plain_address(address: &[u8]) -> bool {
    let length = address.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    let (scheme, rest) = address.split_at(length);
    !address.starts_with(b"-") && !rest.starts_with(b"::") && (!rest.starts_with(b"://") || lists(SCHEMES, scheme))
}

/// Where `written` leads from the folder of `place`: the folder that its leading `..` reach, and
/// the whole path. `None` if a `..` comes later, where a symlink could bend it.
fn beside(place: &Place, written: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut base = place.path.parent()?.to_owned();
    let mut parts = written.components().filter(|part| *part != Component::CurDir).peekable();
    while parts.next_if_eq(&Component::ParentDir).is_some() {
        base.pop();
    }
    let rest: PathBuf = parts.map(|part| (part != Component::ParentDir).then_some(part)).collect::<Option<_>>()?;
    let target = base.join(rest).components().collect();
    Some((base, target))
}

fn todo(content: &[u8]) -> Result<(), String> {
    let lines = content.split(|byte| *byte == b'\n');
    let mut commands = lines.filter_map(|line| line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty()));
    // git's comment character can be set, but no command starts with punctuation.
    match commands.find(|word| !word[0].is_ascii_punctuation() && !lists(TODO_COMMANDS, word)) {
        Some(word) => Err(format!("`{}` in a rebase could run a program", clip(&quote(OsStr::from_bytes(word)), 40))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
