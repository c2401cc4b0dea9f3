//! The Node side of the tests, in tests/clients.
//!
//! It runs as whoever runs the tests, since the world's user may be unable to reach the checkout or
//! Node itself. What it starts runs as the world's user.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Ran, World, skip};

fn folder() -> PathBuf {
    let above_the_package = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    above_the_package.map(|above| above.join("tests/clients")).find(|folder| folder.exists()).unwrap()
}

pub struct Node {
    pub program: PathBuf,
}

impl Node {
    /// `None`, and a skip, until `scripts/test` has installed the packages.
    pub fn installed() -> Option<Node> {
        if !folder().join("node_modules").exists() {
            skip("it needs the npm packages that scripts/test installs");
            return None;
        }
        // A version manager's shim would not work with the world's HOME.
        let program = Ran::of(Command::new("node").args(["--print", "process.execPath"])).ok();
        Some(Node { program: program.trim_end().into() })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        folder().join(name)
    }

    /// The uid and gid of the world's user.
    pub fn ids(world: &World) -> [String; 2] {
        let home = world.home.metadata().unwrap();
        [home.uid(), home.gid()].map(|id| id.to_string())
    }
}
