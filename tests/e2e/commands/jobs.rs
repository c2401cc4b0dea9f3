//! Background jobs.

use super::*;

#[test]
fn a_job_takes_input_and_can_be_read_after_it_has_ended() {
    let world = World::new();
    let mut client = serve(&world);
    let id = start(
        &mut client,
        json!({ "cmd": "while read line; do echo got $line; done; touch made; exit 4", "stdin": "a\n" }),
    );
    read_until(&mut client, &id, "got a\n");
    assert_has(&client.call("process_jobs", json!({})).ok(), &format!("{id}: running: sh -c while"));
    assert_has(&world.cli(&["status"]).ok(), &format!("{id}: running"));
    client.call("process_write_input", json!({ "id": id, "text": "b\n", "close_after": true })).ok();
    let rest = read_until(&mut client, &id, "exit status 4");
    assert_has(&rest, "got b\n");
    assert_lacks(&rest, "got a");
    let again = client.call("process_read_output", json!({ "id": id, "offset": 0 })).ok();
    assert_eq!(again, "exit status 4\nstdout:\ngot a\ngot b\nchanged: made (new)\n");
    client.call("process_write_input", json!({ "id": id, "text": "c\n" })).failed("invalid_arguments");
    client.call("process_read_output", json!({ "id": "job99" })).failed("not_found");
    let ended = world.audit().into_iter().find(|line| line["msg"] == "job ended").unwrap();
    assert_eq!((&ended["meta"]["job"], &ended["meta"]["changed"]), (&json!(id), &json!(["made"])));
}

#[test]
fn a_repl_gets_a_real_terminal() {
    let world = World::new();
    let mut server = world.program("env");
    let mut client =
        Client::start(server.arg("--ignore-signal=INT").arg(&world.binary).arg("serve").args(ALL)).initialized();
    world.cli(&["unlock"]).ok();
    let id = start(&mut client, json!({ "argv": ["sh", "-i"], "pty": true }));
    let mut say = |text: &str, wanted: &str| {
        client.call("process_write_input", json!({ "id": id, "text": text })).ok();
        read_until(&mut client, &id, wanted)
    };
    say("test -t 0 && echo $((6 * 7)) > /dev/tty\n", "42\n");
    say("tr a-z A-Z\nrunning\n", "RUNNING\n");
    say("\x03", "^C");
    say("exit 5\n", "exit status 5");
}

#[test]
fn terminate_asks_first_and_then_insists() {
    let world = World::new();
    let mut client = serve(&world);
    for (handler, ending) in [("echo bye; exit 7", "terminated; exit status 7"), ("", "terminated; ended by signal 9")]
    {
        let id = start(
            &mut client,
            json!({ "cmd": format!("trap '{handler}' TERM; echo $$ > pid; echo up; while :; do sleep 0.1; done") }),
        );
        read_until(&mut client, &id, "up\n");
        let shell = process_in(&world, "pid");
        assert_eq!(client.call("process_terminate", json!({ "id": id })).ok(), format!("{id}: {ending}"));
        assert!(!is_alive(&shell));
    }
}

#[test]
fn a_job_that_a_lock_ended_says_so() {
    let world = World::new();
    let mut client = serve(&world);
    let id = start(&mut client, json!({ "cmd": "echo so far; sleep 600" }));
    read_until(&mut client, &id, "so far");
    world.cli(&["lock"]).ok();
    client.call("process_read_output", json!({ "id": id })).failed("locked");
    world.cli(&["unlock"]).ok();
    let read = client.call("process_read_output", json!({ "id": id, "offset": 0 })).ok();
    assert_eq!(read, "ended by a lock\nstdout:\nso far\n");
}

#[test]
fn idle_expiry_ends_jobs_and_lets_a_foreground_call_finish() {
    let world = World::new();
    let mut client = serve(&world);
    start(&mut client, json!({ "cmd": "echo $$ > job; exec sleep 600" }));
    let call = client.begin(
        "process_run",
        json!({ "cmd": "echo $$ > call; until test -e go; do sleep 0.05; done; touch finished" }),
    );
    let (job, _) = (process_in(&world, "job"), process_in(&world, "call"));
    world.cli(&["unlock", "--idle", "1s"]).ok();
    eventually("the job is ended", || !is_alive(&job));
    world.write("go", "");
    assert_has(&client.finish(call).ok(), "finished (new)");
    eventually("no privileged process is left", || client.role("__template exec").is_none());
}

#[test]
fn a_job_may_have_a_time_limit_and_their_number_has_one() {
    let world = World::new();
    let mut client = serve(&world);
    let id = start(&mut client, json!({ "cmd": "sleep 600", "timeout_ms": 50 }));
    read_until(&mut client, &id, "ended at its time limit");
    let ids: Vec<_> = (0..16).map(|_| start(&mut client, json!({ "argv": ["cat"] }))).collect();
    assert_has(&client.call("process_start", json!({ "argv": ["cat"] })).failed("busy"), "process_terminate");
    client.call("process_terminate", json!({ "id": ids[0] })).ok();
    start(&mut client, json!({ "argv": ["cat"] }));
}

#[test]
fn a_wait_over_the_limit_is_too_large() {
    let world = World::new();
    let mut client = serve(&world);
    let id = start(&mut client, json!({ "cmd": "true" }));
    client.call("process_read_output", json!({ "id": id, "wait_ms": 60_001 })).failed("too_large");
    client.call("process_read_output", json!({ "id": id, "wait_ms": 60_000 })).ok();
}
