//! What the servers write to the audit log, and what they do when they cannot.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use crate::harness::*;
use crate::steering::*;

#[test]
fn every_call_refusal_and_lease_event_has_its_line() {
    let world = World::new();
    world.configure("enable = ['write']\ndeny = ['secrets']");
    let mut client = world.serve(&[]);
    let id = server_id(&world, &client);
    put(&mut client, "a").failed("locked");
    world.cli(&["unlock"]).ok();
    put(&mut client, "a").ok();
    client.call("fs_copy", json!({ "src": "a", "dst": "secrets" })).failed("denied_path");
    client.call("fs_read", json!({})).failed("invalid_arguments");
    client.request("tools/call", json!({ "name": "no_such" }));
    client.call("fs_delete", json!({ "path": "a" })).failed("not_enabled");
    get(&mut client, "a").ok();
    eventually("the read is logged", || events(&world, "call").len() == 7);
    for command in ["reload", "lock", "stop"] {
        world.cli(&[command]).ok();
    }

    let lines = world.audit();
    let summary = |line: &Value| {
        let words = [&line["level"], &line["msg"], &line["meta"]["tool"], &line["meta"]["outcome"]];
        words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    let expected = [
        "info server started",
        "warn call fs_write locked",
        "info unlocked",
        "info call started fs_write",
        "info call fs_write ok",
        "info call started fs_copy",
        "warn call fs_copy denied_path",
        "info call fs_read invalid_arguments",
        "info call (unknown) invalid_arguments",
        "warn call fs_delete not_enabled",
        "info call fs_read ok",
        "info reloaded",
        "info locked",
        "info server stopped",
    ];
    assert_eq!(lines.iter().map(summary).collect::<Vec<_>>(), expected);
    for (index, line) in lines.iter().enumerate() {
        assert_eq!(line.as_object().unwrap().keys().collect::<Vec<_>>(), ["timestamp", "level", "msg", "meta"]);
        line["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let meta = &line["meta"];
        assert_eq!(json!([meta["server"], meta["seq"], meta["root"]]), json!([id, index + 1, world.ws]));
    }
    for policy in [0, 11].map(|index| &lines[index]["meta"]["policy"]) {
        assert_eq!(json!([policy["capabilities"], policy["deny"]]), json!([["read", "write"], ["secrets"]]));
    }
    let (started, ended) = (&lines[5]["meta"], &lines[6]["meta"]);
    assert_eq!(json!([ended["call"], ended["paths"]]), json!([started["call"], ["a", "secrets"]]));
    assert!(ended["profile_hash"].is_string() && ended["duration_ms"].as_f64() > Some(0.0), "{ended}");
    assert_eq!(world.state().join("audit.log").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn contents_and_variable_values_are_never_logged() {
    const MARK: &str = "hunter22";
    let world = World::new();
    world.configure("enable = ['write']\n[exec]\nenv = ['PASSED']");
    let mut client = Client::start(world.bulkhead(&["serve"]).env("PASSED", MARK)).initialized();
    world.cli(&["unlock"]).ok();
    for (tool, arguments) in [
        ("fs_write", json!({ "path": "a", "text": MARK })),
        ("fs_write", json!({ "path": "b", "base64": MARK })),
        ("fs_edit", json!({ "path": "a", "find": MARK, "replace": format!("{MARK}!") })),
        ("fs_xattr_set", json!({ "path": "a", "name": "user.x", "value_text": MARK })),
    ] {
        client.call(tool, arguments).ok();
    }
    assert_has(&client.call("fs_search", json!({ "query": MARK })).ok(), MARK);
    assert_has(&client.call("fs_write", json!({ "path": "a", "mode": MARK })).text(), MARK);
    client.request("tools/call", json!({ "name": MARK }));
    world.configure(format!("token = '{MARK}'"));
    assert_has(&world.cli(&["reload"]).failed(), MARK);
    eventually("all are logged", || events(&world, "call").len() == 7);
    assert_has(&world.audit_text(), "PASSED");
    assert_lacks(&world.audit_text(), MARK);
}

#[test]
fn padding_cannot_push_a_name_out_of_the_log() {
    let world = World::new();
    let mut client = world.serve_unlocked(&["--enable", "write"]);
    let path = format!("{}target", "./".repeat(2040));
    put(&mut client, &path).ok();
    assert!(world.exists("target") && events(&world, "call")[0]["paths"] == json!([path]));
}

#[test]
fn a_change_is_logged_before_it_is_made() {
    let world = World::new();
    let mut client = world.serve_unlocked(&["--enable", "write"]);
    let _held = begin_held_write(&world, &mut client);
    assert_eq!(events(&world, "call started")[0]["paths"], json!(["held/file"]));
    assert_eq!((world.read("held/file").as_str(), events(&world, "call").len()), ("old", 0));
}

#[test]
fn with_no_log_nothing_is_changed_or_unlocked_but_reads_and_the_lock_work() {
    for obstacle in ["mkdir audit.log", "ln -s /dev/full audit.log"] {
        let world = World::new();
        world.write("file", "old");
        let mut command = world.bulkhead(&["serve", "--enable", "write", "--log", "off"]);
        let mut client = Client::start(&mut command).initialized();
        world.cli(&["unlock"]).ok();
        let in_state = |script: &str| world.sh(&format!("cd {}; {script}", world.state().display()));
        in_state(&format!("mv audit.log kept; {obstacle}"));

        assert_has(&put(&mut client, "file").failed("io_error"), "audit log");
        assert_has(&world.cli(&["call", "--enable", "write", "fs_make_dir", "path=new"]).failed(), "audit log");
        assert_eq!((get(&mut client, "file").ok().as_str(), world.exists("new")), ("old", false));
        world.cli(&["lock"]).ok();
        assert_has(&world.cli(&["unlock"]).failed(), "audit log");
        assert_has(&world.cli(&["unlock", "--always", "--accept-risk"]).failed(), "audit log");
        assert_eq!(lock_state(&world, &client), "locked");

        in_state("rm -d audit.log; mv kept audit.log");
        world.cli(&["unlock"]).ok();
        put(&mut client, "file").ok();
        assert!(world.audit()[2]["meta"]["seq"].as_u64() > Some(3), "a gap shows the lost lines");
    }
}

#[test]
fn several_servers_lose_no_line_to_rotation() {
    const CALLS: u64 = 80;
    let world = World::new();
    world.configure("disable = ['read']");
    // Each line is 100 KB long.
    let arguments = json!({ "paths": vec!["x".repeat(2000); 50] });
    std::thread::scope(|scope| {
        for mut client in [(); 3].map(|()| world.serve(&[])) {
            let arguments = &arguments;
            scope.spawn(move || (0..CALLS).for_each(|_| drop(client.call("fs_read_many", arguments.clone()))));
        }
    });
    let mut numbers: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for line in log_lines(&world) {
        numbers.entry(line["meta"]["server"].to_string()).or_default().extend(line["meta"]["seq"].as_u64());
    }
    assert_eq!(numbers.into_values().collect::<Vec<_>>(), vec![Vec::from_iter(1..=CALLS + 2); 3]);
    let rotated = bulkhead_broker::audit::rotated(&world.state().join("audit.log"));
    assert!(!rotated.is_empty());
    for file in rotated.iter().map(|path| path.metadata().unwrap()) {
        assert!(file.len() >= 10 << 20 && file.mode() & 0o777 == 0o600);
    }
}

#[test]
fn rotated_files_are_kept_by_age_and_by_size() {
    for (toml, expected) in [
        ("", [false, true, true]),
        ("audit.keep_days = 365", [true, true, true]),
        ("audit.keep_days = 7", [false, false, true]),
        ("audit.keep_mb = 15", [false, false, true]),
    ] {
        let world = World::new();
        world.configure(toml);
        let aged = |name: &str, days: u64| {
            let path = world.write(world.state().join(name), "");
            let file = File::options().write(true).open(&path).unwrap();
            file.set_len(10 << 20).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600)).unwrap();
            path
        };
        let files =
            [(1, 91), (2, 89), (3, 1)].map(|(day, age)| aged(&format!("audit.log.2020010{day}T000000.0Z"), age));
        let users = aged("audit.log.backup", 1000);
        let client = world.serve(&[]);
        status(&world, &client);
        assert_eq!(files.map(|path| fs::exists(path).unwrap()), expected, "{toml}");
        assert!(users.exists());
    }
}

#[test]
fn a_command_is_logged_with_its_effects_and_by_choice_its_arguments() {
    for logs_arguments in [false, true] {
        let world = World::new();
        world.configure(format!(
            "enable = ['write', 'delete', 'exec']\nexec.allow = ['sh']\naudit.arguments = {logs_arguments}"
        ));
        let cmd = "cat > made; echo $GIVEN; echo > .envrc; exit 3 # in-the-line";
        let arguments = json!({ "cmd": cmd, "stdin": "in-the-input", "env": { "GIVEN": "in-a-variable" } });
        let mut client = world.serve_unlocked(&[]);
        assert_has(&client.call("process_run", arguments).ok(), "in-a-variable");
        let record = &events(&world, "call")[0];
        assert_eq!((record["program"].as_str(), record["argv_sha256"].as_str().map(str::len)), (Some("sh"), Some(64)));
        assert_has(&record["changed"].to_string(), "made");
        assert_has(&record["refused"].to_string(), ".envrc");
        client.call("process_run", json!({ "argv": ["TOKEN=in-the-line sh"] })).failed("program_not_allowed");
        let log = world.audit_text();
        assert_eq!(log.contains("in-the-line"), logs_arguments);
        ["in-the-input", "in-a-variable"].iter().for_each(|secret| assert_lacks(&log, secret));
    }
}
