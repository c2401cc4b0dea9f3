//! The client's input or output, for tokio to wait on. It may be a pipe, a socket, a terminal or a file.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{self, Mode, OFlags};
use tokio::io::Interest;
use tokio::net::UnixStream;

pub struct Stream {
    inner: OwnedFd,
    /// A duplicate, only ever asked whether it is ready; tokio's general wrapper needs `unsafe`.
    /// `None` for a file or `/dev/null`: epoll takes neither, and neither ever blocks.
    poller: Option<UnixStream>,
}

impl Stream {
    pub fn of_client(fd: OwnedFd) -> io::Result<Stream> {
        // The user's shell shares a terminal descriptor's flags, so take one of our own.
        let reopen =
            || fs::open(format!("/proc/self/fd/{}", fd.as_raw_fd()), OFlags::RDWR | OFlags::NOCTTY, Mode::empty());
        let inner = fd.is_terminal().then(reopen).and_then(Result::ok).unwrap_or(fd);
        rustix::io::ioctl_fionbio(&inner, true)?;
        let poller = match UnixStream::from_std(inner.try_clone()?.into()) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            polled => Some(polled?),
        };
        Ok(Stream { inner, poller })
    }

    /// Tries `act` until it no longer fails with `WouldBlock`.
    async fn when<R>(&self, interest: Interest, mut act: impl FnMut(&OwnedFd) -> io::Result<R>) -> io::Result<R> {
        match &self.poller {
            Some(poller) => poller.async_io(interest, || act(&self.inner)).await,
            None => act(&self.inner),
        }
    }

    /// Appends to `buffer`, within its capacity.
    pub async fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        self.when(Interest::READABLE, |fd| Ok(rustix::io::read(fd, rustix::buffer::spare_capacity(buffer))?)).await
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.when(Interest::WRITABLE, |fd| Ok(rustix::io::write(fd, bytes)?)).await?..];
        }
        Ok(())
    }
}
