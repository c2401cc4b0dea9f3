//! Takes connections, as many as the limits allow, and speaks HTTP on them.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_protocol::limits::KB;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::tls::Certificate;
use super::{Relay, lock, routes};
use crate::channel::{self, Io};

const TLS_TIME: Duration = Duration::from_secs(10);
/// For a request's head, and so also between two requests.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// How many peers can be told at one time that the relay is full. Others are only dropped.
const REFUSALS: usize = 32;
const FULL: &str = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\n\r\n\
    busy: the relay has too many connections; try again shortly\n";

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

/// A connection's place in the count. A link takes it along when it leaves HTTP.
pub struct Slot(Arc<Mutex<Open>>, IpAddr);

impl Slot {
    fn take(open: &Arc<Mutex<Open>>, peer: IpAddr, most: usize, most_each: usize) -> Option<Slot> {
        // One subscriber has a whole /64.
        let peer = match peer.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ip => ip,
        };
        let mut counts = lock(open);
        if counts.total >= most || counts.by_address.get(&peer).is_some_and(|count| *count >= most_each) {
            return None;
        }
        counts.total += 1;
        *counts.by_address.entry(peer).or_default() += 1;
        Some(Slot(open.clone(), peer))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = lock(&self.0);
        counts.total -= 1;
        if let Some(count @ 2..) = counts.by_address.remove(&self.1) {
            counts.by_address.insert(self.1, count - 1);
        }
    }
}

/// As many of `wanted` as this process may have descriptors for.
fn room_for(wanted: usize) -> Result<usize> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let room = most.map_or(wanted, |most| wanted.min((most as usize).saturating_sub(2 * REFUSALS)));
    if room < wanted {
        tracing::warn!("the limit on open files leaves room for {room} connections");
    }
    Ok(room)
}

pub async fn serve(relay: Arc<Relay>, mut certificate: Option<Certificate>) -> Result<()> {
    let (address, most) = (relay.options.listen, room_for(relay.options.max_connections)?);
    // Behind a proxy, every peer has the proxy's address.
    let most_each = if certificate.is_some() { relay.options.max_per_address } else { most };
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    let listener = socket.bind(address).and_then(|()| socket.listen(1024));
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(
        "listening on {}://{}",
        if certificate.is_some() { "https" } else { "http" },
        listener.local_addr()?
    );

    let (router, open, refusals) = (routes::router(relay), Arc::default(), Arc::new(Semaphore::new(REFUSALS)));
    loop {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot take a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        if let Some(slot) = Slot::take(&open, peer.ip(), most, most_each) {
            tokio::spawn(converse(socket, certificate.as_mut().map(Certificate::acceptor), router.clone(), slot));
        } else if let (None, Ok(turn)) = (&certificate, refusals.clone().try_acquire_owned()) {
            tokio::spawn(async move { (timeout(Duration::from_secs(1), refuse(socket)).await, drop(turn)) });
        }
    }
}

async fn refuse(mut socket: TcpStream) -> std::io::Result<u64> {
    socket.write_all(FULL.as_bytes()).await?;
    socket.shutdown().await?;
    // Closing with a request unread would reset the connection, and lose the answer.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}

async fn converse(socket: TcpStream, tls: Option<TlsAcceptor>, router: axum::Router, slot: Slot) -> Result<()> {
    socket.set_nodelay(true)?;
    // Else a peer that stops reading would keep its share of the budget for good.
    rustix::net::sockopt::set_tcp_user_timeout(&socket, channel::SILENCE.as_millis().try_into()?)?;
    let io: Box<dyn Io> = match tls {
        Some(tls) => Box::new(timeout(TLS_TIME, tls.accept(socket)).await??),
        None => Box::new(socket),
    };
    let (router, slot) = (TowerToHyperService::new(router), Arc::new(slot));
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(slot.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(64 * KB);
    Ok(http.serve_connection(TokioIo::new(io), service).with_upgrades().await?)
}
