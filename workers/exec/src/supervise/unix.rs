//! Unix sockets. A command can connect to those that it made itself, and to no other.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bulkhead_paths::{Folder, Follow, Place, TEMPORARY_PREFIX, own_path};
use bulkhead_protocol::text::quote;
use bulkhead_sandbox::Ruleset;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, SocketAddrAny, SocketAddrUnix};

use super::locate::{Found, Needs};
use super::{Halt, Inode, Outcome, Trap, Verdict, inode};
use crate::ledger::Change;

const NOT_OURS: &str = "a command reaches only the Unix sockets that it made itself";

#[derive(Default)]
pub(super) struct UnixNames {
    /// Pinned, so that no other file can get their numbers.
    made: HashMap<Inode, OwnedFd>,
    unnamed: u64,
}

/// Each command has abstract names of its own. So it cannot reach the display's, nor take that name
/// before the display does.
fn abstract_name(name: &[u8]) -> Result<SocketAddrUnix, Errno> {
    let prefix = format!("bulkhead{}/", std::process::id());
    SocketAddrUnix::new_abstract_name(
        &[prefix.as_bytes(), name.strip_prefix(prefix.as_bytes()).unwrap_or(name)].concat(),
    )
}

fn path_in(address: &[u8]) -> &Path {
    OsStr::from_bytes(address.split(|byte| *byte == 0).next().unwrap_or_default()).as_ref()
}

/// There is no `bindat`. Nothing else here depends on the working directory.
fn bind_in(folder: impl AsFd, name: &OsStr, socket: &OwnedFd) -> Result<(), Errno> {
    rustix::process::fchdir(folder)?;
    net::bind(socket, &SocketAddrUnix::new(name)?)
}

impl Trap<'_> {
    pub(super) fn bind_unix(&mut self, socket: &OwnedFd, address: &[u8]) -> Outcome {
        let name = match address {
            [] => {
                self.state.sockets.unix.unnamed += 1;
                abstract_name(format!("unnamed{}", self.state.sockets.unix.unnamed).as_bytes())?
            }
            [0, name @ ..] => abstract_name(name)?,
            _ => return self.bind_path(socket, path_in(address)),
        };
        net::bind(socket, &name)?;
        Ok(Verdict::Done)
    }

    fn bind_path(&mut self, socket: &OwnedFd, written: &Path) -> Outcome {
        let place = match self.find("listen on", libc::AT_FDCWD, written, Follow::No, Needs::Nothing)? {
            Found::Inside(place) => place,
            Found::Outside(path) => return Err(self.pass("listen on", &path, Needs::Nothing)),
        };
        self.permit("listen on", &place, Needs::Either, |guard| guard.ordinary(&place))?;
        let (folder, name) = place.at()?;
        let pinned = if self.is_in_root(&place) {
            self.bind_aside(socket, &place)?
        } else {
            self.caller.share_umask()?;
            if place.path() == written {
                self.bind_as_written(socket, folder, written)
            } else {
                bind_in(folder, name, socket)
            }?;
            place.open(OFlags::PATH, Mode::empty())?
        };
        let made = &mut self.state.sockets.unix.made;
        made.retain(|_, pinned| fs::fstat(pinned).is_ok_and(|stat| stat.st_nlink > 0));
        made.insert(inode(&fs::fstat(&pinned)?), pinned);
        self.changed(&place, Change::Made);
        Ok(Verdict::Done)
    }

    /// Another command could move one of the user's sockets onto the name before it is pinned. So
    /// it is made and pinned in a folder that no call can name, and only then given its place.
    fn bind_aside(&self, socket: &OwnedFd, place: &Place) -> Result<OwnedFd, Errno> {
        if place.stat().is_ok() {
            return Err(Errno::ADDRINUSE);
        }
        let ((folder, name), aside) = (place.at()?, format!("{TEMPORARY_PREFIX}{}", std::process::id()));
        rustix::process::umask(Mode::empty());
        fs::mkdirat(folder, &aside, Mode::RWXU)?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let pinned = fs::openat(folder, &aside, flags, Mode::empty()).and_then(|aside| {
            self.caller.share_umask()?;
            bind_in(&aside, name, socket)?;
            let pinned = fs::openat(&aside, name, flags, Mode::empty());
            let linked = fs::linkat(&aside, name, folder, name, AtFlags::empty());
            fs::unlinkat(&aside, name, AtFlags::empty()).and(linked).and(pinned)
        });
        let _ = fs::unlinkat(folder, &aside, AtFlags::REMOVEDIR);
        pinned.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })
    }

    /// Programs read a socket's name back and hand it to their clients, so in the command's own
    /// folders it keeps its whole path. A thread that can make a socket only below `folder` binds
    /// it, in case a part of that path has been swapped.
    fn bind_as_written(&self, socket: &OwnedFd, folder: &Folder, written: &Path) -> Result<(), Errno> {
        let bind = || {
            Ruleset::for_socket_in(folder).and_then(Ruleset::enforce).map_err(|_| Errno::PERM)?;
            net::bind(socket, &SocketAddrUnix::new(written)?)
        };
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, bind).ok()?.join().ok())
            .unwrap_or(Err(Errno::AGAIN))
    }

    /// The address to connect to, and the descriptor that it goes through.
    pub(super) fn unix_peer(&mut self, address: &[u8]) -> Result<(SocketAddrAny, Option<OwnedFd>), Halt> {
        if let [0, name @ ..] = address {
            return Ok((abstract_name(name)?.into(), None));
        }
        let path = match self.find("connect to", libc::AT_FDCWD, path_in(address), Follow::Yes, Needs::Reading)? {
            Found::Outside(path) => path,
            Found::Inside(place) => {
                let pinned = place.open(OFlags::PATH, Mode::empty())?;
                let stat = fs::fstat(&pinned)?;
                if FileType::from_raw_mode(stat.st_mode) != FileType::Socket
                    || self.state.sockets.unix.made.contains_key(&inode(&stat))
                {
                    return Ok((SocketAddrUnix::new(own_path(&pinned))?.into(), Some(pinned)));
                }
                place.path().to_owned()
            }
        };
        path.symlink_metadata()?;
        let act = format!("connect to {}", quote(&path));
        Err(match path.file_name().and_then(OsStr::to_str).and_then(|name| name.strip_prefix(".s.PGSQL.")?.parse::<u16>().ok()) {
            Some(port) => self.refuse(act, format!("{NOT_OURS}; connect with `-h 127.0.0.1`, once the user has set `local_ports = [{port}]` under [network]")),
            // The C library tries these for each user's name, and then reads /etc/passwd.
            None if ["/run/nscd", "/run/systemd", "/var/lib/sss"].iter().any(|names| path.starts_with(names)) => Errno::NOENT.into(),
            None => self.refuse(act, format!("{NOT_OURS}; use loopback TCP, which the user can open with `local_ports`")),
        })
    }
}
