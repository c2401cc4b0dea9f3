//! Makes the command's sockets, and binds and connects them for it.
//!
//! Docker refuses `pidfd_getfd`, so the only way to act on a socket is to have made it. We keep a
//! copy of each until it listens or is connected, or until the command has closed it.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

use bulkhead_protocol::limits::CONTROL_CENTER_PORTS;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{self, AtFlags, CWD};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketFlags, SocketType, sockopt};

use super::caller::open_files;
use super::unix::UnixNames;
use super::{Halt, Inode, Outcome, Trap, Verdict, inode, ports, proxy};

const PROXY_ONLY: &str =
    "the allowed hosts can be reached only through the proxy; use a program that honours $HTTPS_PROXY";
const USER_PUSHES: &str =
    "commands have neither the network nor the user's ssh keys; commit, and let the user push or fetch";
/// From this many copies on, each new socket has the closed ones released first.
const MANY: usize = 256;

#[derive(Default)]
pub(super) struct Sockets {
    held: HashMap<Inode, Held>,
    listening: HashSet<Inode>,
    /// The files by which other supervisors know this command's ports.
    announced: Vec<PathBuf>,
    pub unix: UnixNames,
}

struct Held {
    socket: OwnedFd,
    family: AddressFamily,
    /// The link in /proc under which the command last used it.
    seen_at: PathBuf,
}

impl Sockets {
    /// Our copy of a socket that the command has closed would keep its port.
    pub fn release_closed(&mut self) {
        let is_there = |id: &Inode, held: &Held| {
            fs::statat(CWD, &held.seen_at, AtFlags::empty()).is_ok_and(|stat| inode(&stat) == *id)
        };
        let mut missing: Vec<_> =
            self.held.iter().filter(|(id, held)| !is_there(id, held)).map(|(id, _)| *id).collect();
        // One look can miss a socket that is moving to another number or process.
        for _ in 0..2 {
            let open = if missing.is_empty() { return } else { open_files(None) };
            missing.retain(|id| !open.contains(id));
        }
        missing.iter().for_each(|id| drop(self.held.remove(id)));
    }

    pub fn forget_ports(&mut self) {
        self.announced.drain(..).for_each(|file| drop(std::fs::remove_file(file)));
    }
}

impl Trap<'_> {
    pub(super) fn socket(&mut self, family: i32, kind: i32, protocol: i32) -> Outcome {
        let (flags, kind) = (SocketFlags::from_bits(kind as u32 & !0xf).ok_or(Errno::INVAL)?, kind & 0xf);
        match (family, kind, protocol) {
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, 0) => {}
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {}
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, _) => {
                return Err(self.refuse_routine("use UDP or DNS".into(), self.no_network()));
            }
            // The C library asks for the interfaces in every name lookup, and does without.
            (libc::AF_NETLINK, ..) => return Err(Errno::AFNOSUPPORT.into()),
            _ => {
                return Err(self.refuse_routine(
                    format!("make a socket of family {family} and type {kind}"),
                    "only stream sockets exist here",
                ));
            }
        }
        if self.state.sockets.held.len() >= MANY && self.state.sockets.held.len().is_multiple_of(MANY) {
            self.state.sockets.release_closed();
        }
        let family = AddressFamily::from_raw(family as u16);
        let socket = net::socket_with(family, SocketType::from_raw(kind as u32), flags | SocketFlags::CLOEXEC, None)?;
        let id = inode(&fs::fstat(&socket)?);
        // Lent first, or `release_closed` could find that the command does not have it.
        let number = self.caller.lend(socket.as_fd(), flags.contains(SocketFlags::CLOEXEC))?;
        self.state.sockets.held.insert(id, Held { socket, family, seen_at: self.caller.link_to(number) });
        Ok(Verdict::Answered)
    }

    fn no_network(&self) -> String {
        let network = &self.boundary.policy().network;
        match self.state.proxy {
            _ if self.caller.program() == "ssh" => USER_PUSHES.into(),
            Some(_) => PROXY_ONLY.into(),
            None => format!(
                "commands have no network; work offline, or name the host: {}",
                network.how_to_allow(&["HOST".into()])
            ),
        }
    }

    /// Any socket of which we have no copy is connected or listens, and gets `otherwise`.
    fn held(&mut self, fd: RawFd, otherwise: Errno) -> Result<(Inode, OwnedFd, AddressFamily), Halt> {
        let id = self.readable(self.caller.inode_of(fd))?;
        let held = self.state.sockets.held.get_mut(&id).ok_or(otherwise)?;
        held.seen_at = self.caller.link_to(fd);
        Ok((id, held.socket.try_clone()?, held.family))
    }

    /// What follows the family in the caller's address.
    fn address(&mut self, family: AddressFamily, address: u64, len: u32) -> Result<Vec<u8>, Halt> {
        if !(2..=128).contains(&len) {
            return Err(Errno::INVAL.into());
        }
        let bytes = self.readable(self.caller.bytes(address, len as usize))?;
        self.caller.check_waiting()?;
        if bytes[..2] == family.as_raw().to_ne_bytes() { Ok(bytes[2..].into()) } else { Err(Errno::AFNOSUPPORT.into()) }
    }

    pub(super) fn bind(&mut self, fd: RawFd, address: u64, len: u32) -> Outcome {
        let (_, socket, family) = self.held(fd, Errno::INVAL)?;
        let address = self.address(family, address, len)?;
        if family == AddressFamily::UNIX {
            return self.bind_unix(&socket, &address);
        }
        let wanted = internet(family, &address)?;
        let Some(ip) = on_loopback(wanted.ip(), &socket) else {
            return Err(self.refuse(format!("listen on {wanted}"), "commands listen on loopback only; use 127.0.0.1"));
        };
        self.keep_off_the_control_center("listen on", wanted)?;
        // Programs find a free port by binding it, closing it and binding it again.
        if wanted.port() != 0 {
            self.state.sockets.release_closed();
        }
        net::bind(&socket, &SocketAddr::new(ip, wanted.port()))?;
        Ok(Verdict::Done)
    }

    pub(super) fn listen(&mut self, fd: RawFd, backlog: i32) -> Outcome {
        if self.caller.inode_of(fd).is_ok_and(|id| self.state.sockets.listening.contains(&id)) {
            return Ok(Verdict::Done);
        }
        let (id, socket, family) = self.held(fd, Errno::INVAL)?;
        if family != AddressFamily::UNIX {
            let local = || SocketAddr::try_from(net::getsockname(&socket)?);
            // Unbound, it would listen on every interface.
            if let Some(ip) =
                Some(local()?.ip()).filter(IpAddr::is_unspecified).and_then(|any| on_loopback(any, &socket))
            {
                net::bind(&socket, &SocketAddr::new(ip, 0))?;
            }
            // The kernel's own choice of a port can fall there too, if its range was widened.
            self.keep_off_the_control_center("listen on", local()?)?;
            let (local, folder) = (local()?, &self.boundary.policy().places.supervisors);
            // With SO_REUSEPORT, which the command can set at any moment, it would take a service's clients.
            if ports::owner(folder, local) == ports::Owner::Other {
                return Err(Errno::ADDRINUSE.into());
            }
            self.state.sockets.announced.push(ports::announce(folder, local.port(), id.1)?);
        }
        net::listen(&socket, backlog)?;
        self.state.sockets.held.remove(&id);
        self.state.sockets.listening.insert(id);
        Ok(Verdict::Done)
    }

    pub(super) fn connect(&mut self, fd: RawFd, address: u64, len: u32) -> Outcome {
        let (id, socket, family) = self.held(fd, Errno::ISCONN)?;
        let address = self.address(family, address, len)?;
        let wanted = (family != AddressFamily::UNIX).then(|| internet(family, &address)).transpose()?;
        let proxy = self.state.proxy.clone().zip(wanted.filter(|wanted| proxy::is_address(*wanted)));
        let (peer, pinned) = match wanted {
            None => self.unix_peer(&address)?,
            Some(wanted) if proxy.is_some() => (wanted.into(), None),
            Some(wanted) => (self.loopback_peer(wanted)?.into(), None),
        };
        // While it connects, nothing else can be done to it.
        let (held, shared) = (self.state.sockets.held.remove(&id), self.shared.clone());
        Ok(Verdict::Slowly(Box::new(move || {
            let connected = match proxy {
                Some((proxy, wanted)) => proxy::hand_over(&proxy, &socket, wanted),
                None => connect(&socket, &peer),
            };
            drop((socket, pinned));
            match connected {
                Ok(()) | Err(Errno::INPROGRESS) => drop(held),
                Err(_) => shared.lock().sockets.held.extend(held.map(|held| (id, held))),
            }
            Ok(connected.map(|()| Verdict::Done)?)
        })))
    }

    fn keep_off_the_control_center(&mut self, verb: &str, address: SocketAddr) -> Result<(), Halt> {
        match CONTROL_CENTER_PORTS.contains(&address.port()) {
            true => Err(self.refuse(format!("{verb} {address}"), "that port is set aside for the user; use another")),
            false => Ok(()),
        }
    }

    fn loopback_peer(&mut self, wanted: SocketAddr) -> Result<SocketAddr, Halt> {
        let policy = self.boundary.policy();
        let ip = match wanted.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let (peer, port) = (SocketAddr::new(ip, wanted.port()), wanted.port());
        if !ip.to_canonical().is_loopback() {
            return Err(self.refuse(
                format!("connect to {wanted}"),
                if port == 22 { USER_PUSHES.into() } else { self.no_network() },
            ));
        }
        self.keep_off_the_control_center("connect to", peer)?;
        // NO_PROXY sends loopback here, and not to the proxy, even where a rule lists it.
        if policy.network.local_ports.contains(&port) || policy.network.rules().any(|rule| rule.allows(&peer.into())) {
            self.state.ledger.visit_local(port);
            return Ok(peer);
        }
        // A wildcard bind of both families has landed on 127.0.0.1, and must answer at ::1 too.
        let mapped = SocketAddr::new(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(), port);
        match ports::owner(&policy.places.supervisors, peer) {
            ports::Owner::Ours => Ok(peer),
            ports::Owner::Nobody
                if ip == Ipv6Addr::LOCALHOST
                    && ports::owner(&policy.places.supervisors, mapped) == ports::Owner::Ours =>
            {
                Ok(mapped)
            }
            ports::Owner::Nobody => Err(Errno::CONNREFUSED.into()),
            ports::Owner::Other if self.caller.program() == "ssh" => {
                Err(self.refuse(format!("connect to {wanted}"), USER_PUSHES))
            }
            ports::Owner::Other => {
                let why = format!(
                    "no command of this server listens there; the user can open it with `local_ports = [{port}]` under {}",
                    policy.network.table()
                );
                Err(self.refuse(format!("connect to {wanted}"), why))
            }
        }
    }
}

/// Sees a connection through even on a non-blocking socket: loopback answers at once, and a
/// program that asked again later would find our copy gone.
pub(super) fn connect(socket: &OwnedFd, peer: &SocketAddrAny) -> Result<(), Errno> {
    let started = net::connect(socket, peer);
    let patience = Duration::from_millis(100).try_into().unwrap_or_default();
    match started {
        Err(Errno::INPROGRESS) if poll(&mut [PollFd::new(socket, PollFlags::OUT)], Some(&patience)) == Ok(1) => {
            net::connect(socket, peer)
        }
        _ => started,
    }
}

fn internet(family: AddressFamily, address: &[u8]) -> Result<SocketAddr, Errno> {
    let ip = match family {
        AddressFamily::INET => address.get(2..).and_then(|rest| rest.first_chunk::<4>()).map(|ip| IpAddr::from(*ip)),
        _ => address.get(6..).and_then(|rest| rest.first_chunk::<16>()).map(|ip| IpAddr::from(*ip)),
    };
    Ok(SocketAddr::new(ip.ok_or(Errno::INVAL)?, u16::from_be_bytes([address[0], address[1]])))
}

/// Where a bind to `ip` lands, if it may land anywhere.
fn on_loopback(ip: IpAddr, socket: &OwnedFd) -> Option<IpAddr> {
    match ip {
        _ if ip.to_canonical().is_loopback() => Some(ip),
        _ if !ip.to_canonical().is_unspecified() => None,
        IpAddr::V4(_) => Some(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(_) if sockopt::ipv6_v6only(socket) == Ok(true) => Some(Ipv6Addr::LOCALHOST.into()),
        IpAddr::V6(_) => Some(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()),
    }
}
