//! `bulkhead profiles` shows what is enforced.

use bulkhead_protocol::TOOLS;
use bulkhead_sandbox::Profile;

use super::*;

fn profiles(world: &World, arguments: &[&str]) -> String {
    world.cli(&[&["profiles"], arguments].concat()).ok()
}

#[test]
fn the_list_has_every_tool_and_every_profile() {
    let world = World::new();
    let (list, text) = (parse(&profiles(&world, &["list", "--json"])), profiles(&world, &["list"]));
    let row = |key, name: &str| items(&list).iter().find(|row| row[key] == name).expect(name);
    for tool in TOOLS {
        assert_eq!(row("tool", tool.name)["profile"], tool.profile);
        assert_has(&text, &format!("\n{} ", tool.name));
    }
    Profile::names().for_each(|name| assert!(row("profile", name)["hash"].is_string()));
    assert_eq!(row("tool", "fs_read")["roots"], json!(["read", "list"]));
    assert_eq!((&row("tool", "fs_write")["state"], &row("tool", "fs_write")["exec"]), (&json!("off"), &json!(false)));
    assert_eq!(row("profile", "command")["exec"], true);
    assert_eq!((&row("profile", "front")["roots"], &row("profile", "front")["socket"]), (&json!([]), &json!(false)));
}

#[test]
fn the_hash_shown_is_the_one_in_the_audit_log() {
    let world = World::new();
    let mut client = world.serve_unlocked(&["--enable", "write", world.outside.to_str().unwrap()]);
    client.call("fs_write", json!({ "path": "new", "text": "x" })).ok();
    let logged = world.audit().pop().unwrap()["meta"]["profile_hash"].clone();
    let shown = parse(&profiles(&world, &["show", "fs_write", "--json", "--server", &server_id(&world)]));
    assert_eq!(shown["hash"], logged);
    assert_eq!(shown["grants"][0]["resolved"], json!([world.outside]));
    let there = Ran::of(world.bulkhead(&["profiles", "show", "fs_write"]).current_dir(&world.outside)).ok();
    assert_has(&there, logged.as_str().unwrap());
    // Here the root is another.
    assert_lacks(&profiles(&world, &["show", "fs_write"]), logged.as_str().unwrap());
}

#[test]
fn a_diff_has_only_what_differs_each_with_its_reason() {
    let world = World::new();
    let diff = profiles(&world, &["diff", "fs_read", "fs_write"]);
    assert_has(&diff, "\n+ write $roots  # ");
    assert_lacks(&diff, " read $roots");
    let same = parse(&profiles(&world, &["diff", "fs_read", "read", "--json"]));
    assert_eq!((&same["a"]["only"], &same["b"]["only"]), (&json!([]), &json!([])));
}

#[test]
fn unknown_names_are_errors() {
    let world = World::new();
    assert_has(&world.cli(&["profiles", "show", "fs_reed"]).failed(), "there is no tool or profile \"fs_reed\"");
    assert_has(&world.cli(&["profiles", "list", "--server", "0"]).failed(), "there is no server \"0\"");
}

#[test]
fn a_command_tool_shows_its_command_and_what_applies_here() {
    let world = World::new();
    let split = "execve, where a denied path lies inside a root";
    let text = profiles(&world, &["show", "process_run"]);
    assert!(text.starts_with("exec: "));
    let needs = "only with `write` and `delete` enabled (so not here)";
    for part in ["\ncommand: ", "open tcp  # ", "/etc/passwd", needs, &format!("{split} (so not here)")] {
        assert_has(&text, part);
    }
    assert_has(&profiles(&world, &["show", "process_kill"]), "open cap-kill, only with `exec.kill_any`  # ");
    assert_has(&profiles(&world, &["diff", "fs_read", "process_run"]), "\n+ command: run /usr  # ");
    let on_roots = |profile: &str| {
        let list = parse(&profiles(&world, &["list", "--json"]));
        items(&list).iter().find(|row| row["tool"] == "process_run" && row["profile"] == profile).unwrap()["roots"]
            .clone()
    };
    assert_eq!(on_roots("exec"), json!(["read", "list", "run", "connect"]));

    world.configure("enable = ['write', 'delete', 'exec']\ndeny = ['secrets']\n[exec]\nallow = ['true']");
    let text = profiles(&world, &["show", "process_run"]);
    assert_has(&text, split);
    assert_lacks(&text, "not here");
    assert!(items(&on_roots("exec")).contains(&json!("write")));
    assert_eq!(on_roots("command"), json!(["read", "list", "run"]));
    world.cli(&["call", "process_run", "argv=[\"true\"]"]).ok();
    let logged = world.audit().into_iter().rfind(|line| line["msg"] == "call").unwrap();
    let shown = parse(&profiles(&world, &["show", "process_run", "--json"]));
    assert_eq!([&shown["hash"], &shown["command"]["hash"]], [&logged["meta"]["profile_hash"]; 2]);
}
