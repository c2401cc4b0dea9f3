//! The HTTP routes. Each finds out who is asking before it reads a body. The MCP routes know only
//! URL credentials, and the others only keys and tokens, so no MCP client can give an order.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;

use super::listen::Slot;
use super::{Holder, Relay, links, mcp, requests};
use crate::channel::{self, Io, Socket};
use crate::messages::{ASK_ROUTE, LINK_ROUTE};
use crate::names::Hash;

/// A status, and words for whoever reads the body.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn unknown() -> Refusal {
        let why =
            "unauthorized: the credential is missing, wrong, rotated or revoked; ask the user for the current URL";
        Refusal(StatusCode::UNAUTHORIZED, why.into())
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Refusal {
        tracing::error!("{error:#}");
        Refusal(StatusCode::INTERNAL_SERVER_ERROR, "io_error: the relay failed; its log says why".into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let header = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.0, header, self.1 + "\n").into_response()
    }
}

pub fn router(relay: Arc<Relay>) -> Router {
    Router::new()
        .route("/mcp", any(mcp))
        .route("/mcp/{credential}", any(mcp))
        .route("/mcp/{credential}/", any(mcp))
        .route(LINK_ROUTE, get(link))
        .route(ASK_ROUTE, get(ask))
        .route("/health", get("ok\n"))
        .with_state(relay)
}

fn bearer(request: &Request) -> Result<Hash, Refusal> {
    let value = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, token) = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(Refusal::unknown)?;
    Ok(Hash::of(token.trim()))
}

fn pass(relay: &Relay, holder: &Holder) -> Result<CancellationToken, Refusal> {
    let why = || format!("busy: the relay takes {} requests a second; slow down", relay.options.max_rate);
    relay.gates.pass(holder).ok_or_else(|| Refusal(StatusCode::TOO_MANY_REQUESTS, why()))
}

async fn mcp(
    State(relay): State<Arc<Relay>>,
    credential: Option<Path<String>>,
    request: Request,
) -> Result<Response, Refusal> {
    let hash = credential.map_or_else(|| bearer(&request), |credential| Ok(Hash::of(&credential)))?;
    let reach = relay.store().reach(&hash)?.ok_or_else(Refusal::unknown)?;
    let ended = pass(&relay, &Holder::Url(reach.clone()))?;
    mcp::serve(relay, reach, ended, request).await
}

async fn link(State(relay): State<Arc<Relay>>, request: Request) -> Result<Response, Refusal> {
    let Some(Holder::Device(device)) = relay.store().holder(&bearer(&request)?)? else {
        return Err(Refusal::unknown());
    };
    let ended = pass(&relay, &Holder::Device(device.clone()))?;
    upgrade(request, |socket| async move { links::serve(&relay, device, socket, ended).await })
}

async fn ask(State(relay): State<Arc<Relay>>, request: Request) -> Result<Response, Refusal> {
    let holder = relay.store().holder(&bearer(&request)?)?.ok_or_else(Refusal::unknown)?;
    pass(&relay, &holder)?;
    upgrade(request, |socket| async move { drop(requests::serve(&relay, holder, socket).await) })
}

fn upgrade<F>(mut request: Request, serve: impl FnOnce(Socket) -> F + Send + 'static) -> Result<Response, Refusal>
where
    F: Future<Output = ()> + Send,
{
    let response = create_response_with_body(&request, Default::default)
        .map_err(|_| Refusal(StatusCode::UPGRADE_REQUIRED, "this route takes a WebSocket".into()))?;
    let (slot, upgraded) = (request.extensions_mut().remove::<Arc<Slot>>(), hyper::upgrade::on(request));
    tokio::spawn(async move {
        let _slot = slot;
        if let Ok(upgraded) = upgraded.await {
            let io: Box<dyn Io> = Box::new(TokioIo::new(upgraded));
            serve(Socket::from_raw_socket(io, Role::Server, channel::config()).await).await;
        }
    });
    Ok(response)
}
