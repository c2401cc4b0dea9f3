//! Makes one call for the operator, through a real front, broker and worker.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow, bail};
use bulkhead_broker::config::Options;
use bulkhead_broker::{Mode, Server};
use bulkhead_protocol::command::Exit;
use serde_json::{Value, json};

/// The MCP result of the call, and how its command ended. `streams` are for that command.
pub fn call(
    options: Options,
    tool: &str,
    arguments: Value,
    streams: Option<[OwnedFd; 3]>,
) -> Result<(Value, Option<Exit>)> {
    let (client, served) = UnixStream::pair()?;
    let mut server = Server::start(options, Mode::Operator, [served.try_clone()?.into(), served.into()])?;
    streams.into_iter().for_each(|streams| server.attach(streams));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "bulkhead", "version": env!("CARGO_PKG_VERSION") },
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": tool, "arguments": arguments, "_meta": meta });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let asking = std::thread::spawn(move || {
        let mut line = String::new();
        (&client).write_all(format!("{request}\n").as_bytes())?;
        BufReader::new(&client).read_line(&mut line)?;
        client.shutdown(Shutdown::Both).map(|()| line)
    });
    let exit = server.run()?;
    let line = asking.join().map_err(|_| anyhow!("the client thread panicked"))?.unwrap_or_default();
    let mut response: Value = serde_json::from_str(&line).ok().context("the call was interrupted")?;
    if let Some(message) = response["error"]["message"].as_str() {
        bail!("{message}");
    }
    Ok((response["result"].take(), exit))
}
