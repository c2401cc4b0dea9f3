//! Where a git configuration leads `git push`. To push to a path is to run the hooks that are there,
//! so no command may name a repository whose hooks it could write. The configuration is not trusted.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bulkhead_protocol::text::{clip, quote};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::Guard;
use super::judge::{Setting, lists, settings};
use super::names::Zone;
use crate::{Boundary, Follow, Place};

pub(super) const WHY: &str = "git may look here for a remote, and would follow a file or a symlink to other hooks";

/// People type these whether or not there is such a remote. Git then takes the name for a path, so
/// beside every `.git` these paths are kept for folders.
pub(super) const USUAL: [&str; 2] = ["origin", "upstream"];

/// Each costs a walk and a pin, while all other workers wait. Git changes one at a time.
const MAX_CHANGES: usize = 100;

pub(super) const ADDRESS_KEYS: &str = "remote.*.url remote.*.pushurl submodule.*.url";
/// Their value is a remote's name. If no remote of that name has a `url`, it is an address.
pub(super) const NAME_KEYS: &str = "branch.*.remote branch.*.pushremote remote.pushdefault extensions.partialclone";

/// The remotes that have a `url`. Git ignores one whose name starts with a slash.
fn configured(settings: &[Setting]) -> BTreeSet<&[u8]> {
    let urls = settings.iter().filter(|setting| setting.key == "remote.*.url");
    urls.filter_map(|setting| setting.subsection.as_deref()).filter(|name| !name.starts_with(b"/")).collect()
}

fn is_local(address: &[u8]) -> bool {
    address.starts_with(b"file://") || address.iter().find(|byte| matches!(byte, b':' | b'/')) != Some(&b':')
}

fn is_usual(name: &[u8]) -> bool {
    USUAL.iter().any(|usual| usual.as_bytes() == name)
}

/// All that git would take for a path, apart from `.`, which is the repository itself.
pub(super) fn local_addresses(settings: &[Setting]) -> BTreeSet<&[u8]> {
    let remotes = configured(settings);
    let mut addresses = BTreeSet::new();
    for Setting { key, subsection, value } in settings {
        let name = match lists(NAME_KEYS, key.as_bytes()) {
            true => Some(&value[..]),
            false => subsection.as_deref().filter(|_| key.starts_with("remote.")),
        };
        addresses.extend(name.filter(|name| !remotes.contains(name)));
        addresses.extend(lists(ADDRESS_KEYS, key.as_bytes()).then_some(&value[..]));
    }
    addresses.retain(|address| is_local(address) && *address != b".");
    addresses
}

/// The two paths that git tries for a local address. It also tries `.git` in each, which is judged.
pub(super) fn candidates(address: &[u8]) -> [PathBuf; 2] {
    let mut path = address.strip_prefix(b"file://").unwrap_or(address);
    while let [rest @ .., b'/'] = path {
        path = rest;
    }
    [path, &[path, b".git"].concat()].map(|path| OsStr::from_bytes(path).into())
}

/// Whether `path` is in a root, is reached through no symlink, and is a folder or absent.
pub(super) fn folder_or_nothing(boundary: &Boundary, path: &Path) -> Option<Place> {
    let place = boundary.walk(path, Follow::Yes, |_| None).ok()?;
    let fits =
        place.stat().map_or_else(|errno| errno == Errno::NOENT, |it| FileType::from_raw_mode(it.st_mode).is_dir());
    (fits && place.aliases.is_empty() && boundary.policy().in_a_root(&place.path)).then_some(place)
}

/// Git renames or removes a remote in one write, and mends the settings that name it in the next.
/// In between the name would be a path, and nothing makes a command go on. So this does both at once.
/// It only saves a refusal: its result is judged like any other content.
pub(super) fn with_names_mended(old: &[u8], new: Vec<u8>) -> Vec<u8> {
    let (Some(before), Some(after)) = (settings(old), settings(&new)) else { return new };
    let (before, after) = (configured(&before), configured(&after));
    let Some(gone) = before.difference(&after).next().filter(|gone| !is_usual(gone)) else { return new };
    let (ending, renamed) = ([b" = ", *gone, b"\n"].concat(), after.difference(&before).next());
    let mend = |line: &[u8]| {
        let key = line.strip_suffix(&ending[..]);
        match key.filter(|key| lists("remote pushremote pushdefault", &key.trim_ascii().to_ascii_lowercase())) {
            Some(key) => renamed.map_or(vec![], |name| [key, b" = ", name, b"\n"].concat()),
            None => line.to_vec(),
        }
    };
    new.split_inclusive(|byte| *byte == b'\n').flat_map(mend).collect()
}

impl Guard<'_> {
    /// Checks and pins each path that the configuration at `place` newly makes git take for a remote.
    pub(super) fn remotes(&self, place: &Place, old: &[Setting], new: &[Setting]) -> Result<(), String> {
        let shown = |address| quote(OsStr::from_bytes(address));
        let (added, removed) = (&local_addresses(new) - &local_addresses(old), &configured(old) - &configured(new));
        if added.len() + removed.len() > MAX_CHANGES {
            return Err(format!("one write may add or remove at most {MAX_CHANGES} remotes"));
        }
        for address in added.into_iter().filter(|address| !is_usual(address)) {
            // A relative path means another folder in each worktree. Git decodes `%` and `[` in its own way.
            let is_plain = !address.contains(&b'[') && (address.starts_with(b"/") || !address.contains(&b'%'));
            let [path, suffixed] = candidates(address);
            if !(is_plain && path.is_absolute() && self.pin(&path, &suffixed)?) {
                return Err(format!(
                    "git would take `{}` for a repository on this machine, and run its hooks (a command may name a \
                     configured remote, a URL, or the absolute path of a folder in a root, without symlinks)",
                    clip(&shown(address), 200)
                ));
            }
        }
        // The user may go on typing the name of a remote that is gone.
        let git_folder = place.path.parent().filter(|folder| folder.ends_with(".git"));
        let Some(top) = git_folder.and_then(Path::parent).filter(|top| self.boundary.policy().in_a_root(top)) else {
            return Ok(());
        };
        for name in removed.into_iter().filter(|name| is_local(name) && !is_usual(name)) {
            let [path, suffixed] = candidates(name).map(|path| top.join(path));
            if !self.pin(&path, &suffixed)? {
                return Err(format!(
                    "without the remote `{}`, git would follow the file of that name",
                    clip(&shown(name), 80)
                ));
            }
        }
        Ok(())
    }

    /// Whether any repository that git finds at these paths has protected hooks, now and from now on.
    fn pin(&self, path: &Path, suffixed: &Path) -> Result<bool, String> {
        let (mut folders, mut at) = (Vec::new(), PathBuf::new());
        for part in path.components() {
            match part {
                // A symlink before it would bend it.
                Component::ParentDir => {
                    folders.push(at.clone());
                    at.pop();
                }
                _ => at.push(part),
            }
        }
        folders.push(at);
        let suffixed = self.boundary.walk(suffixed, Follow::No, |_| None).map(|place| place.path);
        match suffixed {
            Ok(suffixed) => folders.push(suffixed),
            // Beside a root, where no command writes.
            Err(crate::Stop::Outside { .. }) => {}
            Err(_) => return Ok(false),
        }
        let is_safe = |folder: &PathBuf| {
            let zone = folder_or_nothing(self.boundary, folder).map(|place| self.standing(&place).below.0);
            matches!(zone, Some(Zone::Plain | Zone::Package | Zone::Lifted | Zone::Git(_)))
        };
        if folders.iter().all(is_safe) { self.add_pins(&folders).map(|()| true) } else { Ok(false) }
    }
}
