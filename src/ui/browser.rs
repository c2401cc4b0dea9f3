//! Opens the link in the user's browser by way of a private file: anyone can read a command line.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use bulkhead_broker::make_private;

use super::Center;

/// A browser that is a snap can read no hidden folder. Its own folder is denied to agents, like ours.
const SNAPS: [&str; 2] = ["snap/firefox/common", "snap/chromium/common"];

fn file(center: &Center) -> PathBuf {
    let snap = SNAPS.iter().map(|folder| center.dirs.home.join(folder)).find(|folder| folder.is_dir());
    snap.as_ref().unwrap_or(&center.dirs.state).join(format!("bulkhead-ui-{}.html", center.port))
}

pub fn open(center: &Center) -> Result<()> {
    make_private(&center.dirs.state)?;
    tidy(center);
    let path = file(center);
    let page = format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={}\">\n", center.link());
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
    created.and_then(|mut file| file.write_all(page.as_bytes())).with_context(|| format!("cannot write {path:?}"))?;
    let mut opener = Command::new("xdg-open");
    // In a group of its own, so that Ctrl-C here does not end the browser.
    opener.arg(path).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut opener = opener.spawn().context("cannot start xdg-open")?;
    std::thread::spawn(move || {
        if !opener.wait().is_ok_and(|status| status.success()) {
            report(anyhow!("xdg-open found no browser"));
        }
    });
    Ok(())
}

pub fn report(error: anyhow::Error) {
    let _ = writeln!(std::io::stderr(), "bulkhead: {error:#}; open the link yourself");
}

pub(super) fn tidy(center: &Center) {
    let _ = fs::remove_file(file(center));
}
