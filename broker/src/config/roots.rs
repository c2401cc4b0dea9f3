//! Chooses the roots.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bulkhead_protocol::policy::{Root, expand_home};
use bulkhead_protocol::text::quote;
use bulkhead_protocol::wire::MAX_FDS;
use rustix::fs::{Access, access};
use rustix::process::{getegid, geteuid};

use super::denied;
use crate::Dirs;

/// The roots that the operator named, or else the working directory if that is a fit one.
pub fn first(named: &[PathBuf], dirs: &Dirs) -> Result<Vec<Root>> {
    let mut roots = Vec::new();
    // A client's settings file passes `~` on as it is, since no shell reads it.
    add(&mut roots, named.iter().map(|path| expand_home(path, &dirs.home)))?;
    if named.is_empty() {
        let path = env::current_dir().context("the working directory is gone; name a root")?;
        // The shell's spelling, with the symlinks by which the user came.
        let spelled = env::var_os("PWD").map(PathBuf::from).filter(|pwd| pwd.is_absolute() && real(pwd) == path);
        if !real(&dirs.home).starts_with(&path) && !denied::needs_naming(&path, dirs) {
            roots.push(Root { spelled: spelled.unwrap_or_else(|| path.clone()), path });
        }
    }
    Ok(roots)
}

pub fn add(roots: &mut Vec<Root>, named: impl Iterator<Item = PathBuf>) -> Result<()> {
    for given in named {
        let path = fs::canonicalize(&given).with_context(|| format!("cannot use {given:?} as a root"))?;
        ensure!(path.is_dir(), "cannot use {given:?} as a root: it is not a folder");
        if roots.iter().all(|root| root.path != path) {
            roots.push(Root { path, spelled: std::path::absolute(given)?.components().collect() });
        }
    }
    ensure!(roots.len() <= MAX_FDS, "a server has at most {MAX_FDS} roots");
    Ok(())
}

/// The diagnosis, as `cause; remedy`, if `root` is another user's and workers could not write it.
pub fn foreign_root(root: &Path) -> Option<String> {
    let (found, me) = (root.metadata().ok()?, geteuid());
    // Workers have no capabilities, so for uid 0 the kernel's own access check would mislead.
    let is_writable = match me.is_root() {
        true => found.mode() & 0o002 != 0 || (found.gid() == getegid().as_raw() && found.mode() & 0o020 != 0),
        false => access(root, Access::WRITE_OK).is_ok(),
    };
    let (root, owner, me) = (quote(root), found.uid(), me.as_raw());
    (owner != me && !is_writable).then(|| {
        format!(
            "{root} belongs to uid {owner}, so workers cannot change it; \
             run Bulkhead as that user, or give the folder to uid {me}"
        )
    })
}

/// `path` without symlinks, though its end may not exist yet.
pub fn real(path: &Path) -> PathBuf {
    spellings(path).pop().unwrap_or_default()
}

/// `path` as written, each symlink that it ends in, and last where it really is.
pub fn spellings(path: &Path) -> Vec<PathBuf> {
    const MAX_SYMLINKS: usize = 40;
    let in_real_folder = |path: &Path| {
        let existing = path.ancestors().skip(1).find_map(|above| Some((fs::canonicalize(above).ok()?, above)));
        match existing.filter(|_| path.file_name().is_some()) {
            Some((folder, above)) => folder.join(path.strip_prefix(above).unwrap_or(path)),
            None => fs::canonicalize(path).unwrap_or_else(|_| path.into()),
        }
    };
    let follow = |link: &PathBuf| Some(in_real_folder(&link.parent()?.join(fs::read_link(link).ok()?)));
    let links = std::iter::successors(Some(in_real_folder(path)), follow).take(MAX_SYMLINKS);
    let mut all: Vec<_> = [path.to_owned()].into_iter().chain(links).collect();
    all.dedup();
    all
}
