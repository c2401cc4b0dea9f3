//! What lies outside the roots, or is denied inside them, stays unread.

use super::*;

/// A call of each tool that takes a file, and of each that takes a folder.
fn calls(file: &str, folder: &str) -> [(&'static str, Value); 10] {
    [
        ("fs_read", json!({ "path": file })),
        ("fs_read_many", json!({ "paths": [file] })),
        ("fs_stat", json!({ "path": file })),
        ("fs_xattr_get", json!({ "path": file, "name": "user.note" })),
        ("fs_search", json!({ "path": file, "query": "secret" })),
        ("fs_watch_once", json!({ "path": file, "timeout_ms": 0 })),
        ("fs_list", json!({ "path": folder })),
        ("fs_find", json!({ "path": folder, "pattern": "*" })),
        ("fs_search", json!({ "path": folder, "query": "secret" })),
        ("fs_watch_once", json!({ "path": folder, "timeout_ms": 0 })),
    ]
}

#[track_caller]
fn assert_refused(client: &mut Client, file: &str, folder: &str, code: &str) {
    for (tool, arguments) in calls(file, folder) {
        assert_lacks(&client.call(tool, arguments).failed(code), World::SECRET);
    }
}

/// The control: every one of the calls works.
#[track_caller]
fn assert_open(world: &World, client: &mut Client, file: &str, folder: &str) {
    rustix::fs::setxattr(world.ws.join(file), "user.note", b"a", rustix::fs::XattrFlags::empty()).unwrap();
    for (tool, arguments) in calls(file, folder) {
        client.call(tool, arguments).ok();
    }
}

/// Nothing that walks the whole root shows the secret, or the name of its file.
#[track_caller]
fn assert_unseen(client: &mut Client) {
    for (tool, arguments) in [
        ("fs_list", json!({ "path": ".", "recursive": true })),
        ("fs_find", json!({ "pattern": "*", "include_ignored": true })),
        ("fs_search", json!({ "query": "e", "include_ignored": true })),
    ] {
        let seen = client.call(tool, arguments).ok();
        assert_has(&seen, "open/plain");
        assert_lacks(&seen, "secret");
    }
}

const OPEN: &str = "mkdir open; echo harmless >open/plain";

#[test]
fn a_sibling_with_the_root_as_its_prefix_is_outside_until_it_is_a_root() {
    let (world, mut client) = after("");
    let (folder, file) = (world.outside.to_str().unwrap(), format!("{}/secret.txt", world.outside.display()));
    assert_refused(&mut client, &file, folder, "outside_workspace");
    assert_refused(&mut client, "~/.profile", "~", "outside_workspace");

    let mut both = world.serve(&[".", folder]);
    assert_open(&world, &mut both, &file, folder);
    assert_eq!(both.list(folder).rows(), [&file]);
}

#[test]
fn dots_are_refused_in_every_path_and_glob() {
    let (world, mut client) = after(&format!("{OPEN}; echo a >a..b"));
    assert_refused(&mut client, "../ws-other/secret.txt", "..", "outside_workspace");
    assert_refused(&mut client, "open/../open/plain", "open/..", "outside_workspace");
    assert_open(&world, &mut client, "a..b", "./open");
    assert_eq!(client.find("*..b").rows(), ["a..b"]);

    for glob in ["../*/*.txt", "open/../../**", "{..,open}/*", "!../*", &format!("{}/*", world.outside.display())] {
        client.find(glob).failed("outside_workspace");
        client.call("fs_list", json!({ "path": ".", "glob": glob })).failed("outside_workspace");
        client.call("fs_search", json!({ "query": "secret", "glob": glob })).failed("outside_workspace");
    }
}

#[test]
fn a_symlink_out_is_refused_and_one_that_stays_inside_works() {
    let (world, mut client) = after(&format!(
        r#"{OPEN}; ln -s ../ws-other out; ln -s "$PWD/../ws-other/secret.txt" file; ln -s file chain; ln -s ../gone dangling
        ln -s open in; ln -s "$PWD/open/plain" absolute; ln -s ../ws/open/plain around"#
    ));
    for (file, folder) in [("out/secret.txt", "out"), ("file", "out/"), ("chain", "out/."), ("dangling", "dangling/a")]
    {
        assert_refused(&mut client, file, folder, "outside_workspace");
    }
    assert_unseen(&mut client);
    for file in ["in/plain", "absolute", "around"] {
        assert_open(&world, &mut client, file, "in");
        assert_eq!(client.read(file).ok(), "harmless\n");
    }
}

#[test]
fn a_refusal_does_not_tell_what_exists() {
    let world = World::new();
    world.sh("ln -s ../ws-other out; mkdir private; touch private/secret.txt");
    world.configure(r#"deny = ["private"]"#);
    let mut client = world.serve(&[]);
    for folder in [world.outside.to_str().unwrap(), "out", "private"] {
        let [there, absent] = ["secret.txt", "SECRET.txt"].map(|name| format!("{folder}/{name}"));
        for ((tool, one), (_, other)) in calls(&there, &there).into_iter().zip(calls(&absent, &absent)) {
            assert_eq!(client.call(tool, one).text(), client.call(tool, other).text().replace("SECRET", "secret"));
        }
    }
    assert_lacks(&client.read("PRIVATE/secret.txt").text(), "private");
}

#[test]
fn a_denied_path_stays_denied_by_any_way_to_it() {
    let world = World::new();
    world.write("keep/private/secret.txt", World::SECRET);
    world.write("secret.env", World::SECRET);
    world.sh(&format!("{OPEN}; ln -s keep/private/secret.txt file; ln -s keep/private folder; ln -s keep parent"));
    assert_open(&world, &mut world.serve(&[]), "file", "folder");

    world.configure(r#"deny = ["keep/private/", "secret.env"]"#);
    let mut client = world.serve(&[]);
    for (file, folder) in [
        ("keep/private/secret.txt", "keep/private"),
        ("secret.env", "keep//private/"),
        ("file", "folder"),
        ("folder/secret.txt", "parent/private"),
    ] {
        assert_refused(&mut client, file, folder, "denied_path");
    }
    assert_unseen(&mut client);
    assert_eq!(client.list("keep").ok(), "[No entries in `keep`.]");

    let mixed = client.call("fs_read_many", json!({ "paths": ["file", "open/plain"] })).ok();
    assert_has(&mixed, "[denied_path: ");
    assert_has(&mixed, "harmless");
    assert_lacks(&mixed, World::SECRET);
}

#[test]
fn credentials_are_denied_even_where_the_home_folder_is_a_root() {
    let world = World::new();
    world.write(world.home.join("open/plain"), "harmless");
    for store in [".ssh/secret", ".aws/secret", ".gnupg/secret"] {
        world.write(world.home.join(store), World::SECRET);
    }
    let mut client = world.serve(&[world.home.to_str().unwrap()]);
    assert_refused(&mut client, "~/.ssh/secret", ".aws", "denied_path");
    assert_refused(&mut client, ".local/state/bulkhead/audit.log", ".local/state/bulkhead", "denied_path");
    assert_unseen(&mut client);
}

#[test]
fn an_ignore_file_that_leads_out_is_not_read() {
    let (world, mut client) = after("touch a; echo a >../ws-other/rules; ln -s ../ws-other/rules .gitignore");
    assert_eq!(client.find("a").rows(), ["a"]);
    world.sh("rm .gitignore; cp ../ws-other/rules .gitignore");
    assert_has(&client.find("a").ok(), "No match");
}

#[test]
fn root_is_held_to_the_same_boundary() {
    let Some(world) = World::as_root() else { return };
    world.sh(&format!("{OPEN}; ln -s ../ws-other out"));
    let mut client = world.serve(&[]);
    assert_refused(&mut client, "out/secret.txt", "out", "outside_workspace");
    assert_open(&world, &mut client, "open/plain", "open");
}
