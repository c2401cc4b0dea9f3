//! `bulkhead-remote`: reaches a machine's Bulkhead by URL, through a relay that its owner hosts.
//!
//! ```text
//! MCP client ── HTTPS ──▶ relay ◀── WebSocket ── link ── stdio ──▶ bulkhead serve
//!                           ▲                     ▲ sockets              ▲ control socket
//!                         admin                   └─────── agent ────────┘
//! ```

mod address;
mod admin;
mod budget;
mod channel;
mod device;
mod link;
mod messages;
mod names;
mod relay;
mod stored;

use std::io::{ErrorKind, Write, stderr};
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::Dirs;
use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Reach a machine's Bulkhead by URL, through a relay that you host.
#[derive(Parser)]
#[command(name = "bulkhead-remote", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much to say on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "BULKHEAD_LOG", default_value = "info", value_name = "LEVEL")]
    log: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    Relay(relay::Options),
    Agent(device::Agent),
    /// Show the link to the relay, the masked URL and the Zone
    Status {
        /// Print JSON, with times in UTC
        #[arg(long)]
        json: bool,
    },
    /// Print this machine's whole MCP URL. Whoever has it can call the tools
    Url,
    /// Replace the URL's credential; the old one stops working at once
    Rotate,
    /// Join a Zone. Its administrator can then unlock this machine, and Always Unlocked is off
    Join {
        /// From the administrator's `bulkhead-remote admin code`
        code: String,
    },
    /// Leave the Zone
    Leave,
    /// Remove this machine from the relay, and forget its credentials and its Zone
    Unregister,
    Admin(admin::Admin),
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
        let _ = writeln!(stderr(), "bulkhead-remote: {error:#}");
    }
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    bulkhead_sandbox::sys::close_other_fds(&[])?;
    if std::env::args_os().nth(1).is_some_and(|role| role == link::ROLE) {
        return link::confined::run();
    }
    let cli = Cli::parse();
    // Our own lines only: a library's may quote a request.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), cli.log);
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
    match cli.command {
        Command::Relay(options) => relay::run(options),
        Command::Agent(agent) => agent.run(&Dirs::from_env()?),
        Command::Status { json } => device::status(&Dirs::from_env()?, json),
        Command::Url => device::url(&Dirs::from_env()?),
        Command::Rotate => device::rotate(&Dirs::from_env()?),
        Command::Join { code } => device::join(&Dirs::from_env()?, &code),
        Command::Leave => device::leave(&Dirs::from_env()?),
        Command::Unregister => device::unregister(&Dirs::from_env()?),
        Command::Admin(admin) => admin.run(Dirs::from_env()?),
    }
}

/// One thread: the link may start no other, and on the relay a hop between two costs more than a call.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
