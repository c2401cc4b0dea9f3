//! A bare HTTP client, for what the SDK hides. It speaks 1.0, in which a body simply ends.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Answer, PATIENCE, Value, json};

pub struct Posted(pub TcpStream);

/// `headers` are whole lines.
pub fn post(url: &str, headers: &str, body: &str) -> Posted {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!(
        "POST /{path} HTTP/1.0\r\nHost: {host}\r\nAccept: application/json, text/event-stream\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    stream.write_all((head + body).as_bytes()).unwrap();
    Posted(stream)
}

pub fn message(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

pub fn begin(url: &str, tool: &str, arguments: Value) -> Posted {
    post(url, "", &message("tools/call", json!({ "name": tool, "arguments": arguments })))
}

#[track_caller]
pub fn call(url: &str, tool: &str, arguments: Value) -> Answer {
    begin(url, tool, arguments).answer()
}

/// The status that a small request gets.
pub fn status(url: &str) -> u16 {
    post(url, "", &message("ping", json!({}))).response().0
}

impl Posted {
    /// The status and the body. It returns only once the relay has ended the stream.
    #[track_caller]
    pub fn response(mut self) -> (u16, String) {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.into())
    }

    #[track_caller]
    pub fn message(self) -> Value {
        let (_, body) = self.response();
        let last = body.lines().rev().find_map(|line| line.strip_prefix("data: ")).unwrap_or(&body);
        serde_json::from_str(last).expect(last)
    }

    #[track_caller]
    pub fn answer(self) -> Answer {
        let mut message = self.message();
        assert!(message["result"].is_object(), "{message}");
        Answer(message["result"].take())
    }
}
