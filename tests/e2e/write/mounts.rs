//! Full disks and other file systems, mounted where only the test and its server see them.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::trees::TREE;
use super::*;
use crate::harness::{Ran, assert_has, is_root, skip};

struct Mounted {
    client: Client,
    world: World,
    /// The workspace as the server sees it.
    ws: PathBuf,
}

/// Starts a server after `mount ARGUMENTS FOLDER`, and after `script` has run as the world's user.
fn mounted(arguments: &str, folder: &str, script: &str) -> Option<Mounted> {
    if !is_root() || Ran::of(Command::new("unshare").args(["--mount", "true"])).code != Some(0) {
        skip("it needs root, and a mount namespace");
        return None;
    }
    let world = World::new();
    let user = world.ws.metadata().unwrap().uid();
    world.sh(&format!("mkdir -p {folder}"));
    let setup = format!(
        r#"mount {arguments} none {folder}; chown {user}:{user} {folder}; cd "$PWD"
           exec setpriv --reuid {user} --regid {user} --clear-groups sh -ec "$1
           exec '$0' serve --enable write,delete""#
    );
    let mut command = world.program("unshare");
    command.uid(0).gid(0).args(["--mount", "sh", "-ec", &setup]).arg(&world.binary).arg(script);
    let client = Client::start(&mut command).initialized();
    world.cli(&["unlock", "--all"]).ok();
    let ws = format!("/proc/{}/root{}", client.broker(), world.ws.display()).into();
    Some(Mounted { client, world, ws })
}

#[test]
fn a_full_disk_leaves_the_old_file_whole_and_no_litter() {
    let script = "mkdir tree; head -c 600000 /dev/zero | tr '\\0' x > tree/big; echo small > tree/file";
    let Some(Mounted { world: _world, mut client, ws }) = mounted("-t tmpfs -o size=1m", "$PWD", script) else {
        return;
    };
    let (before, text) = (snapshot(&ws), "y".repeat(600_000));
    for answer in [
        client.put("tree/file", &text),
        client.put("new/folder/file", &text),
        client.append("tree/file", &text),
        client.edit("tree/file", "small", &text),
        client.copy("tree", "new/copy"),
        client.onto("fs_copy", "tree/big", "tree/file"),
        client.rename("tree", "node_modules/tree"),
    ] {
        assert_has(&answer.failed("io_error"), "free some space");
        assert!(snapshot(&ws) == before, "{}", answer.text());
    }
    client.erase("tree/big").ok();
    // What a kill can leave on a file system other than that of the cache goes with the next write.
    fs::write(ws.join("tree/.bulkhead-tmp-new"), "left").unwrap();
    client.put("tree/file", &text).ok();
    assert_eq!(names(ws.join("tree")), ["file"]);
}

#[test]
fn an_append_in_place_is_taken_back_on_a_full_disk() {
    let Some(mut it) = mounted("-t tmpfs -o size=1m", "disk", "truncate -s 51M disk/log") else { return };
    it.client.append("disk/log", &"y".repeat(2 << 20)).failed("io_error");
    it.client.append("disk/log", "y").ok();
    assert_eq!(it.ws.join("disk/log").metadata().unwrap().len(), (51 << 20) + 1);
}

#[test]
fn trees_are_copied_moved_and_trashed_across_file_systems() {
    let Some(Mounted { world, mut client, ws }) = mounted("-t tmpfs", "holder/disk", TREE) else { return };
    let original = snapshot(ws.join("tree"));
    client.copy("tree", "holder/disk/copy").ok();
    client.rename("tree", "holder/disk/moved").ok();
    for tree in ["copy", "moved"] {
        assert_eq!(snapshot(ws.join("holder/disk").join(tree)), original);
    }
    assert_has(&client.erase("holder").failed("unsupported"), "mount point");

    let trash = trash_of(&world);
    world.write(trash.join(".bulkhead-staging/copy/entry/half"), "what a killed worker left");
    client.trash("holder/disk/moved").ok();
    assert_eq!(snapshot(trash.join("files/moved")), original);
    assert_has(&world.read(trash.join("info/moved.trashinfo")), "/holder/disk/moved\n");
    assert_eq!(world.sh("date -r ~/.local/share/Trash/files/moved/one +%F"), "2001-02-03\n");
    assert!(names(trash.join(".bulkhead-staging/copy")).is_empty());

    world.write("file", "old");
    client.onto("fs_move", "holder/disk/copy/one", "file").ok();
    client.trash("holder/disk/copy/link").ok();
    assert_eq!(world.sh("cat file; readlink ~/.local/share/Trash/files/link"), "one\none\n");
    assert_eq!(
        [names(&ws), names(ws.join("holder/disk")), names(ws.join("holder/disk/copy"))].concat(),
        ["file", "holder", "copy", "out", "sub"]
    );
}

#[test]
fn a_full_trash_deletes_nothing() {
    let script = "mkdir big odd; echo x > big/a; head -c 2000000 /dev/zero > big/b; mkfifo odd/fifo; echo x > small";
    let Some(Mounted { world, mut client, ws }) = mounted("-t tmpfs -o size=1m", "$HOME/.local/share", script) else {
        return;
    };
    let before = snapshot(&ws);
    assert_has(&client.trash("big").failed("io_error"), "nothing was deleted");
    client.trash("odd").failed("unsupported");
    assert!(snapshot(&ws) == before);
    client.trash("small").ok();
    let trash = ws.join("..").join(trash_of(&world).strip_prefix(&world.dir).unwrap());
    assert_eq!([names(trash.join("files")), names(trash.join("info"))], [["small"], ["small.trashinfo"]]);
}

#[test]
fn on_a_file_system_that_may_fold_case_the_variants_are_protected() {
    // The guard does not know ramfs, so it must assume the worst. ramfs has no attributes either.
    let Some(Mounted { world, mut client, .. }) = mounted("-t ramfs", "disk", "echo x > file") else { return };
    for path in [".VSCode/tasks.json", ".GIT/Hooks/pre-commit", ".Git/CONFIG", "head", ".hus\u{212a}y/x"] {
        client.put(&format!("disk/{path}"), "x").failed("protected_path");
        client.put(path, "x").ok();
    }
    client.put("disk/file", "1").ok();
    client.put("disk/file", "2").ok();
    set_xattr(world.ws.join("file"), "user.note", b"x");
    assert_has(&client.rename("file", "disk/moved").failed("io_error"), "user.note would be lost");
    assert!(world.exists("file"));
}
