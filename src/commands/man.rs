use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;

/// Write a man page for each command into a folder
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead man ~/.local/share/man/man1")]
pub struct Man {
    /// It is made if need be
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<ExitCode> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .with_context(|| format!("cannot write the man pages into {:?}", self.folder))?;
        Ok(ExitCode::SUCCESS)
    }
}
