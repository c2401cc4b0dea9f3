//! The private home. The user's caches show in it through symlinks, and a link gives way to a
//! private copy, one level at a time, when a command first writes through it.
//!
//! Commands own this folder, so everything here goes by descriptor and follows no link.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bulkhead_paths::{Boundary, Folder, Follow, Place, TEMPORARY_PREFIX};
use bulkhead_protocol::policy::Git;
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

pub struct Home<'a> {
    pub boundary: &'a Boundary,
    pub shared: &'a [(PathBuf, PathBuf)],
}

impl Home<'_> {
    /// Does its work once for each server.
    pub fn prepare(&self) -> io::Result<()> {
        let policy = self.boundary.policy();
        let mut done =
            OpenOptions::new().append(true).create(true).open(policy.places.supervisors.join("home-prepared"))?;
        done.lock()?;
        if done.metadata()?.len() == 0 {
            // A command may have put anything in the way, and that must not stop later ones.
            let _ = self.write_git_settings(&policy.git);
            for (shown, source) in self.shared {
                let _ = self.place(shown).map(|place| show(&place, source));
            }
            done.write_all(b"\n")?;
        }
        Ok(())
    }

    /// Makes the folders on the way.
    fn place(&self, inside: &Path) -> Result<Place, Errno> {
        let mut place = self.top()?;
        for name in inside {
            let (folder, current) = place.at()?;
            let _ = fs::mkdirat(folder, current, Mode::RWXU);
            place = place.enter()?.child(name).ok_or(Errno::INVAL)?;
        }
        Ok(place)
    }

    pub fn top(&self) -> Result<Place, Errno> {
        self.boundary.walk(&self.boundary.policy().places.private_home, Follow::No, |_| None).map_err(|_| Errno::NOENT)
    }

    fn write_git_settings(&self, git: &Git) -> io::Result<()> {
        // Whatever detaches is ended with its command, and would leave its lock files.
        let mut text = String::from("[gc]\nautoDetach = false\n[maintenance]\nautoDetach = false\n");
        for (key, value) in
            [("[user]\nname", &git.name), ("[user]\nemail", &git.email), ("[init]\ndefaultBranch", &git.default_branch)]
        {
            let escaped =
                value.as_ref().map(|value| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
            text.extend(escaped.map(|value| format!("{key} = \"{value}\"\n")));
        }
        let create = |path: &str| {
            self.place(path.as_ref())?.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::RUSR | Mode::WUSR)
        };
        // With this one there, `git config --global` writes to it, and lasts.
        let _ = create(".gitconfig");
        let ours = self.place(".config/git/config".as_ref())?;
        let _ = ours.at().and_then(|(folder, name)| fs::unlinkat(folder, name, AtFlags::empty()));
        File::from(create(".config/git/config")?).write_all(text.as_bytes())
    }

    /// If `path` leads from the private home into a shared cache, replaces the first link on its way.
    pub fn unshare(&self, path: &Path) -> Option<()> {
        let mut place = self.top().ok()?;
        for name in path.strip_prefix(place.path()).ok()?.to_owned().iter() {
            let folder = place.enter().ok()?;
            place = folder.child(name)?;
            if let Ok(source) = place.read_link() {
                let is_shared = self.shared.iter().any(|(_, cache)| source.starts_with(cache));
                return is_shared.then(|| replace_link(&folder, &place, &source).ok())?;
            }
        }
        None
    }
}

/// Makes `source` show at `place`, with the entries that it has gained since it was unshared.
fn show(place: &Place, source: &Path) {
    let Ok((folder, name)) = place.at() else { return };
    if fs::symlinkat(source, folder, name) == Err(Errno::EXIST)
        && let Ok(own) = place.enter()
    {
        show_entries(&own, source);
    }
}

fn show_entries(own: &Folder, source: &Path) {
    for entry in std::fs::read_dir(source).into_iter().flatten().flatten() {
        own.child(entry.file_name()).inspect(|child| show(child, &entry.path()));
    }
}

fn replace_link(folder: &Folder, link: &Place, source: &Path) -> io::Result<()> {
    let temporary = OsString::from(format!("{TEMPORARY_PREFIX}{}", std::process::id()));
    let draft = folder.child(&temporary).ok_or(Errno::INVAL)?;
    if source.is_dir() {
        fs::mkdirat(folder, &temporary, Mode::RWXU)?;
        show_entries(&draft.enter()?, source);
    } else {
        let mut original = File::open(source)?;
        let mode = Mode::from_raw_mode(original.metadata()?.permissions().mode() & 0o700);
        io::copy(&mut original, &mut File::from(draft.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)?))?;
    }
    // A reader in another process never finds the name missing.
    fs::renameat_with(folder, &temporary, folder, link.at()?.1, RenameFlags::EXCHANGE)?;
    // If another supervisor was quicker, what came out is its folder, and that must go back.
    if fs::unlinkat(folder, &temporary, AtFlags::empty()) == Err(Errno::ISDIR) {
        fs::renameat_with(folder, &temporary, folder, link.at()?.1, RenameFlags::EXCHANGE)?;
    }
    Ok(())
}
