//! Where Bulkhead keeps its own files.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
    /// The control sockets.
    pub runtime: PathBuf,
    pub cache: PathBuf,
    pub trash: PathBuf,
}

impl Dirs {
    pub fn from_env() -> Result<Dirs> {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let home = home.context("there is no home folder; set HOME to an absolute path")?;
        // The XDG specification has a relative value ignored.
        let set = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let base = |variable, default| set(variable).unwrap_or_else(|| home.join(default));
        let state = base("XDG_STATE_HOME", ".local/state").join("bulkhead");
        Ok(Dirs {
            config: base("XDG_CONFIG_HOME", ".config").join("bulkhead"),
            runtime: set("XDG_RUNTIME_DIR").map_or_else(|| state.clone(), |runtime| runtime.join("bulkhead")),
            cache: base("XDG_CACHE_HOME", ".cache").join("bulkhead"),
            trash: base("XDG_DATA_HOME", ".local/share").join("Trash"),
            state,
            home,
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.state.join("audit.log")
    }
}

/// Makes `path` a folder that only this user can enter.
pub fn make_private(path: &Path) -> Result<()> {
    let make = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let folder = fs::metadata(path)?;
        ensure!(folder.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user");
        if folder.mode() & 0o077 != 0 {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        Ok(())
    };
    make().with_context(|| format!("cannot use the folder {path:?} (HOME and the XDG_* variables choose it)"))
}

/// A file name that stands for a workspace.
pub fn workspace_key(workspace: &Path) -> String {
    hex::encode(&Sha256::digest(workspace.as_os_str().as_encoded_bytes())[..12])
}

pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    let filled = rustix::rand::getrandom(&mut random[..], rustix::rand::GetRandomFlags::empty())?;
    ensure!(filled == bytes, "the kernel gave too few random bytes");
    Ok(hex::encode(random))
}
