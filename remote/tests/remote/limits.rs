//! Past a limit the relay refuses at once, and goes on serving.

use std::io::Write;
use std::net::TcpStream;

use crate::harness::{assert_has, eventually, json};
use crate::http;
use crate::impostor::Peer;
use crate::site::{Site, credential};

#[test]
fn a_request_that_is_too_large_or_malformed_is_refused() {
    let site = Site::new(&["--max-request-mb", "1"]);
    let machine = site.machine("one");
    let url = machine.url();
    let write = |text| http::begin(&url, "fs_write", json!({ "path": "a", "text": text }));
    let (status, why) = write(json!("x".repeat(1 << 20))).response();
    assert_eq!(status, 413);
    assert_has(&why, "1 MB");
    assert_eq!(write(json!(vec![0; 200_000])).response().0, 413);
    write(json!("\\\",".repeat(200_000))).answer().failed("locked");

    // serde_json would parse the string under this key, whatever it holds.
    let hiding = http::message("ping", json!({ "a": 0, "$serde_json::private::RawValue": "[0]" }));
    for body in [hiding.clone(), hiding.replace('$', r"\u0024").replace("\":", "\" :")] {
        assert_eq!(http::post(&url, "", &body).response().0, 413);
    }
    write(json!(hiding)).answer().failed("locked");
    write(json!("$serde_json::private::RawValue")).answer().failed("locked");

    for body in ["", "{", "[]", &"[".repeat(1000)] {
        assert!((400..500).contains(&http::post(&url, "", body).response().0));
    }
    let from_a_page = http::post(&url, "Origin: https://example.com\r\n", &http::message("ping", json!({})));
    assert_eq!((from_a_page.response().0, http::status(&url)), (403, 200));
}

#[test]
fn each_credential_has_its_own_rate() {
    let site = Site::new(&["--max-rate", "2"]);
    let (one, two) = (site.machine("one"), site.machine("two"));
    let url = one.url();
    assert_eq!(http::status(&url), 200);
    eventually("the rate is reached", || http::status(&url) == 429);
    assert_eq!(http::status(&two.url()), 200);
    eventually("it is served again", || http::status(&url) == 200);
}

#[test]
fn connections_are_limited_and_links_count() {
    let site = Site::new(&["--max-connections", "4"]);
    let machine = site.machine("one");
    let url = machine.url();
    eventually("a request is served", || http::status(&url) == 200);
    let mut idle = Vec::new();
    while http::status(&url) != 503 {
        idle.push(TcpStream::connect(site.address).unwrap());
        assert!(idle.len() < 4, "the link has one of the four places");
    }
    idle.clear();
    eventually("there is room again", || http::status(&url) == 200);
}

#[test]
fn a_device_with_too_many_calls_is_busy_but_can_be_locked() {
    let site = Site::new(&[]);
    let mut machine = site.machine("one");
    site.zone("lab", &[&machine]);
    machine.stop();
    let (url, mut link) = (machine.url(), Peer::connect(&site, "/v1/link", &machine.key()).unwrap());
    link.send(json!({ "tools": [] }));
    assert_eq!(link.receive(), json!({ "named": "one" }));
    let mut calls: Vec<_> = (0..64).map(|_| (http::begin(&url, "any", json!({})), link.receive())).collect();
    http::call(&url, "any", json!({})).failed("busy");
    std::thread::scope(|scope| {
        scope.spawn(|| site.admin("lock one").ok());
        let order = link.receive();
        link.send(json!({ "reply": { "id": order["order"]["id"], "outcome": { "Ok": null } } }));
    });

    let (posted, call) = calls.pop().unwrap();
    link.send(json!({ "reply": { "id": call["call"]["id"], "outcome": { "Ok": "no result" } } }));
    posted.answer().failed("io_error");
    link.send(json!("nonsense"));
    calls.into_iter().for_each(|(posted, _)| drop(posted.answer().failed("offline")));
}

#[test]
fn a_result_that_its_client_does_not_read_counts_against_the_relays_memory() {
    let site = Site::new(&["--max-request-mb", "72"]);
    let machine = site.machine("one");
    let url = machine.url();
    machine.world.write("large", vec![0; 9 << 20]);
    // These leave 20 MB of the 256.
    let _unfinished = [(); 4].map(|()| {
        let mut stream = TcpStream::connect(site.address).unwrap();
        let head = format!("POST /mcp/{} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", credential(&url), 60 << 20);
        stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&vec![0; 59 << 20])).unwrap();
        stream
    });
    let has_room = || http::post(&url, "", &"x".repeat(9 << 20)).response().0 != 503;
    assert!(has_room());

    let unread = http::begin(&url, "fs_read", json!({ "path": "large", "as": "base64", "max_bytes": 10 << 20 }));
    eventually("the result has begun to arrive", || unread.0.peek(&mut [0; 4096]).unwrap() == 4096);
    assert!(!has_room());
    assert_eq!(http::status(&url), 200);
    drop(unread);
    eventually("there is room again", has_room);
}
