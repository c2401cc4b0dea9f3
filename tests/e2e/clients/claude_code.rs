//! Claude Code itself. What is checked is what reaches the model.

use super::{repository, tour};
use crate::harness::*;

#[test]
fn searches_and_reads_a_repository() {
    let world = repository();
    let Some(mut claude) = Claude::serving(&world, &[]) else { return };
    assert!(claude.tools().contains(&"mcp__bulkhead__fs_search"), "{:?}", claude.tools());
    assert!(!claude.tools().contains(&"mcp__bulkhead__fs_write"));
    for (tool, arguments, check) in tour(&world) {
        check(&world, claude.call(tool, arguments));
    }

    // Claude Code withholds a result that is too long, so a default page must fit.
    world.write("long.txt", world.read("LICENSE").repeat(20));
    let page = claude.call("fs_read", json!({ "path": "long.txt" })).ok();
    assert_has(&page, &world.read("long.txt").trim_start()[..35_000]);

    claude.finish();
    eventually("its server is gone", || world.cli(&["status"]).out.contains("No server is running"));
    assert_eq!(world.sh("git status --porcelain"), "?? long.txt\n");
}

#[test]
fn writes_only_between_unlock_and_lock() {
    let world = repository();
    let Some(mut claude) = Claude::serving(&world, &["--enable", "write"]) else { return };
    let write = |path| json!({ "path": path, "text": "from the model\n" });

    assert_has(&claude.call("fs_write", write("new.txt")).failed("locked"), "bulkhead unlock");
    assert!(!world.exists("new.txt"));

    world.cli(&["unlock"]).ok();
    claude.call("fs_write", write("new.txt")).ok();
    assert_eq!(world.read("new.txt"), "from the model\n");

    world.cli(&["lock"]).ok();
    claude.call("fs_write", write("late.txt")).failed("locked");
    assert!(!world.exists("late.txt"));
    claude.finish();
}
