//! What `init` proposes and says, with no client installed.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use rustix::pty::{self, OpenptFlags};

use super::*;

fn workspace_info(world: &World) -> String {
    world.cli(&["call", "workspace_info"]).ok()
}

#[test]
fn it_proposes_a_working_policy_and_says_what_to_know() {
    let world = World::new();
    let tracked = ["Cargo.toml", "web/package.json", ".vscode/tasks.json", ".env.example", "node_modules/a/go.mod"];
    commit(&world, &tracked.map(|path| (path, "")));
    world.write("web/.env.local", "KEY=1");

    let said = accept(&world, &[]);
    let info = workspace_info(&world);
    assert_has(&info, "capabilities: read, write, delete, exec, background\n");
    assert_has(&info, "allowed programs: cargo, git, node, npm, npx, rustc, sh\n");
    for part in [
        r#"+enable = ["write", "delete", "exec", "background"]"#,
        r#"deny = ["web/.env.local"]"#,
        "cannot change: .vscode/tasks.json.",
        "Pushing stays your job",
        "the `input` capability, which can type into a terminal, equals your full rights",
        &format!("claude mcp add --scope local bulkhead -- {} serve\n", world.binary.display()),
        r#"{"permissions":{"deny":["Bash","#,
    ] {
        assert_has(&said, part);
    }
    assert!(said.ends_with("bulkhead unlock\n") && !said.contains('\x1b'), "{said}");
    assert_eq!(world.sh("git status --porcelain"), "?? web/.env.local\n");
    assert_has(
        &Ran::of(world.bulkhead(&["call", "workspace_info"]).current_dir(&world.outside)).ok(),
        "capabilities: read\n",
    );

    // The advice works, and is not given again.
    world.configure(config(&world) + "deny = [\"web/.env.local\"]\n");
    assert_has(&world.cli(&["call", "fs_read", "path=web/.env.local"]).failed(), "denied_path");
    let again = accept(&world, &[]);
    assert_has(&again, "Nothing to change.");
    assert_lacks(&again, ".env.local");
}

#[test]
fn the_tool_list_that_it_enables_stays_under_14_kb() {
    let world = World::new();
    accept(&world, &[]);
    let listed = world.serve(&[]).request("tools/list", json!({}))["result"].to_string();
    assert_has(&listed, "process_start");
    assert!(listed.len() < 14_000, "every request to the model carries these {} bytes", listed.len());
}

#[test]
fn the_users_settings_are_kept_and_undo_restores_the_very_bytes() {
    let world = World::new();
    let mine = "\u{feff}# Mine.\r\nenable = ['host-processes']\r\ndisable = ['delete']  # never\r\n\r\n\
        [exec]\r\nallow = ['jq']\r\n# read = ['~/sdk']\r\n";
    let dotfile = world.write(world.home.join("dotfiles/bulkhead.toml"), mine);
    world.sh("mkdir -p ~/.config/bulkhead; chmod 640 ~/dotfiles/*; ln -s ~/dotfiles/bulkhead.toml ~/.config/bulkhead/config.toml");

    accept(&world, &[]);
    assert!(config(&world).starts_with(mine));
    let info = workspace_info(&world);
    assert_has(&info, "capabilities: read, write, exec, background, host-processes\n");
    assert_has(&info, "allowed programs: jq, git, sh\n");

    // A second run adds only what the project has come to need.
    world.write("Makefile", "");
    accept(&world, &[]);
    assert_has(&workspace_info(&world), "allowed programs: jq, git, sh, make\n");

    accept(&world, &["--undo"]);
    assert_eq!(config(&world), mine);
    assert!(world.home.join(CONFIG).is_symlink());
    assert_eq!(dotfile.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_has(&accept(&world, &["--undo"]), "Nothing to change.");
}

#[test]
fn a_capability_that_is_both_enabled_and_disabled_stays_off() {
    let world = World::new();
    let mine = "enable = ['delete', 'host-processes', 'write']\ndisable = ['delete', 'host-processes']\n";
    world.configure(mine);
    accept(&world, &[]);
    assert_has(&workspace_info(&world), "capabilities: read, write, exec, background\n");
    accept(&world, &["--undo"]);
    assert_eq!(config(&world), mine);
}

#[test]
fn undo_leaves_what_the_user_added_since_and_reaches_a_running_server() {
    let world = World::new();
    accept(&world, &[]);
    let mut client = world.serve_unlocked(&[]);
    client.call("fs_write", json!({ "path": "a", "text": "" })).ok();
    world.configure(config(&world).replace(r#""sh"]"#, r#""sh", "jq"] # for the logs"#));

    accept(&world, &["--undo"]);
    assert_eq!(config(&world), format!("[workspace.{:?}]\nexec.allow = [\"jq\"] # for the logs\n", world.ws));
    client.call("fs_write", json!({ "path": "b", "text": "" })).failed("not_enabled");
}

#[test]
fn it_asks_first_and_colours_only_a_terminal() {
    let world = World::new();
    let ran = Ran::of(&mut init(&world, &[]));
    assert_has(&ran.out, "+enable");
    assert_has(&ran.failed(), "--yes");

    for (typed, accepted) in [("\n", false), ("y\n", true)] {
        assert!(!world.exists(world.home.join(".config")));
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        let terminal = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        master.write_all(typed.as_bytes()).unwrap();
        let mut command = init(&world, &[]);
        let mut child = command
            .env("TERM", "xterm")
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        drop(command);
        let mut shown = Vec::new();
        // A terminal ends with an error.
        let _ = std::io::copy(&mut master, &mut shown);
        assert_has(&String::from_utf8_lossy(&shown), "\x1b[32m  +enable");
        assert_eq!(child.wait().unwrap().success(), accepted);
    }
    assert_has(&config(&world), "background");
    accept(&world, &["--undo"]);
    assert!(!world.exists(world.home.join(".config")));
}

#[test]
fn a_linked_worktree_gets_the_common_git_folder_and_can_commit() {
    let world = World::new();
    commit(&world, &[("a", "")]);
    world.sh("git worktree add -q ../linked");
    let linked = world.dir.join("linked");
    let run = |script| Ran::of(world.bulkhead(&["run", "--", "sh", "-ec", script]).current_dir(&linked));
    Ran::of(init(&world, &["--yes"]).current_dir(&linked)).ok();

    assert_has(&config(&world), &format!("roots = [{:?}]", world.ws.join(".git")));
    run("echo new > a; git commit -qam linked").ok();
    assert_eq!(world.sh("git log -1 --format=%s linked"), "linked\n");
    run("echo x > ../ws/.git/hooks/pre-commit").failed();
    run("cat ../ws/a").failed();
}

#[test]
fn a_project_cannot_talk_init_into_more() {
    let world = World::new();
    commit(&world, &[("\x1b[2J/.env", ""), ("git", "#!/bin/sh\ntouch ran\n")]);
    world.sh("chmod +x git; cp git claude; git worktree add -q ../linked; git config core.fsmonitor 'touch ran #'");

    let said = Ran::of(init(&world, &["--yes"]).env("PATH", format!(".:{0}:{0}/../only-git", world.ws.display()))).ok();
    assert!(said.contains("[2J/.env") && !said.contains('\x1b'), "{said}");
    assert!(!world.exists("ran"));
    world.sh("git ls-files; test -e ran");

    // A download that names another's git folder as its own.
    world.write(world.outside.join(".git"), world.read(world.dir.join("linked/.git")));
    assert_has(&Ran::of(init(&world, &["--yes"]).current_dir(&world.outside)).ok(), "cannot use git here");
    assert_lacks(&config(&world), "roots");
}

#[test]
fn the_wrong_place_or_a_broken_file_changes_nothing() {
    let world = World::new();
    assert_has(&Ran::of(init(&world, &["--yes"]).current_dir(&world.home)).failed(), "is no project");
    assert_has(&Ran::of(&mut init(&world, &["--yes", "--config", "policy.toml"])).failed(), "inside the project");
    world.configure("\nenabel = []\n");
    assert_has(&Ran::of(&mut init(&world, &["--yes"])).failed(), "line 2");
    assert_eq!(config(&world), "\nenabel = []\n");
    assert_eq!(fs::read_dir(&world.ws).unwrap().count(), 0);
}

#[test]
fn each_other_client_gets_a_snippet_that_starts_the_server_from_anywhere() {
    let world = World::new();
    for (client, key) in [("cline", "mcpServers"), ("cursor", "mcpServers"), ("zed", "context_servers"), ("codex", "")]
    {
        let said = accept(&world, &["--client", client]);
        let snippet = said.split("\n\n").find(|part| part.contains("command") && part.starts_with(['{', '['])).unwrap();
        let entry = match client {
            "codex" => toml::from_str::<Value>(snippet).unwrap()["mcp_servers"]["bulkhead"].take(),
            _ => serde_json::from_str::<Value>(snippet).unwrap()[key]["bulkhead"].take(),
        };
        let mut command = world.program(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()));
        let info = Client::start(command.current_dir("/")).initialized().call("workspace_info", json!({})).ok();
        assert_has(&info, &format!("roots: {}\ncapabilities: read, write", world.ws.display()));
        assert!(!world.exists(".claude"));
    }
}

#[test]
fn a_checkout_of_another_uid_is_diagnosed_at_start() {
    let Some(world) = World::as_root() else { return };
    let diagnosis = "belongs to uid 4242";
    let flags = ["serve", "--enable", "write"];
    assert_lacks(&world.cli(&flags).err, "belongs to");

    std::os::unix::fs::chown(&world.ws, Some(4242), Some(4242)).unwrap();
    assert_has(&world.cli(&flags).err, diagnosis);
    assert_has(&world.audit_text(), diagnosis);
    assert_has(&Ran::of(world.bulkhead(&["init", "--yes"]).env("PATH", "")).failed(), diagnosis);
    // It is no obstacle to reading.
    assert_lacks(&world.cli(&["serve"]).err, diagnosis);
}

#[test]
fn undo_reads_a_receipt_of_the_first_release() {
    let world = World::new();
    let file = world.configure("[workspace.'~/app']\nenable = ['write']\n");
    let list = json!({ "file": file, "key": ["workspace", "~/app", "enable"], "items": ["write"], "inherited": [] });
    let settings = json!({ "original": "{}", "rules": [["deny", "Bash"]] });
    let receipt = json!({ "repository": world.ws, "made": [file], "lists": [list], "settings": settings,
        "registration": { "replaced": null }, "exclude_file": null });
    let name = format!("init/{}.json", bulkhead_broker::workspace_key(&world.ws));
    world.write(world.state().join(name), receipt.to_string());
    world.write(SETTINGS, r#"{ "permissions": { "deny": ["Bash"] } }"#);

    accept(&world, &["--undo"]);
    assert!(!file.exists());
    assert_eq!(world.read(SETTINGS), "{}");
}
