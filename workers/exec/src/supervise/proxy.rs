//! The command's way to its proxy. Nothing listens at the address in the proxy variables: a connection
//! to it is made here, and its other end handed over. So no other process can use the proxy.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use bulkhead_protocol::hosts::{Handover, Visit};
use bulkhead_protocol::limits::PROXY_PORT;
use bulkhead_protocol::wire::Link;
use rustix::io::Errno;
use rustix::net;

use super::State;
use super::sockets::connect;
use crate::ledger::Refused;

pub fn is_address(address: SocketAddr) -> bool {
    address.ip().to_canonical() == Ipv4Addr::LOCALHOST && address.port() == PROXY_PORT
}

/// `wanted` is the proxy's address, in the socket's family.
pub(super) fn hand_over(proxy: &Link, socket: &OwnedFd, wanted: SocketAddr) -> Result<(), Errno> {
    let accept = || -> io::Result<_> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let connected = connect(socket, &SocketAddr::new(wanted.ip(), listener.local_addr()?.port()).into());
        if connected.is_err_and(|errno| errno != Errno::INPROGRESS) {
            return Ok(connected);
        }
        let own = SocketAddr::try_from(net::getsockname(socket)?)?;
        loop {
            // For this moment, any process on the machine could connect too.
            let (accepted, peer) = listener.accept()?;
            if (peer.ip(), peer.port()) == (own.ip().to_canonical(), own.port()) {
                accepted.set_nonblocking(true)?;
                return proxy.send(&Handover::Connection, &[accepted.as_fd()]).map(|()| connected);
            }
        }
    };
    accept().unwrap_or(Err(Errno::CONNREFUSED))
}

impl State {
    pub fn use_proxy(&mut self, link: Option<OwnedFd>) {
        self.proxy = link.map(|link| Arc::new(link.into()));
    }

    /// Notes what the proxy has said. Says whether a host is new, which the audit log should hear at once.
    pub fn hear_proxy(&mut self) -> bool {
        /// More than the link holds, and yet no flood keeps us here.
        const AT_ONCE: usize = 1024;
        let mut is_new = false;
        for _ in 0..AT_ONCE {
            match self.proxy.as_ref().map(|proxy| proxy.recv_untrusted()) {
                Some(Ok(Visit::Reached(host))) => is_new |= self.ledger.visit(&host, None),
                Some(Ok(Visit::Failed { host, why })) => is_new |= self.ledger.visit(&host, Some(&why)),
                Some(Ok(Visit::Refused { host, why })) => {
                    self.ledger.refuse(Refused { act: format!("reach {host}"), why, is_routine: false })
                }
                Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    let why = "its proxy has crashed or was killed; try again, or tell the user".into();
                    self.ledger.refuse(Refused { act: "use the network".into(), why, is_routine: false });
                    self.proxy = None;
                }
                _ => break,
            }
        }
        is_new
    }
}
