//! The folders of a server's commands: made when it starts, and removed when it ends.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bulkhead_protocol::policy::Places;

use crate::dirs::make_private;

/// The server must exit promptly. What takes longer to remove is left for the next one.
const PATIENCE: Duration = Duration::from_millis(150);

pub struct Scratch {
    supervisors: PathBuf,
    /// Held on the supervisors' folder, to tell a live server's folders from a killed one's.
    _lock: File,
}

impl Scratch {
    pub fn make(places: &Places) -> Result<Scratch> {
        let all = places.supervisors.parent().unwrap_or(&places.supervisors);
        make_private(all)?;
        // While this is held, no server is between making its folder and locking it.
        let turn = File::open(all)?;
        turn.lock()?;
        let is_dead = |folder: &PathBuf| {
            folder.extension().is_some() && File::open(folder).is_ok_and(|open| open.try_lock().is_ok())
        };
        let dead: Vec<_> = fs::read_dir(all)?.flatten().map(|entry| entry.path()).filter(is_dead).collect();
        if !dead.is_empty() {
            std::thread::spawn(move || dead.iter().for_each(|supervisors| remove(supervisors)));
        }
        [&places.supervisors, &places.scratch, &places.private_home]
            .into_iter()
            .try_for_each(|folder| make_private(folder))?;
        let lock = File::open(&places.supervisors)?;
        lock.lock()?;
        Ok(Scratch { supervisors: places.supervisors.clone(), _lock: lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let (supervisors, (done, wait)) = (self.supervisors.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            remove(&supervisors);
            done.send(())
        });
        let _ = wait.recv_timeout(PATIENCE);
    }
}

/// The scratch folder has the name of the supervisors' one, without its extension.
fn remove(supervisors: &Path) {
    let scratch = supervisors.with_extension("");
    let _ = fs::remove_dir_all(&scratch);
    if !scratch.exists() {
        let _ = fs::remove_dir_all(supervisors);
    }
}
