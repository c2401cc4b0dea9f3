use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bulkhead_broker::Dirs;
use bulkhead_broker::control::Command;

use crate::init::{self, Client, Project, say};
use crate::servers::{Choice, send_each};

/// Set this project up for Claude Code, showing each change first
///
/// It proposes a policy for the current folder in your own configuration file, registers the server with Claude Code
/// at local scope, and denies the built-in file and shell tools, which go round the sandbox. It is safe to run again.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead init\n  bulkhead init --yes --client zed\n  bulkhead init --undo")]
pub struct Init {
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Take back what `init` changed for this project
    #[arg(long, conflicts_with = "client")]
    undo: bool,
    /// For any client but Claude Code, print the settings to paste
    #[arg(long, value_enum, default_value = "claude-code")]
    client: Client,
    /// The configuration file [default: $XDG_CONFIG_HOME/bulkhead/config.toml]
    #[arg(long, env = "BULKHEAD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Init {
    pub fn run(self) -> Result<ExitCode> {
        let dirs = Dirs::from_env()?;
        let project = Project::here(&dirs, self.config)?;
        let plan = if self.undo { init::undo(&project)? } else { init::set_up(&project, self.client)? };
        plan.show()?;
        if plan.changes.is_empty() {
            say("Nothing to change.\n")?;
        } else if !self.yes {
            confirm()?;
        }
        let changed = !plan.changes.is_empty();
        let ending = plan.apply()?;
        let mut code = ExitCode::SUCCESS;
        if changed {
            let running: Vec<_> = Choice::default().find(&dirs)?.into_iter().map(|(handle, _)| handle).collect();
            code = send_each(&dirs, &running, Command::Reload, |_| "reloaded".into())?;
        }
        say(&ending)?;
        Ok(code)
    }
}

fn confirm() -> Result<()> {
    ensure!(stdin().is_terminal(), "there is no terminal to ask on, so nothing was changed; pass --yes to accept");
    write!(stderr(), "Make these changes? [y/N] ")?;
    let mut typed = String::new();
    stdin().read_line(&mut typed)?;
    ensure!(matches!(typed.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}
