//! Serves the requests on one of the command's connections.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;

use bulkhead_protocol::hosts::Destination;
use bulkhead_protocol::text::{clip, quote};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Version, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::decide::{Proxy, Purpose, Stop};
use crate::tunnel::Tunnel;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// These are about one connection, and go no further.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "proxy-connection", "keep-alive", "proxy-authorization", "proxy-authenticate", "te", "upgrade"];

/// Returns the tunnel that the connection becomes, if it does. In a tunnel, each request goes to `within`.
pub async fn serve(
    proxy: &Rc<Proxy>,
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    within: Option<&Destination>,
) -> Option<Tunnel> {
    let tunnel = RefCell::new(None);
    let service = service_fn(|request: Request<Incoming>| async {
        let answer = answer(proxy, request, within, &tunnel).await;
        Ok::<_, Infallible>(answer.unwrap_or_else(|stop| match stop {
            Stop::Refused(why) => own(StatusCode::FORBIDDEN, format!("bulkhead: refused: {why}\n")),
            Stop::Failed(why) => own(StatusCode::BAD_GATEWAY, format!("bulkhead: {why}\n")),
        }))
    });
    let mut builder = server::conn::http1::Builder::new();
    builder.preserve_header_case(true).auto_date_header(false).half_close(true);
    builder.serve_connection(TokioIo::new(client), service).with_upgrades().await.ok()?;
    tunnel.into_inner()
}

async fn answer(
    proxy: &Proxy,
    mut request: Request<Incoming>,
    within: Option<&Destination>,
    tunnel: &RefCell<Option<Tunnel>>,
) -> Result<Answer, Stop> {
    let (uri, is_connect) = (request.uri(), request.method() == Method::CONNECT);
    let port = match (is_connect, uri.scheme_str()) {
        (true, None) => uri.port_u16(),
        (false, Some("http")) if uri.authority().is_some_and(|authority| !has_bad_port(authority)) => {
            uri.port_u16().or(Some(80))
        }
        _ => None,
    };
    let named = uri.host().zip(port).and_then(|(host, port)| Destination::new(host, port));
    let Some(to) = within.map_or(named, |within| (!is_connect).then(|| within.clone())) else {
        let stop = Stop::Refused("the proxy takes an http:// URL, or CONNECT to HOST:PORT".into());
        // The rest of a URL may be secret, and this goes into the audit log.
        proxy.note(quote(clip(uri.host().unwrap_or("(no host)"), 100)), &stop).await;
        return Err(stop);
    };
    if !is_connect {
        return forward(proxy, request, &to).await;
    }
    let server = proxy.open(&to, Purpose::Tunnel).await?.stream;
    tunnel.replace(Some(Tunnel { to, server, client: hyper::upgrade::on(&mut request) }));
    Ok(own(StatusCode::OK, String::new()))
}

fn has_bad_port(authority: &hyper::http::uri::Authority) -> bool {
    authority.port().is_none() && !authority.as_str().ends_with(authority.host())
}

async fn forward(proxy: &Proxy, mut request: Request<Incoming>, to: &Destination) -> Result<Answer, Stop> {
    // The operator's own proxy could answer it with the request, which holds their login.
    if request.method().as_str().eq_ignore_ascii_case("TRACE") {
        let stop = Stop::Refused("the proxy passes on no TRACE request; use GET".into());
        proxy.note(to, &stop).await;
        return Err(stop);
    }
    let failed = |error: &dyn std::error::Error| Stop::Failed(format!("the exchange with {to} failed: {error}"));
    let (way, authority) = (proxy.open(to, Purpose::Request).await?, to.authority(&[80]));
    let path = request.uri().path_and_query().map_or("", |path| path.as_str());
    let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
    let target = if way.upstream.is_some() { format!("http://{authority}{path}") } else { path };
    (*request.uri_mut(), *request.version_mut()) = (target.parse().map_err(|error| failed(&error))?, Version::HTTP_11);
    let headers = request.headers_mut();
    strip(headers);
    // Where many sites share an address, the command's own Host header could choose another.
    headers.insert(header::HOST, HeaderValue::try_from(authority).map_err(|error| failed(&error))?);
    headers.extend(way.upstream.flatten().map(|login| (header::PROXY_AUTHORIZATION, login)));

    let mut builder = client::conn::http1::Builder::new();
    let handshake = builder.preserve_header_case(true).title_case_headers(true).handshake(TokioIo::new(way.stream));
    let (mut sender, connection) = handshake.await.map_err(|error| failed(&error))?;
    tokio::task::spawn_local(connection);
    let mut response = sender.send_request(request).await.map_err(|error| failed(&error))?;
    strip(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Either::Left))
}

fn strip(headers: &mut HeaderMap) {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = named.flat_map(|value| value.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn own(status: StatusCode, text: String) -> Answer {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    if !status.is_success() {
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    }
    response
}
