//! When a server is unlocked, and what becomes of its work when that ends.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::Signal;

use super::*;

/// The idle expiry and the hard limit.
fn expiries(world: &World, client: &Client) -> [Timestamp; 2] {
    let lock = &status(world, client)["lock"];
    ["idle_expiry", "hard_limit"].map(|key| lock[key].as_str().unwrap().parse().unwrap())
}

fn lock_reasons(world: &World) -> Value {
    events(world, "locked").iter().map(|event| event["reason"].clone()).collect()
}

#[test]
fn a_server_starts_locked_and_its_error_gives_the_command() {
    let world = World::new();
    world.write("file", "old");
    let mut client = world.serve(WRITE);
    assert!(client.tools().contains(&"fs_write".into()) && !client.tools().contains(&"fs_delete".into()));
    assert_eq!(get(&mut client, "file").ok(), "old");
    assert_has(&client.call("workspace_info", json!({})).ok(), "lock: locked");
    let refusal = put(&mut client, "file").failed("locked");
    assert_eq!(world.read("file"), "old");

    let command: Vec<_> = refusal.split('`').nth(1).unwrap().split(' ').collect();
    assert_eq!(command[0], "bulkhead");
    Ran::of(world.bulkhead(&command[1..]).current_dir("/")).ok();
    put(&mut client, "file").ok();
    assert_has(&client.call("workspace_info", json!({})).ok(), "lock: unlocked");
    client.call("fs_delete", json!({ "path": "file" })).failed("not_enabled");

    drop(client);
    put(&mut world.serve(WRITE), "file").failed("locked");
}

#[test]
fn only_a_successful_change_renews_and_the_hard_limit_never_moves() {
    let world = World::new();
    world.write("file", "old");
    let mut client = world.serve_unlocked(WRITE);
    let first = expiries(&world, &client);
    let minutes = first.map(|at| (at.duration_since(Timestamp::now()).as_secs_f64() / 60.0).round());
    assert_eq!(minutes, [30.0, 240.0]);
    // A renewal after this pause moves an expiry by far more than the error in reading it.
    std::thread::sleep(Duration::from_secs(2));
    let moved = |client: &Client| {
        let now = expiries(&world, client);
        [0, 1].map(|index| now[index].duration_since(first[index]).as_secs().abs() >= 1)
    };

    get(&mut client, "file").ok();
    client.call("workspace_info", json!({})).ok();
    client.call("wait_ms", json!({ "ms": 0 })).ok();
    client.request("ping", json!({}));
    client.tools();
    client.call("fs_write", json!({ "path": "file", "text": "" })).failed("exists");
    client.call("fs_write", json!({})).failed("invalid_arguments");
    put(&mut client, ".envrc").failed("protected_path");
    client.call("fs_edit", json!({ "path": "file", "find": "old", "replace": "new", "dry_run": true })).ok();
    world.cli(&["reload"]).ok();
    assert_eq!(moved(&client), [false, false]);
    put(&mut client, "file").ok();
    assert_eq!(moved(&client), [true, false]);
}

#[test]
fn idle_expiry_lets_a_running_call_finish_and_that_renews_nothing() {
    let world = World::new();
    let mut client = world.serve_unlocked(WRITE);
    let (id, folder) = begin_held_write(&world, &mut client);
    world.cli(&["unlock", "--idle", "100ms"]).ok();
    eventually("it locks by itself", || lock_reasons(&world) == json!(["idle"]));
    put(&mut client, "other").failed("locked");
    drop(folder);
    client.finish(id).ok();
    assert_eq!(world.read("held/file"), "new");
    put(&mut client, "other").failed("locked");
}

#[test]
fn a_lock_or_the_hard_limit_ends_work_in_flight_and_spares_reads() {
    for (command, reason) in [
        (&["lock"][..], "operator"),
        (&["unlock", "--for", "100ms"], "hard limit"),
        (&["unlock", "--idle", "1ms", "--for", "2s"], "idle"),
    ] {
        let world = World::new();
        let mut client = world.serve_unlocked(WRITE);
        let reading = client.begin("fs_watch_once", json!({ "path": "later", "timeout_ms": 60_000 }));
        let (id, folder) = begin_held_write(&world, &mut client);
        eventually("it has a worker", || !client.workers("write").is_empty());
        let workers = client.workers("write");
        world.cli(command).ok();
        client.finish(id).failed("locked");
        assert!(!workers.iter().any(is_alive) && client.role("__template write").is_none());
        drop(folder);
        assert_eq!(world.read("held/file"), "old");
        eventually("the lock is logged", || lock_reasons(&world) == json!([reason]));
        assert!(client.unread.iter().all(|message| message["id"] != reading));
        assert_eq!(status(&world, &client)["running_calls"], 1);
    }
}

#[test]
fn once_lock_has_returned_nothing_more_is_changed() {
    let world = World::new();
    let mut client = world.serve(WRITE);
    for round in 0..3 {
        world.cli(&["unlock"]).ok();
        let count = || fs::read_dir(world.ws.join(round.to_string())).map_or(0, Iterator::count);
        let write = |index| client.begin("fs_write", json!({ "path": format!("{round}/{index}"), "text": "x" }));
        let ids: Vec<_> = (0..300).map(write).collect();
        eventually("some are written", || count() > 0);
        world.cli(&["lock"]).ok();
        let at_the_lock = count();
        let answers: Vec<_> = ids.into_iter().map(|id| client.finish(id)).collect();
        answers.iter().filter(|answer| answer.is_error()).for_each(|answer| drop(answer.failed("locked")));
        assert_eq!(count(), at_the_lock);
    }
}

#[test]
fn a_queued_change_does_not_wait_out_a_lock_for_the_next_lease() {
    let world = World::new();
    let mut client = world.serve_unlocked(WRITE);
    let slow: Vec<_> = (0..64).map(|_| client.begin("wait_ms", json!({ "ms": 60_000 }))).collect();
    eventually("every worker is taken", || status(&world, &client)["running_calls"] == 64);
    let queued = client.begin("fs_make_dir", json!({ "path": "queued" }));
    // The broker answers this one itself, after it has queued the other.
    client.call("fs_delete", json!({ "path": "x" })).failed("not_enabled");
    world.cli(&["lock"]).ok();
    world.cli(&["unlock"]).ok();
    client.cancel(slow[0]);
    client.finish(queued).failed("locked");
    client.call("fs_make_dir", json!({ "path": "later" })).ok();
    assert!(!world.exists("queued"));
}

/// Ctrl-Z in the client's terminal reaches its server too, but not the workers' sessions.
#[test]
fn the_lock_works_while_the_client_is_suspended() {
    let world = World::new();
    let mut command = world.bulkhead(&["serve", "--enable", "write"]);
    let mut client = Client::start(std::os::unix::process::CommandExt::process_group(&mut command, 0)).initialized();
    world.cli(&["unlock"]).ok();
    let (id, _folder) = begin_held_write(&world, &mut client);
    client.signal(Signal::TSTP);
    world.cli(&["lock"]).ok();
    client.finish(id).failed("locked");
}

/// A test cannot suspend the machine or set its clock, so it asks the kernel which clock counts.
#[test]
fn the_lease_runs_on_the_clock_that_counts_suspend_and_cannot_be_set() {
    const CLOCK_BOOTTIME: &str = "clockid: 7\n";
    let world = World::new();
    let client = world.serve_unlocked(WRITE);
    eventually("a timer of the broker's has 30 minutes to run", || {
        let fds = fs::read_dir(format!("/proc/{}/fdinfo", client.broker())).unwrap();
        let mut described = fds.filter_map(|fd| fs::read_to_string(fd.ok()?.path()).ok());
        described.any(|fd| fd.contains(CLOCK_BOOTTIME) && fd.contains("it_value: (17"))
    });
}

#[test]
fn times_are_shown_in_the_local_zone_and_stored_as_utc() {
    let world = World::new();
    let client = Client::start(world.bulkhead(&["serve"]).env("TZ", "NPT-5:45")).initialized();
    let shown = Ran::of(world.bulkhead(&["unlock", "--for", "1h"]).env("TZ", "NPT-5:45")).ok();
    let [_, hard] = expiries(&world, &client);
    let local = |slack: i64| (hard + jiff::SignedDuration::from_secs(345 * 60 + slack)).strftime("%H:%M:%S NPT");
    assert!((-2..=2).any(|slack| shown.contains(&local(slack).to_string())), "{shown} is not {hard}");
    let line = log_lines(&world).pop().unwrap();
    for stored in [&line["timestamp"], &line["meta"]["lock"]["hard_limit"]] {
        assert!(stored.as_str().unwrap().ends_with('Z'), "{line}");
    }
}

#[test]
fn a_time_that_is_no_lease_is_refused() {
    let world = World::new();
    let client = world.serve(WRITE);
    for (flag, says) in
        [("--for=8h1s", "at most 8h"), ("--idle=0s", "more than zero"), ("--for=-1h", "zero"), ("--idle=30", "30m")]
    {
        assert_has(&world.cli(&["unlock", flag]).failed(), says);
    }
    assert_eq!(lock_state(&world, &client), "locked");
    assert_has(&world.cli(&["unlock", "--for=8h"]).ok(), "(in 8h)");
}
