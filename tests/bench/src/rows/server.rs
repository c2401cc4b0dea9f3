//! The server as a whole, and the operator's commands.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

use super::sizes;
use crate::inputs::{AUDIT, LINUX, REPOSITORY, TEXTS};
use crate::mcp::Mcp;
use crate::programs::{Server, USUAL_CAPABILITIES};
use crate::row::{Role, Row, Sample};
use crate::target::Limit::{Megabytes, OfFastestPeer, Time};

pub fn rows() -> Vec<Row> {
    let slow_search =
        json!({ "query": r"\w+\s+\w+\s+\w+\s+\w+\s+\w+\s+\w{40}\s", "regex": true, "include_ignored": true });
    let mut rows = vec![
        start().headline().target(OfFastestPeer(3.0)),
        idle("idle after start", false).headline(),
        idle("idle after use", true).headline(),
        crowded("waits", "wait_ms", json!({ "ms": 60_000 })).headline(),
        crowded("searches", "fs_search", slow_search),
        Row::new("workspace_info", &TEXTS)
            .ours("workspace_info", json!({}))
            .peers("list_allowed_directories", json!({}))
            .holds("pwd -P"),
        Row::new("wait_ms of 1", &TEXTS)
            .ours("wait_ms", json!({ "ms": 1 }))
            .plain("sleep", "sleep 0.001")
            .only_succeeds(),
    ];
    let call = |kb| {
        Row::new(format!("bulkhead call fs_read {}", super::size(kb)), &TEXTS)
            .ours_cli(&format!("call fs_read path={kb}.txt max_bytes={}", 10 << 20), |_| {})
            .holds(format!("cat {kb}.txt"))
    };
    rows.extend(sizes(call(4), call(1024), call(10240), 10.0));
    rows.extend(sizes(status(1), status(5), status(50), 10.0));
    rows.extend(sizes(audit(100), audit(30_000), audit(300_000), 10.0));
    rows
}

fn start() -> Row {
    let servers =
        [(Server::Bulkhead(USUAL_CAPABILITIES), Role::Ours), (Server::Rust, Role::Peer), (Server::Node, Role::Peer)];
    let add = |row: Row, (server, role): (Server, Role)| {
        row.alone(server.name(), role, move || {
            let (mcp, time) = Mcp::start(server.command()?)?;
            Ok(Sample::new(time, mcp.tools.join(" ")))
        })
    };
    servers.into_iter().fold(Row::new("start to tool list", &REPOSITORY), add).holds("echo read")
}

/// The memory of a server that only answers pings, either new or after the common tools were used.
fn idle(name: &str, used: bool) -> Row {
    Row::new(format!("{name}, pinged"), &TEXTS)
        .setup(move |mcp| {
            let calls = [
                ("fs_list", json!({ "path": "." })),
                ("fs_search", json!({ "query": "inode", "path": "20" })),
                ("fs_read", json!({ "path": "4.txt" })),
                ("fs_stat", json!({ "path": "4.txt" })),
                ("fs_write", json!({ "path": "out.txt", "text": "used", "mode": "overwrite" })),
                ("process_run", json!({ "argv": ["true"] })),
            ];
            for (tool, arguments) in calls {
                if used && mcp.tools.iter().any(|listed| listed == tool) {
                    mcp.call(tool, arguments)?;
                }
            }
            std::thread::sleep(Duration::from_millis(200));
            Ok(())
        })
        .served(Server::Bulkhead(USUAL_CAPABILITIES), |mcp| mcp.request("ping", json!({})))
        .check(|answer| {
            ensure!(answer.is_empty(), "a ping was answered with {answer}");
            Ok(())
        })
        .target(Megabytes(20))
}

/// The client fails the row if one of the slow calls ends.
fn crowded(what: &str, tool: &'static str, arguments: Value) -> Row {
    Row::new(format!("fs_read beside 32 slow {what}"), &LINUX)
        .setup(move |mcp| (0..32).try_for_each(|_| mcp.begin(tool, arguments.clone())))
        .ours("fs_read", json!({ "path": "README" }))
        .holds("cat README")
        .target(Time(Duration::from_millis(5)))
}

fn status(servers: usize) -> Row {
    let running = RefCell::new(Vec::new());
    Row::new(format!("bulkhead status of {servers}"), &TEXTS)
        .before(move || {
            while running.borrow().len() < servers {
                running.borrow_mut().push(Mcp::start(Server::Bulkhead("").command()?)?);
            }
            Ok(())
        })
        .ours_cli("status", |_| {})
        .counts("(pid ", format!("seq {servers}"))
}

fn audit(records: u32) -> Row {
    Row::new(format!("bulkhead audit of {records} records"), &AUDIT)
        .ours_cli("audit --json --tool wait_ms", move |command| {
            command.env("XDG_STATE_HOME", AUDIT.path().join(records.to_string()));
        })
        .plain("grep", format!("grep -rhF \"tool\":\"wait_ms\" {records}"))
        .counts("wait_ms", format!("seq {}", records / 2))
}
