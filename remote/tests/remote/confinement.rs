//! The process that faces the network. `bulkhead selftest` proves what its profile forbids.

use std::fs;

use bulkhead_sandbox::reaper::Process;
use bulkhead_sandbox::{Filters, Profile};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketType};
use rustix::process::Signal;

use crate::harness::{World, assert_has, assert_lacks, eventually, is_alive, json};
use crate::http;
use crate::site::{Machine, Site, log};

fn child(machine: &Machine, argument: &str) -> Process {
    let agent = machine.agent.as_ref().unwrap().0.id() as i32;
    let is_it = |child: &Process| child.parent == agent && proc(child, "cmdline").contains(argument);
    Process::all().into_iter().find(is_it).unwrap()
}

fn proc(process: &Process, name: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{name}", process.pid)).unwrap()
}

#[test]
fn the_link_is_confined_and_holds_no_file_and_no_environment() {
    let site = Site::new(&[]);
    let mut machine = site.machine("one");
    let (link, server) = (child(&machine, "__link"), child(&machine, "serve"));
    let filters =
        |process| proc(process, "status").lines().find(|line| line.starts_with("Seccomp_filters")).unwrap().to_owned();
    assert_ne!(filters(&link), filters(&server));
    assert_has(&proc(&link, "status"), "NoNewPrivs:\t1");
    assert_eq!(proc(&link, "environ"), "");
    assert_lacks(&proc(&server, "environ"), &site.token("registration"));
    for fd in fs::read_dir(format!("/proc/{}/fd", link.pid)).unwrap() {
        let target = fs::read_link(fd.unwrap().path()).unwrap();
        assert!(target.is_relative() || target.ends_with("log") || target.ends_with("null"), "{target:?}");
    }

    link.signal(Signal::KILL).unwrap();
    assert!(!machine.agent.take().unwrap().0.wait().unwrap().success());
    assert_has(&log(&machine.world), "the link process failed");
    assert!(!is_alive(&server));
    machine.restart();
    let link = child(&machine, "__link");
    machine.stop();
    eventually("the link has gone with the agent", || !is_alive(&link));
}

#[test]
fn roots_link_is_not_root() {
    let Some(world) = World::as_root() else { return };
    let (site, mut machine) = (Site::new(&[]), Machine { agent: None, world });
    machine.start_with(site.agent_command(&machine.world, "one"));
    let status = proc(&child(&machine, "__link"), "status");
    assert_has(&status, "Uid:\t65534\t65534");
    assert_has(&status, "CapEff:\t0000000000000000");
    http::call(&machine.url(), "workspace_info", json!({})).ok();
}

#[test]
fn no_call_reads_the_credentials_or_replaces_the_program() {
    let (site, mut machine) = (Site::new(&[]), Machine { agent: None, world: World::new() });
    let (mut command, bin) = (site.agent_command(&machine.world, "one"), machine.world.binary.with_file_name(""));
    command.arg(&machine.world.dir).arg(&bin);
    machine.start_with(command);
    machine.world.cli(&["unlock"]).ok();
    let (url, state) = (machine.url(), machine.world.state());
    let write = |path| http::call(&url, "fs_write", json!({ "path": path, "text": "{}", "mode": "overwrite" }));
    http::call(&url, "fs_read", json!({ "path": state.join("remote/device.json") })).failed("denied_path");
    write(state.join("zone.json")).failed("denied_path");
    write(bin.join("bulkhead-remote")).failed("protected_path");
    write(machine.world.home.join("notes.json")).ok();
}

#[test]
fn the_link_cannot_connect_a_socket_by_fast_open() {
    const FAST_OPEN: SendFlags = SendFlags::from_bits_retain(0x2000_0000);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let send_under = |profile| {
        let filters = Filters::of(&Profile::load(profile).unwrap()).unwrap();
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        let filtered = move || {
            rustix::thread::set_no_new_privs(true).unwrap();
            filters.install().unwrap();
            net::sendto(socket, b"x", FAST_OPEN, &address)
        };
        std::thread::spawn(filtered).join().unwrap()
    };
    assert_eq!(send_under("link"), Err(Errno::PERM));
    // The front is given no TCP socket, and has no such rule.
    assert_ne!(send_under("front"), Err(Errno::PERM));
}
