//! A worker that crashes, hangs or turns on the broker fails its own call, and no other.

use bulkhead_sandbox::reaper::Process;
use rustix::process::Pid;

use super::*;

fn serve(world: &World) -> Client {
    world.configure("enable = ['write']");
    Client::start(&mut test_program(world, "rogue-worker")).initialized()
}

fn misbehave(client: &mut Client, how: &str) -> Answer {
    client.call("fs_stat", json!({ "path": how }))
}

#[test]
fn each_fault_fails_that_call_alone_and_is_logged_once() {
    let world = World::new();
    let mut client = serve(&world);
    world.cli(&["unlock"]).ok();
    let bystander = client.begin("wait_ms", json!({ "ms": 60_000 }));
    let mut expected = Vec::new();
    for (how, code, says) in [
        ("crash", "io_error", "crashed"),
        ("panic", "io_error", "it panicked at "),
        ("socket", "sandbox_violation", "the system call socket, which the `stat` profile forbids"),
        ("garbage", "io_error", "broke the protocol"),
        ("oversized", "io_error", "broke the protocol"),
        ("descriptor", "io_error", "broke the protocol"),
        ("request", "io_error", "broke the protocol"),
        ("claim a lock", "io_error", "broke the protocol"),
        ("forge", "io_error", "the worker failed"),
    ] {
        let text = misbehave(&mut client, how).failed(code);
        assert_has(&text, says);
        assert!(text.len() < 2000 && !text.contains(['\n', '\x1b']) && !text.contains("contents"), "{text}");
        assert_eq!(misbehave(&mut client, "no").ok(), "behaved");
        expected.extend([format!("fs_stat {code}"), "fs_stat ok".into()]);
        eventually("both are logged", || logged_calls(&world) == expected);
    }
    assert_lacks(&world.audit_text(), "forged");
    assert!(!world.exists("made"));
    assert!(client.unread.iter().all(|message| message["id"] != bystander));
    assert_eq!(parse(&world.cli(&["status", "--json"]).ok())["servers"][0]["running_calls"], 1);

    assert_has(&misbehave(&mut client, "huge reply").failed("io_error"), "no reply");
    misbehave(&mut client, "no").ok();
}

#[test]
fn one_that_goes_on_after_its_report_is_ended() {
    let world = World::new();
    let mut client = serve(&world);
    for how in ["linger", "flood"] {
        let pid = Pid::from_raw(misbehave(&mut client, how).ok().parse().unwrap()).unwrap();
        eventually("it is gone", || Process::read(pid).is_none());
    }
    assert_eq!(logged_calls(&world), ["fs_stat ok", "fs_stat ok"]);
}

/// This waits out the real time limit.
#[test]
fn one_that_hangs_is_ended_while_others_are_served() {
    let world = World::new();
    let mut client = serve(&world);
    let hung = client.begin("fs_stat", json!({ "path": "hang" }));
    misbehave(&mut client, "no").ok();
    client.finish(hung).failed("timeout");
    eventually("only the spare is left", || client.workers("stat").len() == 1);
    assert_eq!(logged_calls(&world), ["fs_stat ok", "fs_stat timeout"]);
}
