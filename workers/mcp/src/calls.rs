//! One call: its content from the front, the request to the server, and the reply.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use bulkhead_exec::Notes;
use bulkhead_protocol::args::McpCall;
use bulkhead_protocol::command::Effects;
use bulkhead_protocol::limits::{MCP_MS, READ_BYTES, REQUEST_LINE_BYTES, RESULT_BYTES, RUN_MAX_MS};
use bulkhead_protocol::messages::Report;
use bulkhead_protocol::wire::{self, FRAME_HEADER, Link};
use bulkhead_protocol::{Block, Call, Code, Failure, Reply};
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::client::Client;
use crate::render;

/// A server can hand out cursors for ever.
const MOST_PAGES: usize = 20;

enum Answer {
    Tools(String),
    /// With the `max_bytes` of its call.
    Called(CallToolResult, Option<usize>),
}

/// `fds` are the call's own link to the broker, and its stream to the front.
pub async fn serve(client: Rc<Client>, mut call: Call, fds: Vec<OwnedFd>) -> io::Result<()> {
    let [broker, front] = <[OwnedFd; 2]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?;
    let (broker, front) = (Link::from(broker), std::os::unix::net::UnixStream::from(front));
    front.set_nonblocking(true)?;
    let mut front = UnixStream::from_std(front)?;
    if let Some(field) = call.arguments_mut().contents().pop() {
        let mut header = [0; FRAME_HEADER];
        front.read_exact(&mut header).await?;
        let mut body = vec![0; wire::frame_len(header, REQUEST_LINE_BYTES)?];
        front.read_exact(&mut body).await?;
        field.0 = String::from_utf8(body).map_err(io::Error::other)?;
    }
    let answer = tokio::select! {
        answer = ask(&client, call) => answer,
        // The front has hung up. Dropping the request tells the server that it is cancelled.
        _ = front.read_u8() => return Ok(()),
    };
    let failed = matches!(answer, Err(_) | Ok(Answer::Called(CallToolResult { is_error: Some(true), .. }, _)));
    let notes = client.handle.take_notes(failed);
    if notes.effects != Effects::default() {
        broker.send(&Report::Effects(notes.effects.clone()), &[])?;
    }
    let (result, mut frame) = (reply(&client.name, answer, notes), Vec::new());
    wire::write_frame(&mut frame, &result)?;
    let _ = front.write_all(&frame).await;
    broker.send(&Report::Done(result.err().map(|failure| failure.code)), &[])
}

async fn ask(client: &Client, call: Call) -> Result<Answer, Failure> {
    match call {
        Call::McpListTools(args) => {
            let tools = client.ask(MCP_MS, async |peer| peer.list_all_tools_with_max_pages(MOST_PAGES).await).await?;
            render::tools(&tools.items, args.tool.as_deref()).map(Answer::Tools)
        }
        Call::McpCall(McpCall { tool, arguments, timeout_ms, max_bytes, .. }) => {
            let limit = timeout_ms.unwrap_or(MCP_MS);
            if !(1..=RUN_MAX_MS).contains(&limit) {
                return Err(Code::InvalidArguments.because(format!("`timeout_ms` is from 1 to {RUN_MAX_MS}")));
            }
            if max_bytes.is_some_and(|bytes| bytes > READ_BYTES as u64) {
                return Err(Code::TooLarge.because("`max_bytes` is at most 10 MB; ask for less"));
            }
            let arguments = arguments.map_or(Ok(Default::default()), |text| serde_json::from_str(&text.0));
            let arguments = arguments.map_err(|_| Code::InvalidArguments.because("`arguments` must be an object"))?;
            let request = CallToolRequestParams::new(tool).with_arguments(arguments);
            match client.ask(limit, async |peer| peer.call_tool_once(request).await).await? {
                CallToolResponse::Complete(result) => Ok(Answer::Called(result, max_bytes.map(|bytes| bytes as usize))),
                _ => Err(Code::Unsupported
                    .because("the tool wants further input or a task, which is not passed on; use another")),
            }
        }
        call => Err(Code::Unsupported.because(format!("{} calls no server", call.tool().name))),
    }
}

fn reply(
    name: &str,
    answer: Result<Answer, Failure>,
    Notes { refusals, changes, .. }: Notes,
) -> Result<Reply, Failure> {
    let hint = format!("[It reaches only what the user grants under [mcp.{name}]: `read`, `write` and `hosts`.]\n");
    let room = RESULT_BYTES.saturating_sub(refusals.len() + changes.len() + hint.len() + render::FRAMING_BYTES);
    let failure = match answer {
        Ok(Answer::Tools(text)) => return Ok(text.into()),
        Ok(Answer::Called(result, max_bytes)) => {
            let is_error = result.is_error == Some(true);
            let (text, images) = render::result(result, max_bytes.unwrap_or(room));
            if !is_error {
                let texts = [refusals, text, changes].into_iter().filter(|text| !text.is_empty());
                return Ok(Reply(texts.map(Block::Text).chain(images).collect()));
            }
            Code::IoError.because(format!("the server {name} reports an error: {text}"))
        }
        Err(failure) => failure,
    };
    // Landlock refuses reads by itself, and tells the supervisor nothing.
    let hint = if failure.message.to_lowercase().contains("permission denied") { &hint } else { "" };
    Err(failure.code.because(format!("{}\n{refusals}{hint}{changes}", failure.message).trim_end()))
}
