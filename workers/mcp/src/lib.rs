//! The worker of one external MCP server: its supervisor on one thread, and its client on another.
//! It takes each call from the broker. Nothing that the server says is trusted, or grants anything.

mod calls;
mod client;
mod render;

use std::io;
use std::rc::Rc;

use bulkhead_async_link::AsyncLink;
use bulkhead_exec::{Handle, Pipes, Supervisor};
use bulkhead_protocol::command::Exit;
use bulkhead_protocol::external::Start;
use bulkhead_protocol::messages::{Assignment, Report};
use bulkhead_protocol::wire::Link;
use tokio::sync::watch;
use tokio::task::{LocalSet, spawn_local};

use client::Client;
pub use render::servers;

/// As a shell has it.
const NOT_STARTED: Exit = Exit::Code(127);

/// It stays until the broker ends it, which is when the server has ended and each call has its answer.
pub fn serve(supervisor: Option<Supervisor>, broker: &'static Link) -> io::Result<()> {
    let (start, mut fds) = broker.recv::<Start>()?;
    let supervisor = supervisor.filter(|_| !fds.is_empty()).ok_or(io::ErrorKind::InvalidInput)?;
    let (name, calls, handle) = (start.charter.job.clone(), Link::from(fds.remove(0)), supervisor.handle());
    let (service, pipes) = match supervisor.start_service(start, fds) {
        Ok((service, pipes)) => (Ok(service), Some(pipes)),
        Err(failure) => (Err(failure), None),
    };
    let (ended, ending) = watch::channel(None);
    let client = std::thread::Builder::new().spawn(move || attend(name, calls, handle, pipes, ending))?;
    let (exit, how) = match service {
        Ok(service) => service.watch().map(|(exit, said)| (exit, format!("{exit}\n{said}")))?,
        Err(failure) => (NOT_STARTED, failure.message.replace("`exec.read`", "its `read`")),
    };
    // The broker first: whoever hears of the end from a call must find the next call starting a new server.
    broker.send(&Report::Exited { exit, keep: false }, &[])?;
    ended.send_replace(Some(how));
    client.join().map_err(|_| io::ErrorKind::Other)?
}

fn attend(name: String, calls: Link, handle: Handle, pipes: Option<Pipes>, ending: client::Ending) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let (calls, client) = (AsyncLink::new(calls)?, Rc::new(Client::start(name, handle, pipes, ending)));
        while let Ok((Assignment { call, .. }, fds)) = calls.recv().await {
            spawn_local(calls::serve(client.clone(), call, fds));
        }
        std::future::pending().await
    })
}
