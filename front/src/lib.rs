//! The front: the only process that reads and writes MCP. It trusts the broker and nothing else,
//! decides nothing, and is confined before it reads a byte from the client.

mod broker;
mod handler;
mod input;
mod message;
mod output;
mod stream;
mod transport;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bulkhead_async_link::AsyncLink;
use bulkhead_protocol::messages::Notice;
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::sys;
use rmcp::ServiceExt;

pub use handler::tool_list;
use {broker::Broker, handler::Handler, input::Input, output::Output, stream::Stream, transport::Lines};

/// How long calls in flight may still take once the input has ended.
const GRACE: Duration = Duration::from_millis(250);

/// Serves the client whose streams the broker passes. The broker's link is standard input.
pub fn run() -> Result<()> {
    let link = Link::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (Notice::Hello(enabled), fds) = link.recv()? else { bail!("the broker did not greet the front") };
    let [input, output] = <[OwnedFd; 2]>::try_from(fds).ok().context("the broker passed no streams")?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    sys::memory::keep_freed();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (input, output, link) = (Stream::of_client(input)?, Stream::of_client(output)?, AsyncLink::new(link)?);
        confine()?;
        let (output, writing) = Output::new(output);
        let broker = Broker::new(link, enabled, output.clone());
        let (transport, input_ended) = Lines::new(Input::new(input), output.clone());
        let serving = async {
            // An error here is an input that ended before the first request.
            if let Ok(service) = Handler(broker.clone()).serve(transport).await {
                let _ = service.waiting().await;
            }
            output.drained().await;
        };
        tokio::select! {
            () = serving => {}
            () = writing => {}
            () = output.release_memory() => {}
            () = broker.listen() => {}
            () = async { let _ = input_ended.await; tokio::time::sleep(GRACE).await } => {}
        }
        // What is still in flight is the broker's to end.
        sys::exit(0)
    })
}

/// All that the front gives up before it reads from the client.
pub fn confine() -> Result<()> {
    let broker = rustix::process::getppid().context("the front has no parent")?;
    rustix::process::chdir("/")?;
    bulkhead_sandbox::leave_root()?;
    sys::die_with(broker)?;
    bulkhead_sandbox::confine_alone("front")
}
