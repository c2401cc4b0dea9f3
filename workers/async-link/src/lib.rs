//! A link that tokio can wait on.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use bulkhead_protocol::wire::{Decode, Encode, Link};
use tokio::io::Interest;
use tokio::net::UnixStream;

pub struct AsyncLink {
    link: Link,
    /// A duplicate, only ever asked whether it is ready; tokio's general wrapper needs `unsafe`.
    poller: UnixStream,
}

impl AsyncLink {
    pub fn new(link: Link) -> io::Result<AsyncLink> {
        rustix::io::ioctl_fionbio(&link, true)?;
        Ok(AsyncLink { poller: UnixStream::from_std(link.as_fd().try_clone_to_owned()?.into())?, link })
    }

    pub async fn recv<T: Decode<()>>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.poller.async_io(Interest::READABLE, || self.link.try_recv()).await
    }

    pub async fn send(&self, message: &impl Encode) -> io::Result<()> {
        self.poller.async_io(Interest::WRITABLE, || self.link.try_send(message, &[])).await
    }
}
