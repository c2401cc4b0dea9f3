//! A folder and a symlink change places, as fast as they can, while calls go through that name.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::*;

/// Stops the swapping even when an assertion fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// `target` holds `secret.txt`, and gets a file whose very name is a secret.
fn race(world: &World, target: &str, refusal: &str) {
    world
        .sh(&format!("mkdir d; echo the harmless twin >d/secret.txt; touch {target}/hidden-name; ln -s {target} link"));
    let mut client = world.serve(&[]);
    let mut round = vec![("fs_read", json!({ "path": "d/secret.txt" })); 20];
    round.extend([
        ("fs_read_many", json!({ "paths": vec!["d/secret.txt"; 50] })),
        ("fs_search", json!({ "query": "the" })),
        ("fs_search", json!({ "query": "the", "path": "d" })),
        ("fs_find", json!({ "pattern": "*" })),
        ("fs_list", json!({ "path": ".", "recursive": true })),
        ("fs_list", json!({ "path": "d" })),
    ]);
    let stopped = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&stopped);
        scope.spawn(|| {
            while !stopped.load(Ordering::Relaxed) {
                renameat_with(CWD, world.ws.join("d"), CWD, world.ws.join("link"), RenameFlags::EXCHANGE).unwrap();
            }
        });
        let (start, mut rounds, mut served, mut refused) = (Instant::now(), 0, 0, 0);
        // The race is real only if both sides win often.
        while rounds < 50 || served < 100 || refused < 100 {
            assert!(rounds < 50 || start.elapsed() < PATIENCE * 3, "{served} served and {refused} refused");
            let ids: Vec<_> = round.iter().map(|(tool, arguments)| client.begin(tool, arguments.clone())).collect();
            for text in ids.into_iter().map(|id| client.finish(id).text()) {
                for never in [World::SECRET, "hidden-name", "sandbox_violation", "panicked"] {
                    assert_lacks(&text, never);
                }
                served += text.matches("harmless").count();
                refused += text.matches(refusal).count();
            }
            rounds += 1;
        }
    });
}

#[test]
fn a_folder_swapped_with_a_symlink_out_never_leaks() {
    race(&World::new(), "../ws-other", "outside_workspace");
}

/// Landlock lets the worker read this target, so the resolver stands alone.
#[test]
fn a_folder_swapped_with_a_symlink_to_a_denied_one_never_leaks() {
    let world = World::new();
    world.write("private/secret.txt", World::SECRET);
    world.configure(r#"deny = ["private"]"#);
    race(&world, "private", "denied_path");
}
