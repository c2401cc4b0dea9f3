//! The broker's end of the link to the front. It never waits for the front.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use bulkhead_protocol::Capability;
use bulkhead_protocol::messages::{Notice, Request};
use bulkhead_protocol::wire::Link;
use rustix::event::{PollFd, PollFlags};
use rustix::process::Pid;

use crate::children::Children;

pub struct Front {
    pub pid: Pid,
    link: Link,
    /// While anything waits here no request is read, which is what bounds it.
    unsent: VecDeque<(Notice, Option<OwnedFd>)>,
}

impl Front {
    /// `streams` are the client's input and output. Only the front holds them afterwards.
    pub fn start(children: &mut Children, enabled: Vec<Capability>, streams: [OwnedFd; 2]) -> io::Result<Front> {
        let level = tracing::level_filters::LevelFilter::current().to_string();
        let (pid, link) = children.start(&["__front", &level])?;
        link.send(&Notice::Hello(enabled), &streams.each_ref().map(AsFd::as_fd))?;
        Ok(Front { pid, link, unsent: VecDeque::new() })
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.link, if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::OUT })
    }

    pub fn tell(&mut self, notice: Notice, fd: Option<OwnedFd>) {
        self.unsent.push_back((notice, fd));
        self.flush();
    }

    fn flush(&mut self) {
        while let Some((notice, fd)) = self.unsent.front() {
            match self.link.try_send(notice, fd.as_ref().map(AsFd::as_fd).as_slice()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // If the front is gone, the next read says so.
                _ => self.unsent.pop_front(),
            };
        }
    }

    /// The next request, if one is ready. After an error the front must be ended.
    pub fn request(&mut self) -> io::Result<Option<Request>> {
        self.flush();
        if !self.unsent.is_empty() {
            return Ok(None);
        }
        match self.link.recv_untrusted() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            request => request.map(Some),
        }
    }
}
