//! Mixed calls, 64 at a time, while workers are killed and the operator locks and reloads.
//! `SOAK_CALLS=100000 scripts/test --test e2e soak -- --nocapture` runs it in full.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use bulkhead_sandbox::reaper::Process;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, Signal};

use crate::harness::*;
use crate::steering::*;

const AT_ONCE: usize = 64;
/// What the disturbances can make of any call.
const DISTURBED: [&str; 3] = ["locked", "not_enabled", "io_error"];
const CONFIG: &str = "enable = ['write', 'delete', 'exec']\nexec.allow = ['sh']\n";

struct Sent {
    tool: &'static str,
    /// Spelled as no other call's is, so that its record can be found.
    path: Option<String>,
    expected: &'static str,
    /// `None` if the client cancelled it.
    outcome: Option<String>,
}

fn send(client: &mut Client, number: usize, dice: &mut TestRng) -> (u64, Sent) {
    let mark: String = format!("{number:b}").chars().map(|bit| if bit == '0' { "./" } else { ".//" }).collect();
    let at = |name: &str| format!("{mark}{name}");
    let own = at(&format!("out/{}/file", number % 128));
    let (tool, arguments, expected) = match dice.next_u32() % 20 {
        0 => ("wait_ms", json!({ "ms": 30 }), "ok"),
        1 => ("fs_search", json!({ "path": at("in"), "query": "text" }), "ok"),
        2 => ("fs_list", json!({ "path": at("in") }), "ok"),
        3 => ("fs_stat", json!({ "path": at("absent") }), "not_found"),
        4 => ("fs_read", json!({ "path": at("../ws-other/secret.txt") }), "outside_workspace"),
        5 => ("fs_read", json!({}), "invalid_arguments"),
        6 => ("process_list", json!({}), "not_enabled"),
        7 => ("fs_write", json!({ "path": at(".envrc"), "text": "x" }), "protected_path"),
        8..=10 => ("fs_write", json!({ "path": own, "text": "x", "mode": "overwrite" }), "ok"),
        11 => ("process_run", json!({ "cmd": "echo x > ran; sleep 9 &", "cwd": at("in") }), "ok"),
        _ => ("fs_read", json!({ "path": at("in/file") }), "ok"),
    };
    let path = arguments["path"].as_str().or(arguments["cwd"].as_str()).map(Into::into);
    (client.begin(tool, arguments), Sent { tool, path, expected, outcome: None })
}

/// Returns when each call has its answer, or is cancelled.
fn drive(client: &mut Client, calls: usize, sent: &mut BTreeMap<u64, Sent>, dice: &mut TestRng) {
    let mut open = HashSet::new();
    while sent.len() < calls || !open.is_empty() {
        if sent.len() < calls && open.len() < AT_ONCE {
            let (id, call) = send(client, sent.len(), dice);
            sent.insert(id, call);
            open.insert(id);
            let recent = id.saturating_sub(u64::from(dice.next_u32()) % AT_ONCE as u64);
            if dice.next_u32().is_multiple_of(25) && open.remove(&recent) {
                client.cancel(recent);
            }
            continue;
        }
        let mut response = client.receive(|_| true);
        let Some(id) = response["id"].as_u64() else { continue };
        let (answer, call) = (Answer(response["result"].take()), sent.get_mut(&id).unwrap());
        let text = answer.text();
        let outcome = if answer.is_error() { text.split(':').next().unwrap() } else { "ok" };
        assert!(outcome == call.expected || DISTURBED.contains(&outcome), "{}: {text}", call.tool);
        assert!(call.outcome.replace(outcome.into()).is_none(), "call {id} was answered twice");
        open.remove(&id);
    }
}

/// Goes on until the sender is dropped. Returns how many processes it killed, and commands it ran.
fn disturb(world: &World, broker: Pid, until: Receiver<()>) -> [usize; 2] {
    let mut dice = TestRng::from_seed(RngAlgorithm::XorShift, &[2; 16]);
    let (mut kills, mut commands) = (0, 0);
    while until.recv_timeout(Duration::from_millis(60)) == Err(RecvTimeoutError::Timeout) {
        let roll = dice.next_u32() as usize;
        match roll % 8 {
            0 => drop([world.cli(&["lock"]).ok(), world.cli(&["unlock"]).ok()]),
            1 => {
                world.configure(format!("{CONFIG}protect = ['unused-{}']", roll / 8 % 2));
                world.cli(&["reload"]).ok();
            }
            _ => {
                let all = Process::all();
                let is_template =
                    |pid| all.iter().any(|it| it.pid.as_raw_pid() == pid && it.parent == broker.as_raw_pid());
                let workers: Vec<_> = all.iter().filter(|process| is_template(process.parent)).collect();
                let victim = workers.get(roll / 8 % workers.len().max(1));
                kills += usize::from(victim.is_some_and(|victim| victim.signal(Signal::KILL).is_ok()));
            }
        }
        commands += usize::from(roll % 8 < 2);
    }
    [kills, commands]
}

/// Brings the server to the state in which it started, and returns the open descriptors and the
/// resident kilobytes of the broker and the front.
fn at_rest(world: &World, client: &Client) -> [(usize, u64); 2] {
    eventually("no call runs", || status(world, client)["running_calls"] == 0);
    world.cli(&["reload"]).ok();
    eventually("only the broker, the front, a template and its spares are left, with no zombie", || {
        let processes = client.processes();
        processes.len() == 6 && processes.iter().all(is_alive) && client.workers("read").len() == 3
    });
    [client.broker(), client.role("__front").unwrap().pid]
        .map(|pid| (fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(), process_number(pid, "VmRSS")))
}

#[test]
fn each_call_has_one_answer_and_one_record_and_nothing_grows() {
    let calls = std::env::var("SOAK_CALLS").map_or(1500, |calls| calls.parse().unwrap());
    let world = World::new();
    world.write("in/file", "text");
    world.configure(CONFIG);
    let mut client = world.serve_unlocked(&[]);
    let (mut sent, mut dice) = (BTreeMap::new(), TestRng::from_seed(RngAlgorithm::XorShift, &[1; 16]));
    let [warm, last] = [calls / 5, calls].map(|calls| {
        let ((going, until), broker) = (mpsc::channel(), client.broker());
        let disturbances = std::thread::scope(|scope| {
            let disturbing = scope.spawn(|| disturb(&world, broker, until));
            drive(&mut client, calls, &mut sent, &mut dice);
            drop(going);
            disturbing.join().unwrap()
        });
        let rest = at_rest(&world, &client);
        println!("after {calls} calls: (kills, commands) {disturbances:?}; (descriptors, KB) {rest:?}");
        rest
    });
    for ((fds_before, kb_before), (fds, kb)) in warm.into_iter().zip(last) {
        assert!(fds <= fds_before && kb <= kb_before + 4096, "{warm:?} grew to {last:?}");
    }
    client.request("ping", json!({}));
    for late in client.unread.iter().filter_map(|message| message["id"].as_u64()) {
        assert!(sent[&late].outcome.is_none(), "call {late} was answered twice");
    }

    world.cli(&["stop"]).ok();
    let lines = log_lines(&world);
    assert!(lines.iter().zip(1..).all(|(line, seq)| line["meta"]["seq"] == seq), "a line is missing");
    let mut records: HashMap<_, Vec<_>> = HashMap::new();
    for meta in lines.iter().filter(|line| line["msg"] == "call").map(|line| &line["meta"]) {
        let key = (meta["tool"].as_str().unwrap(), meta["paths"][0].as_str());
        records.entry(key).or_default().push(meta["outcome"].as_str().unwrap());
    }
    let mut tally = BTreeMap::new();
    for Sent { tool, path, outcome, .. } in sent.values() {
        let logged = records.get_mut(&(*tool, path.as_deref())).and_then(Vec::pop).expect("a record of each call");
        if let (Some(_), Some(answered)) = (path, outcome) {
            // A reader can be cancelled or killed between its reply and its report.
            let was_cut_off =
                !["fs_write", "process_run"].contains(tool) && ["io_error", "cancelled"].contains(&logged);
            assert!(logged == answered || was_cut_off, "{tool} was answered {answered}, and logged as {logged}");
        }
        *tally.entry(logged).or_insert(0) += 1;
    }
    println!("{tally:?}");
    assert!(records.values().all(Vec::is_empty), "a call has two records");
    assert!(tally["ok"] > calls / 3);
}
