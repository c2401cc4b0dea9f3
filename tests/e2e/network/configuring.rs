//! Where the list of hosts comes from.

use super::*;
use crate::proof::ceiling::under;

const INFO: [&str; 4] = ["call", "--enable", "exec", "workspace_info"];

#[track_caller]
fn assert_hosts(ran: Ran, hosts: &str) {
    assert_has(&ran.ok(), &format!("allowed hosts: {hosts}\n"));
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_workspace_table_and_the_file() {
    let world = World::new();
    assert_hosts(world.cli(&INFO), "none");
    world.configure("network.allow = ['file.example.com']");
    assert_hosts(world.cli(&INFO), "file.example.com");
    world.configure(format!(
        "network.allow = ['file.example.com']\nworkspace.{:?}.network.allow = ['own.example.com']",
        world.ws
    ));
    assert_hosts(world.cli(&INFO), "own.example.com");
    let mut command = world.bulkhead(&INFO);
    assert_hosts(Ran::of(command.env("BULKHEAD_ALLOW_HOST", "variable.example.com")), "variable.example.com");
    assert_hosts(Ran::of(command.args(["--allow-host", "flag.example.com"])), "flag.example.com");

    assert_has(&world.cli(&["call", "--allow-host", "*", "workspace_info"]).failed(), "--allow-host: \"*\" cannot be");
    world.configure("[network]\nallow = [\n'https://example.com/']");
    let error = world.cli(&INFO).failed();
    ["line ", "without a scheme"].iter().for_each(|part| assert_has(&error, part));
}

#[test]
fn the_ceiling_bounds_the_hosts() {
    let Some(world) = World::as_root() else { return };
    let wanted = [&INFO[..], &["--allow-host", "a.example.org,a.example.org:22,*.org,example.com"]].concat();
    assert_hosts(under(&world, "network.allow = ['*.example.org']", "", &wanted), "a.example.org");
    assert_hosts(under(&world, "network.allow = []", "", &wanted), "none");
    assert_hosts(under(&world, "network.allow = ['example.com']", "", &INFO), "none");
}

#[test]
fn init_proposes_the_hosts_that_lock_files_fetch_from() {
    let world = World::new();
    let init = |flags: &[&str]| Ran::of(world.bulkhead(&["init", "--yes"]).args(flags).env("PATH", "")).ok();
    world.write("Cargo.lock", "[[package]]\nsource = \"registry+https://index.example.com/crates\"\n");
    assert_has(&init(&[]), "The lock files name no host");
    assert_hosts(world.cli(&INFO), "none");

    let npm = json!({ "a": { "resolved": "https://me:hunter2@npm.example.com/a.tgz", "funding": { "url": "https://sponsor.example.com" } },
        "b": { "resolved": "http://10.9.9.9/b.tgz" }, "c": { "resolved": "http://localhost:4873/c.tgz" } });
    let php = json!({ "packages": [{ "dist": { "url": "https://php.example.com/a.zip" }, "funding": [{ "url": "https://sponsor.example.com" }] }] });
    for (file, text) in [
        ("web/package-lock.json", format!("\u{feff}{npm}")),
        ("composer.lock", php.to_string()),
        ("Cargo.lock", "source = \"sparse+https://rust.example.com:8443/\"\nsource = \"git+https://git.example.com/a#1\"".into()),
        ("uv.lock", "source = { registry = \"https://py.example.com/simple\" }\r\nsdist = { url = \"https://files.example.com/a\" }".into()),
        ("Gemfile.lock", "GEM\r\n  remote: https://gems.example.com\r\n".into()),
    ] {
        world.write(file, text);
    }
    world.sh("mkfifo yarn.lock");
    assert_lacks(&init(&[]), "hunter2");
    let hosts = ["files", "gems", "git", "npm", "php", "py"].map(|name| format!("{name}.example.com, ")).concat();
    assert_hosts(world.cli(&INFO), &format!("{hosts}rust.example.com:8443"));
    init(&["--undo"]);
    assert_hosts(world.cli(&INFO), "none");
}
