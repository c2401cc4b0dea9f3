//! However a command ends, nothing of it is left running.

use rustix::process::Signal;

use super::*;

/// Leaves a grandchild that has a session of its own and ignores what it can.
const ESCAPING: &str =
    "(setsid sh -c 'trap \"\" TERM HUP; echo $$ > pid; while :; do sleep 1; done' &); echo so far; sleep 600";

#[test]
fn what_a_command_leaves_in_the_background_does_not_delay_its_answer() {
    let world = World::new();
    let result = run(&mut serve(&world), "sleep 600 & echo $! > pid");
    assert_has(&result, "use process_start");
    assert!(!world.exists(format!("/proc/{}", world.read("pid").trim())));
}

#[test]
fn a_time_out_keeps_the_output_and_ends_everything() {
    let world = World::new();
    let mut client = serve(&world);
    works(&mut client, "true");
    let call = client.begin("process_run", json!({ "cmd": ESCAPING, "timeout_ms": 4000 }));
    let grandchild = process_in(&world, "pid");
    let failure = client.finish(call).failed("timeout");
    ["so far", "process_start"].iter().for_each(|part| assert_has(&failure, part));
    assert!(!is_alive(&grandchild));
}

#[test]
fn a_cancel_ends_everything() {
    let world = World::new();
    let mut client = serve(&world);
    let call = client.begin("process_run", json!({ "cmd": ESCAPING }));
    let grandchild = process_in(&world, "pid");
    client.cancel(call);
    eventually("the grandchild is gone", || !is_alive(&grandchild));
    works(&mut client, "true");
}

#[test]
fn nothing_is_left_when_lock_returns() {
    let world = World::new();
    let mut client = serve(&world);
    let call = client.begin("process_run", json!({ "cmd": format!("touch early; sleep 1.2; {ESCAPING}") }));
    start(&mut client, json!({ "cmd": ESCAPING.replace("pid", "other") }));
    let grandchildren = [process_in(&world, "pid"), process_in(&world, "other")];
    world.cli(&["lock"]).ok();
    assert!(!grandchildren.iter().any(is_alive));
    client.finish(call).failed("locked");
    assert_has(&last_call(&world)["meta"]["changed"].to_string(), "early");
}

#[test]
fn a_reload_that_narrows_ends_commands_and_one_that_widens_does_not() {
    let world = World::new();
    let mut client = serve(&world);
    start(&mut client, json!({ "cmd": ESCAPING }));
    let grandchild = process_in(&world, "pid");
    for (config, survives) in [("[network]\nlocal_ports = [9]", true), ("deny = [\"secrets\"]", false)] {
        world.configure(config);
        world.cli(&["reload"]).ok();
        assert_eq!(is_alive(&grandchild), survives);
    }
}

#[test]
fn killing_any_one_process_of_the_server_ends_everything() {
    for victim in ["broker", "front", "template", "supervisor"] {
        let world = World::new();
        let mut client = serve(&world);
        start(&mut client, json!({ "cmd": format!("echo $PPID > supervisor; {ESCAPING}") }));
        let grandchild = process_in(&world, "pid");
        let process = match victim {
            "broker" => client.processes()[0],
            "front" => client.role("__front").unwrap(),
            "template" => client.role("__template exec").unwrap(),
            _ => process_in(&world, "supervisor"),
        };
        process.signal(Signal::KILL).unwrap();
        eventually(&format!("the grandchild ends with the {victim}"), || !is_alive(&grandchild));
        if matches!(victim, "template" | "supervisor") {
            read_until(&mut client, "job1", "its supervisor was lost");
            works(&mut client, "true");
        }
    }
}

#[test]
fn a_runaway_is_ended_and_the_server_goes_on() {
    let world = World::new();
    let mut client = serve(&world);
    let result = run(&mut client, "mkfifo pipe; exec 3<> pipe; for n in $(seq 1200); do read line <&3 & done; wait");
    assert_has(&result, "ended for running over 1024 processes");
    assert_has(&works(&mut client, "ulimit -Hc; ulimit -Hf"), &format!("stdout:\n0\n{}\n", (64u64 << 30) / 512));
}
