//! Always Unlocked, kept across restarts as one file for each workspace.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::dirs::{Dirs, make_private, workspace_key};
use crate::zone;

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("always-unlocked")
}

fn file(dirs: &Dirs, workspace: &Path) -> PathBuf {
    folder(dirs).join(workspace_key(workspace))
}

pub fn is_set(dirs: &Dirs, workspace: &Path) -> bool {
    !zone::is_member(dirs)
        && fs::read(file(dirs, workspace)).is_ok_and(|stored| stored == workspace.as_os_str().as_encoded_bytes())
}

pub fn set(dirs: &Dirs, workspace: &Path) -> Result<()> {
    zone::refuse_always_unlocked(dirs)?;
    make_private(&dirs.state)?;
    make_private(&folder(dirs))?;
    fs::write(file(dirs, workspace), workspace.as_os_str().as_encoded_bytes()).context("cannot store Always Unlocked")
}

pub fn clear(dirs: &Dirs, workspace: &Path) -> Result<()> {
    match fs::remove_file(file(dirs, workspace)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).context("cannot turn Always Unlocked off"),
        _ => Ok(()),
    }
}

/// The workspaces for which it is on.
pub fn list(dirs: &Dirs) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder(dirs)).into_iter().flatten().flatten();
    let mut workspaces: Vec<_> =
        entries.filter_map(|entry| fs::read_to_string(entry.path()).ok()).map(PathBuf::from).collect();
    workspaces.sort();
    workspaces
}
