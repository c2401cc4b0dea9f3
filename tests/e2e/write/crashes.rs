//! A worker that is killed at any point leaves each file wholly old or wholly new.

use std::time::Instant;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;

use super::*;
use crate::harness::{eventually, is_alive};

#[test]
fn five_hundred_writes_are_killed_at_random_points() {
    let (world, mut client) = after("");
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let padding = "0123456789abcdef".repeat(2048);
    let begun = Instant::now();
    client.put("file", &format!("<start>{padding}")).ok();
    // How long after a call's start the kill may come. It follows this machine's speed, so that
    // about half of the calls are cut short.
    let mut span = begun.elapsed();
    let (mut old_kept, mut new_landed) = (0, 0);
    for round in 0..500 {
        let old = world.read("file");
        let (mark, next) = (&old[..=old.find('>').unwrap()], format!("<{round}>"));
        let fresh = format!("{next}{padding}");
        let (tool, arguments, new) = match round % 4 {
            0 => ("fs_write", json!({ "path": "file", "text": fresh, "mode": "overwrite" }), fresh),
            1 => ("fs_write", json!({ "path": "file", "text": padding, "mode": "append" }), format!("{old}{padding}")),
            2 => ("fs_edit", json!({ "path": "file", "find": mark, "replace": next }), old.replace(mark, &next)),
            _ => ("fs_write", json!({ "path": "new", "text": fresh }), fresh),
        };
        let mut workers = Vec::new();
        eventually("a spare waits", || {
            workers = client.workers("write").into_iter().filter(is_alive).collect();
            !workers.is_empty()
        });
        let call = client.begin(tool, arguments);
        std::thread::sleep(span.mul_f64(random.random()));
        workers.iter().for_each(|worker| _ = worker.signal(Signal::KILL));
        let succeeded = !client.finish(call).is_error();
        eventually("the worker is gone", || !workers.iter().any(is_alive));
        span = span.mul_f64(if succeeded { 0.9 } else { 1.1 });

        let created = fs::read_to_string(world.ws.join("new")).ok();
        let _ = fs::remove_file(world.ws.join("new"));
        let now = created.unwrap_or_else(|| world.read("file"));
        assert!(now == new || (now == old && !succeeded), "round {round} left {} bytes", now.len());
        *(if now == new { &mut new_landed } else { &mut old_kept }) += 1;
        assert_eq!(names(&world.ws), ["file"], "round {round}");
    }
    assert!(old_kept > 50 && new_landed > 50, "{old_kept} stayed old and {new_landed} became new");
    client.put("file", "").ok();
    assert_eq!(world.sh("find ~/.cache/bulkhead/staging -type f"), "");
}
