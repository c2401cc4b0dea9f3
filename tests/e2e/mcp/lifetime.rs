//! A server stays up between calls, and no longer than it may.

use rustix::process::Signal;

use super::*;

fn endings(world: &World) -> Vec<String> {
    let ended = world.audit().into_iter().filter(|line| line["msg"] == "external server ended");
    ended.map(|line| line["meta"]["outcome"].as_str().unwrap().into()).collect()
}

fn hang(client: &mut Client) -> u64 {
    let id = client.begin("mcp_call", json!({ "server": "one", "tool": "hang" }));
    // Calls run side by side, so by now the server has the first.
    (0..2).for_each(|_| drop(call(client, "pid", json!({})).ok()));
    id
}

#[test]
fn a_crash_or_a_hang_fails_that_call_and_the_next_one_restarts_the_server() {
    let world = World::new();
    let Some(()) = configure(&world, "") else { return };
    let mut client = world.serve_unlocked(&[]);
    for (tool, timeout_ms, code, said) in [
        ("crash", 60_000, "io_error", "exit status 3\nstderr:\nlast words"),
        ("hang", 50, "timeout", "gave no answer in 50 ms"),
        ("mute", 60_000, "io_error", "broke off"),
    ] {
        let (server, bystander) = (process(&mut client), hang(&mut client));
        let answer = client.call("mcp_call", json!({ "server": "one", "tool": tool, "timeout_ms": timeout_ms }));
        assert_has(&answer.failed(code), said);
        assert!(!is_alive(&server));
        client.finish(bystander).failed("io_error");
    }
    assert_eq!(endings(&world)[..2], ["exit status 3", "ended by signal 9"]);

    // Between calls, the end of the server or of its supervisor costs no call.
    for (index, victim) in
        [|server: &Process| server.pid, |server: &Process| Pid::from_raw(server.parent).unwrap()].iter().enumerate()
    {
        let server = process(&mut client);
        Process::read(victim(&server)).unwrap().signal(Signal::KILL).unwrap();
        eventually("the server has ended", || !is_alive(&server) && endings(&world).len() == 4 + index);
    }
    process(&mut client);
    eventually("one template is left", || {
        client.processes().iter().filter(|process| is_template(process)).count() == 1
    });
}

fn is_template(process: &Process) -> bool {
    let line = std::fs::read(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
    line.ends_with(b"__template\0mcp\0") && process.session == process.pid.as_raw_pid()
}

#[test]
fn a_cancelled_call_is_cancelled_at_the_server_which_stays() {
    let world = World::new();
    let Some(()) = configure(&world, "") else { return };
    let mut client = world.serve_unlocked(&[]);
    let (server, id) = (process(&mut client), hang(&mut client));
    client.cancel(id);
    eventually("the server hears of it", || call(&mut client, "cancelled", json!({})).ok() == "1");
    assert_eq!(process(&mut client).pid, server.pid);
}

#[test]
fn a_lock_ends_the_server_with_all_that_it_started_and_so_does_the_end_of_bulkhead() {
    let world = World::new();
    let Some(()) = configure(&world, "hosts = ['example.com']") else { return };
    let mut client = world.serve_unlocked(&[]);
    let start = |client: &mut Client| {
        let stray = sh(client, "setsid sleep 600 >/dev/null 2>&1 & echo $!").ok();
        let stray = Process::read(Pid::from_raw(stray.trim().parse().unwrap()).unwrap()).unwrap();
        [vec![process(client), stray], client.workers("mcp"), client.workers("proxy")].concat()
    };
    let (all, id) = (start(&mut client), hang(&mut client));
    world.cli(&["lock"]).ok();
    assert!(!all.iter().any(is_alive));
    client.finish(id).failed("locked");
    assert_eq!(endings(&world), ["ended by a lock"]);

    world.cli(&["unlock"]).ok();
    let all = start(&mut client);
    client.signal(Signal::KILL);
    eventually("nothing is left", || !all.iter().any(is_alive));
}

#[test]
fn an_idle_lease_ends_the_server() {
    let world = World::new();
    let Some(()) = configure(&world, "") else { return };
    let mut client = world.serve_unlocked(&[]);
    let server = process(&mut client);
    world.cli(&["unlock", "--idle", "1s"]).ok();
    eventually("it has ended", || !is_alive(&server));
}

#[test]
fn a_reload_ends_a_server_only_if_its_table_changed_or_the_policy_narrowed() {
    let world = World::new();
    let Some(()) = configure(&world, "write = ['.']") else { return };
    let mut client = world.serve_unlocked(&[]);
    let mut reload = |lines: &str| {
        let server = process(&mut client);
        configure(&world, lines);
        world.cli(&["reload"]).ok();
        (is_alive(&server), process(&mut client).pid == server.pid)
    };
    assert_eq!(reload("write = ['.']\n[exec]\nallow = ['git']"), (true, true));
    assert!(!reload("write = ['.']\nenv.A = 'b'\n[exec]\nallow = ['git']").1);
    assert_eq!(reload("env.A = 'b'\n[exec]\nallow = ['git']"), (false, false));
    assert_eq!(sh(&mut client, "echo $A").ok(), "b\n");
    sh(&mut client, &format!("touch {}/new", world.ws.display())).failed("io_error");
}

#[test]
fn a_server_that_cannot_start_says_why_and_spoils_nothing_else() {
    let world = World::new();
    let tables = "[mcp.absent]\ncommand = ['no-such-program']\n[mcp.quitter]\ncommand = ['sh', '-c', 'echo no key >&2; exit 2']\n\
        [mcp.homeless]\ncommand = ['true']\nwrite = ['missing']\n[mcp.nosy]\ncommand = ['true']\nread = ['~/.ssh']";
    let Some(()) = configure(&world, tables) else { return };
    let mut client = world.serve_unlocked(&[]);
    let causes = [
        ("absent", "no program no-such-program"),
        ("quitter", "no key"),
        ("homeless", "missing"),
        ("nosy", "is denied"),
    ];
    for (server, cause) in causes.iter().chain(&causes) {
        assert_has(&client.call("mcp_list_tools", json!({ "server": server })).failed("io_error"), cause);
    }
    process(&mut client);

    for (table, error) in [
        ("[mcp.'../x']\ncommand = ['true']", "a server's name"),
        ("[mcp.x]\ncommand = []", "`command` is a list"),
        ("[mcp.x]\ncommand = ['true']\nargs = []", "unknown field `args`"),
        ("[mcp.x]\ncommand = ['true']\nenv = { A = 1 }", "`env` is a list"),
    ] {
        world.configure(table);
        assert_has(&world.cli(&["call", "workspace_info"]).failed(), error);
    }
}
