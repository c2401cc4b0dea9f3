use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::control::Command;

use crate::servers::Choice;

/// End this folder's servers, and all that they run
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead stop\n  bulkhead stop --all")]
pub struct Stop {
    #[command(flatten)]
    choice: Choice,
}

impl Stop {
    pub fn run(self) -> Result<ExitCode> {
        self.choice.send(Command::Stop, |_| "stopped".into())
    }
}
