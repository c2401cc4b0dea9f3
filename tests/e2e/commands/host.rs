//! `process_list` and `process_kill`, on processes that the test starts.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use super::*;

/// It ends by itself when the test lets go of its input.
fn waiting(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).spawn().unwrap()
}

#[test]
fn the_users_process_is_listed_and_signalled() {
    let world = World::new();
    let name = format!("{}\nforged", world.dir.display());
    let mut child = waiting(world.program("cat").arg0(&name));
    let mut client = world.serve_unlocked(&["--enable", "host-processes"]);
    let listed = client.call("process_list", json!({ "filter": name })).ok();
    assert!(listed.lines().count() == 2 && listed.contains(&format!("\n{} ", child.id())), "{listed}");
    client.call("process_kill", json!({ "pid": child.id(), "signal": "NONE" })).failed("invalid_arguments");
    client.call("process_kill", json!({ "pid": child.id(), "signal": "usr1" })).ok();
    assert_eq!(child.wait().unwrap().signal(), Some(10));
    assert_eq!(last_call(&world)["meta"]["pid"], child.id());
    client.call("process_kill", json!({ "pid": i32::MAX })).failed("not_found");
}

#[test]
fn bulkheads_own_processes_are_refused() {
    let world = World::new();
    let (mut client, other) = (world.serve_unlocked(&["--enable", "host-processes"]), world.serve(&[]));
    let own = [
        client.processes()[0],
        client.role("__front").unwrap(),
        other.processes()[0],
        other.role("__template read").unwrap(),
    ];
    for process in own {
        assert_has(
            &client.call("process_kill", json!({ "pid": process.pid.as_raw_pid() })).failed("program_not_allowed"),
            "own",
        );
    }
    assert!(own.iter().all(is_alive));
}

#[test]
fn another_users_process_needs_kill_any() {
    let Some(world) = World::as_root() else { return };
    let mut child = waiting(&mut World::new().program("cat"));
    let mut client = world.serve_unlocked(&["--enable", "host-processes"]);
    assert_has(&client.call("process_kill", json!({ "pid": child.id() })).failed("program_not_allowed"), "kill_any");
    world.configure("[exec]\nkill_any = true");
    world.cli(&["reload"]).ok();
    client.call("process_kill", json!({ "pid": child.id() })).ok();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.role("__template kill").unwrap().pid));
    assert_has(&status.unwrap(), "CapPrm:\t0000000000000020\n");
}
