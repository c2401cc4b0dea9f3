//! One URL for each machine.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::harness::{Client, Node, Ran, World, assert_has, assert_lacks, eventually, json};
use crate::http;
use crate::site::{Daemon, Machine, Site, credential, log, remote, sdk};

#[test]
fn each_url_serves_its_own_machine_under_the_local_rules() {
    let Some(node) = Node::installed() else { return };
    let site = Site::new(&[]);
    let (one, two) = (site.machine("one"), site.machine("two"));
    let (mut by_url, mut by_header) =
        (sdk(&node, &[&one.url()]), sdk(&node, &[&format!("{}/mcp", site.url), credential(&two.url())]));
    assert_has(&by_url.call("fs_read", json!({ "path": "name.txt" })).ok(), "one");
    assert_has(&by_header.call("fs_read", json!({ "path": "name.txt" })).ok(), "two");
    assert_eq!(by_url.tools(), one.world.serve(&["--enable", "write"]).tools());

    let text = "界\n\"".repeat(300_000);
    let write = json!({ "path": "new.txt", "text": text });
    by_url.call("fs_write", write.clone()).failed("locked");
    one.world.cli(&["unlock"]).ok();
    by_url.call("fs_write", write.clone()).ok();
    assert!(one.world.read("new.txt") == text);
    assert!(by_url.call("fs_read", json!({ "path": "new.txt", "max_bytes": 9_000_000 })).ok().contains(&text));
    by_header.call("fs_write", write).failed("locked");
    by_url.call("fs_read", json!({ "path": one.world.outside.join("secret.txt") })).failed("outside_workspace");
    by_url.call("fs_delete", json!({ "path": "new.txt" })).failed("not_enabled");
    assert_eq!(by_url.request("tools/call", json!({ "name": "no_such_tool" }))["error"]["code"], -32602);
    assert_has(&one.world.audit_text(), "new.txt");

    let waiting = by_url.begin("wait_ms", json!({ "ms": 60_000 }));
    by_url.receive(|message| message["progress"] == waiting);
    one.await_calls(1);
    by_url.cancel(waiting);
    eventually("the call is logged as cancelled", || one.world.audit_text().contains("cancelled"));
}

#[test]
fn a_client_of_the_stateless_revision_is_served_and_hanging_up_cancels() {
    let site = Site::new(&[]);
    let machine = site.machine("one");
    let begin = |tool: &str, arguments| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let headers = format!("MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n");
        let params = json!({ "name": tool, "arguments": arguments, "_meta": meta });
        http::post(&machine.url(), &headers, &http::message("tools/call", params))
    };
    let answer = begin("fs_read", json!({ "path": "name.txt" })).answer();
    assert_has(&answer.ok(), "one");
    assert_eq!(answer.0["resultType"], "complete");
    let waiting = begin("wait_ms", json!({ "ms": 60_000 }));
    machine.await_calls(1);
    drop(waiting);
    eventually("the call is logged as cancelled", || machine.world.audit_text().contains("cancelled"));
}

#[test]
fn a_reload_changes_the_listed_tools() {
    let site = Site::new(&[]);
    let machine = site.machine("one");
    let lists_reading = || {
        let listed = http::post(&machine.url(), "", &http::message("tools/list", json!({}))).message();
        listed["result"]["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "fs_read")
    };
    assert!(lists_reading());
    machine.world.configure("disable = [\"read\"]");
    machine.world.cli(&["reload"]).ok();
    eventually("fs_read is no longer listed", || !lists_reading());
}

#[test]
fn rotating_ends_the_old_url_at_once_and_no_credential_is_left_anywhere() {
    let site = Site::new(&[]);
    let (machine, other) = (site.machine("one"), site.machine("two"));
    let old = machine.url();
    let [open, unrelated] = [&old, &other.url()].map(|url| http::begin(url, "wait_ms", json!({ "ms": 60_000 })));
    machine.await_calls(1);
    other.await_calls(1);
    let said = machine.remote(&["rotate"]).ok();
    assert_has(&open.answer().failed("unauthorized"), "rotated");
    machine.await_calls(0);
    assert_eq!(other.server()["running_calls"], 1);
    drop(unrelated);

    let new = machine.url();
    assert_eq!((http::status(&old), http::status(&new)), (401, 200));
    let bearer = |token: &str| {
        let header = format!("Authorization: Bearer {token}\r\n");
        http::post(&format!("{}/mcp", site.url), &header, &http::message("ping", json!({}))).response().0
    };
    assert_eq!((bearer(credential(&old)), bearer(credential(&new))), (401, 200));
    assert_eq!([machine.key(), site.token("admin"), site.token("registration")].map(|token| bearer(&token)), [401; 3]);

    let shown = [said, machine.remote(&["status"]).ok(), machine.status().to_string(), site.admin("devices").ok()];
    let everything = shown.concat() + &site.traces() + &log(&machine.world) + &machine.world.audit_text();
    assert_has(&everything, "/mcp/********");
    for secret in
        [credential(&old), credential(&new), &machine.key(), &site.token("admin"), &site.token("registration")]
    {
        assert!(!everything.contains(secret));
    }
    let identity = machine.world.state().join("remote/device.json");
    for file in [site.data("admin.token"), site.data("relay.db"), site.data("relay.db-wal"), identity] {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[test]
fn registering_needs_the_registration_token() {
    let (site, world) = (Site::new(&["--max-devices", "2"]), World::new());
    let with =
        |token: &str| Ran::of(site.agent_command(&world, "one").env("BULKHEAD_REGISTRATION_TOKEN", token)).failed();
    assert_has(&with(&"0".repeat(64)), "registration token is wrong");
    assert_has(&with(&site.token("admin")), "not the one for that");
    assert_has(&Ran::of(&mut remote(&world, &["agent", "--relay", &site.url])).failed(), "BULKHEAD_REGISTRATION_TOKEN");
    assert_has(
        &Ran::of(site.admin_command("devices").env("BULKHEAD_ADMIN_TOKEN", site.token("registration"))).failed(),
        "not the one",
    );
    assert_has(&Ran::of(&mut remote(&world, &["url"])).failed(), "not registered");
    assert_has(&Ran::of(&mut remote(&world, &["status"])).ok(), "unregistered");
    assert!(site.devices().is_empty());

    let (first, namesake) = (site.machine("one"), site.machine("one"));
    assert_eq!(first.status()["device"]["name"], "one");
    assert_eq!(namesake.status()["device"]["name"], format!("one-{:.6}", namesake.id()));
    assert_has(&with(&site.token("registration")), "--max-devices");
    assert_has(&first.remote(&["agent"]).failed(), "is running");
}

#[test]
fn a_call_fails_with_its_link_and_is_not_sent_again() {
    let site = Site::new(&[]);
    let mut machine = site.machine("one");
    let url = machine.url();
    let in_flight = http::begin(&url, "wait_ms", json!({ "ms": 60_000 }));
    machine.await_calls(1);
    machine.stop();
    assert_has(&in_flight.answer().failed("offline"), "not sent again");
    assert_has(&http::call(&url, "workspace_info", json!({})).failed("offline"), "nothing was sent");
    assert_has(&http::post(&url, "", &http::message("tools/list", json!({}))).response().1, "fs_read");
    machine.await_link("stopped");

    machine.restart();
    http::call(&url, "workspace_info", json!({})).ok();
    machine.await_calls(0);
    assert_eq!(machine.world.audit_text().lines().filter(|line| line.contains("wait_ms")).count(), 1);
}

#[test]
fn a_killed_relay_comes_back_with_its_data_and_its_devices() {
    let Some(node) = Node::installed() else { return };
    let mut site = Site::new(&[]);
    let (one, two) = (site.machine("one"), site.machine("two"));
    let zone = site.zone("lab", &[&one]);
    let (code, rotated) = (site.admin("code lab").ok(), two.url());
    two.remote(&["rotate"]).ok();
    site.admin("rename one first").ok();
    one.world.cli(&["unlock"]).ok();
    let (devices, token, mut client) = (site.devices(), site.token("admin"), sdk(&node, &[&zone]));
    client.call("list_devices", json!({})).ok();
    let _in_flight = http::begin(&one.url(), "wait_ms", json!({ "ms": 60_000 }));
    one.await_calls(1);

    site.relay = None;
    eventually("the call is logged as cancelled", || one.world.audit_text().contains("cancelled"));
    eventually("the agent says why", || one.status()["error"].as_str().is_some_and(|why| why.contains("cannot reach")));
    assert_has(&one.remote(&["rotate"]).failed(), "may still work");
    two.await_link("connecting");
    site.start(&[]);
    one.await_link("connected");
    two.await_link("connected");

    assert_eq!((site.devices(), site.token("admin")), (devices, token));
    assert_eq!([&rotated, &two.url(), &one.url()].map(|url| http::status(url)), [401, 200, 200]);
    // The same client, and the same server with its lease.
    client.call("fs_write", json!({ "device": "first", "path": "after.txt", "text": "x" })).ok();
    assert_eq!(one.world.audit_text().lines().filter(|line| line.contains("wait_ms")).count(), 1);
    two.remote(&["join", &code]).ok();
}

#[test]
fn the_data_folder_is_guarded_and_its_tokens_can_be_replaced() {
    let mut site = Site::new(&[]);
    assert_has(&Ran::of(&mut site.relay_command()).failed(), "another relay");
    let (old, new) = (site.token("admin"), "n".repeat(40));
    site.host.write(site.data("admin.token"), format!("\u{feff}{new}\r\n"));
    site.start(&[]);
    std::fs::remove_file(site.data("admin.token")).unwrap();
    site.start(&[]);
    assert!(!site.data("admin.token").exists());
    let with = |token: &str| {
        site.admin.write("token", token);
        Ran::of(&mut remote(&site.admin, &["admin", "devices", "--relay", &site.url, "--token-file", "token"]))
    };
    with(&new).ok();
    assert_has(&with(&old).failed(), "admin token is wrong");

    site.relay = None;
    let data = rusqlite::Connection::open(site.data("relay.db")).unwrap();
    assert_eq!(data.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    data.pragma_update(None, "user_version", 99).unwrap();
    drop(data);
    assert_has(&Ran::of(&mut site.relay_command()).failed(), "later release");
}

#[test]
fn the_agent_ends_with_its_server_and_can_be_unregistered() {
    let (site, elsewhere) = (Site::new(&[]), Site::new(&[]));
    let mut machine = site.machine("one");
    let url = machine.url();
    assert_has(&machine.remote(&["unregister"]).failed(), "is running");
    machine.world.cli(&["stop"]).ok();
    assert!(machine.agent.take().unwrap().0.wait().unwrap().success());
    assert_has(&machine.remote(&["agent", "--enable", "nonsense"]).failed(), "nonsense");
    assert_has(&machine.remote(&["agent", "--relay", &elsewhere.url]).failed(), "unregister");
    assert_lacks(&machine.remote(&["agent", "--relay", &url]).failed(), credential(&url));

    machine.remote(&["unregister"]).ok();
    assert_eq!((http::status(&url), site.devices().len()), (401, 0));
    machine.start_with(elsewhere.agent_command(&machine.world, "one"));
}

#[test]
fn tls_is_checked_and_plain_text_stays_on_loopback() {
    let Some(node) = Node::installed() else { return };
    let mut site = Site::planned();
    let ip = site.address.ip();
    let certify = |world: &World, name: &str| {
        world.sh(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=relay \
             -addext subjectAltName=IP:{ip} -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"
        ));
        world.ws.join(format!("{name}.pem")).into_os_string().into_string().unwrap()
    };
    let (ca, next) = (certify(&site.host, "now"), certify(&site.host, "next"));
    site.start(&["--tls-cert", "now.pem", "--tls-key", "now.key", "--max-per-address", "8"]);
    let mut machine = Machine { agent: None, world: World::new() };
    let trusting = |ca: &str| {
        let mut command = site.agent_command(&machine.world, "one");
        command.args(["--ca", ca]);
        command
    };
    assert_has(&Ran::of(&mut trusting(&next)).failed(), "certificate");
    assert_has(&Ran::of(&mut site.agent_command(&machine.world, "one")).failed(), "certificate");
    machine.start_with(trusting(&ca));
    machine.remote(&["rotate"]).ok();
    let mut command = Command::new(&node.program);
    let mut client =
        Client::start(command.arg(node.file("remote.js")).arg(machine.url()).env("NODE_EXTRA_CA_CERTS", &ca));
    client.call("workspace_info", json!({})).ok();
    drop(client);

    // The places of earlier connections may come free only after the first of these were turned away.
    let mut crowd = Vec::new();
    eventually("the address has no place left", || {
        crowd.extend((0..8).map(|_| std::net::TcpStream::connect(site.address).unwrap()));
        let ran = site.admin(&format!("devices --ca {ca}"));
        ran.code != Some(0) && ran.failed().contains("TLS")
    });
    drop(crowd);
    site.host.sh("cp next.pem now.pem; cp next.key now.key");
    eventually("the renewed certificate is served", || site.admin(&format!("devices --ca {next}")).code == Some(0));

    let open = ["relay", "--data", "open", "--listen", "0.0.0.0:0"];
    let mut refused = Daemon::start(&site.admin, &mut remote(&site.admin, &open));
    eventually("it exits", || refused.0.try_wait().unwrap().is_some());
    assert_has(&log(&site.admin), "in the clear");
}
