//! Makes the connections that have been decided on: straight, or through the operator's own proxy.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bulkhead_protocol::hosts::Destination;
use bulkhead_protocol::limits::{CONTROL_CENTER_PORTS, KB};
use hyper_util::client::proxy::matcher::Intercept;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::resolve::Resolver;

const PATIENCE: Duration = Duration::from_secs(20);
/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// The first of the addresses to answer.
pub async fn any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut waiting = addresses.iter().filter(|address| !CONTROL_CENTER_PORTS.contains(&address.port())).copied();
    let (mut attempts, mut error) = (JoinSet::new(), io::Error::from(io::ErrorKind::AddrNotAvailable));
    let race = async {
        loop {
            waiting.next().map(|address| attempts.spawn_local(TcpStream::connect(address)));
            tokio::select! {
                () = sleep(HEAD_START) => {}
                attempt = attempts.join_next() => match attempt.transpose()? {
                    Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                    // A machine without IPv6 has more to learn from why IPv4 failed.
                    Some(Err(failure)) if error.raw_os_error().is_none() => error = failure,
                    Some(Err(_)) => {}
                    None => return Err(error),
                },
            }
        }
    };
    timeout(PATIENCE, race).await?
}

/// The operator chose this address, so it may be a private one.
pub async fn upstream(resolver: &Resolver, upstream: &Intercept) -> io::Result<TcpStream> {
    let uri = upstream.uri();
    let place = Destination::new(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
    let connected = async { any(&resolver.addresses(&place.ok_or(io::ErrorKind::InvalidInput)?).await?).await };
    connected.await.map_err(|error| io::Error::other(format!("the user's own proxy cannot be reached: {error}")))
}

/// Has the operator's proxy turn `stream` into a tunnel.
pub async fn through(mut stream: TcpStream, upstream: &Intercept, to: &Destination) -> io::Result<TcpStream> {
    let login = upstream.basic_auth().and_then(|login| login.to_str().ok());
    let login = login.map_or(String::new(), |login| format!("Proxy-Authorization: {login}\r\n"));
    stream.write_all(format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{login}\r\n").as_bytes()).await?;
    // Byte by byte, since what follows the head belongs to the tunnel.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < 16 * KB {
        head.push(timeout(PATIENCE, stream.read_u8()).await??);
    }
    match String::from_utf8_lossy(&head).split_whitespace().nth(1).and_then(|status| status.parse::<u16>().ok()) {
        Some(200..300) if head.ends_with(b"\r\n\r\n") => Ok(stream),
        status => Err(io::Error::other(format!("the user's own proxy answered {}", status.unwrap_or_default()))),
    }
}
