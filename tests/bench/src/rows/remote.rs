//! The relay of `bulkhead-remote`, on loopback and without TLS.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_tungstenite::tungstenite::client::{IntoClientRequest, client_with_config};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use crate::inputs::TEXTS;
use crate::programs::{self, EVERY_CAPABILITY, Server, USUAL_CAPABILITIES, cache, sh};
use crate::row::{Role, Row, Sample};
use crate::target::Limit::{Megabytes, OverPlain};

const DEVICES: usize = 2000;
/// On a link, a message ends with the first chunk that is shorter than this.
const CHUNK: usize = 16 << 10;

pub fn rows() -> Vec<Row> {
    let read = || json!({ "path": "4.txt" });
    let relayed = kept(|| Device::start(USUAL_CAPABILITIES), move |device| device.call("fs_read", read()));
    let mut call = Row::new("remote: fs_read 4 KB through the relay", &TEXTS)
        .alone("bulkhead", Role::Ours, relayed)
        .peer(Server::Bulkhead(USUAL_CAPABILITIES), "fs_read", read())
        .holds("cat 4.txt")
        .target(OverPlain(Duration::from_millis(2)));
    (call.contenders[1].name, call.contenders[1].role) = ("bulkhead on stdio", Role::Plain);
    let crowd = Row::new("remote: list 2,000 idle devices", &TEXTS)
        .alone("bulkhead", Role::Ours, kept(crowd, |(relay, _)| relay.list()))
        .counts("\"online\": true", format!("seq {DEVICES}"))
        .target(Megabytes(200));
    vec![call, crowd]
}

/// Starts something for the first call, so that its memory is counted, and keeps it for the row.
fn kept<T>(start: impl Fn() -> Result<T>, act: impl Fn(&mut T) -> Result<Sample>) -> impl Fn() -> Result<Sample> {
    let kept = RefCell::new(None);
    move || match &mut *kept.borrow_mut() {
        Some(started) => act(started),
        empty => act(empty.insert(start()?)),
    }
}

fn remote(arguments: &str) -> Command {
    let program = std::env::current_exe().unwrap_or_default().with_file_name("bulkhead-remote");
    let mut command = programs::command(&[program]);
    command.args(arguments.split(' '));
    command
}

fn soon<T>(what: &str, found: impl Fn() -> Option<T>) -> Result<T> {
    let look = |_| {
        std::thread::sleep(Duration::from_millis(20));
        found()
    };
    (0..1000).find_map(look).with_context(|| format!("{what} did not come up; see the logs in the cache"))
}

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Relay {
    address: String,
    _process: Daemon,
}

type Socket = WebSocket<TcpStream>;

impl Relay {
    fn start() -> Result<Relay> {
        sh("rm -rf \"$cache/xdg/relay\" \"$XDG_STATE_HOME/bulkhead/remote\"")?;
        let (log, mut command) = (cache().join("relay.log"), remote("relay --listen 127.0.0.1:0 --max-rate 1000000"));
        let process =
            Daemon(command.arg("--data").arg(cache().join("xdg/relay")).stderr(std::fs::File::create(&log)?).spawn()?);
        let address =
            || Some(std::fs::read_to_string(&log).ok()?.split_once("on http://")?.1.split_once('\n')?.0.into());
        Ok(Relay { address: soon("the relay", address)?, _process: process })
    }

    fn token(&self, role: &str) -> Result<String> {
        Ok(std::fs::read_to_string(cache().join(format!("xdg/relay/{role}.token")))?.trim().into())
    }

    /// Connects, sends a message, and reads the first that comes back.
    fn open(&self, route: &str, token: &str, message: &Value) -> Result<(Socket, Value)> {
        let mut request = format!("ws://{}{route}", self.address).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse()?);
        let (stream, config) = (TcpStream::connect(&self.address)?, WebSocketConfig::default().read_buffer_size(4096));
        stream.set_nodelay(true)?;
        let (mut socket, _) = client_with_config(request, stream, Some(config))?;
        let bytes = message.to_string().into_bytes();
        for start in (0..=bytes.len()).step_by(CHUNK) {
            socket.send(Message::binary(bytes[start..bytes.len().min(start + CHUNK)].to_vec()))?;
        }
        let answer = serde_json::from_slice(&socket.read()?.into_data())?;
        Ok((socket, answer))
    }

    fn list(&self) -> Result<Sample> {
        let mut command = remote(&format!("admin devices --json --relay http://{}", self.address));
        command.env("BULKHEAD_ADMIN_TOKEN", self.token("admin")?);
        programs::run(command)
    }
}

/// A relay with simulated devices, each of which has sent a real device's list of tools.
fn crowd() -> Result<(Relay, Vec<Socket>)> {
    let tools = Device::start(EVERY_CAPABILITY)?.request("tools/list", json!({}))?.1["tools"].take();
    let (relay, greeting) = (Relay::start()?, json!({ "tools": tools }));
    let hash = |text: String| hex::encode(Sha256::digest(text));
    for n in 0..DEVICES {
        let device =
            json!({ "key": hash(format!("key-{n}")), "url": hash(format!("url-{n}")), "name": format!("device-{n}") });
        relay.open("/v1/ask", &relay.token("registration")?, &json!({ "register": device }))?;
    }
    let links = (0..DEVICES).map(|n| Ok(relay.open("/v1/link", &format!("key-{n}"), &greeting)?.0));
    let links = links.collect::<Result<_>>()?;
    Ok((relay, links))
}

/// A real agent with its relay, and a client's open connection to that.
struct Device {
    http: BufReader<TcpStream>,
    path: String,
    _agent: Daemon,
    relay: Relay,
}

impl Device {
    fn start(enable: &str) -> Result<Device> {
        let relay = Relay::start()?;
        let mut command = remote(&format!("agent --enable {enable} --relay http://{}", relay.address));
        command.arg(std::env::current_dir()?).env("BULKHEAD_REGISTRATION_TOKEN", relay.token("registration")?);
        let agent = Daemon(command.stderr(programs::server_log()?).spawn()?);
        soon("the agent", || programs::run(remote("status")).ok().filter(|it| it.text.starts_with("link: connected")))?;
        let url = programs::run(remote("url"))?.text;
        let path = url.trim().split_once(&relay.address).context("the URL is not the relay's")?.1.into();
        let http = TcpStream::connect(&relay.address)?;
        Ok(Device { http: BufReader::with_capacity(1 << 16, http), path, _agent: agent, relay })
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<Sample> {
        let (time, result) = self.request("tools/call", json!({ "name": tool, "arguments": arguments }))?;
        Ok(Sample::new(time, result["content"][0]["text"].as_str().unwrap_or_default().into()))
    }

    /// The clock stops at the end of the event stream.
    fn request(&mut self, method: &str, params: Value) -> Result<(Duration, Value)> {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
        let request = format!(
            "POST {} HTTP/1.1\r\nHost: {}\r\nAccept: application/json, text/event-stream\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            self.path,
            self.relay.address,
            body.len()
        );
        let start = Instant::now();
        self.http.get_mut().write_all(request.as_bytes())?;
        let status = self.line()?;
        ensure!(status.contains(" 200 "), "{status}");
        while !self.line()?.is_empty() {}
        let mut events = Vec::new();
        while let size @ 1.. = u64::from_str_radix(&self.line()?, 16)? {
            (&mut self.http).take(size).read_to_end(&mut events)?;
            self.line()?;
        }
        self.line()?;
        let (time, events) = (start.elapsed(), String::from_utf8(events)?);
        let data = events.lines().rev().find_map(|line| line.strip_prefix("data: ")).context("no answer")?;
        Ok((time, serde_json::from_str::<Value>(data)?["result"].take()))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.http.read_line(&mut line)? == 0 {
            bail!("the relay hung up");
        }
        Ok(line.trim_end().into())
    }
}
