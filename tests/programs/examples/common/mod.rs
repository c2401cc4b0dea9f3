//! A server with the real broker, which starts this same program as its front and its templates.

use std::io::{stdin, stdout};
use std::os::fd::AsFd;

use anyhow::Result;
use bulkhead_broker::config::Options;
use bulkhead_broker::{Mode, Server};
use bulkhead_runtime::Handler;

pub fn serve(front: fn() -> Result<()>, worker: Handler) -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("__front") => front(),
        Some("__template") => bulkhead_runtime::template::run(worker),
        _ => {
            let streams = [stdin().as_fd().try_clone_to_owned()?, stdout().as_fd().try_clone_to_owned()?];
            Server::start(Options::default(), Mode::Serve, streams)?.run().map(drop)
        }
    }
}
