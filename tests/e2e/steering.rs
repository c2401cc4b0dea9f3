//! What the stories of the lock, the log, the configuration and the server's life share.

use std::fs::{self, File};

use crate::harness::*;

pub fn servers(world: &World) -> Vec<Value> {
    let mut status: Value = serde_json::from_str(&world.cli(&["status", "--json"]).ok()).unwrap();
    serde_json::from_value(status["servers"].take()).unwrap()
}

#[track_caller]
pub fn status(world: &World, client: &Client) -> Value {
    servers(world).into_iter().find(|server| server["pid"] == client.broker().as_raw_pid()).expect("it is listed")
}

#[track_caller]
pub fn server_id(world: &World, client: &Client) -> String {
    status(world, client)["id"].as_str().unwrap().into()
}

#[track_caller]
pub fn lock_state(world: &World, client: &Client) -> String {
    status(world, client)["lock"]["state"].as_str().unwrap().into()
}

pub fn put(client: &mut Client, path: &str) -> Answer {
    client.call("fs_write", json!({ "path": path, "text": "new", "mode": "overwrite" }))
}

pub fn get(client: &mut Client, path: &str) -> Answer {
    client.call("fs_read", json!({ "path": path }))
}

/// Begins to overwrite `held/file`, which says "old". The worker waits until the folder is dropped.
pub fn begin_held_write(world: &World, client: &mut Client) -> (u64, File) {
    world.write("held/file", "old");
    let folder = File::open(world.ws.join("held")).unwrap();
    folder.lock().unwrap();
    let id = client.begin("fs_write", json!({ "path": "held/file", "text": "new", "mode": "overwrite" }));
    eventually("the write has begun", || !events(world, "call started").is_empty());
    (id, folder)
}

/// Every whole line of the log, rotated files first.
pub fn log_lines(world: &World) -> Vec<Value> {
    let log = world.state().join("audit.log");
    let mut lines = Vec::new();
    for file in bulkhead_broker::audit::rotated(&log).into_iter().chain([log]) {
        let text = fs::read_to_string(file).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.extend(whole.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    }
    lines
}

/// The `meta` of each line with this `msg`.
pub fn events(world: &World, msg: &str) -> Vec<Value> {
    log_lines(world).into_iter().filter(|line| line["msg"] == msg).map(|mut line| line["meta"].take()).collect()
}

/// The first word of a line of `/proc/PID/status`.
pub fn process_number(pid: rustix::process::Pid, key: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}
