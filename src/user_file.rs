//! Changes a text file that the user also edits by hand. It is replaced in one step, keeps its mode,
//! owner and line endings, and a symlink to it stays a symlink.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct UserFile {
    pub path: PathBuf,
    stored: Option<Vec<u8>>,
    /// As it was read, with plain newlines. Empty if there is no file.
    pub text: String,
    marked: bool,
    crlf: bool,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<UserFile> {
        let stored = contents(path).with_context(|| format!("cannot read {path:?}"))?;
        let bytes = stored.as_deref().unwrap_or_default();
        let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
        ensure!(!damaged, "{path:?} is not valid UTF-8; save it in that encoding");
        let (marked, crlf) = (bytes.starts_with(BYTE_ORDER_MARK.as_bytes()), text.contains("\r\n"));
        Ok(UserFile { path: path.into(), text: text.replace("\r\n", "\n"), stored, marked, crlf })
    }

    /// Fails, and changes nothing, if the file has changed since it was read.
    pub fn replace(&self, text: &str) -> Result<()> {
        let write = || {
            let target = if self.stored.is_some() { fs::canonicalize(&self.path)? } else { self.path.clone() };
            let folder = target.parent().context("it has no folder")?;
            fs::create_dir_all(folder)?;
            let mut fresh = tempfile::NamedTempFile::new_in(folder)?;
            let text = if self.crlf { text.replace('\n', "\r\n") } else { text.into() };
            write!(fresh, "{}{text}", if self.marked { BYTE_ORDER_MARK } else { "" })?;
            if let Ok(old) = fs::metadata(&target) {
                ensure!(!old.permissions().readonly(), "it is read-only");
                fchown(&fresh, Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
                fresh.as_file().set_permissions(old.permissions())?;
            }
            fresh.as_file().sync_all()?;
            let folder = File::open(folder)?;
            folder.lock()?;
            ensure!(contents(&self.path)? == self.stored, "it was changed meanwhile; try again");
            fresh.persist(&target)?;
            Ok(folder.sync_all()?)
        };
        write().with_context(|| format!("cannot write {:?}", self.path))
    }
}

fn contents(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            ensure!(!path.is_symlink(), "it is a symlink to nothing");
            Ok(None)
        }
        found => {
            ensure!(found?.is_file(), "it is not a regular file");
            Ok(Some(fs::read(path)?))
        }
    }
}
