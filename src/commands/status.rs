use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::control::{self, Command};
use bulkhead_broker::{Dirs, always};
use bulkhead_protocol::text::quote;
use serde_json::json;

use crate::servers::lock_state;

/// Show the running servers, their roots and their lock state
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead status\n  bulkhead status --json | jq -r '.servers[].lock.state'")]
pub struct Status {
    /// Print JSON, with times in UTC
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(self) -> Result<ExitCode> {
        let dirs = Dirs::from_env()?;
        let (mut servers, mut code) = (Vec::new(), ExitCode::SUCCESS);
        for handle in control::servers(&dirs) {
            match handle.send(&dirs, Command::Status) {
                Ok(status) => servers.push(status),
                Err(error) => {
                    writeln!(stderr(), "bulkhead: {error:#}")?;
                    code = ExitCode::FAILURE;
                }
            }
        }
        let (always, mut out) = (always::list(&dirs), stdout().lock());
        if self.json {
            writeln!(out, "{:#}", json!({ "servers": servers, "always_unlocked": always }))?;
            return Ok(code);
        }
        if servers.is_empty() {
            writeln!(out, "No server is running.")?;
        }
        for server in &servers {
            writeln!(out, "{} (pid {}): {}", server.id, server.pid, lock_state(server))?;
            server.policy.roots.iter().try_for_each(|root| writeln!(out, "  root: {}", quote(&root.path)))?;
            let capabilities: Vec<_> = server.policy.capabilities.iter().map(ToString::to_string).collect();
            writeln!(out, "  capabilities: {}", capabilities.join(", "))?;
            server.jobs.iter().filter(|job| job.ending.is_none()).try_for_each(|job| writeln!(out, "  {job}"))?;
        }
        always.iter().try_for_each(|workspace| writeln!(out, "Always Unlocked is on for {}", quote(workspace)))?;
        Ok(code)
    }
}
