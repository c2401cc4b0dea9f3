//! Always Unlocked.

use rustix::pty::{self, OpenptFlags};

use super::*;

#[test]
fn it_holds_for_one_workspace_across_restarts_until_a_lock() {
    let world = World::new();
    assert_has(&world.cli(&["unlock", "--always"]).failed(), "--accept-risk");
    assert_has(&world.cli(&["unlock", "--accept-risk"]).failed(), "--always");
    put(&mut world.serve(WRITE), "file").failed("locked");

    world.cli(&["unlock", "--always", "--accept-risk"]).ok();
    assert_has(&world.cli(&["status"]).ok(), &format!("Always Unlocked is on for {}", world.ws.display()));
    for _ in 0..2 {
        put(&mut world.serve(WRITE), "file").ok();
    }
    world.write("below/file", "");
    for other in ["below", "../ws-other"] {
        put(&mut world.serve(&[other, "--enable", "write"]), "file").failed("locked");
    }
    put(&mut world.serve(&[]), "file").failed("not_enabled");

    Ran::of(world.bulkhead(&["lock"]).current_dir("/")).ok();
    put(&mut world.serve(WRITE), "file").failed("locked");
    for msg in ["always unlocked on", "always unlocked off"] {
        assert_eq!(events(&world, msg)[0]["root"], json!(world.ws));
    }
}

#[test]
fn a_running_server_takes_it_up_and_a_lock_or_a_lease_ends_it() {
    let world = World::new();
    for (command, state) in [("lock", "locked"), ("unlock", "unlocked")] {
        let mut client = world.serve(WRITE);
        world.cli(&["unlock", "--always", "--accept-risk"]).ok();
        assert_eq!(lock_state(&world, &client), "always_unlocked");
        put(&mut client, "file").ok();
        world.cli(&[command]).ok();
        assert_eq!(lock_state(&world, &client), state);
        assert_eq!(lock_state(&world, &world.serve(WRITE)), "locked");
    }
}

#[test]
fn on_a_terminal_only_the_typed_word_confirms() {
    let world = World::new();
    let client = world.serve(WRITE);
    for (typed, state) in [("\n", "locked"), ("y\n", "locked"), ("\x04", "locked"), ("always\n", "always_unlocked")] {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = pty::openpt(flags).unwrap();
        pty::unlockpt(&keyboard).unwrap();
        let terminal = pty::ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        rustix::io::write(&keyboard, typed.as_bytes()).unwrap();
        let ran = Ran::of(world.bulkhead(&["unlock", "--always"]).stdin(terminal));
        assert_has(&ran.err, &format!("connected to {} use every enabled tool", world.ws.display()));
        assert_eq!(ran.code == Some(0), state != "locked");
        assert_eq!(lock_state(&world, &client), state);
    }
}

#[test]
fn a_pipe_cannot_confirm() {
    let world = World::new();
    let typed = std::fs::File::open(world.write("typed", "always\n")).unwrap();
    assert_has(&Ran::of(world.bulkhead(&["unlock", "--always"]).stdin(typed)).failed(), "no terminal");
    assert_lacks(&world.cli(&["status"]).ok(), "Always");
}
