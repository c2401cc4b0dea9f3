//! Takes connections from this user alone, on a port that no sandboxed command may use.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use bulkhead_protocol::limits::CONTROL_CENTER_PORTS;
use tokio::net::{TcpListener, TcpStream};

pub struct Listener {
    socket: TcpListener,
    pub port: u16,
}

impl Listener {
    pub async fn bind() -> Result<Listener> {
        for port in CONTROL_CENTER_PORTS {
            match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                bound => return Ok(Listener { socket: bound.context("cannot listen on 127.0.0.1")?, port }),
            }
        }
        let (first, last) = CONTROL_CENTER_PORTS.into_inner();
        bail!("ports {first} to {last} of 127.0.0.1 are all in use; end another `bulkhead ui`")
    }
}

impl axum::serve::Listener for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        static WARNED: std::sync::Once = std::sync::Once::new();
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut self.socket).await;
            // The table can skip a row while it changes.
            match (0..3).find_map(|_| owner(peer, self.port)) {
                // Root can read our memory anyway, and owns the near end of some port forwards.
                Some(uid) if uid == 0 || uid == rustix::process::geteuid().as_raw() => return (stream, peer),
                Some(uid) => WARNED.call_once(|| tracing::warn!("refused a connection from another user, uid {uid}")),
                None => WARNED.call_once(|| tracing::warn!("refused a connection that /proc/net/tcp does not list")),
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// Whose socket is connected from `peer` to our `port`.
fn owner(peer: SocketAddr, port: u16) -> Option<u32> {
    let SocketAddr::V4(peer) = peer else { return None };
    let spell = |ip: &Ipv4Addr, port: u16| format!("{:08X}:{port:04X}", u32::from_ne_bytes(ip.octets()));
    let ends = [spell(peer.ip(), peer.port()), spell(&Ipv4Addr::LOCALHOST, port)];
    let mapped = format!("{:016X}{:08X}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
    [("/proc/net/tcp", ""), ("/proc/net/tcp6", &mapped)].into_iter().find_map(|(table, prefix)| {
        fs::read_to_string(table).ok()?.lines().find_map(|line| {
            let [_, from, to, _, _, _, _, uid, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            // A socket that was closed has no inode, and is listed as root's.
            let is_it = inode != "0" && [from.strip_prefix(prefix)?, to.strip_prefix(prefix)?] == ends;
            uid.parse().ok().filter(|_| is_it)
        })
    })
}
