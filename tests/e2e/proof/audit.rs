//! `bulkhead audit` reads back what the servers wrote.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::*;

fn line(timestamp: &str, seq: u64) -> String {
    let meta = json!({ "server": "ab12cd34", "seq": seq, "tool": "fs_read", "paths": ["a"], "outcome": "ok" });
    format!("{}\n", json!({ "timestamp": timestamp, "level": "info", "msg": "call", "meta": meta }))
}

fn log(world: &World, suffix: &str) -> PathBuf {
    world.state().join(format!("audit.log{suffix}"))
}

fn values(output: &str, key: &str) -> Value {
    output.lines().map(|line| parse(line)["meta"][key].clone()).collect()
}

#[test]
fn filters_pick_from_real_calls() {
    let world = World::new();
    assert_has(&world.cli(&["audit"]).err, "nothing is logged yet");
    let make = |path: &str| world.bulkhead(&["call", "--enable", "write", "fs_make_dir", &format!("path={path}")]);
    Ran::of(&mut make("new")).ok();
    Ran::of(make("/etc/new").current_dir(&world.outside)).failed();
    world.cli(&["call", "wait_ms", "ms=0"]).ok();
    let audit = |arguments: &[&str]| world.cli(&[&["audit", "--json"], arguments].concat()).ok();
    assert_eq!(audit(&[]), world.audit_text());
    assert_eq!(audit(&["--since", "1h"]), world.audit_text());
    assert_eq!(audit(&["--until", "1h"]), "");
    assert_eq!(values(&audit(&["--denied"]), "outcome"), json!(["outside_workspace"]));
    assert_eq!(values(&audit(&["--tool", "wait_ms"]), "outcome"), json!(["ok"]));
    assert_eq!(values(&audit(&["--tool", "fs_make_dir", "--workspace", "."]), "paths"), json!([["new"], ["new"]]));
    assert_has(&world.cli(&["audit", "--denied"]).ok(), " fs_make_dir outside_workspace /etc/new root=");
    assert_has(&world.cli(&["audit", "--tool", "fs_reed"]).failed(), "fs_read");
    assert_has(&world.cli(&["audit", "--since", "soon"]).failed(), "such as 2h");
}

#[test]
fn times_are_local_and_rotated_files_come_first() {
    let world = World::new();
    world.write(log(&world, ".20200107T000000.0Z"), line("2020-01-06T14:59:59Z", 1) + &line("2020-01-06T15:00:00Z", 2));
    world.write(log(&world, ".20200108T000000.0Z"), line("2020-01-07T14:59:59.9Z", 3));
    world.write(log(&world, ""), line("2020-01-07T15:00:00Z", 4));
    let audit = |arguments: &[&str]| Ran::of(world.bulkhead(&["audit"]).args(arguments).env("TZ", "JST-9")).ok();
    let picked = |arguments: &[&str]| values(&audit(&[&["--json"], arguments].concat()), "seq");
    assert_eq!(picked(&[]), json!([1, 2, 3, 4]));
    assert_eq!(picked(&["--since", "2020-01-07", "--until", "2020-01-07"]), json!([2, 3]));
    assert_eq!(picked(&["--since", "2020-01-07 00:01"]), json!([3, 4]));
    assert_eq!(picked(&["--until", "2020-01-06T15:00Z"]), json!([1, 2]));
    assert_eq!(audit(&["--since", "2020-01-08"]), "2020-01-08 00:00:00 JST ab12cd34 fs_read ok a\n");
}

#[test]
fn an_agents_text_stays_text_and_only_a_terminal_gets_colour() {
    let world = World::new();
    let path = "/a b\n\x1b[2J\u{9b}\u{202e}\x7f";
    world.cli(&["call", "--enable", "write", "fs_make_dir", &format!("path={path}")]).failed();
    let escaped = r#""/a b\n\u001b[2J\u009b\u202e\u007f""#;
    let [text, json] =
        [&["audit", "--denied"][..], &["audit", "--denied", "--json"]].map(|flags| world.cli(flags).ok());
    for output in [&text, &json] {
        assert_has(output, escaped);
        assert!(output.trim_end().chars().all(|c| c == ' ' || c.is_ascii_graphic()), "{output:?}");
    }
    assert_eq!(values(&json, "paths"), json!([[path]]));

    let flags = rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY | rustix::pty::OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags).unwrap();
    rustix::pty::unlockpt(&master).unwrap();
    let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    Ran::of(world.bulkhead(&["audit", "--denied"]).stdout(terminal.try_clone().unwrap())).ok();
    let shown = BufReader::new(fs::File::from(master)).lines().next().unwrap().unwrap();
    assert_eq!(shown, format!("\x1b[31m{}\x1b[0m", text.trim_end()));
}

#[test]
fn a_torn_line_is_reported_and_costs_no_other() {
    let world = World::new();
    let whole = |seq| line("2020-01-06T00:00:00Z", seq).into_bytes();
    let torn = &whole(0)[..50];
    let lines = [&whole(1), torn, b"\n\xff\n", torn, &whole(2), &vec![0; 9 << 20], &whole(3), torn];
    world.write(log(&world, ""), lines.concat());
    let ran = world.cli(&["audit", "--json"]);
    let places: Vec<_> = ran.err.lines().map(|line| line.rsplit_once("audit.log:").unwrap().1).collect();
    assert_eq!(places, ["2", "3", "4", "5", "6"]);
    assert_eq!(values(&ran.ok(), "seq"), json!([1, 2, 3]));
}

#[test]
fn following_misses_nothing_across_rotations_and_ends_with_its_reader() {
    let world = World::new();
    let numbered = |seq| line("2020-01-06T00:00:00Z", seq);
    let append = |suffix, text: &str| {
        OpenOptions::new().append(true).open(log(&world, suffix)).unwrap().write_all(text.as_bytes()).unwrap()
    };
    let rotate = |suffix, seq| {
        fs::rename(log(&world, ""), log(&world, suffix)).unwrap();
        world.write(log(&world, ""), numbered(seq));
    };
    world.write(log(&world, ""), numbered(1) + &numbered(2)[..30]);
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut child = world.bulkhead(&["audit", "--follow", "--json"]).stdout(OwnedFd::from(theirs)).spawn().unwrap();
    let mut lines = BufReader::new(ours).lines();
    let mut expect = |seqs: &[u64]| {
        seqs.iter().for_each(|seq| assert_eq!(lines.next().unwrap().unwrap() + "\n", numbered(*seq)));
    };
    expect(&[1]);
    append("", &numbered(2)[30..]);
    rotate(".1Z", 3);
    rotate(".2Z", 4);
    expect(&[2, 3, 4]);
    // From a writer that raced with the rotation.
    append(".2Z", &numbered(5));
    expect(&[5]);
    append("", &numbered(6));
    expect(&[6]);
    drop(lines);
    eventually("it ends", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_read_of_many_files_that_was_refused_one_counts_as_denied() {
    let world = World::new();
    world.write("file", "x");
    let mut client = world.serve(&[]);
    client.call("fs_read_many", json!({ "paths": ["file", "absent"] })).ok();
    client.call("fs_read_many", json!({ "paths": ["file", "absent", world.outside.join("secret.txt")] })).ok();
    let denied = world.cli(&["audit", "--denied", "--json"]).ok();
    assert_eq!(values(&denied, "partly_refused"), json!(["outside_workspace"]));
    assert_eq!(values(&denied, "outcome"), json!(["ok"]));
}
