//! The three kinds of request: the page's files, which hold no data; the link; and the page's asks.

use std::sync::Arc;
use std::time::SystemTime;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::header::{CONTENT_TYPE, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bulkhead_protocol::limits::MESSAGE_BYTES;

use super::api::Ask;
use super::{Center, browser};

const PAGE: &str = include_str!("assets/index.html");

macro_rules! assets {
    ($($kind:literal: $($name:literal)+;)*) => {
        &[$($((concat!("/", $name), $kind, include_str!(concat!("assets/", $name))),)+)*]
    };
}

const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "style.css" "views.css";
    "text/javascript; charset=utf-8": "activity.js" "app.js" "doctor.js" "dom.js" "page.js" "policy.js" "remote.js"
        "sandbox.js" "servers.js";
};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub fn router(center: Arc<Center>) -> Router {
    let mut router = Router::new().route("/", get(Html(PAGE))).route("/open/{ticket}", get(open));
    for (path, kind, text) in ASSETS {
        router = router.route(path, get(([(CONTENT_TYPE, *kind)], *text)));
    }
    router
        .route("/api/{key}", post(ask))
        .layer(DefaultBodyLimit::max(MESSAGE_BYTES))
        .layer(middleware::from_fn_with_state(center.clone(), guard))
        .with_state(center)
}

/// Another site can have the browser send a request here, even under a name of its own that it
/// points at 127.0.0.1. It cannot choose these two headers.
async fn guard(State(center): State<Arc<Center>>, request: Request, next: Next) -> Response {
    let (host, headers) = (center.host(), request.headers());
    let origin = format!("http://{host}");
    let is_ours = headers.get(HOST).is_some_and(|given| *given == host)
        && headers.get(ORIGIN).map_or(request.method().is_safe(), |given| *given == origin);
    let response = match is_ours {
        true => next.run(request).await,
        false => {
            (StatusCode::FORBIDDEN, format!("The Control Center answers only its own page, {origin}/.")).into_response()
        }
    };
    (HEADERS, response).into_response()
}

async fn open(State(center): State<Arc<Center>>, Path(ticket): Path<String>) -> Response {
    let Some(session) = center.door.redeem(&ticket, SystemTime::now()) else {
        // Without a session, the page says how to get a new link.
        return (StatusCode::FORBIDDEN, Html(PAGE)).into_response();
    };
    browser::tidy(&center);
    ([(SET_COOKIE, session.set_cookie)], Redirect::to(&format!("/#key={}", session.key))).into_response()
}

async fn ask(State(center): State<Arc<Center>>, Path(key): Path<String>, headers: HeaderMap, body: Bytes) -> Response {
    if !headers.get_all(COOKIE).iter().any(|cookies| center.door.admits(&key, cookies.as_bytes())) {
        return (StatusCode::UNAUTHORIZED, "Run `bulkhead ui` for a new link.").into_response();
    }
    let answer = tokio::task::spawn_blocking(move || serde_json::from_slice::<Ask>(&body)?.answer(&center)).await;
    match answer.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(value) => Json(value).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}")).into_response(),
    }
}
