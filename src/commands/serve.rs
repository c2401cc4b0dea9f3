use std::fs::File;
use std::io::{stdin, stdout};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::{Mode, Server};

use crate::cli::PolicyFlags;

/// Serve MCP on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead serve\n  bulkhead serve ~/code/app ~/code/lib --enable write,delete")]
pub struct Serve {
    /// The folders that the agent may use [default: the working directory]
    #[arg(value_name = "ROOT")]
    roots: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl Serve {
    pub fn run(self) -> Result<ExitCode> {
        let streams = [stdin().as_fd().try_clone_to_owned()?, stdout().as_fd().try_clone_to_owned()?];
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        drop(null);
        Server::start(self.policy.options(self.roots)?, Mode::Serve, streams)?.run()?;
        Ok(ExitCode::SUCCESS)
    }
}
