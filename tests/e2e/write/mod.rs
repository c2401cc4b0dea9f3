//! The `write` and `delete` tools.

mod boundary;
mod crashes;
mod deleting;
mod editing;
mod mounts;
mod profiles;
mod protected;
mod trees;
mod writing;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::harness::{Answer, Client, World, json};

fn start(world: &World) -> Client {
    world.serve_unlocked(&["--enable", "write,delete"])
}

/// A world that `script` has set up, and its server.
fn after(script: &str) -> (World, Client) {
    let world = World::new();
    world.sh(script);
    let client = start(&world);
    (world, client)
}

/// Short forms of the calls.
trait Changes {
    fn put(&mut self, path: &str, text: &str) -> Answer;
    fn append(&mut self, path: &str, text: &str) -> Answer;
    fn edit(&mut self, path: &str, find: &str, replace: &str) -> Answer;
    fn copy(&mut self, src: &str, dst: &str) -> Answer;
    fn rename(&mut self, src: &str, dst: &str) -> Answer;
    fn trash(&mut self, path: &str) -> Answer;
    fn erase(&mut self, path: &str) -> Answer;
    /// `tool` is fs_copy or fs_move.
    fn onto(&mut self, tool: &str, src: &str, dst: &str) -> Answer;
}

impl Changes for Client {
    fn put(&mut self, path: &str, text: &str) -> Answer {
        self.call("fs_write", json!({ "path": path, "text": text, "mode": "overwrite" }))
    }
    fn append(&mut self, path: &str, text: &str) -> Answer {
        self.call("fs_write", json!({ "path": path, "text": text, "mode": "append" }))
    }
    fn edit(&mut self, path: &str, find: &str, replace: &str) -> Answer {
        self.call("fs_edit", json!({ "path": path, "find": find, "replace": replace }))
    }
    fn copy(&mut self, src: &str, dst: &str) -> Answer {
        self.call("fs_copy", json!({ "src": src, "dst": dst }))
    }
    fn rename(&mut self, src: &str, dst: &str) -> Answer {
        self.call("fs_move", json!({ "src": src, "dst": dst }))
    }
    fn trash(&mut self, path: &str) -> Answer {
        self.call("fs_delete", json!({ "path": path, "recursive": true }))
    }
    fn erase(&mut self, path: &str) -> Answer {
        self.call("fs_delete", json!({ "path": path, "recursive": true, "permanent": true }))
    }
    fn onto(&mut self, tool: &str, src: &str, dst: &str) -> Answer {
        self.call(tool, json!({ "src": src, "dst": dst, "overwrite": true }))
    }
}

/// Every entry below `top`, with its mode and its content or target.
fn snapshot(top: impl AsRef<Path>) -> Vec<String> {
    let mut rows = Vec::new();
    for name in names(&top) {
        let path = top.as_ref().join(&name);
        let stat = path.symlink_metadata().unwrap();
        let content = match fs::read_link(&path) {
            Ok(target) => format!("-> {}", target.display()),
            Err(_) if stat.is_file() => fs::read(&path).unwrap().escape_ascii().to_string(),
            Err(_) => String::new(),
        };
        rows.push(format!("{name} {:o} {content}", stat.mode()));
        if stat.is_dir() {
            rows.extend(snapshot(path).iter().map(|row| format!("{name}/{row}")));
        }
    }
    rows
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

fn trash_of(world: &World) -> PathBuf {
    world.home.join(".local/share/Trash")
}

fn xattr(path: impl AsRef<Path>, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 1024];
    rustix::fs::getxattr(path.as_ref(), name, &mut value).ok().map(|length| value[..length].to_vec())
}

fn set_xattr(path: impl AsRef<Path>, name: &str, value: &[u8]) {
    rustix::fs::setxattr(path.as_ref(), name, value, rustix::fs::XattrFlags::empty()).unwrap();
}
