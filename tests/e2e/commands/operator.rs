//! `bulkhead run`.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{self, OpenptFlags};

use super::*;

fn shell(world: &World, script: &str) -> std::process::Command {
    world.bulkhead(&[&["run"], &ALL[..], &["--", "sh", "-c", script]].concat())
}

#[test]
fn it_has_the_operators_streams_and_the_commands_exit_status() {
    let world = World::new();
    let ran = Ran::of(
        shell(&world, "cat; echo x > made; touch .envrc; exit 3")
            .stdin(File::open(world.write("in", "given")).unwrap()),
    );
    assert_eq!((ran.code, ran.out.as_str(), world.read("made").as_str()), (Some(3), "given", "x\n"));
    assert_has(&ran.err, "bulkhead: refused by the sandbox:\n- write .envrc");
    assert_eq!(Ran::of(&mut shell(&world, "kill $$")).code, Some(143));
    let refused = world.cli(&["run", "--", "true"]);
    assert_eq!(refused.code, Some(126));
    assert_has(&refused.err, "not_enabled");
}

#[test]
fn at_a_terminal_the_command_gets_one_of_its_own() {
    let world = World::new();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut master = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&master).unwrap();
    let terminal = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    let mut command = shell(&world, "tty > name; read line; echo got $line");
    let mut child = command.stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap();
    drop(command);
    eventually("it runs", || world.exists("name"));
    master.write_all(b"typed\r").unwrap();
    let mut screen = Vec::new();
    // A terminal ends with an error.
    let _ = master.read_to_end(&mut screen);
    assert!(child.wait().unwrap().success());
    assert_eq!(String::from_utf8_lossy(&screen), "typed\r\ngot typed\r\n");
    assert_has(&world.read("name"), "/dev/pts/");
    assert_ne!(world.read("name").trim(), pty::ptsname(&master, Vec::new()).unwrap().to_str().unwrap());
}
