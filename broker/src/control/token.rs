//! The secret that a control command must carry: one for each user.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, ensure};

use crate::dirs::{Dirs, random_hex};

const FILE: &str = "control.token";
const BYTES: usize = 32;

pub fn read(dirs: &Dirs) -> Result<String> {
    let path = dirs.state.join(FILE);
    let token = fs::read_to_string(&path).with_context(|| format!("cannot read the control token {path:?}"))?;
    ensure!(token.len() == 2 * BYTES, "the control token {path:?} is damaged; delete it and restart the servers");
    Ok(token)
}

pub fn read_or_make(dirs: &Dirs, server: &str) -> Result<String> {
    let path = dirs.state.join(FILE);
    if !path.exists() {
        // A link never replaces, so of two servers that start together one wins and both agree.
        let draft = path.with_added_extension(server);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        let written = file.write_all(random_hex(BYTES)?.as_bytes()).and_then(|()| file.sync_data());
        let _ = written.and_then(|()| fs::hard_link(&draft, &path));
        fs::remove_file(&draft)?;
    }
    read(dirs)
}
