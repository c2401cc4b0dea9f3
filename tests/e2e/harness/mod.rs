//! What every story needs: a small world of its own, and a client to talk to a server in it.

#![allow(dead_code, unused_imports, reason = "each part serves some of the stories")]

mod center;
mod claude;
mod client;
mod island;
mod node;
mod world;

use std::time::{Duration, Instant};

pub use center::Center;
pub use claude::{Claude, offline};
pub use client::{Answer, Client, is_alive};
pub use island::Island;
pub use node::Node;
pub use serde_json::{Value, json};
pub use world::{Ran, World};

/// Generous, so that a slow or emulated machine fails nothing. No test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Says that the test is skipped, past the capture of its output. In CI nothing may be.
#[track_caller]
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI skips nothing: {why}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED {test}: {why}\n").as_bytes()).unwrap();
}
