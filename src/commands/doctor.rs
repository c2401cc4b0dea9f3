use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::cli::PolicyFlags;

/// Check this machine and the configuration; exits 1 on a shortfall
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead doctor\n  bulkhead doctor --json | jq .landlock_abi")]
pub struct Doctor {
    /// The roots to check [default: the working directory]
    #[arg(value_name = "ROOT")]
    roots: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let diagnosis = bulkhead_selftest::doctor::examine(&self.policy.options(self.roots)?)?;
        if self.json { writeln!(stdout(), "{:#}", json!(diagnosis)) } else { writeln!(stdout(), "{diagnosis}") }?;
        Ok(ExitCode::from(u8::from(!diagnosis.ok)))
    }
}
