//! `bulkhead explain` says what the call itself then does.

use super::*;

#[test]
fn it_agrees_with_the_real_call() {
    let world = World::new();
    world.configure("enable = ['write', 'delete']\ndeny = ['secrets']\nprotect = ['deploy/**']");
    let files = ["plain", "secrets/key", "deploy/run", ".git/config", ".git/hooks/pre-commit", "a/.mcp.json"];
    let links = ["out", "to-secret", "to-hook"];
    let others = ["../ws-other/secret.txt", "~/.ssh/key", "/etc/passwd"];
    let mut client = world.serve_unlocked(&[]);
    let mut codes = std::collections::BTreeSet::new();
    for (tool, key, rest) in [
        ("fs_read", "path", json!({})),
        ("fs_stat", "path", json!({})),
        ("fs_write", "path", json!({ "text": "x", "mode": "append" })),
        ("fs_edit", "path", json!({ "find": "#", "replace": "##" })),
        ("fs_copy", "dst", json!({ "src": "source", "overwrite": true })),
        ("fs_move", "src", json!({ "dst": "moved", "overwrite": true })),
        ("fs_delete", "path", json!({ "permanent": true })),
    ] {
        for path in files.iter().chain(&links).chain(&others) {
            files.iter().chain(&["source"]).for_each(|file| drop(world.write(file, "#\n")));
            world.sh(
                "ln -sf ../ws-other/secret.txt out; ln -sf secrets/key to-secret; ln -sf .git/hooks/pre-commit to-hook",
            );
            let ran = world.cli(&["explain", "--json", tool, path]);
            let explained = parse(&ran.out);
            assert_eq!(ran.code, Some((explained["allowed"] == false).into()));
            let mut arguments = rest.clone();
            arguments[key] = json!(path);
            let answer = client.call(tool, arguments);
            let code = answer.is_error().then(|| answer.text().split(':').next().unwrap().to_owned());
            assert_eq!(explained["code"], json!(code), "{tool} {path}: {}", answer.text());
            codes.insert(code.unwrap_or_default());
        }
    }
    assert_eq!(Vec::from_iter(codes), ["", "denied_path", "outside_workspace", "protected_path"]);
}

#[test]
fn it_names_the_rule() {
    let world = World::new();
    world.configure("deny = ['secrets']\nprotect = ['deploy/**']");
    let explain = |arguments: &[&str]| world.cli(&[&["explain"], arguments].concat());
    assert_has(&explain(&["fs_read", "secrets/a/b"]).out, "by the entry \"secrets\" of `deny`");
    let disabled = explain(&["fs_write", "deploy/x"]).out;
    assert!(disabled.starts_with("refused: not_enabled\n"));
    assert_has(&disabled, "`protect` list");
    assert!(explain(&["--enable", "write", "fs_write", "new\x1b[2J"]).ok().starts_with("allowed\n"));
    assert_lacks(&explain(&["fs_read", "new\x1b[2J"]).ok(), "\x1b");
    assert_has(&explain(&["wait_ms", "x"]).failed(), "takes no path");
    assert_has(&explain(&["fs_reed", "x"]).failed(), "there is no tool");
}

#[test]
fn it_knows_a_running_servers_policy_and_lock() {
    let world = World::new();
    let _client = world.serve(&["--enable", "write"]);
    let arguments = ["explain", "--server", &server_id(&world), "fs_write", "new"];
    assert!(world.cli(&arguments).out.starts_with("refused: locked\n"));
    world.cli(&["unlock"]).ok();
    assert!(world.cli(&arguments).ok().starts_with("allowed\n"));
    assert!(!world.exists("new"));
}

#[test]
fn it_agrees_with_what_a_command_can_read_and_change() {
    let world = World::new();
    world.configure("enable = ['write', 'delete', 'exec']\ndeny = ['secrets', '~/sdk/key']\n[exec]\nallow = ['sh']\nread = ['~/sdk']");
    for file in ["plain", "secrets/key", ".mcp.json", "../home/sdk/lib", "../home/sdk/key", "../home/notes"] {
        world.write(file, "text");
    }
    world.sh("git init -q; ln -s ../ws-other/secret.txt out; ln -s ../home/sdk/lib to-sdk");
    let mut client = world.serve_unlocked(&[]);
    for (path, verdict) in [
        ("plain", "allowed"),
        ("../ws/plain", "allowed"),
        (".git/config", "allowed"),
        ("/dev/null", "allowed"),
        (".mcp.json", "read-only: protected_path"),
        ("../home/sdk/lib", "read-only: outside_workspace"),
        ("to-sdk", "read-only: outside_workspace"),
        ("secrets/key", "refused: denied_path"),
        ("../home/sdk/key", "refused: outside_workspace"),
        ("../home/notes", "refused: outside_workspace"),
        ("out", "refused: outside_workspace"),
    ] {
        let explained = world.cli(&["explain", "process_run", path]).out;
        assert_eq!(explained.lines().next(), Some(verdict), "{explained}");
        let script = format!("cat {path} >/dev/null && echo was-read; true >>{path} && echo was-opened");
        let result = client.call("process_run", json!({ "cmd": script })).ok();
        let expected = [!verdict.starts_with("refused"), verdict == "allowed"];
        assert_eq!(["was-read", "was-opened"].map(|word| result.contains(word)), expected, "{path}: {result}");
    }
    world.configure("enable = ['exec']");
    assert!(world.cli(&["explain", "process_run", "plain"]).out.starts_with("read-only: not_enabled\n"));
}
