//! A bare MCP client over socket pairs, as Claude Code uses. It hides nothing of the wire.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus, Stdio};

use bulkhead_sandbox::reaper::Process;
use rustix::process::{Pid, Signal, kill_process};

use super::{PATIENCE, Value, eventually, json};

pub struct Client {
    child: Child,
    input: UnixStream,
    output: BufReader<UnixStream>,
    last_id: u64,
    /// What arrived while another answer was awaited.
    pub unread: Vec<Value>,
}

/// The result of a tool call.
#[derive(Debug)]
pub struct Answer(pub Value);

impl Answer {
    pub fn is_error(&self) -> bool {
        self.0["isError"] == true
    }

    /// All its text blocks, a line apart.
    pub fn text(&self) -> String {
        let blocks = self.0["content"].as_array().unwrap().iter();
        blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(!self.is_error(), "{}", self.text());
        self.text()
    }

    #[track_caller]
    pub fn failed(&self, code: &str) -> String {
        let text = self.text();
        assert!(self.is_error() && text.starts_with(&format!("{code}: ")), "expected {code}, got: {text}");
        text
    }
}

impl Client {
    pub fn start(command: &mut Command) -> Client {
        let ((input, stdin), (output, stdout)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let child = command.stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout)).spawn().unwrap();
        // The command still holds the server's ends.
        command.stdin(Stdio::null()).stdout(Stdio::null());
        // Under scripts/test-kernels, one call that compiles can take minutes.
        let slowness = if std::env::var_os("EMULATED").is_some() { 5 } else { 1 };
        output.set_read_timeout(Some(PATIENCE * slowness)).unwrap();
        Client { child, input, output: BufReader::new(output), last_id: 0, unread: Vec::new() }
    }

    pub fn initialized(mut self) -> Client {
        self.initialize("2025-11-25");
        self
    }

    pub fn initialize(&mut self, revision: &str) -> Value {
        let client = json!({ "name": "test", "version": "1" });
        let response = self
            .request("initialize", json!({ "protocolVersion": revision, "capabilities": {}, "clientInfo": client }));
        self.notify("notifications/initialized", json!({}));
        response["result"].clone()
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.input.write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Returns the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(json!({ "jsonrpc": "2.0", "method": method, "params": params, "id": self.last_id }).to_string());
        self.last_id
    }

    /// The first message, old or new, that is wanted.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unread.iter().position(&wanted) {
            return self.unread.remove(index);
        }
        loop {
            let mut line = String::new();
            assert!(self.output.read_line(&mut line).expect("an answer in time") > 0, "the server closed its output");
            let message = serde_json::from_str(&line).unwrap();
            if wanted(&message) {
                return message;
            }
            self.unread.push(message);
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.receive(|message| message["id"] == id)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Answer {
        let mut response = self.receive(|message| message["id"] == id);
        assert!(response["result"].is_object(), "{response}");
        Answer(response["result"].take())
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({ "requestId": id }));
    }

    pub fn tools(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    pub fn broker(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// The broker and all that descends from it, parents first.
    pub fn processes(&self) -> Vec<Process> {
        let all = Process::all();
        let mut found: Vec<_> = all.iter().filter(|process| process.pid == self.broker()).copied().collect();
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|parent| parent.pid.as_raw_pid()) {
            found.extend(all.iter().filter(|process| process.parent == parent));
            next += 1;
        }
        found
    }

    /// The broker's child with these arguments, such as `__front` or `__template read`.
    pub fn role(&self, arguments: &str) -> Option<Process> {
        let has_them = |process: &Process| {
            let line = std::fs::read_to_string(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
            line.replace('\0', " ").starts_with(&format!("bulkhead {arguments} "))
        };
        self.processes().into_iter().find(|process| process.parent == self.broker().as_raw_pid() && has_them(process))
    }

    /// The workers of a profile, spares included.
    pub fn workers(&self, profile: &str) -> Vec<Process> {
        let template = self.role(&format!("__template {profile}")).map(|template| template.pid.as_raw_pid());
        self.processes().into_iter().filter(|process| Some(process.parent) == template).collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.broker(), signal).unwrap();
    }

    pub fn close_input(&self) {
        let _ = self.input.shutdown(Shutdown::Both);
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        eventually("the server exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::TERM);
            self.signal(Signal::CONT);
            let _ = self.child.wait();
        }
    }
}

/// Whether it still runs. A zombie does not.
pub fn is_alive(process: &Process) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap_or_default();
    Process::read(process.pid).is_some_and(|now| now.started == process.started) && !status.contains("(zombie)")
}
