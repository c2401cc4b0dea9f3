//! `fs_copy` and `fs_move`.

use super::*;
use crate::harness::assert_has;

pub const TREE: &str = "mkdir -p tree/sub/empty; echo one > tree/one; echo two > 'tree/sub/t w o'; chmod 755 tree/one
    chmod 700 tree/sub; ln -s one tree/link; ln -s ../../ws-other/secret.txt tree/out; touch -d 2001-02-03 tree/one";

#[test]
fn a_tree_is_copied_and_moved_with_its_modes_and_links() {
    let (world, mut client) = after(TREE);
    let original = snapshot(world.ws.join("tree"));
    assert_eq!(client.copy("tree", "a/b/copy").ok(), "copied tree to a/b/copy (4 files in 3 folders)");
    assert_eq!(snapshot(world.ws.join("a/b/copy")), original);
    client.rename("tree/", "c/moved/").ok();
    assert_eq!(snapshot(world.ws.join("c/moved")), original);
    assert_eq!(names(&world.ws), ["a", "c"]);
    client.copy("c/moved/link", "followed").ok();
    client.rename("c/moved/link", "link").ok();
    assert_eq!(world.sh("cat followed; readlink link"), "one\none\n");
}

#[test]
fn nothing_is_lost_to_a_copy_or_move_onto_something_or_into_itself() {
    let (world, mut client) = after("mkdir -p dir/sub full; echo a > a; echo b > b; ln a twin; echo c > full/c");
    let before = snapshot(&world.ws);
    for tool in ["fs_copy", "fs_move"] {
        for (src, dst, overwrite, code) in [
            ("a", "b", false, "exists"),
            ("a", "dir", false, "exists"),
            ("dir", "full", false, "exists"),
            ("a", "dir", true, "exists"),
            ("dir", "a", true, "exists"),
            ("a", "a", true, "invalid_arguments"),
            ("a", "twin", true, "invalid_arguments"),
            ("a", "new/", true, "invalid_arguments"),
            ("dir", "dir/sub/new", true, "invalid_arguments"),
            ("dir/sub", "dir", true, "invalid_arguments"),
            (".", "new", true, "invalid_arguments"),
            ("absent", "new/name", true, "not_found"),
        ] {
            client.call(tool, json!({ "src": src, "dst": dst, "overwrite": overwrite })).failed(code);
        }
    }
    client.onto("fs_move", "dir", "full").failed("exists");
    assert_eq!(snapshot(&world.ws), before);
    client.onto("fs_copy", "b", "a").ok();
    client.onto("fs_move", "full/c", "b").ok();
    client.onto("fs_move", "dir", "full").ok();
    assert_eq!(world.sh("cat a b twin; ls full"), "b\nc\na\nsub\n");
}

#[test]
fn overwrite_merges_a_copy_without_following_links_in_the_target() {
    let (world, mut client) = after(TREE);
    world.sh("mkdir old; echo keep > old/keep; ln -s ../../ws-other/secret.txt old/one; ln -s keep old/link");
    client.onto("fs_copy", "tree", "old").ok();
    assert_eq!(world.sh("cat old/keep old/one; readlink old/link"), "keep\none\none\n");
    world.sh("mkdir trap; ln -s ../../ws-other trap/sub");
    client.onto("fs_copy", "tree", "trap").failed("exists");
    assert_eq!(names(world.ws.join("trap")), ["sub"]);
    assert_eq!(world.sh("cat ../ws-other/*"), World::SECRET);
}

#[test]
fn a_copy_that_fails_leaves_nothing() {
    let (world, mut client) = after(TREE);
    world.sh("echo x > tree/sub/closed; chmod 0 tree/sub/closed");
    assert_has(&client.copy("tree", "new/copy").failed("io_error"), "tree/sub/closed");
    assert_eq!(names(&world.ws), ["tree"]);
}

#[test]
fn special_files_are_left_out_and_holes_stay_holes() {
    let (world, mut client) =
        after("mkdir d; mkfifo d/fifo; echo a > d/f; truncate -s 9G d/f; echo z >> d/f; truncate -s 10G d/f");
    client.copy("d/fifo", "fifo").failed("unsupported");
    assert_has(&client.copy("d", "e").ok(), "left out 1 special file");
    assert_eq!(world.sh("head -c 2 e/*; tail -c 1G e/f | head -c 2; stat -c %s e/f"), "a\nz\n10737418240\n");
    assert!(world.ws.join("e/f").metadata().unwrap().blocks() < 1000);
    client.rename("d/fifo", "fifo").ok();
}

#[test]
fn a_move_out_of_a_package_folder_is_checked_entry_by_entry() {
    let (world, mut client) = after(&format!("mkdir node_modules; cd node_modules; {TREE}"));
    let tree = world.ws.join("node_modules/tree");
    let original = snapshot(&tree);
    set_xattr(tree.join("one"), "user.note", b"kept");
    world.sh("cd node_modules/tree/sub; mkdir .claude; echo x > .claude/settings.json");
    let before = snapshot(&world.ws);
    assert_has(&client.rename("node_modules/tree", "new/tree").failed("protected_path"), "new/tree/sub/.claude");
    client.rename("node_modules", "vendor").failed("protected_path");
    assert_eq!(snapshot(&world.ws), before);

    client.erase("node_modules/tree/sub/.claude").ok();
    client.rename("node_modules/tree", "tree").ok();
    assert_eq!(snapshot(world.ws.join("tree")), original);
    assert_eq!(world.sh("date -r tree/one +%F; ls node_modules"), "2001-02-03\n");
    assert_eq!(xattr(world.ws.join("tree/one"), "user.note").unwrap(), b"kept");
}

#[test]
fn a_tree_too_deep_is_refused() {
    let (world, mut client) = after("mkdir -p $(printf 'd/%.0s' $(seq 502))");
    client.erase("d").failed("too_large");
    client.copy("d/d", "e").ok();
    client.erase("d/d").ok();
    assert_eq!(names(&world.ws), ["d", "e"]);
}
