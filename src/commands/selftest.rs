use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

/// Try each forbidden act under each profile, on this kernel; exits 1 on a shortfall
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead selftest\n  bulkhead selftest --junit > selftest.xml")]
pub struct Selftest {
    /// Print JSON, with the kernel's answer to each attempt
    #[arg(long)]
    json: bool,
    /// Print JUnit XML
    #[arg(long, conflicts_with = "json")]
    junit: bool,
}

impl Selftest {
    pub fn run(self) -> Result<ExitCode> {
        let report = bulkhead_selftest::run()?;
        let text = match (self.json, self.junit) {
            (true, _) => format!("{:#}", json!(report)),
            (_, true) => report.junit(),
            _ => report.to_string(),
        };
        writeln!(stdout(), "{text}")?;
        Ok(ExitCode::from(u8::from(!report.ok)))
    }
}
