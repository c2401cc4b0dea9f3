//! The server's end of the control socket. It never waits for a peer.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bulkhead_protocol::wire::Link;
use rustix::event::{PollFd, PollFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use subtle::ConstantTimeEq;

use super::{Command, Signed, token};
use crate::dirs::{Dirs, make_private};

/// Beyond this many silent peers, the oldest is dropped.
const MAX_PEERS: usize = 16;

pub struct Listener {
    socket: OwnedFd,
    /// The socket, and its name in the state folder. They may be the same.
    paths: [PathBuf; 2],
    token: String,
    peers: VecDeque<Link>,
}

pub(super) fn socket(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC | flags, None)
}

/// Calls `act` with an address for `path`, however long the path of its folder is.
pub(super) fn with_address(path: &Path, act: impl FnOnce(&SocketAddrUnix) -> rustix::io::Result<()>) -> io::Result<()> {
    let folder = File::open(path.parent().unwrap_or(path))?;
    let short =
        Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(path.file_name().unwrap_or_default());
    Ok(act(&SocketAddrUnix::new(short)?)?)
}

impl Listener {
    pub fn bind(dirs: &Dirs, server: &str) -> Result<Listener> {
        make_private(&dirs.runtime)?;
        super::client::servers(dirs);
        let token = token::read_or_make(dirs, server)?;
        let (socket, path) = (socket(SocketFlags::NONBLOCK)?, dirs.runtime.join(server).with_extension("sock"));
        // It gets its name only once it listens, or another process would clear it as stale.
        let draft = path.with_extension("new");
        with_address(&draft, |address| net::bind(&socket, address).and_then(|()| net::listen(&socket, 64)))
            .and_then(|()| fs::rename(&draft, &path))
            .with_context(|| format!("cannot make the control socket {path:?}"))?;
        // `bulkhead lock` must find it even from a terminal whose XDG_RUNTIME_DIR is not ours.
        let link = dirs.state.join(server).with_extension("sock");
        if !link.exists() {
            std::os::unix::fs::symlink(&path, &link).with_context(|| format!("cannot make the link {link:?}"))?;
        }
        Ok(Listener { socket, paths: [path, link], token, peers: VecDeque::new() })
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.peers.iter().map(|peer| PollFd::new(peer, PollFlags::IN)).chain([PollFd::new(&self.socket, PollFlags::IN)])
    }

    /// A peer that has spoken, with its command if it may give one.
    pub fn next(&mut self) -> Option<(Link, Result<Command, &'static str>)> {
        if let Ok(peer) = net::accept_with(&self.socket, SocketFlags::CLOEXEC) {
            self.peers.push_back(peer.into());
        }
        for index in 0..self.peers.len() {
            let heard = self.peers[index].recv_untrusted::<Signed>();
            match heard.as_ref().map_err(io::Error::kind) {
                Err(io::ErrorKind::WouldBlock) => continue,
                // Only a look at whether the server is alive.
                Err(io::ErrorKind::UnexpectedEof) => return self.peers.remove(index).and(None),
                _ => {}
            }
            let peer = self.peers.remove(index)?;
            let is_ours = net::sockopt::socket_peercred(&peer).is_ok_and(|peer| peer.uid == rustix::process::geteuid());
            let command = match heard {
                _ if !is_ours => Err("the server belongs to another user"),
                Ok(signed) if signed.token.as_bytes().ct_eq(self.token.as_bytes()).into() => Ok(signed.command),
                Ok(_) => Err("the control token is wrong"),
                Err(_) => Err("the server did not understand; it may be of another version"),
            };
            return Some((peer, command));
        }
        self.peers.drain(..self.peers.len().saturating_sub(MAX_PEERS));
        None
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
