//! A server whose front hands its link to the client, so that a test can speak as the front.

mod common;

use std::os::fd::AsFd;

use anyhow::Result;
use bulkhead_protocol::messages::Notice;
use bulkhead_protocol::wire::Link;

fn main() -> Result<()> {
    common::serve(hand_over, bulkhead_runtime::dispatch)
}

fn hand_over() -> Result<()> {
    let broker = Link::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let client = Link::from(broker.recv::<Notice>()?.1.remove(0));
    client.send(&0u8, &[broker.as_fd()])?;
    let _ = client.recv::<u8>();
    Ok(())
}
