//! Turns one line into a message for rmcp, or into the JSON-RPC error that it deserves.
//! rmcp's own reader would drop a bad line without a word.

use bulkhead_protocol::limits::{MB, REQUEST_LINE_BYTES};
use bulkhead_protocol::text::clip;
use memchr::memmem;
use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, ErrorData, RequestId};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::input::Line;

/// Only a tool call has a reason to be larger.
const OTHER_MESSAGE_BYTES: usize = MB;

pub type Rejection = (Option<RequestId>, ErrorData);

/// Raw values are skipped without recursion, so the id is found however deep the rest goes.
#[derive(Deserialize)]
struct Envelope<'a> {
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    params: CallToolRequestParams,
}

fn even_if_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

fn typed<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

/// `None` is a line that needs no answer and that rmcp need not see.
#[allow(clippy::result_large_err, reason = "a message is larger still")]
pub fn parse(line: Line) -> Result<Option<ClientJsonRpcMessage>, Rejection> {
    let invalid = |id, why: &str| (id, ErrorData::invalid_request(why.to_owned(), None));
    let line = match line {
        Line::Whole(line) => line.trim_ascii(),
        Line::TooLong { head, tail } => {
            let why = format!("too_large: a request line is limited to {} MB", REQUEST_LINE_BYTES / MB);
            return Err(invalid(id_at_an_end(head, tail), &why));
        }
    };
    if line.is_empty() {
        return Ok(None);
    }
    // Nearly every line is a sound tool call, and may be large. That takes one pass.
    if let Ok(ToolCall { jsonrpc: "2.0", method: "tools/call", id, params }) = sonic_rs::from_slice(line)
        && line.starts_with(b"{")
    {
        return Ok(Some(tool_call(id, params)));
    }
    let envelope = match serde_json::from_slice::<Envelope>(line) {
        Ok(envelope) if line.starts_with(b"{") => envelope,
        Err(error) if !error.is_data() && !line.starts_with(b"[") => {
            return Err((id_at_an_end(line, line), ErrorData::parse_error(format!("not valid JSON: {error}"), None)));
        }
        _ => return Err(invalid(None, "a message is one JSON object; batches are not supported")),
    };
    let id: Option<RequestId> = typed(envelope.id);
    let method = match typed::<String>(envelope.method) {
        // This server asks nothing, so a response answers nothing.
        None if envelope.result.or(envelope.error).is_some() => return Ok(None),
        Some(method) if typed(envelope.jsonrpc) == Some("2.0") && id.is_some() == envelope.id.is_some() => method,
        _ => {
            return Err(invalid(
                id,
                r#"a request has "jsonrpc": "2.0", a method, and a string or an integer as its id"#,
            ));
        }
    };
    let parsed = match &id {
        Some(id) if method == "tools/call" => serde_json::from_str(envelope.params.map_or("{}", RawValue::get))
            .map(|params| tool_call(id.clone(), params)),
        _ if line.len() > OTHER_MESSAGE_BYTES => Err(serde::de::Error::custom("they are too large")),
        _ => serde_json::from_slice(line),
    };
    match parsed {
        Ok(ClientJsonRpcMessage::Notification(_)) if id.is_some() => Err(invalid(id, "a notification takes no id")),
        Ok(message) => Ok(Some(message)),
        Err(_) if id.is_none() => Ok(None),
        Err(error) => {
            Err((id, ErrorData::invalid_params(format!("bad params: {}", clip(&error.to_string(), 300)), None)))
        }
    }
}

/// rmcp would try each kind of request in turn, copying the arguments as it goes.
fn tool_call(id: RequestId, mut params: CallToolRequestParams) -> ClientJsonRpcMessage {
    let meta = params.meta.take();
    let mut request = CallToolRequest::new(params);
    if let Some(meta) = meta {
        request.extensions.insert(meta);
    }
    ClientJsonRpcMessage::request(ClientRequest::CallToolRequest(request), id)
}

/// The id of a line that cannot be parsed, if it stands before `params` or is the last member.
fn id_at_an_end(head: &[u8], tail: &[u8]) -> Option<RequestId> {
    const KEY: &[u8] = br#""id":"#;
    let first = || {
        let members = &head[..memmem::find(head, br#""params""#)?];
        let value = &members[memmem::find(members, KEY)? + KEY.len()..];
        serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()
    };
    let last =
        || serde_json::from_slice(tail[memmem::rfind(tail, KEY)? + KEY.len()..].trim_ascii().strip_suffix(b"}")?).ok();
    first().or_else(last)
}
