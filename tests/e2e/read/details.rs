//! `fs_stat`, `fs_xattr_get`, `fs_watch_once`, `workspace_info` and `wait_ms`.

use std::time::{Duration, Instant};

use rustix::fs::{XattrFlags, setxattr};

use super::*;

#[test]
fn stat_describes_a_file_a_folder_and_both_ends_of_a_symlink() {
    let (world, mut client) = after(
        "printf 12345 >a; chmod 640 a; touch -d '2020-02-03 04:05:06.789 UTC' a; ln a twin; mkdir d
         ln -s a link; ln -s gone dangling; ln -s loop loop",
    );
    let mut stat = |path| client.call("fs_stat", json!({ "path": path }));
    let file = stat("a").ok();
    let owner = world.sh("stat -c %u:%g a");
    assert_has(&file, &format!("path: a\ntype: file\nsize: 5\nmode: 0640\nowner: {owner}links: 2\n"));
    assert_has(&file, "modified: 2020-02-03T04:05:06.789Z\n");
    assert_has(&stat("d").ok(), "type: folder\n");
    assert_has(&stat(".").ok(), "path: .\ntype: folder\n");

    let link = stat("link").ok();
    assert!(link.starts_with("path: link\ntype: symlink\n"), "{link}");
    assert!(link.ends_with(&format!("target: a\n\nIt leads to:\n{file}")), "{link}");
    assert_has(&stat("dangling").ok(), "not_found: gone does not exist");
    assert_has(&stat("loop").ok(), "target: loop\n");
    stat("gone").failed("not_found");
}

#[test]
fn an_attribute_comes_as_text_or_as_base64() {
    let (world, mut client) = after("touch a; mkdir d");
    for (path, name, value) in
        [("a", "user.text", "界".as_bytes()), ("a", "user.raw", b"\0\xff"), ("d", "user.text", b"folder")]
    {
        setxattr(world.ws.join(path), name, value, XattrFlags::empty()).unwrap();
    }
    let mut get = |path, name| client.call("fs_xattr_get", json!({ "path": path, "name": name }));
    assert_eq!(get("a", "user.text").ok(), "界");
    assert_eq!(get("d", "user.text").ok(), "folder");
    assert_eq!(get("a", "user.raw").ok(), "AP8=\n[The value is binary, and shown as base64.]");
    get("a", "user.other").failed("not_found");
    get("a", "text").failed("invalid_arguments");
    let short = client.call("fs_xattr_get", json!({ "path": "a", "name": "user.text", "max_bytes": 2 }));
    assert_has(&short.failed("too_large"), "max_bytes=3");
}

/// What a watch of `path` says of `change`, which `reset` undoes. Nothing tells when a watch has begun,
/// so the change comes later and later until it is seen.
fn watched(world: &World, client: &mut Client, path: &str, reset: &str, change: &str) -> String {
    for delay in [100, 400, 1600, 6400, 25_600] {
        world.sh(reset);
        let id = client.begin("fs_watch_once", json!({ "path": path, "timeout_ms": delay * 2 }));
        std::thread::sleep(Duration::from_millis(delay));
        world.sh(change);
        let answer = client.finish(id).ok();
        if !answer.starts_with("No change") {
            return answer;
        }
    }
    panic!("`{change}` was never seen");
}

#[test]
fn a_watch_names_the_change() {
    let (world, mut client) = after("mkdir d");
    for (path, change, expected) in [
        ("d/a", "echo more >>d/a", "modified: d/a\n"),
        ("d/a", "mv spare d/a", "replaced: d/a\n"),
        ("d/a", "rm d/a", "removed: d/a\n"),
        ("d/new", "mv spare d/new", "created: d/new\n"),
        ("d", "mv spare d/new", "created: d/new\n"),
        ("d", "echo more >>d/a", "modified: d/a\n"),
    ] {
        assert_eq!(watched(&world, &mut client, path, "rm -f d/new; touch d/a spare", change), expected);
    }
}

#[test]
fn a_watch_ends_at_its_timeout_and_is_blind_to_denied_entries() {
    let world = World::new();
    world.configure(r#"deny = ["private"]"#);
    let mut client = world.serve(&[]);
    let start = Instant::now();
    let quiet = client.call("fs_watch_once", json!({ "path": "gone", "timeout_ms": 50 })).ok();
    assert!(start.elapsed() >= Duration::from_millis(50));
    assert_eq!(quiet, "No change to gone, which does not exist, before the timeout of 50 ms.");
    client.call("fs_watch_once", json!({ "path": ".", "timeout_ms": 60_001 })).failed("too_large");

    let change = "touch private; sleep 0.05; mkdir open";
    assert_eq!(watched(&world, &mut client, ".", "rm -rf private open", change), "created: open\n");
}

#[test]
fn workspace_info_tells_the_roots_the_capabilities_and_the_lock() {
    let world = World::new();
    let outside = world.outside.to_str().unwrap();
    let mut client = world.serve(&[".", outside, "--enable", "write", "--allow-exec", "git,make"]);
    let info = client.call("workspace_info", json!({})).ok();
    assert_has(&info, &format!("roots: {}, {outside}\n", world.ws.display()));
    assert_has(&info, "capabilities: read, write\n");
    assert_has(&info, "allowed programs: git, make\n");
    assert_has(&info, "lock: locked");
    world.cli(&["unlock"]).ok();
    assert_has(&client.call("workspace_info", json!({})).ok(), "lock: unlocked");
}

#[test]
fn a_server_started_in_the_home_folder_has_no_root_and_says_how_to_name_one() {
    let world = World::new();
    world.write(world.home.join("a"), "private");
    let mut client = Client::start(world.bulkhead(&["serve"]).current_dir(&world.home)).initialized();
    assert_has(&client.call("workspace_info", json!({})).ok(), "bulkhead serve ROOT");
    for answer in [client.read("a"), client.list("."), client.find("a"), client.search("private")] {
        assert_has(&answer.failed("outside_workspace"), "bulkhead serve ROOT");
    }
}

#[test]
fn with_read_disabled_its_tools_are_neither_listed_nor_callable() {
    let (world, mut control) = after("echo text >a");
    assert_eq!(control.tools().iter().filter(|tool| tool.starts_with("fs_")).count(), 8);
    control.read("a").ok();
    world.configure(r#"disable = ["read"]"#);
    let mut client = world.serve(&[]);
    assert_eq!(client.tools(), ["workspace_info", "wait_ms"]);
    client.read("a").failed("not_enabled");
}

#[test]
fn wait_ms_waits_for_up_to_a_minute() {
    let (_world, mut client) = after("");
    let start = Instant::now();
    assert_eq!(client.call("wait_ms", json!({ "ms": 80 })).ok(), "waited 80 ms");
    assert!(start.elapsed() >= Duration::from_millis(80));
    client.call("wait_ms", json!({ "ms": 0 })).ok();
    assert_has(&client.call("wait_ms", json!({ "ms": 60_001 })).failed("too_large"), "60000");
    assert_has(&client.call("wait_ms", json!({ "ms": -1 })).failed("invalid_arguments"), "ms");
}
