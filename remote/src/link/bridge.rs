//! The agent's link as an MCP client of `bulkhead serve`. The server outlasts each connection, and
//! with it the lease and the background jobs. A call does not.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;

use anyhow::{Context, Result};
use bulkhead_protocol::Code;
use bulkhead_protocol::limits::MB;
use rmcp::model::ErrorData;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::confined::Parent;
use super::{Failure, Report};
use crate::channel::{Outbox, Reader};
use crate::messages::{CALLS, CONTENT_BYTES, Down, LINK_MESSAGE_BYTES, LINK_ROUTE, Up};

/// Returns when the server ends.
pub async fn run(parent: &Parent, server: &mut UnixStream) -> Result<()> {
    let (output, mut input) = server.split();
    let (lines, mut unwritten) = mpsc::unbounded_channel::<Vec<u8>>();
    let (heard, said) = mpsc::channel(1);
    let writing = async {
        while let Some(line) = unwritten.recv().await {
            input.write_all(&line).await?;
        }
        Ok(())
    };
    let reading = async {
        let mut lines = BufReader::with_capacity(MB / 16, output).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            heard.send(line).await?;
        }
        Ok(())
    };
    let bridge = Bridge { parent, lines, last_id: Cell::new(0), calls: RefCell::default() };
    tokio::select! {
        ended = writing => ended,
        ended = reading => ended,
        ended = bridge.serve(said) => ended,
    }
}

struct Bridge<'a> {
    parent: &'a Parent,
    lines: mpsc::UnboundedSender<Vec<u8>>,
    last_id: Cell<u64>,
    /// The relay's id for each of ours. Ours never repeat, so no late result finds another's call.
    calls: RefCell<HashMap<u64, u64>>,
}

impl Bridge<'_> {
    async fn serve(&self, mut said: mpsc::Receiver<Vec<u8>>) -> Result<()> {
        let client = json!({ "name": "bulkhead-remote", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        self.write(Some("hello".into()), "initialize", hello);
        said.recv().await;
        self.write(None, "notifications/initialized", json!({}));
        let mut failure = None;
        loop {
            self.parent.tell(&Report::Dial(failure))?;
            failure = Some(match self.parent.open(self.parent.socket().await?, LINK_ROUTE).await {
                Ok((reader, writer)) => {
                    let (outbox, sending) = writer.queued();
                    self.list_tools();
                    let Err(error) = tokio::select! {
                        ended = sending => ended,
                        ended = self.hear_relay(reader, &outbox) => ended,
                        ended = self.hear_server(&mut said, &outbox) => ended,
                    };
                    self.cancel(|_| true);
                    Failure::from(error.context("the link to the relay dropped"))
                }
                Err(failure) => failure,
            });
        }
    }

    fn next_id(&self) -> u64 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    fn write(&self, id: Option<Value>, method: &str, params: Value) {
        let mut message = json!({ "jsonrpc": "2.0", "method": method });
        message["params"] = params;
        if let Some(id) = id {
            message["id"] = id;
        }
        let mut line = serde_json::to_vec(&message).unwrap_or_default();
        line.push(b'\n');
        let _ = self.lines.send(line);
    }

    fn list_tools(&self) {
        self.write(Some(format!("tools-{}", self.next_id()).into()), "tools/list", json!({}));
    }

    fn cancel(&self, wanted: impl Fn(u64) -> bool) {
        for (ours, _) in self.calls.borrow_mut().extract_if(|_, theirs| wanted(*theirs)) {
            self.write(None, "notifications/cancelled", json!({ "requestId": ours }));
        }
    }

    async fn hear_relay(&self, mut reader: Reader, outbox: &Outbox) -> Result<Infallible> {
        loop {
            match reader.receive(LINK_MESSAGE_BYTES).await? {
                Down::Named(name) => self.parent.tell(&Report::Online(name))?,
                Down::Call { id, tool, arguments, progress } => {
                    anyhow::ensure!(self.calls.borrow().len() < 2 * CALLS, "the relay sent too many calls");
                    let ours = self.next_id();
                    self.calls.borrow_mut().insert(ours, id);
                    let mut params = json!({ "name": tool });
                    params["arguments"] = arguments.into();
                    if progress {
                        params["_meta"] = json!({ "progressToken": ours });
                    }
                    self.write(Some(ours.into()), "tools/call", params);
                }
                Down::Cancel { id } => self.cancel(|theirs| theirs == id),
                Down::Order { id, order } => {
                    let outcome = self.parent.pass_on(order).await?.map_err(|why| ErrorData::internal_error(why, None));
                    outbox.send(&Up::Reply { id, outcome })?;
                }
            }
        }
    }

    async fn hear_server(&self, said: &mut mpsc::Receiver<Vec<u8>>, outbox: &Outbox) -> Result<Infallible> {
        loop {
            let line = said.recv().await.context("the server ended")?;
            let mut message: Value = serde_json::from_slice(&line)?;
            let params = &message["params"];
            match message["method"].as_str() {
                Some("notifications/tools/list_changed") => self.list_tools(),
                // Progress gives way to everything else.
                Some("notifications/progress") if outbox.is_empty() => {
                    let id = params["progressToken"].as_u64().and_then(|ours| self.calls.borrow().get(&ours).copied());
                    if let (Some(id), Some(progress)) = (id, params["progress"].as_f64()) {
                        outbox.send(&Up::Progress {
                            id,
                            progress,
                            message: params["message"].as_str().map(Into::into),
                        })?;
                    }
                }
                Some(_) => {}
                None if message["id"].is_string() => {
                    outbox.send(&Up::Tools(serde_json::from_value(message["result"]["tools"].take())?))?;
                }
                None => {
                    let id = message["id"].as_u64().and_then(|ours| self.calls.borrow_mut().remove(&ours));
                    id.map_or(Ok(()), |id| reply(outbox, id, message, line.len()))?;
                }
            }
        }
    }
}

fn reply(outbox: &Outbox, id: u64, mut response: Value, bytes: usize) -> Result<()> {
    let outcome = match response["error"].take() {
        Value::Null => Ok(response["result"].take()),
        error => Err(serde_json::from_value(error)?),
    };
    if bytes <= CONTENT_BYTES && outbox.send(&Up::Reply { id, outcome }).is_ok() {
        return Ok(());
    }
    let failure =
        Code::TooLarge.because("the call ran, but the link has no room for its result; ask for less at a time");
    let result = json!({ "content": [{ "type": "text", "text": failure.to_string() }], "isError": true });
    outbox.send(&Up::Reply { id, outcome: Ok(result) })
}
