use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::control::Command;

use crate::servers::Choice;

/// Have this folder's servers read the configuration again
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead reload\n  bulkhead reload --all")]
pub struct Reload {
    #[command(flatten)]
    choice: Choice,
}

impl Reload {
    pub fn run(self) -> Result<ExitCode> {
        self.choice.send(Command::Reload, |_| "reloaded".into())
    }
}
