//! How a server ends, and that nothing of it is left, whichever part goes first.

use std::fs;
use std::os::unix::process::CommandExt;

use bulkhead_sandbox::reaper::Process;
use rustix::process::{Signal, kill_process_group};

use crate::harness::*;
use crate::steering::*;

/// A server with spares, a long read and a held write, in a process group of its own.
fn busy(world: &World) -> (Client, u64, fs::File) {
    let mut client = Client::start(world.bulkhead(&["serve", "--enable", "write"]).process_group(0)).initialized();
    world.cli(&["unlock"]).ok();
    client.begin("wait_ms", json!({ "ms": 60_000 }));
    let (id, folder) = begin_held_write(world, &mut client);
    eventually("all are at work", || ["read", "idle", "write"].iter().all(|name| !client.workers(name).is_empty()));
    (client, id, folder)
}

#[test]
fn it_ends_in_order_on_the_end_of_input_a_signal_or_stop() {
    type Ending = fn(&World, &Client);
    let endings: [(&str, Ending); 6] = [
        ("the input ended", |_, client| client.close_input()),
        ("a signal", |_, client| client.signal(Signal::INT)),
        ("a signal", |_, client| client.signal(Signal::TERM)),
        ("a signal", |_, client| client.signal(Signal::HUP)),
        ("a signal", |_, client| kill_process_group(client.broker(), Signal::INT).unwrap()),
        ("the operator stopped it", |world, _| drop(world.cli(&["stop"]).ok())),
    ];
    for (reason, end) in endings {
        let world = World::new();
        let (mut client, _, _folder) = busy(&world);
        let (processes, id) = (client.processes(), server_id(&world, &client));
        end(&world, &client);
        assert!(client.exit_status().success(), "{reason}");
        assert!(!processes.iter().any(is_alive), "{reason}");
        assert!(!world.exists(world.state().join(format!("{id}.sock"))));
        let outcomes: Value = events(&world, "call").iter().map(|call| call["outcome"].clone()).collect();
        assert_eq!(outcomes, json!(["cancelled", "cancelled"]));
        assert_eq!(events(&world, "server stopped")[0]["reason"], reason);
    }
}

#[test]
fn killing_the_broker_the_front_or_their_group_leaves_nothing() {
    let kills: [fn(&Client); 3] = [
        |client| client.signal(Signal::KILL),
        |client| client.role("__front").unwrap().signal(Signal::KILL).unwrap(),
        |client| kill_process_group(client.broker(), Signal::KILL).unwrap(),
    ];
    for kill in kills {
        let world = World::new();
        let (mut client, _, _folder) = busy(&world);
        let processes = client.processes();
        kill(&client);
        assert!(!client.exit_status().success());
        eventually("all are gone", || !processes.iter().any(is_alive));
        assert_eq!(world.read("held/file"), "old");
    }
}

#[test]
fn killing_a_worker_or_its_template_fails_that_call_alone() {
    let victims: [fn(&Client) -> Vec<Process>; 2] =
        [|client| client.workers("write"), |client| Vec::from_iter(client.role("__template write"))];
    for victims in victims {
        let world = World::new();
        let (mut client, id, _folder) = busy(&world);
        let (workers, victims) = (client.workers("write"), victims(&client));
        victims.iter().for_each(|victim| victim.signal(Signal::KILL).unwrap());
        assert_has(&client.finish(id).failed("io_error"), "killed");
        eventually("they are reaped", || workers.iter().chain(&victims).all(|gone| Process::read(gone.pid).is_none()));
        assert_eq!(status(&world, &client)["running_calls"], 1);
        put(&mut client, "other").ok();
    }
}

#[test]
fn a_command_that_left_its_session_goes_with_any_process_above_it() {
    let victims: [fn(&Client, Process) -> Process; 4] = [
        |client, _| client.processes()[0],
        |client, _| client.role("__front").unwrap(),
        |_, supervisor| Process::read(rustix::process::Pid::from_raw(supervisor.parent).unwrap()).unwrap(),
        |_, supervisor| supervisor,
    ];
    for victim in victims {
        let world = World::new();
        let mut client = world.serve_unlocked(&["--enable", "exec", "--allow-exec", "sh"]);
        client.begin("process_run", json!({ "cmd": "(setsid sleep 99 &); exec tail -f /dev/null" }));
        let named = |name: &str| {
            let is_it =
                |it: &Process| fs::read_to_string(format!("/proc/{}/comm", it.pid)).is_ok_and(|it| it.trim() == name);
            client.processes().into_iter().find(is_it)
        };
        eventually("both run", || named("sleep").is_some() && named("tail").is_some());
        let started = ["sleep", "tail"].map(|name| named(name).unwrap());
        let supervisor = client.processes().into_iter().find(|it| it.pid.as_raw_pid() == started[1].parent).unwrap();
        victim(&client, supervisor).signal(Signal::KILL).unwrap();
        eventually("both are gone", || !started.iter().any(is_alive));
    }
}

#[test]
fn dead_spares_cost_no_call() {
    let world = World::new();
    world.write("file", "text");
    let mut client = world.serve(&[]);
    eventually("the spares are there", || client.workers("read").len() == 3);
    let spares = client.workers("read");
    spares.iter().for_each(|spare| spare.signal(Signal::KILL).unwrap());
    eventually("they are dead", || !spares.iter().any(is_alive));
    assert_eq!(get(&mut client, "file").ok(), "text");
}

/// The setting outlasts `exec`, and with it the kernel would tell of no child's end.
#[test]
fn a_client_that_ignores_sigchld_hides_no_death() {
    let world = World::new();
    world.write("file", "text");
    let mut command = world.program("env");
    let mut client = Client::start(command.arg("--ignore-signal=CHLD").arg(&world.binary).arg("serve")).initialized();
    get(&mut client, "file").ok();
    let template = client.role("__template read").unwrap();
    template.signal(Signal::KILL).unwrap();
    eventually("it is reaped", || Process::read(template.pid).is_none());
    status(&world, &client);
    get(&mut client, "file").ok();
    client.role("__front").unwrap().signal(Signal::KILL).unwrap();
    assert!(!client.exit_status().success());
}

#[test]
fn the_front_leaves_root_and_still_dies_with_the_broker() {
    let Some(world) = World::as_root() else { return };
    let (mut client, _, _folder) = busy(&world);
    let (front, processes) = (client.role("__front").unwrap(), client.processes());
    let described = fs::read_to_string(format!("/proc/{}/status", front.pid)).unwrap();
    for line in ["Uid:\t65534\t65534\t65534\t65534", "Gid:\t65534\t65534\t65534\t65534", "Groups:\t \n"] {
        assert_has(&described, line);
    }
    for child in &processes[1..] {
        eventually("it has no capability", || process_number(child.pid, "CapPrm") == 0);
        assert_eq!(fs::read(format!("/proc/{}/environ", child.pid)).unwrap_or_default(), b"");
    }
    // Stopped, it cannot notice by itself.
    front.signal(Signal::STOP).unwrap();
    client.signal(Signal::KILL);
    eventually("all are gone", || !processes.iter().any(is_alive));
    client.exit_status();
}

#[test]
fn only_the_front_holds_the_clients_streams() {
    let world = World::new();
    let (input, _keeps_it_open) = std::io::pipe().unwrap();
    let (_unread, output) = std::io::pipe().unwrap();
    let streams = [bulkhead_paths::own_path(&input), bulkhead_paths::own_path(&output)];
    let streams = streams.map(|path| fs::read_link(path).unwrap());
    let mut broker = world.bulkhead(&["serve"]).stdin(input).stdout(output).spawn().unwrap();
    eventually("it serves", || servers(&world).len() == 1);
    let holds_one = |process: &Process| {
        let fds = fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
        fds.filter_map(|fd| fs::read_link(fd.path()).ok()).any(|target| streams.contains(&target))
    };
    eventually("one process of the server's holds them", || {
        let is_ours = |process: &Process| [process.pid.as_raw_pid(), process.parent].contains(&(broker.id() as i32));
        let holders = Process::all().into_iter().filter(is_ours).filter(holds_one);
        let lines: Vec<_> = holders.map(|holder| fs::read(format!("/proc/{}/cmdline", holder.pid)).unwrap()).collect();
        matches!(&lines[..], [line] if line.starts_with(b"bulkhead\0__front"))
    });
    world.cli(&["stop"]).ok();
    broker.wait().unwrap();
}
