//! `fs_write`, `fs_make_dir` and `fs_xattr_set`.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};

use super::*;
use crate::harness::{assert_has, assert_lacks, is_root, skip};

const ACL: &str = "system.posix_acl_access";

/// An ACL in the kernel's form that lets one more user read.
fn acl_for(reader: u32) -> Vec<u8> {
    let entries = [(1u16, 6u16, u32::MAX), (2, 4, reader), (4, 0, u32::MAX), (0x10, 4, u32::MAX), (0x20, 0, u32::MAX)];
    let entries =
        entries.map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    [&2u32.to_le_bytes()[..], &entries.concat()].concat()
}

#[test]
fn a_file_is_created_overwritten_and_appended_to() {
    let (world, mut client) = after("");
    let create = json!({ "path": "a/b/new.txt", "text": "界\n" });
    assert_eq!(client.call("fs_write", create.clone()).ok(), "created a/b/new.txt: 4 bytes");
    client.call("fs_write", create).failed("exists");
    client.append("a/b/new.txt", "more\n").ok();
    assert_eq!(world.read("a/b/new.txt"), "界\nmore\n");
    client.put("a/b/new.txt", "").ok();
    assert_eq!(world.read("a/b/new.txt"), "");
    client.append("log", "first").ok();
    client.call("fs_write", json!({ "path": "bin", "base64": "AP8K\nDQ==\n" })).ok();
    assert_eq!(fs::read(world.ws.join("bin")).unwrap(), b"\0\xff\n\r");
    client.put(&"n".repeat(255), "1").ok();
    client.put(&"n".repeat(255), "2").ok();
    world.sh(": > by-shell");
    assert_eq!(world.sh("stat -c %a log"), world.sh("stat -c %a by-shell"));
}

#[test]
fn bad_arguments_change_nothing() {
    let (world, mut client) = after("mkdir dir; echo x > file; mkfifo fifo");
    let before = snapshot(&world.ws);
    for (arguments, code) in [
        (json!({ "path": "new" }), "invalid_arguments"),
        (json!({ "path": "new", "text": "", "base64": "" }), "invalid_arguments"),
        (json!({ "path": "new", "base64": "!!" }), "invalid_arguments"),
        (json!({ "path": "new/", "text": "" }), "invalid_arguments"),
        (json!({ "path": "dir", "text": "", "mode": "overwrite" }), "invalid_arguments"),
        (json!({ "path": "file/below", "text": "" }), "not_found"),
        (json!({ "path": "fifo", "text": "", "mode": "append" }), "unsupported"),
        (json!({ "path": format!("made/on/the/way/{}", "n".repeat(256)), "text": "" }), "invalid_arguments"),
    ] {
        client.call("fs_write", arguments).failed(code);
    }
    assert_eq!(snapshot(&world.ws), before);
}

#[test]
fn fifty_megabytes_is_the_limit() {
    let (world, mut client) = after("");
    let text = "x".repeat(50 << 20);
    client.put("big", &text).ok();
    assert_has(&client.put("big", &(text + "x")).failed("too_large"), "50 MB");
    client.edit("big", "y", "z").failed("no_match");
    let edits = vec![json!({ "find": "y", "replace": "z" }); 41];
    assert_has(&client.call("fs_edit", json!({ "path": "big", "edits": edits })).failed("too_large"), "at most 40");
    client.append("big", "y").ok();
    client.edit("big", "y", "z").failed("too_large");

    // Past the limit an append goes in place, but never through a second link.
    let inode = || world.ws.join("big").metadata().unwrap().ino();
    let first = inode();
    client.append("big", "1").ok();
    assert_eq!(inode(), first);
    fs::hard_link(world.ws.join("big"), world.outside.join("link")).unwrap();
    client.append("big", "2").ok();
    assert_eq!(world.sh("tail -c 4 big; tail -c 4 ../ws-other/link"), "xy12xxy1");
}

#[test]
fn a_replacement_keeps_mode_attributes_and_acl() {
    let (world, mut client) =
        after("echo a > tool; chmod 751 tool; echo a > shared; echo a > setuid; chmod 4755 setuid");
    set_xattr(world.ws.join("tool"), "user.origin", b"\0here");
    set_xattr(world.ws.join("shared"), ACL, &acl_for(7));
    set_xattr(&world.ws, "system.posix_acl_default", &acl_for(8));
    for path in ["tool", "shared"] {
        client.put(path, "b\n").ok();
        client.append(path, "c\n").ok();
        client.edit(path, "c", "d").ok();
        assert_eq!(world.read(path), "b\nd\n");
    }
    assert_has(&client.put("setuid", "b").ok(), "cleared");
    assert_eq!(world.sh("stat -c %a tool shared setuid"), "751\n640\n755\n");
    assert_eq!(xattr(world.ws.join("tool"), "user.origin").unwrap(), b"\0here");
    assert_eq!(xattr(world.ws.join("shared"), ACL), Some(acl_for(7)));
    assert_eq!(xattr(world.ws.join("tool"), ACL), None);
    client.put("new", "").ok();
    assert_eq!(xattr(world.ws.join("new"), ACL), Some(acl_for(8)));
}

#[test]
fn text_keeps_the_encoding_and_line_ends_of_the_file() {
    let (world, mut client) = after("");
    for (old, overwritten, appended) in [
        (&b"a\r\nb\r\n"[..], &b"x\r\n"[..], &b"x\r\ny\r\n"[..]),
        (b"\xef\xbb\xbfa\n", b"\xef\xbb\xbfx\n", b"\xef\xbb\xbfx\ny\n"),
        (b"\xff\xfea\0\r\0\n\0", b"\xff\xfex\0\r\0\n\0", b"\xff\xfex\0\r\0\n\0y\0\r\0\n\0"),
        (b"\xfe\xff\0a\0\n", b"\xfe\xff\0x\0\n", b"\xfe\xff\0x\0\n\0y\0\n"),
    ] {
        let path = world.write("file", old);
        assert_has(&client.put("file", "x\n").ok(), "keeps its");
        assert_eq!(fs::read(&path).unwrap(), overwritten);
        client.append("file", "y\n").ok();
        assert_eq!(fs::read(&path).unwrap(), appended);
        client.call("fs_write", json!({ "path": "file", "base64": "eAo=", "mode": "overwrite" })).ok();
        assert_eq!(world.read("file"), "x\n");
    }
    world.write("latin", b"caf\xe9\n");
    client.append("latin", "é").failed("unsupported");
    client.append("latin", "e").ok();
}

#[test]
fn a_read_only_file_is_not_replaced() {
    let (world, mut client) = after("echo a > file; echo b > other; chmod 444 file");
    for answer in [
        client.put("file", "b"),
        client.append("file", "b"),
        client.edit("file", "a", "b"),
        client.onto("fs_copy", "other", "file"),
        client.onto("fs_move", "other", "file"),
    ] {
        assert_has(&answer.failed("io_error"), "read-only");
    }
    assert_eq!(world.sh("cat file; chmod 644 file"), "a\n");
    client.put("file", "b").ok();
}

#[test]
fn a_file_never_changes_hands() {
    if !is_root() {
        return skip("it needs root");
    }
    let (world, mut client) = after("echo a > theirs; echo a > grouped; chmod 666 *");
    chown(world.ws.join("theirs"), Some(4321), None).unwrap();
    chown(world.ws.join("grouped"), None, Some(4321)).unwrap();
    for path in ["theirs", "grouped"] {
        assert_has(&client.put(path, "b").failed("io_error"), "another user or group");
        assert_eq!(world.read(path), "a\n");
        world.own(&world.ws.join(path));
        client.put(path, "b").ok();
    }
}

#[test]
fn root_can_change_its_own_files() {
    let Some(world) = World::as_root() else { return };
    let mut client = start(&world);
    client.put("a/file", "one").ok();
    client.edit("a/file", "one", "two").ok();
    client.trash("a").ok();
    assert_eq!(world.read(trash_of(&world).join("files/a/file")), "two");
}

#[test]
fn a_writer_waits_for_its_turn_in_the_folder() {
    let (world, mut client) = after("echo old > file");
    let turn = File::open(&world.ws).unwrap();
    turn.lock().unwrap();
    let waiting = client.begin("fs_edit", json!({ "path": "file", "find": "newer", "replace": "newest" }));
    client.put("elsewhere/file", "").ok();
    world.write("file", "newer");
    turn.unlock().unwrap();
    client.finish(waiting).ok();
    assert_eq!(world.read("file"), "newest");
}

#[test]
fn folders_are_made_with_their_parents() {
    let (world, mut client) = after("echo x > file");
    let mut make = |path| client.call("fs_make_dir", json!({ "path": path }));
    assert_eq!(make("a/b/c/").ok(), "made the folder a/b/c");
    assert!(world.ws.join("a/b/c").is_dir());
    assert_has(&make("a/b").ok(), "already");
    assert_has(&make(".").ok(), "already");
    make("file").failed("exists");
    make("file/below").failed("not_found");
}

#[test]
fn only_user_attributes_are_set() {
    let (world, mut client) = after("echo x > file; mkdir dir; echo x > linked; ln linked ../ws-other/link");
    let mut set = |path, name, value: &str| {
        client.call("fs_xattr_set", json!({ "path": path, "name": name, "value_text": value }))
    };
    set("file", "user.note", "hello").ok();
    assert_eq!(xattr(world.ws.join("file"), "user.note").unwrap(), b"hello");
    for name in ["note", "user.", "trusted.x", "security.capability", ACL, "user.a\0b"] {
        set("file", name, "x").failed("invalid_arguments");
    }
    set("file", "user.note", &"x".repeat(70_000)).failed("too_large");
    set("absent", "user.note", "x").failed("not_found");
    set("linked", "user.note", "x").failed("unsupported");
    assert_eq!(xattr(world.outside.join("link"), "user.note"), None);
    client.call("fs_xattr_set", json!({ "path": "dir", "name": "user.raw", "value_b64": "AP8=" })).ok();
    assert_eq!(xattr(world.ws.join("dir"), "user.raw").unwrap(), b"\0\xff");
}

#[test]
fn a_line_that_is_appended_to_an_unfinished_one_gets_a_note() {
    let (world, mut client) = after("printf one >a");
    assert_has(&client.append("a", "two\n").ok(), "continues its last line");
    for text in ["three\n", "fo", "ur", "\nfive\n"] {
        assert_lacks(&client.append("a", text).ok(), "note");
    }
    assert_eq!(world.read("a"), "onetwo\nthree\nfour\nfive\n");
}
