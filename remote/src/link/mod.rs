//! The link process, as its parent sees it. It alone parses what comes from the network, for the
//! agent and for each command, and it is assumed to be taken over.

mod bridge;
pub mod confined;

use std::io::{self, Read};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::wire::Link;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::address::Endpoint;
use crate::messages::{ANSWER_BYTES, Answer, Order, Request};
use crate::names::{Name, Secret};

pub const ROLE: &str = "__link";

/// For a whole request, which may wait for a device.
const ASK_TIME: Duration = Duration::from_secs(15);

/// It comes with a stream: for the answer to `request`, or else to the MCP server.
#[derive(Serialize, Deserialize)]
struct Setup {
    endpoint: Endpoint,
    token: Secret,
    request: Option<Request>,
}

/// All that the agent's link can say to the agent.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// It wants a socket: its first, or else because of this.
    Dial(Option<Failure>),
    Online(Name),
    Order(Order),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    UnknownToken,
    /// The relay said no, and changed nothing.
    Refused(String),
    Broken(String),
}

impl std::error::Error for Failure {}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Failure::UnknownToken => out.write_str("the relay does not know the credential"),
            Failure::Refused(why) | Failure::Broken(why) => out.write_str(&quote(clip(why, 500))),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::Broken(format!("{error:#}"))
    }
}

pub struct Process {
    pid: Pid,
    link: Link,
}

impl Process {
    /// With no `request`, it serves the MCP server at the other end of `stream`.
    pub fn start(endpoint: &Endpoint, token: &Secret, request: Option<Request>, stream: UnixStream) -> Result<Process> {
        let (pid, link) = bulkhead_broker::start_afresh(&[ROLE]).context("cannot start the link process")?;
        let process = Process { pid, link };
        let setup = Setup { endpoint: endpoint.clone(), token: token.clone(), request };
        stream.set_nonblocking(true)?;
        process.link.send(&serde_json::to_string(&setup)?, &[stream.as_fd()])?;
        Ok(process)
    }

    pub fn give(&self, socket: TcpStream) -> io::Result<()> {
        self.link.send(&String::new(), &[socket.as_fd()])
    }

    pub fn answer(&self, answer: &Answer) -> io::Result<()> {
        self.link.try_send(&serde_json::to_string(answer)?, &[])
    }

    /// Whether it has spoken or ended within this time.
    pub fn stirs(&self, wait: Option<Duration>) -> io::Result<bool> {
        let wait = wait.map(|wait| wait.try_into().map_err(io::Error::other)).transpose()?;
        Ok(rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.link, PollFlags::IN)], wait.as_ref()))? > 0)
    }

    pub fn report(&self) -> Option<Report> {
        self.stirs(None).ok()?;
        serde_json::from_str(&self.link.recv_untrusted::<String>().ok()?).ok()
    }

    /// Whether it exited because its server did. Call this once it has no more to report.
    pub fn ended_in_order(&self) -> bool {
        // One that has closed its link is exiting, and the signal no longer changes its status.
        let _ = process::kill_process(self.pid, Signal::KILL);
        let ended = process::waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        ended.is_ok_and(|status| status.is_some_and(|status| status.exit_status() == Some(0)))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if process::kill_process(self.pid, Signal::KILL).is_ok() {
            let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

/// Makes one request of the relay. `unknown` says what it means if the relay does not know `token`.
pub fn ask<T: DeserializeOwned>(endpoint: &Endpoint, token: &Secret, unknown: &str, request: Request) -> Result<T> {
    let socket = endpoint.relay.dial()?;
    let (answers, theirs) = UnixStream::pair()?;
    let process = Process::start(endpoint, token, Some(request), theirs)?;
    process.give(socket)?;
    answers.set_read_timeout(Some(ASK_TIME))?;
    let mut text = Vec::new();
    let read = answers.take(ANSWER_BYTES as u64).read_to_end(&mut text);
    let answer = read.ok().and_then(|_| serde_json::from_slice::<Result<Value, Failure>>(&text).ok());
    match answer.with_context(|| format!("the relay {} gave no answer", endpoint.relay))? {
        Ok(value) => serde_json::from_value(value).ok().context("the relay's answer was not understood"),
        Err(Failure::UnknownToken) => Err(Failure::Refused(unknown.into()).into()),
        Err(failure) => Err(failure.into()),
    }
}
