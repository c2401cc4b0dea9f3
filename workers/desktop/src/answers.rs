//! Answers the calls that a program may not make itself. No connect is ever carried out, and no
//! file is ever made, so a program that changes its arguments meanwhile wins nothing.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use bulkhead_protocol::desktop::{Connected, Socket};
use bulkhead_protocol::messages::Report;
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::sys::notify::{Listener, Notification, read_memory};
use bulkhead_sandbox::syscall_name;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags};

/// Where a program is told that its socket is. There is no such folder.
pub const NOWHERE: &str = "/bulkhead/";
/// How the names start that can be had in memory.
const IN_MEMORY: [&str; 4] = ["/dev/shm/", "/tmp/wtype-", "/tmp/wl-copy-buffer-", "/dev/null"];
const MOST_FILES: usize = 16;

pub struct Answers {
    pub listener: Listener,
    broker: &'static Link,
    /// The socket of the program that is running.
    pub socket: Option<Socket>,
    /// How its last try at that socket went.
    pub connected: Option<Result<(), Errno>>,
    /// Our end of ydotool's socket, and the daemon's socket.
    pub relay: Option<(Link, OwnedFd)>,
    files: HashMap<Vec<u8>, OwnedFd>,
}

impl Answers {
    pub fn new(listener: Listener, broker: &'static Link) -> Answers {
        listener.hand_over_directly();
        Answers { listener, broker, socket: None, connected: None, relay: None, files: HashMap::new() }
    }

    /// Gets ready for the next program.
    pub fn expect(&mut self, socket: Option<Socket>, output: OwnedFd) {
        (self.socket, self.connected) = (socket, None);
        // scrot opens it by name.
        self.files.insert(b"/dev/stdout".into(), output);
    }

    pub fn answer_one(&mut self) {
        let Ok(call) = self.listener.receive() else { return };
        let [first, second, third, ..] = call.arguments;
        let name = |address| memory(&call, address, 128).split(|byte| *byte == 0).next().unwrap_or_default().to_vec();
        let result = match &*syscall_name(call.number) {
            "connect" => self.connect(&call, first as RawFd, &memory(&call, second, (third as usize).min(128))),
            "socket" if self.socket == Some(Socket::Ydotool) => {
                Link::pair().map_err(errno).and_then(|(placeholder, _)| self.lend(&call, placeholder))
            }
            "openat" if third as i32 & libc::O_CREAT == 0 => match self.files.get(&name(second)) {
                // Opened anew, so that each reader starts at the beginning.
                Some(file) => File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
                    .map_err(errno)
                    .and_then(|file| self.lend(&call, file)),
                // Only a plain read comes here, and Landlock decides it.
                None => return self.listener.let_continue(call.id),
            },
            "openat" => self.make(&call, name(second)),
            "creat" => self.make(&call, name(first)),
            "mkdir" | "unlink" | "rmdir" => self.pretend(&call, &name(first)),
            "mkdirat" | "unlinkat" => self.pretend(&call, &name(second)),
            _ => Err(Errno::ACCESS),
        };
        if let Err(errno) = result {
            self.listener.answer(call.id, Err(errno));
        }
    }

    /// Passes on all that ydotool has sent.
    pub fn relay(&mut self) {
        let mut event = [0; 256];
        while let Some((program, daemon)) = &self.relay {
            match net::recv(program, &mut event, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return,
                Ok((len @ 1.., _)) => {
                    if let Err(errno) = rustix::io::write(daemon, &event[..len]) {
                        (self.connected, self.relay) = (Some(Err(errno)), None);
                    }
                }
                _ => self.relay = None,
            }
        }
    }

    fn connect(&mut self, call: &Notification, at: RawFd, address: &[u8]) -> Result<(), Errno> {
        // Libraries also try sockets of their own, such as nscd's.
        let mark = if self.socket == Some(Socket::X11) { "/.X11-unix/X" } else { NOWHERE };
        let is_meant = address.windows(mark.len()).any(|part| part == mark.as_bytes());
        let socket = self.socket.filter(|_| is_meant).ok_or(Errno::ACCESS)?;
        let connection = self.connection(socket);
        self.connected = Some(connection.as_ref().map(drop).map_err(|errno| *errno));
        self.listener.replace(call.id, connection?.as_fd(), at)?;
        self.listener.answer(call.id, Ok(0));
        Ok(())
    }

    fn connection(&mut self, socket: Socket) -> Result<OwnedFd, Errno> {
        self.broker.send(&Report::Connect(socket), &[]).map_err(errno)?;
        let (connected, mut fds) = self.broker.recv::<Connected>().map_err(errno)?;
        connected.map_err(Errno::from_raw_os_error)?;
        let connection = fds.pop().ok_or(Errno::IO)?;
        // Only the bus's library turns blocking off before it connects.
        ioctl_fionbio(&connection, socket == Socket::Bus)?;
        if socket != Socket::Ydotool {
            return Ok(connection);
        }
        let (ours, theirs) = Link::pair().map_err(errno)?;
        self.relay = Some((ours, connection));
        Ok(theirs.into())
    }

    fn make(&mut self, call: &Notification, name: Vec<u8>) -> Result<(), Errno> {
        if let Some(file) = self.files.get(&name) {
            return self.lend(call, file);
        }
        if !is_in_memory(&name) {
            return Err(Errno::ACCESS);
        }
        let file = memfd_create("file", MemfdFlags::CLOEXEC)?;
        self.lend(call, &file)?;
        if self.files.len() < MOST_FILES {
            self.files.insert(name, file);
        }
        Ok(())
    }

    /// Folders in memory need no making, and files no removing.
    fn pretend(&self, call: &Notification, name: &[u8]) -> Result<(), Errno> {
        is_in_memory(name).then(|| self.listener.answer(call.id, Ok(0))).ok_or(Errno::ACCESS)
    }

    fn lend(&self, call: &Notification, fd: impl AsFd) -> Result<(), Errno> {
        self.listener.lend(call.id, fd.as_fd(), false, None).map(drop)
    }
}

fn is_in_memory(name: &[u8]) -> bool {
    IN_MEMORY.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// As much as can be read.
fn memory(call: &Notification, address: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    let read = read_memory(call.thread, address, &mut bytes).unwrap_or(0);
    bytes.truncate(read);
    bytes
}

fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
