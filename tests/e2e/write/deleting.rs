//! `fs_delete`, and the Trash.

use super::trees::TREE;
use super::*;
use crate::harness::assert_has;

#[test]
fn a_deleted_tree_is_in_the_trash_with_its_record() {
    let world = World::new();
    world.sh(&format!("{TREE}; mv tree 'tré e%'"));
    let original = snapshot(world.ws.join("tré e%"));
    let mut serve = world.bulkhead(&["serve", "--enable", "write,delete"]);
    let mut client = Client::start(serve.env("TZ", "FAR-14")).initialized();
    world.cli(&["unlock"]).ok();
    client.put("a", "").ok();
    client.rename("a", "b").ok();
    let trash = trash_of(&world);
    assert!(!trash.exists());

    client.call("fs_delete", json!({ "path": "tré e%" })).failed("invalid_arguments");
    let now = || world.sh("TZ=FAR-14 date +%FT%T");
    let earliest = now();
    assert_eq!(client.trash("tré e%").ok(), "moved tré e% to the Trash (4 files in 3 folders)");
    assert_eq!(names(&world.ws), ["b"]);
    assert_eq!(snapshot(trash.join("files/tré e%")), original);
    let record = world.read(trash.join("info/tré e%.trashinfo"));
    let start = format!("[Trash Info]\nPath={}/tr%C3%A9%20e%25\nDeletionDate=", world.ws.display());
    assert!((earliest..=now()).contains(&record.strip_prefix(&start).unwrap().to_owned()), "{record}");
    assert_eq!(trash.metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn no_entry_of_the_trash_is_replaced() {
    let (world, mut client) = after("");
    let trash = trash_of(&world);
    world.write(trash.join("files/unrecorded"), "older");
    let long = "界".repeat(85);
    for (name, text) in [("same", "1"), ("same", "2"), ("unrecorded", "3"), (&long, "4"), (&long, "5")] {
        world.write(name, text);
        client.trash(name).ok();
    }
    let mut kept: Vec<_> =
        names(trash.join("files")).iter().map(|name| world.read(trash.join("files").join(name))).collect();
    kept.sort();
    assert_eq!(kept, ["1", "2", "3", "4", "5", "older"]);
    for record in names(trash.join("info")) {
        assert!(trash.join("files").join(record.strip_suffix(".trashinfo").unwrap()).exists());
    }
    assert_eq!(names(trash.join("info")).len(), 5);
    client.copy(trash.join("files/same").to_str().unwrap(), "back").failed("outside_workspace");
}

#[test]
fn with_no_trash_nothing_is_deleted() {
    let (world, mut client) = after("touch a b c");
    client.trash("a").ok();
    world.sh("rm -r ~/.local/share/Trash/*");
    client.trash("b").ok();
    world.sh("rm -r ~/.local/share/Trash");
    assert_has(&client.trash("c").failed("io_error"), "bulkhead reload");
    assert!(world.exists("c"));
    world.cli(&["reload"]).ok();
    client.trash("c").ok();
}

#[test]
fn a_link_goes_alone_and_a_root_never() {
    let world = World::new();
    world.sh("mkdir -p dir holder/root; echo x > dir/file; ln -s dir a; ln -s dir b; ln -s ../ws-other c; mkfifo d");
    let mut client = world.serve_unlocked(&[".", "holder/root", "--enable", "delete"]);
    client.trash("a").ok();
    client.erase("b/").ok();
    client.erase("c").ok();
    client.trash("d").ok();
    for root in [".", world.ws.to_str().unwrap(), "holder", "holder/root"] {
        client.trash(root).failed("protected_path");
        client.erase(root).failed("protected_path");
    }
    client.rename("holder", "other").failed("protected_path");
    client.trash("absent").failed("not_found");
    assert_eq!(world.sh("ls . dir ../ws-other | xargs"), ".: dir holder ../ws-other: secret.txt dir: file\n");
}

#[test]
fn a_tree_that_cannot_go_whole_loses_nothing() {
    let (world, mut client) = after(TREE);
    for (spoil, mend, code) in [
        ("touch tree/sub/.envrc", "rm tree/sub/.envrc", "protected_path"),
        ("git init -q tree/sub", "rm -rf tree/sub/.git", "protected_path"),
        ("chmod 500 tree/sub tree", "chmod 700 tree/sub tree", "io_error"),
    ] {
        world.sh(spoil);
        let before = snapshot(&world.ws);
        client.erase("tree").failed(code);
        client.trash("tree").failed(code);
        assert_eq!(snapshot(&world.ws), before);
        world.sh(mend);
    }
    world.sh("touch tree/.bulkhead-tmp-new");
    assert_eq!(client.erase("tree").ok(), "deleted tree for good (4 files in 3 folders)");
    assert!(names(&world.ws).is_empty() && names(trash_of(&world).join("info")).is_empty());
}
