//! A command that stays up and is talked to over its standard streams, as an external MCP server is.

use std::io;
use std::os::fd::OwnedFd;

use bulkhead_paths::Boundary;
use bulkhead_protocol::Failure;
use bulkhead_protocol::args::{CommandLine, Stream};
use bulkhead_protocol::command::{Effects, Exit};
use bulkhead_protocol::external::Start;
use bulkhead_protocol::limits::KB;
use bulkhead_sandbox::reaper;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Signal;

use crate::running::Running;
use crate::spool::Spool;
use crate::streams::Streams;
use crate::supervise::Shared;
use crate::{Supervisor, output};

pub struct Service(Running);

/// Our ends of its standard input and output.
pub struct Pipes {
    pub input: OwnedFd,
    pub output: OwnedFd,
}

/// What another thread can learn of the service, and do to it.
#[derive(Clone)]
pub struct Handle {
    boundary: &'static Boundary,
    shared: Shared,
}

/// What the service has done and been refused. The texts are whole lines, or empty.
pub struct Notes {
    pub refusals: String,
    pub changes: String,
    pub effects: Effects,
}

impl Supervisor {
    pub fn handle(&self) -> Handle {
        Handle { boundary: self.boundary, shared: self.shared.clone() }
    }

    /// `fds` holds the link to its proxy, if it has one.
    pub fn start_service(self, Start { argv, charter }: Start, fds: Vec<OwnedFd>) -> Result<(Service, Pipes), Failure> {
        let failed = |error| Failure::io("connect", "the server", error);
        self.without_proxy(fds);
        let spool = Spool(memfd_create("spool", MemfdFlags::CLOEXEC).map_err(io::Error::from).map_err(failed)?.into());
        let (streams, [input, output]) = Streams::conversation().map_err(failed)?;
        let running = self.launch(CommandLine::of(&argv), charter, streams, spool, None)?;
        Ok((Service(running), Pipes { input, output }))
    }
}

impl Service {
    /// Returns once nothing of it is left, with the start and the end of its standard error.
    pub fn watch(mut self) -> io::Result<(Exit, String)> {
        let exit = self.0.watch()?;
        let (said, _) = output::both_ends(&self.0.spool.ends(Stream::Stderr, 4 * KB)?, 4 * KB);
        Ok((exit, output::section(Stream::Stderr, &said)))
    }
}

impl Handle {
    pub fn kill(&self) {
        for process in reaper::strays(&[]) {
            let _ = process.signal(Signal::KILL);
        }
    }

    /// All that has happened since this was last asked.
    pub fn take_notes(&self, failed: bool) -> Notes {
        let state = &mut *self.shared.lock();
        state.hear_proxy();
        let mut ledger = std::mem::take(&mut state.ledger);
        ledger.settle(self.boundary);
        let effects = ledger.effects(self.boundary);
        // The broker may have heard of these as the server's own, and must hear that they are a call's now.
        state.ledger.is_dirty = effects != Effects::default();
        Notes { refusals: ledger.refusals(failed), changes: ledger.changes(self.boundary), effects }
    }
}
