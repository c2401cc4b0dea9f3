//! The small files of a device and of an administrator. They lie in Bulkhead's state folder, which
//! no sandboxed process can read.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_broker::{Dirs, make_private};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const FORMAT: u64 = 1;

pub fn path(dirs: &Dirs, name: &str) -> PathBuf {
    dirs.state.join("remote").join(name)
}

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {path:?}")),
    }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    // The parser's own words could quote a credential.
    let damaged = || format!("{path:?} is damaged; restore it, or delete it to start afresh");
    let value: Value = serde_json::from_str(&text).ok().with_context(damaged)?;
    ensure!(value["format"].as_u64().with_context(damaged)? <= FORMAT, "{path:?} is of a later release; upgrade");
    serde_json::from_value(value).ok().with_context(damaged).map(Some)
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let mut value = serde_json::to_value(content)?;
    value["format"] = FORMAT.into();
    make_private(path.parent().unwrap_or(path))?;
    write_text(path, &format!("{value:#}\n"))
}

/// All or nothing, and for this user's eyes only.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {path:?}"))
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(format!("cannot remove {path:?}")),
        _ => Ok(()),
    }
}

pub fn lock_file(dirs: &Dirs, name: &str) -> Result<File> {
    make_private(&path(dirs, ""))?;
    File::create(path(dirs, name)).with_context(|| format!("cannot open {:?}", path(dirs, name)))
}

/// Waits for this user's other commands, so that the files and the relay change in the same order.
pub fn take_turn(dirs: &Dirs) -> Result<File> {
    let file = lock_file(dirs, "change.lock")?;
    file.lock()?;
    Ok(file)
}
