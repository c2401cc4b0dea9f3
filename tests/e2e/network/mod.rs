//! Commands reach the hosts that are allowed, through the proxy, and nothing else.

mod configuring;
mod lifetime;
mod reaching;
mod toolchains;

use crate::commands::{ALL, last_call, read_until, run, start, works};
use crate::harness::*;

const CURL: &str = "curl -sS --cacert ca.pem";

fn serve(island: &Island, hosts: &str) -> Client {
    island.serve(&[&ALL[..], &["--allow-host", hosts]].concat(), &[])
}

/// The result of a command that fails, and says first what it was refused.
#[track_caller]
fn refused(client: &mut Client, script: &str) -> String {
    let result = run(client, script);
    assert!(result.starts_with("refused by the sandbox:\n") && !result.contains("\nexit status 0\n"), "{result}");
    result
}
