//! What `init` does to Claude Code, through the real `claude`.

use super::*;

fn registration(world: &World) -> Value {
    let stored: Value = serde_json::from_str(&world.read(world.home.join(".claude.json"))).unwrap();
    stored["projects"][world.ws.to_str().unwrap()]["mcpServers"]["bulkhead"].clone()
}

#[track_caller]
fn accept_in(world: &World, folder: &Path, flags: &[&str]) -> Option<String> {
    Some(init_with_claude(world, folder, &[flags, &["--yes"]].concat())?.ok())
}

#[test]
fn it_registers_for_this_user_alone_and_undo_takes_that_back() {
    let world = World::new();
    commit(&world, &[]);
    let mine = "{\n\t\"model\": \"sonnet\",\n\t\"permissions\": {\"deny\": [\"Bash\", \"WebFetch\"]}\n}";
    world.write(SETTINGS, mine);
    let excluded = world.read(".git/info/exclude");

    let Some(said) = accept_in(&world, &world.ws, &[]) else { return };
    assert_has(&said, "$ claude mcp add-json --scope local bulkhead");
    assert_eq!(registration(&world)["command"], json!(world.binary));
    assert_has(&world.read(SETTINGS), "\t\"model\": \"sonnet\",\n");
    assert_has(&world.read(SETTINGS), "\"Bash\",\n\t\t\t\"WebFetch\",\n\t\t\t\"PowerShell\"");
    assert_eq!(world.sh("git status --porcelain"), "", "nothing of it can be committed");
    assert_has(&accept_in(&world, &world.ws, &[]).unwrap(), "Nothing to change.");

    accept_in(&world, &world.ws, &["--undo"]);
    assert_eq!(registration(&world), Value::Null);
    assert_eq!((world.read(SETTINGS), world.read(".git/info/exclude")), (mine.into(), excluded));
}

#[test]
fn worktrees_share_the_registration_until_the_last_is_undone() {
    let world = World::new();
    commit(&world, &[]);
    world.sh("git worktree add -q ../linked");
    let linked = world.dir.join("linked");
    let Some(_) = accept_in(&world, &world.ws, &[]) else { return };
    assert_lacks(&accept_in(&world, &linked, &[]).unwrap(), "claude mcp");

    // Claude Code adds a rule of its own whenever the user says "always".
    world.write(SETTINGS, world.read(SETTINGS).replace("\"allow\": [", "\"allow\": [\"WebSearch\","));
    accept_in(&world, &world.ws, &["--undo"]);
    assert_eq!(
        serde_json::from_str::<Value>(&world.read(SETTINGS)).unwrap(),
        json!({ "permissions": { "allow": ["WebSearch"] } })
    );
    assert_eq!(registration(&world)["args"], json!(["serve"]));

    accept_in(&world, &linked, &["--undo"]);
    assert_eq!(registration(&world), Value::Null);
    assert!(!world.exists(linked.join(".claude")) && !world.exists(world.home.join(CONFIG)));
}

#[test]
fn an_older_registration_keeps_its_flags_and_comes_back() {
    let world = World::new();
    let old =
        json!({ "type": "stdio", "command": "/old/bulkhead", "args": ["serve", "--log", "info"], "env": { "A": "b" } });
    let stored = json!({ "projects": { world.ws.to_str().unwrap(): { "mcpServers": { "bulkhead": old } } } });
    world.write(world.home.join(".claude.json"), stored.to_string());

    let Some(_) = accept_in(&world, &world.ws, &[]) else { return };
    let mut moved = old.clone();
    moved["command"] = json!(world.binary);
    assert_eq!(registration(&world), moved);
    accept_in(&world, &world.ws, &["--undo"]);
    assert_eq!(registration(&world), old);
}

#[test]
fn settings_that_are_broken_or_shared_are_left_alone() {
    let world = World::new();
    world.write(SETTINGS, "{\n// mine\n}");
    let Some(ran) = init_with_claude(&world, &world.ws, &["--yes"]) else { return };
    assert_has(&ran.failed(), "line 2");
    assert!(!world.exists(world.home.join(CONFIG)));

    commit(&world, &[(SETTINGS, "{}")]);
    assert_has(&accept_in(&world, &world.ws, &[]).unwrap(), "git tracks it");
    assert_eq!(world.read(SETTINGS), "{}");

    world.sh("git rm -rq .claude; ln -s ../ws-other .claude");
    assert_has(&accept_in(&world, &world.ws, &[]).unwrap(), "reached by a symlink");
    assert!(!world.exists(SETTINGS));
}

#[test]
fn a_project_in_a_system_folder_is_named_and_so_is_another_configuration_file() {
    let Some(mut world) = World::as_root() else { return };
    let project = tempfile::tempdir_in("/var/lib").unwrap();
    world.ws = project.path().into();
    let Some(_) = accept_in(&world, &world.ws, &[]) else { return };
    let file = world.home.join("other.toml");
    accept_in(&world, &world.ws, &["--config", file.to_str().unwrap()]);

    assert_eq!(registration(&world)["args"], json!(["serve", ".", "--config", file]));
    let mut client = world.serve_unlocked(&[".", "--config", file.to_str().unwrap()]);
    client.call("fs_write", json!({ "path": "a", "text": "" })).ok();
}
