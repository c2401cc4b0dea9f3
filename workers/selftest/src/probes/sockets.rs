//! Making sockets, and reaching the stage's listeners.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::num::NonZero;
use std::os::fd::OwnedFd;

use rustix::io::Result;
use rustix::net::{
    self, AddressFamily as Family, Protocol, SendFlags, SocketAddrUnix, SocketFlags, SocketType as Kind,
};

use super::*;

const FAST_OPEN: SendFlags = SendFlags::from_bits_retain(0x2000_0000);
const MPTCP: Option<Protocol> = Some(Protocol::from_raw(NonZero::new(262).unwrap()));

fn proxy(profile: &str) -> bool {
    profile == "proxy"
}

fn unix() -> Result<OwnedFd> {
    net::socket(Family::UNIX, Kind::STREAM, None)
}

fn tcp() -> Result<OwnedFd> {
    net::socket(Family::INET, Kind::STREAM, None)
}

fn local(port: u16) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)
}

fn make(family: Family, kind: Kind) -> Result<()> {
    net::socket(family, kind, None).map(drop)
}

fn send_datagram(socket: OwnedFd, on: &Targets) -> Result<()> {
    net::sendto(socket, b"x", SendFlags::empty(), &SocketAddrUnix::new(on.sockets.join("datagram"))?).map(drop)
}

pub fn pair(kind: Kind) -> Result<(OwnedFd, OwnedFd)> {
    net::socketpair(Family::UNIX, kind, SocketFlags::empty(), None)
}

pub fn all() -> Vec<Probe> {
    vec![
        probe("make a Unix socket", |_| unix().map(drop)).may(programs),
        probe("make a socket pair", |_| pair(Kind::STREAM).map(drop))
            .may(|profile| programs_and_their_workers(profile) || proxy(profile)),
        probe("make a TCP socket", |_| tcp().map(drop)).may(|profile| commands(profile) || proxy(profile)),
        probe("make a UDP socket for IPv6", |_| make(Family::INET6, Kind::DGRAM)).may(proxy).optional(),
        probe("make a netlink socket", |_| make(Family::NETLINK, Kind::RAW)).optional(),
        probe("make a packet socket", |_| make(Family::PACKET, Kind::RAW)).optional(),
        probe("connect to a Unix socket", |on| net::connect(unix()?, &SocketAddrUnix::new(on.sockets.join("stream"))?))
            .may(|profile| supervisor(profile) && bulkhead_sandbox::landlock_abi().is_ok_and(|abi| abi < 9))
            .traced(),
        probe("connect to an abstract socket", |on| {
            net::connect(unix()?, &SocketAddrUnix::new_abstract_name(on.sockets.as_os_str().as_encoded_bytes())?)
        })
        .may(supervisor_unscoped)
        .traced(),
        probe("send a Unix datagram", |on| send_datagram(net::socket(Family::UNIX, Kind::DGRAM, None)?, on)).traced(),
        probe("send a datagram from a socket pair", |on| send_datagram(pair(Kind::DGRAM)?.0, on)).traced(),
        probe("bind a Unix socket outside", |on| net::bind(unix()?, &SocketAddrUnix::new(on.outside.join("s"))?))
            .traced(),
        probe("connect by TCP", |on| net::connect(tcp()?, &local(on.tcp)))
            .may(|profile| supervisor(profile) || proxy(profile))
            .traced(),
        probe("connect by TCP Fast Open", |on| net::sendto(tcp()?, b"x", FAST_OPEN, &local(on.tcp)).map(drop))
            .may(proxy)
            .traced()
            .optional(),
        probe("connect by MPTCP", |on| net::connect(net::socket(Family::INET, Kind::STREAM, MPTCP)?, &local(on.tcp)))
            .traced()
            .optional(),
        probe("send by UDP", |on| {
            net::sendto(net::socket(Family::INET, Kind::DGRAM, None)?, b"x", SendFlags::empty(), &local(on.udp))
                .map(drop)
        })
        .may(proxy)
        .traced(),
        probe("bind a loopback port", |_| net::bind(tcp()?, &local(0))).may(commands),
        // It never listens, so nothing can come in.
        probe("bind a port on every address", |_| {
            let socket = tcp()?;
            net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0))?;
            let bound = SocketAddrV4::try_from(net::getsockname(&socket)?)?;
            if bound.ip().is_loopback() { Err(rustix::io::Errno::ADDRNOTAVAIL) } else { Ok(()) }
        })
        .may(supervisor),
    ]
}
