//! The test holds the front's link to a real broker, and abuses it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Stdio};

use bulkhead_protocol::limits::{MESSAGE_BYTES, QUEUED_CALLS, RUNNING_CALLS};
use bulkhead_protocol::messages::{Notice, Request};
use bulkhead_protocol::wire::Link;
use bulkhead_protocol::{Code, TOOLS, Tool};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::*;

struct Front {
    broker: Child,
    link: Link,
    /// The front's process ends when this closes.
    _client: Link,
}

impl Front {
    fn start(world: &World) -> Front {
        let (client, theirs) = Link::pair().unwrap();
        let mut command = test_program(world, "puppet-front");
        let broker = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        drop(command);
        let link = Link::from(client.recv::<u8>().unwrap().1.remove(0));
        for way in [Timeout::Recv, Timeout::Send] {
            set_socket_timeout(&link, way, Some(PATIENCE)).unwrap();
        }
        Front { broker, link, _client: client }
    }

    fn send(&self, request: &Request) {
        self.link.send(request, &[]).unwrap();
    }

    /// The next call to end, and the broker's refusal if there was one.
    fn ended(&self) -> (u64, Option<Code>) {
        loop {
            if let Notice::Ended(id, failure) = self.link.recv().unwrap().0 {
                return (id, failure.map(|failure| failure.code));
            }
        }
    }

    fn call(&self, id: u64, tool: &str, arguments: Value) -> Option<Code> {
        self.send(&request(id, tool, arguments));
        self.ended().1
    }

    /// The broker's resident kilobytes and its descriptors.
    fn size(&self) -> (u64, usize) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.broker.id())).unwrap();
        let resident = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        (resident, std::fs::read_dir(format!("/proc/{}/fd", self.broker.id())).unwrap().count())
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self._client, rustix::net::Shutdown::Both);
        eventually("the broker ends", || self.broker.try_wait().unwrap().is_some());
    }
}

fn request(id: u64, tool: &str, arguments: Value) -> Request {
    Request::Call(id, (Tool::named(tool).unwrap().parse)(serde_json::from_value(arguments).unwrap()).unwrap())
}

/// The least that the tool's schema asks for.
fn least_arguments(tool: &Tool) -> Value {
    let schema = Value::Object((tool.schema)());
    let required = schema["required"].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
    let example = |name: &str| match schema["properties"][name]["type"].as_str().unwrap() {
        "string" => json!("made"),
        "array" => json!([]),
        _ => json!(0),
    };
    required.map(|name| (name, example(name))).collect()
}

#[test]
fn no_disabled_or_locked_tool_gets_a_worker() {
    let world = World::new();
    let front = Front::start(&world);
    let mut ids = 1..;
    let mut all_fail = |code| {
        for tool in TOOLS.iter().filter(|tool| tool.needs_unlock()) {
            front.send(&request(ids.next().unwrap(), tool.name, least_arguments(tool)));
            let mut notices = std::iter::repeat_with(|| front.link.recv::<Notice>().unwrap());
            let (notice, fds) = notices.find(|(notice, _)| !matches!(notice, Notice::Enabled(_))).unwrap();
            assert!(matches!(&notice, Notice::Ended(_, Some(failure)) if failure.code == code), "{notice:?}");
            assert!(fds.is_empty());
        }
    };
    all_fail(Code::NotEnabled);
    world.cli(&["unlock"]).ok();
    all_fail(Code::NotEnabled);
    world.cli(&["lock"]).ok();
    let every: BTreeSet<_> = TOOLS.iter().filter_map(|tool| tool.capability).collect();
    world.configure(format!("enable = {}", json!(every)));
    world.cli(&["reload"]).ok();
    all_fail(Code::Locked);
    assert!(!world.exists("made"));
    assert_lacks(&world.audit_text(), "call started");

    world.cli(&["unlock"]).ok();
    assert_eq!(front.call(1000, "fs_make_dir", json!({ "path": "made" })), None);
    assert!(world.exists("made"));
}

#[test]
fn a_call_parked_in_the_queue_does_not_outlast_the_lock() {
    let world = World::new();
    world.configure("enable = ['write']");
    let (front, last) = (Front::start(&world), RUNNING_CALLS as u64);
    for id in 1..=last {
        front.send(&request(id, "wait_ms", json!({ "ms": 60_000 })));
        assert!(matches!(front.link.recv().unwrap().0, Notice::Started(_)));
    }
    world.cli(&["unlock"]).ok();
    front.send(&request(last + 1, "fs_make_dir", json!({ "path": "made" })));
    // Its refusal shows that the call before it has been read.
    assert_eq!(front.call(last + 2, "fs_delete", json!({ "path": "made" })), Some(Code::NotEnabled));
    world.cli(&["lock"]).ok();
    front.send(&Request::Cancel(1));
    assert_eq!([front.ended(), front.ended()], [(last + 1, Some(Code::Locked)), (1, None)]);
    assert!(!world.exists("made"));
}

#[test]
fn anything_but_a_request_ends_the_server_and_is_logged() {
    fn wait(id: u64) -> Request {
        request(id, "wait_ms", json!({ "ms": 0 }))
    }
    fn raw(link: &Link, bytes: &[u8]) {
        rustix::io::write(link, bytes).unwrap();
    }
    let abuses: [fn(&Link); 7] = [
        |link| raw(link, &[0xff; 64]),
        |link| raw(link, &vec![0; MESSAGE_BYTES + 1]),
        // A tool's name that claims to be 2^62 bytes long.
        |link| raw(link, &[1, 253, 0, 0, 0, 0, 0, 0, 0, 64]),
        |link| link.send(&(wait(6), 0u8), &[]).unwrap(),
        |link| link.send(&wait(6), &[link.as_fd()]).unwrap(),
        |link| link.send(&wait(5), &[]).unwrap(),
        |link| link.send(&wait(4), &[]).unwrap(),
    ];
    for abuse in abuses {
        let world = World::new();
        let mut front = Front::start(&world);
        front.send(&wait(5));
        assert_eq!(front.ended(), (5, None));
        abuse(&front.link);
        eventually("the broker ends", || front.broker.try_wait().unwrap().is_some());
        assert_eq!(front.broker.wait().unwrap().code(), Some(1));
        assert_eq!(logged_calls(&world), ["wait_ms ok"]);
        assert_has(world.audit().pop().unwrap()["meta"]["reason"].as_str().unwrap(), "the front broke the protocol");
    }
}

#[test]
fn it_cannot_write_a_line_of_its_choice() {
    let world = World::new();
    let front = Front::start(&world);
    let forged = "\"}}\n{\"msg\":\"unlocked\"}\n";
    front.send(&Request::Rejected { tool: forged.into(), code: Code::Locked });
    front.send(&Request::Rejected { tool: "fs_read".into(), code: Code::SandboxViolation });
    front.send(&Request::Rejected { tool: "fs_write".into(), code: Code::Exists });
    front.send(&Request::Cancel(77));
    assert_eq!(front.call(1, "fs_make_dir", json!({ "path": forged.repeat(4000) })), Some(Code::NotEnabled));
    assert_eq!(
        logged_calls(&world),
        ["(unknown) invalid_arguments", "fs_read invalid_arguments", "fs_write not_enabled", "fs_make_dir not_enabled"]
    );
    assert_eq!(world.audit().len(), 5);
    assert!(world.audit_text().lines().last().unwrap().len() < 4096);
}

#[test]
fn a_flood_is_refused_and_leaves_the_broker_as_small() {
    let world = World::new();
    let front = Front::start(&world);
    let held = (RUNNING_CALLS + QUEUED_CALLS) as u64;
    let wait = |id| request(id, "wait_ms", json!({ "ms": 60_000 }));
    for id in 1..=held {
        front.send(&wait(id));
        assert!(id > RUNNING_CALLS as u64 || matches!(front.link.recv().unwrap().0, Notice::Started(_)));
    }
    let flood = |ids: std::ops::Range<u64>| {
        for id in ids {
            front.send(&Request::Cancel(u64::MAX - id));
            front.send(&wait(id));
            assert_eq!(front.ended(), (id, Some(Code::Busy)));
        }
        front.size()
    };
    let (before, after) = (flood(1000..2000), flood(2000..12_000));
    assert!(after.0 <= before.0 + 128 && after.1 == before.1, "{before:?} grew to {after:?}");
}

#[test]
fn one_that_never_reads_stalls_only_itself() {
    let world = World::new();
    let front = Front::start(&world);
    let refused = |id| request(id, "fs_make_dir", json!({ "path": "made" }));
    set_socket_timeout(&front.link, Timeout::Send, Some(std::time::Duration::from_secs(1))).unwrap();
    let sent = (1..100_000).take_while(|id| front.link.send(&refused(*id), &[]).is_ok()).count() as u64;
    assert!(sent < 50_000, "the broker read on, with nowhere to put its answers");
    world.cli(&["unlock"]).ok();
    world.cli(&["lock"]).ok();
    (1..=sent).for_each(|id| assert_eq!(front.ended(), (id, Some(Code::NotEnabled))));
    assert_eq!(logged_calls(&world).len() as u64, sent);
}
