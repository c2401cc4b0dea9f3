//! The control socket: who may use it, and how the right servers are found.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::*;

fn sockets(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "sock")).collect()
}

#[test]
fn the_socket_and_the_token_are_private_and_no_tool_reaches_them() {
    let world = World::new();
    // Longer than a socket's address can be.
    let runtime = world.dir.join("r".repeat(200));
    world.sh(&format!("mkdir -p -m 777 {}/bulkhead", runtime.display()));
    let mut command = world.bulkhead(&["serve", world.dir.to_str().unwrap(), "--enable", "write,delete"]);
    let mut client = Client::start(command.env("XDG_RUNTIME_DIR", &runtime)).initialized();
    Ran::of(world.bulkhead(&["unlock"]).env("XDG_RUNTIME_DIR", &runtime)).ok();

    let (folder, token) = (runtime.join("bulkhead"), world.state().join("control.token"));
    assert_eq!(
        [&folder, &world.state(), &token].map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o700, 0o700, 0o600]
    );
    let [socket] = &sockets(&folder)[..] else { panic!("one socket") };
    for path in [socket, &token, &world.state().join("always-unlocked/x"), &world.state().join("audit.log")] {
        get(&mut client, path.to_str().unwrap()).failed("denied_path");
        put(&mut client, path.to_str().unwrap()).failed("denied_path");
    }
    put(&mut client, "home/file").ok();
    for command in ["status", "unlock", "lock", "reload", "stop"] {
        assert!(client.request("tools/call", json!({ "name": command }))["error"].is_object());
    }
}

#[test]
fn a_wrong_token_is_refused_and_logged() {
    let world = World::new();
    let client = world.serve(WRITE);
    let path = world.state().join("control.token");
    let token = world.read(&path);
    world.write(&path, "0".repeat(token.len()));
    assert_has(&world.cli(&["unlock"]).failed(), "the control token is wrong");
    assert_eq!(events(&world, "control refused")[0]["reason"], "the control token is wrong");
    world.write(&path, &token);
    assert_eq!(lock_state(&world, &client), "locked");
    world.cli(&["unlock"]).ok();
    assert_lacks(&world.audit_text(), &token);
}

#[test]
fn another_user_is_refused_even_with_the_token() {
    if !is_root() {
        return skip("it needs root");
    }
    let world = World::new();
    let client = world.serve(WRITE);
    assert_has(&Ran::of(world.bulkhead(&["unlock"]).uid(0)).failed(), "belongs to another user");
    assert_eq!(lock_state(&world, &client), "locked");
    world.cli(&["unlock"]).ok();
}

#[test]
fn unlock_picks_servers_by_folder_or_id_and_lock_takes_all() {
    let world = World::new();
    world.sh("mkdir -p a/deep b");
    let mut clients = [".", "a", "b", "../ws-other"].map(|root| world.serve(&[root]));
    let last = server_id(&world, &clients[3]);
    for (folder, flags, expected) in [
        ("a/deep", &[][..], [true, true, false, false]),
        (".", &[], [true, true, true, false]),
        (".", &["--server", &last], [false, false, false, true]),
        ("../home", &["--all"], [true; 4]),
    ] {
        Ran::of(world.bulkhead(&["unlock"]).args(flags).current_dir(world.ws.join(folder))).ok();
        assert_eq!(clients.each_ref().map(|client| lock_state(&world, client) == "unlocked"), expected, "{folder}");
        world.cli(&["lock"]).ok();
        assert!(servers(&world).iter().all(|server| server["lock"]["state"] == "locked"));
    }
    assert_has(&Ran::of(world.bulkhead(&["unlock"]).current_dir(&world.home)).failed(), "no running server");
    assert_has(&world.cli(&["unlock", "--server", "absent"]).failed(), "there is no server absent");

    world.cli(&["stop"]).ok();
    assert_eq!(servers(&world).len(), 1);
    assert!(clients[..3].iter_mut().all(|client| client.exit_status().success()));
}

/// Many clients start a server with only HOME, PATH and a few more, and `su` or cron do the like
/// to the operator.
#[test]
fn a_server_is_found_whichever_side_lacks_the_runtime_folder() {
    let world = World::new();
    let with = |arguments: &[&str], has_it: bool| {
        let mut command = world.bulkhead(arguments);
        command.envs(has_it.then(|| ("XDG_RUNTIME_DIR", world.dir.join("run"))));
        command
    };
    for (server, operator) in [(false, true), (true, false), (true, true)] {
        let mut client = Client::start(&mut with(&["serve", "--enable", "write"], server)).initialized();
        Ran::of(&mut with(&["unlock"], operator)).ok();
        put(&mut client, "file").ok();
        assert_eq!(Ran::of(&mut with(&["lock"], operator)).ok().lines().count(), 1);
        put(&mut client, "file").failed("locked");
        drop(client);
        assert_eq!(sockets(&world.state()), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_stale_socket_is_cleared_by_the_next_command_or_server() {
    let world = World::new();
    let _living = world.serve(&[]);
    let kill_one = || {
        let mut client = world.serve(&[]);
        client.signal(Signal::KILL);
        client.exit_status();
        assert_eq!(sockets(&world.state()).len(), 2);
    };
    kill_one();
    kill_one();
    assert_eq!(servers(&world).len(), 1);
    assert_eq!(sockets(&world.state()).len(), 1);
}

#[test]
fn servers_that_start_together_agree_on_the_token() {
    let world = World::new();
    let clients: Vec<_> = (0..6).map(|_| Client::start(&mut world.bulkhead(&["serve"]))).collect();
    let _clients: Vec<_> = clients.into_iter().map(Client::initialized).collect();
    assert_eq!(world.cli(&["unlock"]).ok().lines().count(), 6);
}
