//! Which loopback ports belong to this server's commands.
//!
//! Each supervisor leaves an empty file for each listening socket, named by port and inode, in a
//! folder that no command can reach. The kernel's table says which socket has a port now, so a
//! port that a command gave up and one of the user's services took is not mistaken for ours.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

#[derive(PartialEq)]
pub(super) enum Owner {
    Nobody,
    Ours,
    Other,
}

fn marker(folder: &Path, port: u16, inode: u64) -> PathBuf {
    folder.join(format!("port-{port}-{inode}"))
}

pub(super) fn announce(folder: &Path, port: u16, inode: u64) -> io::Result<PathBuf> {
    let file = marker(folder, port, inode);
    File::create(&file).map(|_| file)
}

/// Who would get a connection to `address`.
pub(super) fn owner(folder: &Path, address: SocketAddr) -> Owner {
    let listening: Vec<_> = listeners("/proc/net/tcp")
        .chain(listeners("/proc/net/tcp6"))
        .filter(|(on, _)| on.port() == address.port())
        .collect();
    let bound_to = |wanted: &dyn Fn(IpAddr) -> bool| {
        listening.iter().filter(|(on, _)| wanted(on.ip().to_canonical())).collect::<Vec<_>>()
    };
    // The kernel prefers a socket that is bound to the very address.
    let mut takers = bound_to(&|ip| ip == address.ip().to_canonical());
    if takers.is_empty() {
        takers = bound_to(&|ip| ip.is_unspecified());
    }
    match takers.iter().all(|(_, inode)| marker(folder, address.port(), *inode).exists()) {
        _ if takers.is_empty() => Owner::Nobody,
        true => Owner::Ours,
        false => Owner::Other,
    }
}

/// The table lists listening sockets first, and the rest of it can be long.
fn listeners(table: &str) -> impl Iterator<Item = (SocketAddr, u64)> + use<> {
    let lines = File::open(table).into_iter().flat_map(|file| BufReader::with_capacity(1024, file).lines().skip(1));
    lines.map_while(|line| parse(&line.ok()?))
}

fn parse(line: &str) -> Option<(SocketAddr, u64)> {
    const LISTEN: &str = "0A";
    let fields: Vec<_> = line.split_whitespace().collect();
    let (ip, port) = fields.get(1).filter(|_| fields.get(3) == Some(&LISTEN))?.split_once(':')?;
    // The address is printed as 32-bit words in the machine's byte order.
    let word = |at: usize| Some(u32::from_str_radix(ip.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some((SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?), fields.get(9)?.parse().ok()?))
}
