//! Who gets in, and who does not.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use bulkhead_protocol::limits::CONTROL_CENTER_PORTS;
use rustix::process::Signal;

use super::*;

fn unlock(world: &World) -> Value {
    let status: Value = serde_json::from_str(&world.cli(&["status", "--json"]).ok()).unwrap();
    json!({ "ask": "unlock", "server": status["servers"][0]["id"], "idle": "5m", "hard": "1h" })
}

#[test]
fn the_link_works_once() {
    let world = World::new();
    let center = Center::new(&world);
    assert_eq!(center.get(&format!("{}0", center.link_path())).status, 403);
    center.sign_in().ask(json!({ "ask": "state" })).ok();
    let again = center.get(center.link_path());
    assert_eq!(again.status, 403);
    assert_lacks(&again.head, "set-cookie");
}

#[test]
fn a_request_needs_the_host_the_origin_the_cookie_and_the_key() {
    let world = World::new();
    let (_client, center) = (world.serve(&[]), Center::new(&world));
    let rebound = format!("example.com:{}", center.port());
    assert_eq!(center.request(&format!("GET {}", center.link_path()), &[("Host", &rebound)], "").status, 403);
    let (Session { path, cookie, .. }, unlock) = (center.sign_in(), unlock(&world).to_string());
    let (host, origin) = (&*center.host, &*format!("http://{}", center.host));
    let post = |path: &str, host: &str, origin: &str, cookie: &str| {
        let mut headers = vec![("Host", host), ("Origin", origin), ("Cookie", cookie)];
        headers.retain(|(_, value)| !value.is_empty());
        center.request(&format!("POST {path}"), &headers, &unlock).status
    };
    for other in ["", "null", "http://example.com", "http://127.0.0.1:8000", &format!("{origin}0")] {
        assert_eq!(post(&path, host, other, &cookie), 403, "{other}");
    }
    assert_eq!(post(&path, &rebound, &format!("http://{rebound}"), &cookie), 403);
    assert_eq!(post(&path, &rebound, origin, &cookie), 403);
    assert_eq!(post(&path, host, origin, ""), 401);
    assert_eq!(post(&path, host, origin, "bulkhead="), 401);
    assert_eq!(post("/api/0", host, origin, &cookie), 401);
    assert_eq!(lock_state(&world), "locked");

    // Another server on this host can add cookies, and must not be able to sign the user out with one.
    assert_eq!(post(&path, host, origin, &format!("bulkhead=é; {cookie}")), 200);
    assert_eq!(lock_state(&world), "unlocked");
}

#[test]
fn every_answer_has_the_strict_policy_and_none_has_the_control_token() {
    let world = World::new();
    let (_client, center) = (world.serve(&[]), Center::new(&world));
    let (session, token) = (center.sign_in(), world.read(world.state().join("control.token")));
    let asks =
        ["state", "activity", "grants", "profiles", "doctor", "remote"].map(|ask| session.ask(json!({ "ask": ask })));
    assert!(asks.iter().all(|reply| reply.status == 200));
    for reply in asks.into_iter().chain(["/", "/app.js", "/absent"].map(|path| center.get(path))) {
        let policy = reply.header("content-security-policy");
        assert!(
            policy.starts_with("default-src 'none'; script-src 'self';") && policy.contains("frame-ancestors 'none'")
        );
        assert_lacks(policy, "unsafe");
        assert_lacks(&(reply.head + &reply.body), &token);
    }
}

#[test]
fn bad_asks_change_nothing() {
    let world = World::new();
    let (_client, center) = (world.serve(&[]), Center::new(&world));
    let (session, good) = (center.sign_in(), unlock(&world));
    for (key, value, why) in [("hard", "9h", "at most 8h"), ("server", "--all", "no server"), ("ask", "run", "unknown")]
    {
        let mut bad = good.clone();
        bad[key] = value.into();
        assert_has(&session.ask(bad).failed(), why);
    }
    let always = json!({ "ask": "unlock_always", "server": good["server"], "confirmation": "yes" });
    assert_has(&session.ask(always).failed(), "not confirmed");
    assert_eq!(lock_state(&world), "locked");
    session.ask(good).ok();
}

#[test]
fn a_server_that_hangs_does_not_hide_the_others() {
    let world = World::new();
    let (hung, other, center) = (world.serve(&[]), world.serve(&[]), Center::new(&world));
    let session = center.sign_in();
    hung.signal(Signal::STOP);
    eventually("one server answers and one is silent", || {
        let state = session.ask(json!({ "ask": "state" })).ok();
        state["servers"][0]["pid"] == other.broker().as_raw_pid() && state["silent"].as_array().unwrap().len() == 1
    });
}

#[test]
fn another_user_cannot_use_the_link() {
    if !is_root() {
        return skip("it needs root, to be two users");
    }
    let world = World::new();
    let center = Center::new(&world);
    let script = r#"exec 3<>"/dev/tcp/127.0.0.1/$0"
        printf 'GET %s HTTP/1.1\r\nHost: 127.0.0.1:%s\r\nConnection: close\r\n\r\n' "$1" "$0" >&3; cat <&3"#;
    let mut visit = world.program("bash");
    visit.args(["-c", script, center.port(), center.link_path()]);
    let [uid, _] = Node::ids(&world).map(|id| id.parse::<u32>().unwrap());
    assert_eq!(Ran::of(visit.uid(uid + 1)).out, "");
    assert_has(&Ran::of(visit.uid(uid)).ok(), "set-cookie: ");
}

#[test]
fn the_browser_gets_the_link_in_a_private_file_and_not_on_its_command_line() {
    let world = World::new();
    let (center, file) = Center::opening(&world);
    assert_lacks(&file, center.link.rsplit('/').next().unwrap());
    assert_has(&world.read(&file), &center.link);
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(file.starts_with(world.state().to_str().unwrap()));
    center.sign_in();
    assert!(!world.exists(&file));
}

#[test]
fn a_command_cannot_reach_the_page_or_take_its_place() {
    let world = World::new();
    let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let service = service.local_addr().unwrap().port();
    let ports: Vec<_> = CONTROL_CENTER_PORTS.chain([service]).collect();
    world.configure(format!("enable = ['exec']\nexec.allow = ['python3']\nnetwork.local_ports = {ports:?}"));
    // The server knows nothing of the page, which starts later.
    let (mut client, center) = (world.serve_unlocked(&[]), Center::new(&world));
    let mut attempt = |act: &str, host: &str, port: &str| {
        let family = if host.contains(':') { "AF_INET6" } else { "AF_INET" };
        let script =
            format!("import socket; socket.socket(socket.{family}).{act}(('{host}', {port})); print(6 * 7, 'times')");
        client.call("process_run", json!({ "argv": ["python3", "-c", script] })).ok()
    };
    for host in ["127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1"] {
        assert_has(&attempt("connect", host, &service.to_string()), "42 times");
        assert_has(&attempt("bind", host, "0"), "42 times");
        for refused in ["connect", "bind"].map(|act| attempt(act, host, center.port())) {
            assert_has(&refused, "PermissionError");
            assert_has(&refused, "set aside");
        }
    }
    center.sign_in();
}

#[test]
fn nor_can_it_listen_there_by_the_kernels_choice_of_a_port() {
    let Some(world) = World::as_root() else { return };
    let script = "ip link set lo up; echo $1 $1 > /proc/sys/net/ipv4/ip_local_port_range
        exec $0 run --enable exec --allow-exec python3 -- python3 -c 'import socket; socket.socket().listen()'";
    let listen = |port: u16| {
        Ran::of(world.program("unshare").args(["--net", "sh", "-ec", script]).arg(&world.binary).arg(port.to_string()))
    };
    assert_has(&listen(*CONTROL_CENTER_PORTS.end()).failed(), "PermissionError");
    listen(CONTROL_CENTER_PORTS.end() + 1).ok();
}

#[test]
fn an_agent_cannot_plant_the_program_that_the_remote_view_runs() {
    let world = World::new();
    world.sh(&format!("mkdir bin; cp {:?} bin", world.binary));
    let write = |name: &str| {
        let arguments = ["call", "--enable", "write", "fs_write", &format!("path=bin/{name}"), "text=x"];
        Ran::of(world.program(world.ws.join("bin/bulkhead")).args(arguments))
    };
    assert_has(&write("bulkhead-remote").failed(), "protected_path: ");
    write("other").ok();
}
