//! A minimal MCP client over socket pairs, as Claude Code uses. The clock runs from the first byte
//! of a request to the last byte of its answer; encoding and parsing are outside it.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::programs;
use crate::row::Sample;

/// The argument that turns this program into the floor.
pub const ECHO: &str = "__echo";
const BUFFER_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Mcp {
    child: Child,
    input: UnixStream,
    output: BufReader<UnixStream>,
    /// The last line read. It is kept so that its memory is warm.
    line: Vec<u8>,
    last_id: u64,
    pub tools: Vec<String>,
}

impl Mcp {
    pub fn spawn(mut command: Command) -> Result<Mcp> {
        let ((input, stdin), (output, stdout)) = (UnixStream::pair()?, UnixStream::pair()?);
        output.set_read_timeout(Some(PATIENCE))?;
        command.stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout)).stderr(programs::server_log()?);
        let child = command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let output = BufReader::with_capacity(BUFFER_BYTES, output);
        Ok(Mcp { child, input, output, line: Vec::new(), last_id: 0, tools: Vec::new() })
    }

    /// A server that has listed its tools, and the time until it had.
    pub fn start(command: Command) -> Result<(Mcp, Duration)> {
        let start = Instant::now();
        let mut mcp = Mcp::spawn(command)?;
        let client = json!({ "name": "bench", "version": "1" });
        mcp.request(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        )?;
        mcp.input.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        let list = mcp.encode("tools/list", json!({}));
        mcp.input.write_all(&list)?;
        let (listed, end) = mcp.receive()?;
        let tools = listed["tools"].as_array().context("no list of tools")?;
        mcp.tools = tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect();
        Ok((mcp, end - start))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Sample> {
        self.request("tools/call", call(tool, arguments))
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Sample> {
        let request = self.encode(method, params);
        let start = Instant::now();
        self.input.write_all(&request)?;
        let sample = self.finish(start)?;
        Ok(Sample { wire: Some((request, self.line.len())), ..sample })
    }

    /// Sends a call without waiting for its answer.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> Result<()> {
        let request = self.encode("tools/call", call(tool, arguments));
        Ok(self.input.write_all(&request)?)
    }

    /// The answer to the latest request, timed from `start`.
    pub fn finish(&mut self, start: Instant) -> Result<Sample> {
        let (result, end) = self.receive()?;
        let blocks = result["content"].as_array().into_iter().flatten();
        let text = blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        ensure!(result["isError"] != true, "{text}");
        Ok(Sample::new(end - start, text))
    }

    /// One line out and one line in, neither looked at.
    pub fn exchange(&mut self, request: &[u8]) -> Result<Sample> {
        let start = Instant::now();
        self.input.write_all(request)?;
        Ok(Sample::new(self.read_line()? - start, String::new()))
    }

    fn encode(&mut self, method: &str, params: Value) -> Vec<u8> {
        self.last_id += 1;
        format!("{{\"jsonrpc\":\"2.0\",\"method\":\"{method}\",\"params\":{params},\"id\":{}}}\n", self.last_id).into()
    }

    fn receive(&mut self) -> Result<(Value, Instant)> {
        loop {
            let end = self.read_line()?;
            let mut message: Value = serde_json::from_slice(&self.line)?;
            if message.get("method").is_none() {
                ensure!(message["id"] == self.last_id, "a call that was meant to keep running has ended: {message}");
                ensure!(message.get("error").is_none(), "{}", message["error"]);
                return Ok((message["result"].take(), end));
            }
        }
    }

    fn read_line(&mut self) -> Result<Instant> {
        self.line.clear();
        let bytes = self.output.read_until(b'\n', &mut self.line).context("no answer")?;
        let end = Instant::now();
        ensure!(bytes > 0, "the server ended; see servers.log in the cache");
        Ok(end)
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.input.shutdown(Shutdown::Both);
        let _ = kill_process(self.pid(), Signal::TERM);
        let _ = self.child.wait();
    }
}

fn call(tool: &str, arguments: Value) -> Value {
    Value::from_iter([("name", tool.into()), ("arguments", arguments)])
}

/// The floor: answers every line with a ready-made one of this length.
pub fn echo(bytes: usize) -> Result<()> {
    let answer = [vec![b'x'; bytes - 1], vec![b'\n']].concat();
    let mut input = BufReader::with_capacity(BUFFER_BYTES, std::io::stdin());
    let mut output = UnixStream::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    while input.skip_until(b'\n')? > 0 {
        output.write_all(&answer)?;
    }
    Ok(())
}
