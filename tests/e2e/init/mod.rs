//! `bulkhead init`, the first day's work after it, and the manual.

mod claude_code;
mod first_day;
mod manual;
mod policy;

use std::path::Path;
use std::process::Command;

use crate::harness::*;

const CONFIG: &str = ".config/bulkhead/config.toml";
const SETTINGS: &str = ".claude/settings.local.json";

/// Makes the workspace a repository with these files in its one commit.
fn commit(world: &World, files: &[(&str, &str)]) {
    world.write(world.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    for (path, content) in files {
        world.write(path, content);
    }
    world.sh("git init -q; git add -A; git commit -q --allow-empty -m start");
}

fn config(world: &World) -> String {
    world.read(world.home.join(CONFIG))
}

/// `bulkhead init` in `folder`, with the real `claude` on PATH and no network. `None`, and a skip, without it.
fn init_with_claude(world: &World, folder: &Path, flags: &[&str]) -> Option<Ran> {
    let program = Claude::installed(world)?;
    let bin = program.parent().unwrap();
    let _ = std::os::unix::fs::symlink(&program, bin.join("claude"));
    let mut command = offline();
    if is_root() {
        let [uid, gid] = Node::ids(world);
        command.args(["setpriv", "--clear-groups", "--reuid", &uid, "--regid", &gid]);
    }
    command.arg("env").arg(format!("PATH={}:/usr/local/bin:/usr/bin:/bin", bin.display()));
    command.env("HOME", &world.home).env("CLAUDE_CODE_TMPDIR", &world.home).stdin(std::process::Stdio::null());
    Some(Ran::of(command.current_dir(folder).args(["bulkhead", "init"]).args(flags)))
}

/// `bulkhead init` where there is git but no `claude`.
fn init(world: &World, flags: &[&str]) -> Command {
    let bin = world.dir.join("only-git");
    if !bin.exists() {
        world.sh(r#"mkdir ../only-git; ln -s "$(command -v git)" ../only-git"#);
    }
    let mut command = world.bulkhead(&["init"]);
    command.args(flags).env("PATH", bin);
    command
}

#[track_caller]
fn accept(world: &World, flags: &[&str]) -> String {
    Ran::of(init(world, flags).arg("--yes")).ok()
}
