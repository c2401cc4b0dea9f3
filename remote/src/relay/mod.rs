//! The relay: MCP over HTTP on one side, the devices' links on the other. It sees the traffic, and
//! trusts no peer. It runs on one thread, so nothing changes between two steps with no `await`.

mod gates;
mod links;
mod listen;
mod mcp;
mod requests;
mod routes;
mod store;
mod tls;
mod tools;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use bulkhead_protocol::limits::MB;
use clap::value_parser;
use tokio::sync::broadcast;

use crate::messages::CONTENT_BYTES;
use crate::names::{DeviceId, Name};

/// Run a relay. Its first start writes admin.token and registration.token into DIR
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead-remote relay --listen 127.0.0.1:8787 --data ./relay\n  \
    bulkhead-remote relay --listen [::]:443 --data ./relay --tls-cert fullchain.pem --tls-key privkey.pem")]
pub struct Options {
    /// The IP address and port. Without TLS it must be on loopback
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// The folder for its data
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The certificate chain, as PEM. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, on a private network behind a proxy that does TLS
    #[arg(long, conflicts_with = "tls_cert")]
    behind_proxy: bool,
    /// The size of one MCP request
    #[arg(long, value_name = "MB", default_value_t = 16, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..=(CONTENT_BYTES / MB) as i64))]
    max_request_mb: u32,
    /// Requests a second for each credential; twice as many may come at once
    #[arg(long, value_name = "N", default_value_t = 100, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    max_rate: u32,
    /// Open connections, devices' links included
    #[arg(long, value_name = "N", default_value_t = 4096, help_heading = "Limits")]
    max_connections: usize,
    /// Open connections from one address, when the relay does TLS itself
    #[arg(long, value_name = "N", default_value_t = 256, help_heading = "Limits")]
    max_per_address: usize,
    /// Registered devices
    #[arg(long, value_name = "N", default_value_t = 10_000, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(..=20_000))]
    max_devices: u32,
}

/// Whose credential a peer has shown.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    Admin,
    Registration,
    Device(DeviceId),
    Url(Reach),
}

/// What an MCP URL leads to.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Reach {
    Device(DeviceId),
    Zone(Name),
}

struct Relay {
    options: Options,
    store: Mutex<store::Store>,
    gates: gates::Gates,
    links: links::Links,
    cancellations: broadcast::Sender<tools::CallName>,
}

impl Relay {
    fn store(&self) -> MutexGuard<'_, store::Store> {
        lock(&self.store)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn run(options: Options) -> Result<()> {
    let tls = options.tls_cert.clone().zip(options.tls_key.clone()).map(tls::Certificate::load).transpose()?;
    ensure!(
        tls.is_some() || options.behind_proxy || options.listen.ip().is_loopback(),
        "credentials would cross the network in the clear; pass --tls-cert and --tls-key, or listen on loopback \
         behind a reverse proxy (--behind-proxy if that is on another host)"
    );
    let relay = Relay {
        store: Mutex::new(store::Store::open(&options.data)?),
        gates: gates::Gates::new(options.max_rate),
        links: links::Links::default(),
        cancellations: broadcast::Sender::new(256),
        options,
    };
    crate::runtime()?.block_on(listen::serve(Arc::new(relay), tls))
}
