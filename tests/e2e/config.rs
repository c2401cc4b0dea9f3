//! The configuration: its layers, its errors, and the choice of the root.

use std::process::Command;

use crate::harness::*;
use crate::steering::*;

/// The effective policy of a server that `command` starts.
fn policy(world: &World, command: &mut Command) -> Value {
    status(world, &Client::start(command).initialized())["policy"].take()
}

fn roots(world: &World, command: &mut Command) -> Value {
    policy(world, command)["roots"].as_array().unwrap().iter().map(|root| root["path"].clone()).collect()
}

#[test]
fn by_default_only_reading_is_on_and_the_workspace_has_no_say() {
    let world = World::new();
    for name in ["bulkhead.toml", "config.toml", ".config/bulkhead/config.toml", "bulkhead/config.toml"] {
        world.write(name, "enable = ['write']");
    }
    let policy = policy(&world, world.bulkhead(&["serve"]).env("XDG_CONFIG_HOME", "."));
    assert_eq!(json!([policy["capabilities"], policy["exec"]["allow"]]), json!([["read"], []]));
    assert_has(&world.cli(&["serve", "--config", "config.toml"]).failed(), "inside a root");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let world = World::new();
    world.configure("enable = ['write']\nexec.allow = ['file']");
    let other = world.write(world.home.join("other.toml"), "enable = ['background']");
    let other = other.to_str().unwrap();
    let variables = [("BULKHEAD_ENABLE", "delete, exec"), ("BULKHEAD_ALLOW_EXEC", "variable")];
    for (variables, flags, expected) in [
        (&[][..], &[][..], json!([["read", "write"], ["file"]])),
        (&variables, &[], json!([["read", "delete", "exec"], ["variable"]])),
        (&variables, &["--enable", "exec", "--allow-exec", "a,b"], json!([["read", "exec"], ["a", "b"]])),
        (&variables, &["--enable", "", "--allow-exec", ""], json!([["read"], []])),
        (&[("BULKHEAD_CONFIG", other)], &[], json!([["read", "background"], []])),
        (&[("BULKHEAD_CONFIG", "/absent")], &["--config", other], json!([["read", "background"], []])),
        (&[], &["--config", "~/other.toml"], json!([["read", "background"], []])),
        (&[("XDG_CONFIG_HOME", "/absent")], &[], json!([["read"], []])),
    ] {
        let policy = policy(&world, world.bulkhead(&["serve"]).envs(variables.iter().copied()).args(flags));
        assert_eq!(json!([policy["capabilities"], policy["exec"]["allow"]]), expected, "{variables:?} {flags:?}");
    }
}

#[test]
fn a_workspace_table_replaces_grants_and_adds_restrictions() {
    let world = World::new();
    world.sh("mkdir -p ~/lib ~/app ~/app-2; ln -s app ~/link");
    world.configure(
        "enable = ['write']\ndeny = ['a']\nprotect = ['p']
         [workspace.'~/link/']\nenable = ['delete']\ndisable = ['read']\ndeny = ['b']\nprotect = ['q']\nroots = ['~/lib']",
    );
    let of = |root: &str| {
        let policy = policy(&world, &mut world.bulkhead(&["serve", root]));
        json!([policy["capabilities"], policy["deny"], policy["protect"], policy["roots"][1]["path"]])
    };
    assert_eq!(of("~/app"), json!([["delete"], ["a", "b"], ["p", "q"], world.home.join("lib")]));
    assert_eq!(of("~/app-2"), json!([["read", "write"], ["a"], ["p"], null]));
}

#[test]
fn what_a_project_denies_stays_denied_from_below_above_and_beside() {
    let world = World::new();
    let [secret, plain] = ["key", "plain"].map(|name| world.write(format!("app/server/{name}"), "x"));
    world.sh("mkdir lib");
    let (app, lib) = (world.ws.join("app"), world.ws.join("lib"));
    world.configure(format!("[workspace.{app:?}]\ndeny = ['server/key']\n[workspace.{lib:?}]\nroots = [{app:?}]"));
    for roots in [&["app"][..], &["app/server"], &["."], &["../ws-other", "app"], &["lib"]] {
        let mut client = world.serve(roots);
        get(&mut client, secret.to_str().unwrap()).failed("denied_path");
        get(&mut client, plain.to_str().unwrap()).ok();
    }
}

#[test]
fn a_projects_globs_start_at_its_folder_from_below_above_and_beside() {
    let world = World::new();
    world.sh("mkdir -p app/server/server lib");
    let app = world.ws.join("app");
    world.configure(format!(
        "enable = ['write', 'delete']\n[workspace.{app:?}]\nprotect = ['server/*.yml']\nunprotect = ['server/.envrc']"
    ));
    for roots in [&["app"][..], &["app/server"], &["."], &["lib", "app"]] {
        let mut client = world.serve_unlocked(roots);
        let mut put = |name: &str| put(&mut client, app.join("server").join(name).to_str().unwrap());
        put("deploy.yml").failed("protected_path");
        put("plain").ok();
        put(".envrc").ok();
        put("server/.envrc").failed("protected_path");
    }
    let mut client = world.serve_unlocked(&[]);
    client.call("fs_move", json!({ "src": "app", "dst": "moved" })).failed("protected_path");
    client.call("fs_move", json!({ "src": "lib", "dst": "moved" })).ok();
}

#[test]
fn a_mistake_stops_the_server_and_names_its_line() {
    let world = World::new();
    for (line, says) in [
        ("enabel = []", "`enabel`"),
        ("exec.alow = []", "`alow`"),
        ("workspace.'/a'.audit.keep = 1", "`keep`"),
        ("enable = ['wirte']", "`write`"),
        ("enable = 'write'", "sequence"),
        ("enable = [write]", "quote"),
        ("enable\u{a0}= []", "U+00A0"),
        ("enable = [“write”]", "U+201C"),
        ("deny = ['*.pem']", "not a glob"),
        ("deny = ['$HOME/x']", "`~/`"),
        ("deny = ['secrets ']", "space"),
        ("protect = ['/etc/x']", "starts at each root"),
        ("protect = ['a[']", "glob"),
        ("exec.read = ['sdk']", "must start with"),
        ("[workspace.app]", "must start with"),
        ("audit.keep_days = -1", "-1"),
    ] {
        let path = world.configure(format!("# mine\n\n{line}\n"));
        let error = world.cli(&["serve"]).failed();
        [path.to_str().unwrap(), "line 3", says].iter().for_each(|part| assert_has(&error, part));
    }
    world.configure(b"deny = ['caf\xe9']");
    assert_has(&world.cli(&["serve"]).failed(), "UTF-8");
    world.sh("ln -sf gone ~/.config/bulkhead/config.toml");
    assert_has(&world.cli(&["serve"]).failed(), "config.toml");
    assert_has(&world.cli(&["serve", "--config", "/absent.toml"]).failed(), "does not exist");
    assert_has(&world.cli(&["serve", "--enable", "wirte"]).failed(), "`write`");
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let world = World::new();
    let text = "# mine\r\ndeny = ['café']  \r\n\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        world.configure(bytes);
        assert_eq!(policy(&world, &mut world.bulkhead(&["serve"]))["deny"], json!(["café"]));
    }
}

#[test]
fn the_root_is_the_working_directory_unless_that_is_too_wide() {
    let world = World::new();
    let from = |folder: &std::path::Path| roots(&world, world.bulkhead(&["serve"]).current_dir(folder));
    assert_eq!(from(&world.ws), json!([world.ws]));
    for folder in [&world.home, &world.dir, &"/".into(), &"/etc".into(), &"/proc/sys".into()] {
        assert_eq!(from(folder), json!([]), "{folder:?}");
    }
    let mut client = Client::start(world.bulkhead(&["serve"]).current_dir(&world.home)).initialized();
    assert_has(&get(&mut client, "x").failed("outside_workspace"), "`bulkhead serve ROOT`");
    let named = roots(&world, &mut world.bulkhead(&["serve", "~", "../ws-other/", ".", "../ws"]));
    assert_eq!(named, json!([world.home, world.outside, world.ws]));
}

#[test]
fn a_root_that_cannot_be_one_is_refused() {
    let world = World::new();
    world.sh("mkdir -p ~/.ssh ~/.local/state/bulkhead/x; touch file; ln -s ~/.ssh link");
    for (root, says) in [
        ("absent", "No such file"),
        ("file", "not a folder"),
        ("/etc", "is denied"),
        ("/proc/sys", "is denied"),
        ("link", "is denied"),
        ("~/.local/state/bulkhead/x", "is denied"),
    ] {
        assert_has(&world.cli(&["serve", root]).failed(), says);
    }
    world.cli(&["serve", "."]).ok();
}

#[test]
fn files_that_the_users_git_includes_are_protected_present_or_not() {
    let world = World::new();
    world.write("present.inc", "[includeIf \"onbranch:x\"]\npath = nested.inc\n");
    world.write("work.inc", "[include]\npath = deeper.inc\n");
    let includes = "[include]\npath = ../ws/present.inc\npath = ../ws/absent.inc
                    [includeIf \"gitdir:~/work/\"]\npath = ~/../ws/work.inc\n";
    world.write(world.home.join(".gitconfig"), includes);
    let mut client = world.serve_unlocked(&["--enable", "write"]);
    for name in ["present", "absent", "work", "nested", "deeper"] {
        put(&mut client, &format!("{name}.inc")).failed("protected_path");
    }
    put(&mut client, "other.inc").ok();
}
