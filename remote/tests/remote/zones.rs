//! Zones, with a relay that behaves.

use crate::harness::{Node, Ran, assert_has, assert_lacks, eventually, json};
use crate::http;
use crate::impostor::Peer;
use crate::site::{Site, credential, log, remote, sdk};

#[test]
fn one_url_serves_the_members_and_no_other_device() {
    let Some(node) = Node::installed() else { return };
    let site = Site::new(&[]);
    let (one, mut two, stranger) = (site.machine("one"), site.machine("two"), site.machine("stranger"));
    let url = site.zone("lab", &[&one, &two]);
    site.zone("other", &[&stranger]);
    assert_eq!(site.admin("zone list").ok(), "lab: 2 devices\nother: 1 devices\n");
    let mut client = sdk(&node, &[&url]);
    let listed = client.request("tools/list", json!({}));
    let (first, rest) = listed["result"]["tools"].as_array().unwrap().split_first().unwrap();
    assert_eq!(
        (&first["name"], rest.len()),
        (&json!("list_devices"), one.world.serve(&["--enable", "write"]).tools().len())
    );
    assert!(rest.iter().all(|tool| tool["inputSchema"]["required"].as_array().unwrap().contains(&json!("device"))));

    let read = |device: &str| json!({ "device": device, "path": "name.txt" });
    assert_has(&client.call("fs_read", read("one")).ok(), "one");
    assert_has(&client.call("fs_read", read(&two.id())).ok(), "two");
    for outsider in ["stranger", &stranger.id(), "nobody"] {
        client.call("fs_read", read(outsider)).failed("not_found");
    }
    client.call("fs_read", json!({ "path": "name.txt" })).failed("invalid_arguments");

    assert_has(&site.admin("rename one two").failed(), "another device");
    site.admin("rename one first").ok();
    eventually("the device knows its name", || one.status()["device"]["name"] == "first");
    client.call("fs_read", read("one")).failed("not_found");
    two.stop();
    eventually("two is offline", || client.call("list_devices", json!({})).ok() == "first online\ntwo offline\n");
    assert_eq!(client.call("list_devices", json!({ "filter": "w" })).ok(), "two offline\n");
    client.call("fs_read", read("two")).failed("offline");
    assert_has(&site.admin("unlock two").failed(), "offline");
    two.remote(&["leave"]).ok();
    client.call("fs_read", read("two")).failed("not_found");

    let open = client.begin("wait_ms", json!({ "device": "first", "ms": 60_000 }));
    one.await_calls(1);
    let said = site.admin("zone rotate lab").ok();
    client.finish(open).failed("unauthorized");
    assert_eq!(client.request("tools/list", json!({}))["error"]["code"], 401);
    let new = site.admin("zone url lab").ok();
    http::call(new.trim(), "fs_read", read("first")).ok();
    assert_lacks(&(said + &site.traces()), credential(new.trim()));

    assert_has(&site.admin("zone delete lab").failed(), "has members");
    one.remote(&["leave"]).ok();
    site.admin("zone delete lab").ok();
    assert_eq!(http::status(new.trim()), 401);
    site.admin("zone create lab").ok();
    site.admin("zone create lab").failed();
}

#[test]
fn a_join_code_works_once_and_for_ten_minutes() {
    let site = Site::new(&[]);
    let (one, two) = (site.machine("one"), site.machine("two"));
    site.zone("lab", &[]);
    let code = site.admin("code lab").ok();
    let slipped = format!("{}{}", &code[..102], if code.trim().ends_with('0') { 1 } else { 0 });
    assert_has(&one.remote(&["join", &slipped]).failed(), "wrong, used");
    assert_has(&one.remote(&["join", &code[..90]]).failed(), "not a whole join code");
    one.remote(&["join", &code]).ok();
    assert_eq!(one.status()["zone"], json!({ "name": "lab", "key": code[39..].trim() }));
    assert_has(&two.remote(&["join", &code]).failed(), "wrong, used");

    let code = site.admin("code lab").ok();
    assert_has(&one.remote(&["join", &code]).failed(), "leave");
    let data = rusqlite::Connection::open(site.data("relay.db")).unwrap();
    let age = |seconds: i32| data.execute("UPDATE codes SET expires = expires - ?", [seconds]).unwrap();
    age(600);
    assert_has(&two.remote(&["join", &code]).failed(), "ten minutes");
    assert!(two.status()["zone"].is_null());
    age(-60);
    two.remote(&["join", &code]).ok();

    let keys: serde_json::Value =
        serde_json::from_str(&site.admin.read(site.admin.state().join("remote/zones/lab.json"))).unwrap();
    assert!([keys["seed"].as_str().unwrap(), &code[6..38]].iter().all(|secret| !site.traces().contains(secret)));
}

#[test]
fn a_member_is_never_always_unlocked() {
    let site = Site::new(&[]);
    let mut machine = site.machine("one");
    let always = ["unlock", "--always", "--accept-risk"];
    machine.world.cli(&always).ok();
    machine.remote(&["join", &format!("zone1-{}-{}", "0".repeat(32), "0".repeat(64))]).failed();
    assert_eq!(machine.lock(), "always_unlocked");
    machine.world.sh("cp -r ~/.local/state/bulkhead/always-unlocked ~/kept");

    site.zone("lab", &[&machine]);
    assert_eq!(machine.lock(), "locked");
    assert_lacks(&machine.world.cli(&["status"]).ok(), "Always");
    assert_has(&machine.world.cli(&always).failed(), "Zone");
    machine.world.cli(&["unlock"]).ok();
    machine.stop();
    assert_has(&machine.world.cli(&always).failed(), "Zone");
    // Not even if the old setting comes back, as from a backup, and the membership is damaged.
    machine.world.sh("cd ~/.local/state/bulkhead; cp ~/kept/* always-unlocked; echo '{' > zone.json");
    let mut local = machine.world.serve(&["--enable", "write"]);
    local.call("fs_write", json!({ "path": "a", "text": "" })).failed("locked");

    machine.remote(&["leave"]).ok();
    machine.world.cli(&always).ok();
    local.call("fs_write", json!({ "path": "a", "text": "" })).ok();
}

#[test]
fn the_administrator_unlocks_and_locks_one_member() {
    let site = Site::new(&[]);
    let (one, two, loner) = (site.machine("one"), site.machine("two"), site.machine("loner"));
    let url = site.zone("lab", &[&one, &two]);
    let write =
        |device| http::call(&url, "fs_write", json!({ "device": device, "path": "a", "text": "", "mode": "append" }));
    write("one").failed("locked");
    for minutes in [5, 15, 30, 60] {
        let before = jiff::Timestamp::now();
        site.admin(&format!("unlock one --for {minutes}m")).ok();
        let limit: jiff::Timestamp = one.server()["lock"]["hard_limit"].as_str().unwrap().parse().unwrap();
        assert!((-1..60).contains(&(limit.duration_since(before).as_secs() - minutes * 60)));
    }
    let mut local = one.world.serve(&["--enable", "write"]);
    site.admin("unlock one").ok();
    write("one").ok();
    write("two").failed("locked");
    local.call("fs_write", json!({ "path": "b", "text": "" })).failed("locked");
    site.admin("lock one").ok();
    write("one").failed("locked");
    site.admin("unlock one").ok();
    one.world.cli(&["lock"]).ok();
    write("one").failed("locked");
    assert_has(&one.world.cli(&["audit"]).ok(), "grant accepted");

    assert_has(&site.admin("unlock one --for 2h").failed(), "5m, 15m, 30m or 60m");
    assert_has(&site.admin("unlock loner").failed(), "no Zone");
    // The admin token alone, as on the relay's host, signs nothing.
    let mut on_the_relay = remote(&site.host, &["admin", "unlock", "one", "--token-file", "data/admin.token"]);
    assert_has(&Ran::of(on_the_relay.env("BULKHEAD_RELAY", &site.url)).failed(), "no key");
    assert_eq!(loner.lock(), "locked");
}

#[test]
fn no_url_and_no_device_reaches_the_control_plane() {
    let site = Site::new(&[]);
    let machine = site.machine("one");
    let zone = site.zone("lab", &[&machine]);
    machine.world.cli(&["unlock"]).ok();
    let lock = json!({ "admin": { "order": { "device": machine.id(), "order": "lock" } } });
    for url in [zone, machine.url()] {
        for route in ["/v1/ask", "/v1/link"] {
            assert_eq!(Peer::connect(&site, route, credential(&url)).err(), Some(401));
        }
        for name in ["lock", "unlock", "order"] {
            assert!(http::begin(&url, name, json!({ "device": "one" })).message()["error"].is_object());
            assert!(http::post(&url, "", &http::message(name, lock.clone())).message()["error"].is_object());
        }
    }
    let ask = |token: &str| {
        let mut peer = Peer::connect(&site, "/v1/ask", token).unwrap();
        peer.send(lock.clone());
        peer.receive()
    };
    assert!([machine.key(), site.token("registration")].iter().all(|token| ask(token)["Err"].is_string()));
    assert_eq!(machine.lock(), "unlocked");
    assert_eq!(ask(&site.token("admin")), json!({ "Ok": null }));
    assert_eq!(machine.lock(), "locked");
}

#[test]
fn a_revoked_device_is_cut_off_for_good() {
    let site = Site::new(&[]);
    let (mut one, two) = (site.machine("one"), site.machine("two"));
    let (zone, url) = (site.zone("lab", &[&one, &two]), one.url());
    let open = http::begin(&zone, "wait_ms", json!({ "device": "one", "ms": 60_000 }));
    one.await_calls(1);
    site.admin("revoke one").ok();
    open.answer().failed("offline");
    assert_eq!((http::status(&url), http::status(&two.url())), (401, 200));
    assert_eq!(http::call(&zone, "list_devices", json!({})).ok(), "two online\n");
    assert!(!one.agent.take().unwrap().0.wait().unwrap().success());
    assert_has(&log(&one.world), "revoked");
    // Though it has the registration token at hand.
    assert_has(&Ran::of(&mut site.agent_command(&one.world, "one")).failed(), "revoked");
    assert_eq!(site.devices().len(), 1);
}
