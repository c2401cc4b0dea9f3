//! The `bulkhead` command. The same binary is also the front and the templates, which the broker
//! starts under hidden names.

mod audit_log;
mod cli;
mod commands;
mod config_edit;
mod explanation;
mod init;
mod operator;
mod profile_view;
mod servers;
mod ui;
mod user_file;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_sandbox::sys::memory::Allocator;
use clap::Parser;
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // The reader went away, as in `bulkhead status | head`.
        if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
            let _ = writeln!(std::io::stderr(), "bulkhead: {}", format!("{error:#}").trim_end());
        }
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    // Nothing that our own parent left open may reach a sandboxed process.
    bulkhead_sandbox::sys::close_other_fds(&[])?;
    // `process_kill` knows our processes by this name, whatever the file is called.
    rustix::thread::set_name(c"bulkhead")?;
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.into_string().unwrap_or_default());
    match arguments.next().as_deref() {
        Some("__template") => bulkhead_runtime::template::run_profile(&arguments.next().unwrap_or_default())?,
        Some(bulkhead_selftest::ROLE) => bulkhead_selftest::play(arguments)?,
        Some("__front") => {
            // rmcp warns of each bad request, so a client could fill a standard error that nobody reads.
            let level: LevelFilter = arguments.next().unwrap_or_default().parse()?;
            log_to_stderr(if level == LevelFilter::WARN { LevelFilter::ERROR } else { level });
            bulkhead_front::run()?
        }
        _ => {
            let cli = cli::Cli::parse();
            log_to_stderr(cli.log);
            return cli.command.run();
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn log_to_stderr(level: LevelFilter) {
    tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).with_target(false).init();
}
