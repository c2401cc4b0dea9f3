//! External MCP servers run in a sandbox of their own.

mod calling;
mod grants;
mod lifetime;

use bulkhead_sandbox::reaper::Process;
use rustix::process::Pid;

use crate::commands::last_call;
use crate::harness::*;

/// The start of a table for the server of tests/clients/external.js. It ends inside `read`.
fn table(world: &World, name: &str, arguments: &str) -> Option<String> {
    let node = Node::installed()?;
    let script = world.write(world.dir.join("external.mjs"), world.read(node.file("external.js")));
    Some(format!(
        "[mcp.{name}]\ncommand = [{:?}, {script:?}, {arguments}]\nread = [{script:?}, ",
        world.install(node.program)
    ))
}

/// Configures it as the server `one`, with these further lines.
fn configure(world: &World, lines: &str) -> Option<()> {
    world.configure(format!("enable = ['mcp']\n{}]\n{lines}", table(world, "one", "")?));
    Some(())
}

fn call(client: &mut Client, tool: &str, arguments: Value) -> Answer {
    client.call("mcp_call", json!({ "server": "one", "tool": tool, "arguments": arguments }))
}

fn sh(client: &mut Client, script: &str) -> Answer {
    call(client, "sh", json!({ "script": script }))
}

#[track_caller]
fn process(client: &mut Client) -> Process {
    Process::read(Pid::from_raw(call(client, "pid", json!({})).ok().parse().unwrap()).unwrap()).unwrap()
}
