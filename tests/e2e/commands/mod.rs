//! Commands do real work, and nothing of them is left afterwards.

mod allowing;
mod ending;
mod git;
mod host;
mod jobs;
mod operator;
mod output;
mod ports;
mod remotes;
pub mod toolchains;

use bulkhead_sandbox::reaper::Process;
use rustix::process::Pid;

use crate::harness::*;

pub const ALL: [&str; 4] = ["--enable", "write,delete,exec,background", "--allow-exec", "*"];

pub fn serve(world: &World) -> Client {
    world.serve_unlocked(&ALL)
}

/// The whole result of a script, whatever its exit status.
#[track_caller]
pub fn run(client: &mut Client, script: &str) -> String {
    client.call("process_run", json!({ "cmd": script, "timeout_ms": 300_000 })).ok()
}

/// The result of a script in which every step succeeds, and nothing is refused.
#[track_caller]
pub fn works(client: &mut Client, script: &str) -> String {
    let result = run(client, &format!("set -e\n{script}"));
    assert!(result.starts_with("exit status 0\n"), "{result}");
    result
}

/// Returns the job's id.
#[track_caller]
pub fn start(client: &mut Client, arguments: Value) -> String {
    let answer = client.call("process_start", arguments).ok();
    answer.lines().next().unwrap().strip_prefix("id: ").expect(&answer).into()
}

/// Reads on until `wanted` has come, and returns all that was read.
#[track_caller]
pub fn read_until(client: &mut Client, id: &str, wanted: &str) -> String {
    let mut seen = String::new();
    eventually(&format!("{id} says {wanted:?}"), || {
        let page = client.call("process_read_output", json!({ "id": id, "wait_ms": 1000 })).ok();
        seen += &page;
        assert!(seen.contains(wanted) || page.lines().any(|line| line == "running"), "it has ended:\n{seen}");
        seen.contains(wanted)
    });
    seen
}

/// The process whose id a command has written to `file`.
#[track_caller]
fn process_in(world: &World, file: &str) -> Process {
    eventually("the command has written its pid", || world.exists(file) && world.read(file).ends_with('\n'));
    Process::read(Pid::from_raw(world.read(file).trim().parse().unwrap()).unwrap()).unwrap()
}

pub fn last_call(world: &World) -> Value {
    world.audit().into_iter().rfind(|line| line["msg"] == "call").unwrap()
}
