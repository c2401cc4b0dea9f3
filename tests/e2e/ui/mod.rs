//! The Control Center: in a real browser, and on the wire.

mod browser;
mod door;
mod policy;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::*;

struct Reply {
    status: u16,
    head: String,
    body: String,
}

struct Session<'a> {
    center: &'a Center,
    path: String,
    cookie: String,
}

impl Center {
    fn port(&self) -> &str {
        self.host.strip_prefix("127.0.0.1:").unwrap()
    }

    fn link_path(&self) -> &str {
        self.link.split_once(&self.host).unwrap().1
    }

    fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let request =
            format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn get(&self, path: &str) -> Reply {
        self.request(&format!("GET {path}"), &[("Host", &self.host)], "")
    }

    #[track_caller]
    fn sign_in(&self) -> Session<'_> {
        let reply = self.get(self.link_path());
        let path = format!("/api/{}", reply.header("location").strip_prefix("/#key=").unwrap());
        let (cookie, attributes) = reply.header("set-cookie").split_once("; ").unwrap();
        assert_eq!(attributes, format!("Path={path}; HttpOnly; SameSite=Strict"));
        Session { center: self, path, cookie: cookie.into() }
    }
}

impl Reply {
    #[track_caller]
    fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).expect(&self.head)
    }

    #[track_caller]
    fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn failed(self) -> String {
        assert_eq!(self.status, 400, "{}", self.body);
        self.body
    }
}

impl Session<'_> {
    fn ask(&self, ask: Value) -> Reply {
        let host = &self.center.host;
        let headers = [("Host", host), ("Origin", &format!("http://{host}")), ("Cookie", &self.cookie)];
        self.center.request(
            &format!("POST {}", self.path),
            &headers.map(|(name, value)| (name, &**value)),
            &ask.to_string(),
        )
    }
}

fn lock_state(world: &World) -> Value {
    serde_json::from_str::<Value>(&world.cli(&["status", "--json"]).ok()).unwrap()["servers"][0]["lock"]["state"].take()
}

/// A full log of calls whose paths are `file-0`, `file-1`... The first was refused.
fn full_log() -> String {
    let mut log = String::new();
    for number in 0.. {
        let (level, outcome) = if number == 0 { ("warn", "denied_path") } else { ("info", "ok") };
        log += &format!(
            "{{\"timestamp\":\"2020-01-08T13:30:12Z\",\"level\":\"{level}\",\"msg\":\"call\",\"meta\":{{\"server\":\"5f0c21aa\",\
             \"seq\":{number},\"call\":{number},\"root\":\"/srv/app\",\"tool\":\"fs_read\",\"profile\":\"read\",\"profile_hash\":\
             \"0123456789abcdef\",\"paths\":[\"file-{number}\"],\"outcome\":\"{outcome}\",\"duration_ms\":0.4}}}}\n"
        );
        if log.len() >= 10 << 20 {
            break;
        }
    }
    log
}
