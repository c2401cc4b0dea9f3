//! MCP over Streamable HTTP, for a client whose credential is good. The relay keeps no session, so
//! a client carries on after a restart.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use bulkhead_protocol::limits::{KB, MB};
use futures_util::StreamExt;
use hyper::header::{AUTHORIZATION, HeaderName};
use hyper::{StatusCode, Uri};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::routes::Refusal;
use super::tools::{CallName, Tools};
use super::{Reach, Relay};
use crate::budget::{Counted, SMALL_BYTES};
use crate::names::{Hash, Secret};

const BODY_TIME: Duration = Duration::from_secs(120);
/// How long the rest of a refused body is read, so that its sender gets to see the refusal.
const LINGER: Duration = Duration::from_secs(5);
const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

pub async fn serve(
    relay: Arc<Relay>,
    reach: Reach,
    ended: CancellationToken,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    // The credential goes no further.
    head.uri = Uri::from_static("/mcp");
    head.headers.remove(AUTHORIZATION);
    let body = ended.run_until_cancelled(read(body, relay.options.max_request_mb as usize)).await;
    let body = Bytes::from_owner(body.ok_or_else(Refusal::unknown)??);

    // The session id only tells apart the request ids of clients that share a URL.
    let client = head.headers.remove(SESSION).map(|id| Hash::of(&String::from_utf8_lossy(id.as_bytes())));
    let message: Value = serde_json::from_slice(if body.len() < 16 * KB { &body } else { b"" }).unwrap_or_default();
    if let (Some("notifications/cancelled"), Some(client)) = (message["method"].as_str(), client.clone())
        && let Ok(id) = serde_json::from_value(message["params"]["requestId"].clone())
    {
        let _ = relay.cancellations.send(CallName { reach: reach.clone(), client, id });
    }

    // The credential already defeats DNS rebinding, and no web page is a client.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().enforce_origin_validation();
    let config = config.with_legacy_session_mode(false).with_max_request_body_bytes(body.len());
    let tools = Tools { relay, reach, client, ended };
    let service =
        StreamableHttpService::new(move || Ok(tools.clone()), Arc::new(NeverSessionManager::default()), config);
    let mut response = service.handle(Request::from_parts(head, Body::from(body))).await.map(Body::new).map(counted);
    if message["method"] == "initialize" {
        response.headers_mut().extend(Secret::random()?.reveal().parse().map(|id| (SESSION, id)));
    }
    Ok(response)
}

/// A result counts against the budget until its client has taken it. Without room, the stream is cut.
fn counted(body: Body) -> Body {
    if body.size_hint().exact().is_some_and(|bytes| bytes <= SMALL_BYTES as u64) {
        return body;
    }
    Body::from_stream(body.into_data_stream().map(|chunk| anyhow::Ok(Bytes::from_owner(Counted::new(chunk?.into())?))))
}

async fn read(body: Body, most_mb: usize) -> Result<Counted, Refusal> {
    let (stated, mut chunks) = (body.size_hint().lower(), body.into_data_stream());
    let read = timeout(BODY_TIME, collect(&mut chunks, stated, most_mb)).await;
    let read = read
        .unwrap_or_else(|_| Err(Refusal(StatusCode::REQUEST_TIMEOUT, "timeout: the request came too slowly".into())));
    if read.is_err() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = chunks.next().await {} }));
    }
    read
}

async fn collect(chunks: &mut BodyDataStream, stated: u64, most_mb: usize) -> Result<Counted, Refusal> {
    let too_large = |why| Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("too_large: {why}; send it in parts"));
    let fits = |bytes: u64| match bytes <= (most_mb * MB) as u64 {
        true => Ok(()),
        false => Err(too_large(format!("the relay takes at most {most_mb} MB in a request"))),
    };
    fits(stated)?;
    let mut body = Counted::default();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Refusal(StatusCode::BAD_REQUEST, "the request was cut short".into()))?;
        fits((body.as_ref().len() + chunk.len()) as u64)?;
        body.push(&chunk)
            .map_err(|why| Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("busy: {why}; try again shortly")))?;
    }
    body.check_values().map_err(|why| too_large(why.to_string()))?;
    Ok(body)
}
