//! What the proxy lets through, and what it refuses.

use super::*;

#[test]
fn a_listed_host_is_reached_and_any_other_is_refused_with_the_line_that_would_allow_it() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut client = serve(&island, "example.com, *.example.org:8443");
    assert_has(&client.call("workspace_info", json!({})).ok(), "allowed hosts: example.com, *.example.org:8443\n");
    let urls = "http://example.com https://EXAMPLE.com https://a.example.org:8443 https://long.example.org:8443";
    let result = works(&mut client, &format!("{CURL} {urls}"));
    assert_eq!(result.matches("the home page").count(), 4, "{result}");
    let hosts = ["a.example.org:8443", "example.com:443", "example.com:80", "long.example.org:8443"];
    assert_has(&result, &format!("reached: {}\n", hosts.join(", ")));
    assert_eq!(last_call(&world)["meta"]["hosts"], json!(hosts));

    for (url, host, rule) in [
        ("https://secret.example.org/private-path", "secret.example.org:443", "secret.example.org"),
        ("-f http://example.com:8080/private-path", "example.com:8080", "example.com:8080"),
        ("https://example.org:8443", "example.org:8443", "example.org:8443"),
        ("https://192.0.2.1", "192.0.2.1:443", "192.0.2.1"),
    ] {
        let result = refused(&mut client, &format!("{CURL} {url}"));
        assert_has(&result, &format!("- reach {host}: it is not an allowed host; "));
        assert_has(&result, &format!("`allow = [\"{rule}\"]` under [network]"));
        let line = last_call(&world);
        assert_eq!((&line["level"], &line["meta"]["refused"]), (&json!("warn"), &json!([format!("reach {host}")])));
        assert!(line["meta"]["hosts"].is_null());
    }
    // Not even the name of a refused host leaves the machine.
    assert_has(&island.heard(), "dns a.example.org");
    assert_lacks(&island.heard(), "secret");
    assert_lacks(&(island.heard() + &world.audit_text()), "private-path");

    let missing = run(
        &mut serve(&island, "example.net, a, example.com:81"),
        &format!("{CURL} https://example.net http://a example.com:81"),
    );
    assert_has(&missing, "example.net:443 (there is no such host)");
    assert_has(&missing, "example.com:81 (Connection refused");
    assert_has(&missing, "reached: a:80\n");
}

#[test]
fn there_is_no_way_out_but_the_proxy() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut client = serve(&island, "*.example.org,192.0.2.1");
    let attempts = [
        "curl -sS --noproxy '*' http://192.0.2.1/",
        "getent hosts direct.example.org",
        "python3 -c \"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(20), ('127.0.0.1', 53))\"",
    ];
    for attempt in attempts {
        assert_has(&refused(&mut client, attempt), "only through the proxy");
    }
    assert_eq!(island.heard(), "");
    for attempt in attempts {
        Ran::of(island.program("sh").args(["-c", attempt])).ok();
    }

    // With no host there is no proxy, and its address leads nowhere.
    let proxy = works(&mut client, "echo $https_proxy").lines().nth(2).unwrap().to_owned();
    let by_proxy = format!("curl -sS -x {proxy} http://192.0.2.1/");
    assert_has(&works(&mut client, &by_proxy), "the home page");
    Ran::of(island.program("sh").args(["-c", &by_proxy])).failed();
    let mut offline = serve(&island, "");
    assert_lacks(&works(&mut offline, "env").to_lowercase(), "proxy");
    assert_lacks(&run(&mut offline, &by_proxy), "the home page");
    assert_has(&refused(&mut offline, "curl -sS https://a.example.org"), "`allow = [\"HOST\"]` under [network]");
    assert!(offline.role("__template proxy").is_none() && client.role("__template proxy").is_some());
}

#[test]
fn a_name_that_leads_inside_needs_its_address_listed_too() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut names = serve(&island, "*.example.org,home.example.com:8080,10.9.9.9:8080");
    let mut both = serve(&island, "*.example.org,home.example.com:8080,10.9.9.9,127.0.0.1:8080");
    for (url, line) in [
        ("https://inside.example.org", r#"`allow = ["inside.example.org", "10.9.9.9"]`"#),
        ("-f http://home.example.com:8080", r#"`allow = ["home.example.com:8080", "127.0.0.1:8080"]`"#),
    ] {
        assert_has(&refused(&mut names, &format!("{CURL} {url}")), line);
        assert_has(&works(&mut both, &format!("{CURL} {url}")), "the home page");
    }
    assert_eq!(island.heard().matches("web ").count(), 2);
    // Loopback goes round the proxy, and is held to the same rules.
    assert_has(&refused(&mut names, "curl -sS http://127.0.0.1:8080"), "`local_ports = [8080]`");
    assert_has(&works(&mut both, "curl -sS http://127.0.0.1:8080"), "reached: localhost:8080\n");
}

#[test]
fn the_control_centers_ports_are_never_reached() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    assert_has(&world.cli(&["call", "--allow-host", "127.0.0.1:61740", "workspace_info"]).failed(), "Control Center");
    world.configure("network.local_ports = [61740]");
    let mut client = serve(&island, "127.0.0.1,home.example.com");
    for way in ["http://127.0.0.1:61740", "--noproxy '' http://127.0.0.1:61740", "-p http://home.example.com:61740"] {
        assert_has(&refused(&mut client, &format!("curl -fsS {way}")), "that port is set aside");
    }
    assert_eq!(island.heard(), "");
    Ran::of(island.program("curl").args(["-fsS", "http://127.0.0.1:61740"])).ok();
    let inner = "GET http://127.0.0.1:61740/ HTTP/1.1\r\nConnection: close\r\n\r\n";
    world.write("request", format!("CONNECT home.example.com:80 HTTP/1.1\r\n\r\n{inner}"));
    works(&mut client, SEND_REQUEST);
    assert!(island.heard().ends_with("web home.example.com /\n"), "{}", island.heard());
}

/// Sends the file `request` to the proxy, and prints all that comes back.
const SEND_REQUEST: &str = r#"python3 -c "
import os, socket
proxy = socket.create_connection(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])))
proxy.sendall(open('request', 'rb').read())
proxy.shutdown(socket.SHUT_WR)
print(proxy.makefile().read())""#;

#[test]
fn an_allowed_host_is_no_door_to_another_site_at_its_address() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut client = serve(&island, "example.com,example.com:8443,example.com:2525,192.0.2.1");
    for (way, found) in [
        ("--connect-to ::example.com: https://other.example.org", "names other.example.org"),
        ("--connect-to ::example.com: https://other.example.org:8443", "names other.example.org"),
        ("--connect-to ::192.0.2.1: https://other.example.org", "names other.example.org"),
        ("--connect-to ::example.com: https://192.0.2.1", "names no server"),
    ] {
        assert_has(&refused(&mut client, &format!("{CURL} {way}")), &format!("the TLS hello {found}"));
    }
    for tunnel in ["", "--proxytunnel"] {
        let script = format!("{CURL} {tunnel} -H 'Host: other.example.org' -U a:b -d text http://example.com/echo");
        let echoed = works(&mut client, &script);
        [r#""host":"example.com""#, r#""body":"text""#].iter().for_each(|part| assert_has(&echoed, part));
        assert_lacks(&echoed, "proxy-");
    }
    assert_lacks(&island.heard(), "other");
    assert_has(&works(&mut client, &format!("{CURL} https://192.0.2.1")), "the home page");

    // A port that was named carries any protocol, in both directions, to its end.
    world.write("request", "CONNECT example.com:2525 HTTP/1.1\r\n\r\nHELO me\n");
    assert_has(&works(&mut client, SEND_REQUEST), "220 greeting\nHELO me\n");
}

#[test]
fn a_bad_request_is_refused_and_the_next_one_served() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut client = serve(&island, "example.com");
    for target in [
        "GET /",
        "GET https://example.com/",
        "GET ftp://example.com/",
        "GET http://example.com:99999/",
        "GET http://example.com@other.example.org/",
        "GET http://other.example.org#@example.com/",
        "CONNECT example.com",
        "CONNECT example.com:0",
    ] {
        world.write("request", format!("{target} HTTP/1.1\r\nHost: example.com\r\n\r\n"));
        assert_has(&run(&mut client, SEND_REQUEST), "403 Forbidden");
    }
    assert_eq!(island.heard(), "");
    world.write("request", [0xff; 1000]);
    assert_has(&works(&mut client, &format!("{SEND_REQUEST}; curl -sS example.com")), "the home page");
}

#[test]
fn the_operators_own_proxy_is_used_and_its_password_stays_hidden() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let (flags, company) =
        ([&ALL[..], &["--allow-host", "example.net,*.example.org"]].concat(), "http://me:hunter2@localhost:3128");
    let variables = [("HTTPS_PROXY", company), ("http_proxy", company), ("NO_PROXY", "near.example.org")];
    let mut client = island.serve(&flags, &variables);
    let result =
        works(&mut client, &format!("{CURL} https://example.net http://example.net https://near.example.org; env"));
    assert_eq!(result.matches("the home page").count(), 3, "{result}");
    refused(&mut client, &format!("{CURL} https://example.com"));
    refused(&mut client, &format!("{CURL} https://inside.example.org"));
    let (heard, login) = (island.heard(), "Basic bWU6aHVudGVyMg==");
    let asked: Vec<_> = heard.lines().filter(|line| line.starts_with("company")).collect();
    assert_eq!(asked, [format!("company example.net:443 {login}"), format!("company http://example.net/ {login}")]);
    assert_lacks(&(result + &world.audit_text() + &world.cli(&["status", "--json"]).ok()), "hunter2");

    // One that cannot be used is not gone round.
    let mut client = island.serve(&flags, &[("ALL_PROXY", "socks5://localhost:1080")]);
    assert_has(&run(&mut client, &format!("{CURL} https://a.example.org")), "must have the form http://HOST:PORT");
}

#[test]
fn the_operators_own_proxy_gets_no_name_that_may_lead_inside() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let script = format!("{CURL} https://mixed.example.org");
    works(&mut serve(&island, "*.example.org"), &script);
    let flags = [&ALL[..], &["--allow-host", "*.example.org"]].concat();
    let mut client = island.serve(&flags, &[("all_proxy", "http://localhost:3128")]);
    assert_has(&refused(&mut client, &script), "it resolves to 10.9.9.9");
    assert_lacks(&island.heard(), "company");
}

#[test]
fn the_operators_own_proxy_is_not_asked_to_echo_its_login() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let flags = [&ALL[..], &["--allow-host", "example.net"]].concat();
    let mut client = island.serve(&flags, &[("all_proxy", "http://me:hunter2@localhost:3128")]);
    for tunnel in ["", "--proxytunnel"] {
        assert_has(&refused(&mut client, &format!("{CURL} -f {tunnel} -X TRACE http://example.net/echo")), "TRACE");
    }
    assert_lacks(&island.heard(), "/echo");
    works(&mut client, &format!("{CURL} -f http://example.net"));
}

#[test]
fn a_name_that_is_still_being_looked_up_at_the_end_is_in_the_log() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let result = run(&mut serve(&island, "*.example.org"), "curl -sS --max-time 2 http://silent.example.org");
    assert_has(&island.heard(), "dns silent.example.org");
    assert_has(&result, "allowed, but not reached: silent.example.org:80");
    assert_eq!(last_call(&world)["meta"]["hosts"], json!(["silent.example.org:80"]));
}

#[test]
fn many_connections_and_large_bodies_arrive_whole_and_the_hosts_are_bounded() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let bytes: Vec<u8> = (0..5_000_000u32).map(|index| (index % 251) as u8).collect();
    [island.www("big"), world.ws.join("original")].iter().for_each(|path| drop(world.write(path, &bytes)));
    let mut client = serve(&island, "*.example.org");
    let script = format!("for scheme in http https; do {CURL} $scheme://a.example.org/big | cmp - original; done");
    works(&mut client, &script);

    let result = run(&mut client, "curl -sS --parallel --parallel-immediate 'http://h[1-201].example.org' 2>/dev/null");
    assert_eq!(result.matches("the home page").count(), 200, "{result}");
    assert_has(&result, "one command reaches at most 200 hosts");
    assert_eq!(last_call(&world)["meta"]["hosts"].as_array().unwrap().len(), 200);
}
