//! What an operator can read and prove, and what a hostile front or worker cannot do.

mod audit;
pub mod ceiling;
mod doctor;
mod explain;
mod hostile_front;
mod hostile_worker;
mod profiles;
mod selftest;

use std::path::Path;
use std::process::Command;

use crate::harness::*;

/// One of `tests/programs/examples`.
pub fn test_program(world: &World, name: &str) -> Command {
    let built = Path::new(env!("CARGO_BIN_EXE_bulkhead")).with_file_name("examples").join(name);
    assert!(built.exists(), "`cargo test` builds {built:?}, but with `--test` run `cargo build --examples` first");
    world.program(world.install(built))
}

/// The real binary, on what seems to be a kernel that answers `call` with `errno` and does nothing.
fn without(world: &World, call: &str, errno: i32, arguments: &[&str]) -> Ran {
    Ran::of(test_program(world, "weakened").args([call, &errno.to_string()]).arg(&world.binary).args(arguments))
}

#[track_caller]
fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn server_id(world: &World) -> String {
    parse(&world.cli(&["status", "--json"]).ok())["servers"][0]["id"].as_str().unwrap().into()
}

/// `tool outcome` for each call in the log.
fn logged_calls(world: &World) -> Vec<String> {
    let calls = world.audit().into_iter().filter(|line| line["msg"] == "call");
    calls.map(|line| format!("{} {}", line["meta"]["tool"], line["meta"]["outcome"]).replace('"', "")).collect()
}
