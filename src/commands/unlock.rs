use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_broker::audit::{Audit, Level};
use bulkhead_broker::config::{self, Options};
use bulkhead_broker::control::Command;
use bulkhead_broker::{Dirs, always, zone};
use bulkhead_protocol::limits::{LEASE_HARD, LEASE_IDLE, LEASE_MAX};
use bulkhead_protocol::text::quote;
use serde_json::json;

use crate::servers::{Choice, lock_state, send_each};

const CONFIRMATION: &str = "always";

/// Let the agent use its enabled tools for a while
///
/// It unlocks every server with a root that holds the current folder or lies under it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  bulkhead unlock\n  bulkhead unlock --idle 10m --for 1h\n  bulkhead unlock --always --accept-risk"
)]
pub struct Unlock {
    /// Lock again after this long without a change [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "always")]
    idle: Option<Duration>,
    /// Lock again after this long, whatever happens; at most 8h [default: 4h]
    #[arg(long = "for", value_name = "TIME", value_parser = duration, conflicts_with = "always")]
    hard: Option<Duration>,
    /// Keep this workspace unlocked, across restarts, until `bulkhead lock`
    #[arg(long)]
    always: bool,
    /// Skip the typed confirmation of --always
    #[arg(long, requires = "always")]
    accept_risk: bool,
    #[command(flatten)]
    choice: Choice,
}

fn duration(text: &str) -> Result<Duration> {
    let signed: jiff::SignedDuration = text.parse().ok().context("write a time such as 90s, 30m or 1h30m")?;
    let time = Duration::try_from(signed).ok().filter(|time| !time.is_zero() && *time <= LEASE_MAX);
    time.with_context(|| format!("it must be more than zero, and at most {}h", LEASE_MAX.as_secs() / 3600))
}

impl Unlock {
    pub fn run(self) -> Result<ExitCode> {
        if self.always {
            return self.always();
        }
        self.choice.send(
            Command::Unlock { idle: self.idle.unwrap_or(LEASE_IDLE), hard: self.hard.unwrap_or(LEASE_HARD) },
            lock_state,
        )
    }

    fn always(self) -> Result<ExitCode> {
        let dirs = Dirs::from_env()?;
        zone::refuse_always_unlocked(&dirs)?;
        let (handles, servers): (Vec<_>, Vec<_>) = self.choice.find(&dirs)?.into_iter().unzip();
        let mut policies: Vec<_> = servers.into_iter().map(|server| server.policy).collect();
        if policies.is_empty() && self.choice.is_by_folder() {
            let options = Options { roots: vec![".".into()], ..Default::default() };
            policies.push(config::load(&options, &dirs, "")?.policy);
        }
        let mut workspaces: Vec<_> = policies.iter().filter_map(|policy| policy.workspace()).collect();
        workspaces.sort();
        workspaces.dedup();
        ensure!(!workspaces.is_empty(), "no such server is running with a root; `bulkhead status` lists them");
        if !self.accept_risk {
            confirm(&workspaces.iter().map(quote).collect::<Vec<_>>().join(", "))?;
        }
        config::make_places(&dirs, &policies[0])?;
        let mut audit = Audit::new(dirs.audit_log(), None, Default::default());
        for workspace in workspaces {
            audit
                .write(Level::Info, "always unlocked on", json!({ "root": workspace }))
                .context("cannot write the audit log")?;
            always::set(&dirs, workspace)?;
            writeln!(stdout(), "Always Unlocked is on for {}; `bulkhead lock` turns it off.", quote(workspace))?;
        }
        send_each(&dirs, &handles, Command::UnlockAlways, lock_state)
    }
}

fn confirm(workspaces: &str) -> Result<()> {
    ensure!(
        stdin().is_terminal(),
        "--always asks for a typed confirmation, and there is no terminal; pass --accept-risk"
    );
    write!(
        stderr(),
        "Always Unlocked lets any agent that is connected to {workspaces} use every enabled tool, at any time and \
         with nobody watching. Any text that the agent reads can steer it.\nType `{CONFIRMATION}` to accept that risk: "
    )?;
    let mut typed = String::new();
    stdin().read_line(&mut typed)?;
    ensure!(typed.trim() == CONFIRMATION, "not confirmed; nothing was changed");
    Ok(())
}
