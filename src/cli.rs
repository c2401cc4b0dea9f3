//! The command line: which commands there are, and the flags that several share.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bulkhead_broker::Dirs;
use bulkhead_broker::config::{self, Options};
use bulkhead_broker::control::{self, LockState};
use bulkhead_protocol::Capability;
use bulkhead_protocol::policy::Policy;
use clap::{Args, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::commands::{
    audit, call, completions, doctor, explain, init, lock, man, profiles, reload, run, selftest, serve, status, stop,
    ui, unlock,
};

/// An MCP server that lets an agent work on this machine while the kernel keeps it in the workspace.
#[derive(Parser)]
#[command(name = "bulkhead", version)]
#[command(
    after_help = "Examples:\n  bulkhead init     # once, in a project\n  bulkhead unlock   # when the agent asks"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How much to say on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "BULKHEAD_LOG", default_value = "warn", value_name = "LEVEL")]
    pub log: LevelFilter,
}

#[derive(Subcommand)]
pub enum Command {
    Init(init::Init),
    Serve(serve::Serve),
    Call(call::Call),
    Run(run::Run),
    Status(status::Status),
    Unlock(unlock::Unlock),
    Lock(lock::Lock),
    Reload(reload::Reload),
    Stop(stop::Stop),
    Doctor(doctor::Doctor),
    Selftest(selftest::Selftest),
    Profiles(profiles::Profiles),
    Audit(audit::Audit),
    Explain(explain::Explain),
    Ui(ui::Ui),
    Completions(completions::Completions),
    Man(man::Man),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Init(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::Call(command) => command.run(),
            Command::Run(command) => command.run(),
            Command::Status(command) => command.run(),
            Command::Unlock(command) => command.run(),
            Command::Lock(command) => command.run(),
            Command::Reload(command) => command.run(),
            Command::Stop(command) => command.run(),
            Command::Doctor(command) => command.run(),
            Command::Selftest(command) => command.run(),
            Command::Profiles(command) => command.run(),
            Command::Audit(command) => command.run(),
            Command::Explain(command) => command.run(),
            Command::Ui(command) => command.run(),
            Command::Completions(command) => command.run(),
            Command::Man(command) => command.run(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyFlags {
    /// The capabilities to enable beside `read`, in place of the file's `enable`
    #[arg(long, env = "BULKHEAD_ENABLE", value_name = "CAP,...", value_delimiter = ',')]
    enable: Option<Vec<String>>,
    /// The programs that commands may start, in place of the file's `exec.allow`
    #[arg(long, env = "BULKHEAD_ALLOW_EXEC", value_name = "NAME,...", value_delimiter = ',')]
    allow_exec: Option<Vec<String>>,
    /// The hosts that commands may reach, in place of the file's `network.allow`
    #[arg(long, env = "BULKHEAD_ALLOW_HOST", value_name = "HOST,...", value_delimiter = ',')]
    allow_host: Option<Vec<String>>,
    /// The configuration file [default: $XDG_CONFIG_HOME/bulkhead/config.toml]
    #[arg(long, env = "BULKHEAD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl PolicyFlags {
    pub fn options(self, roots: Vec<PathBuf>) -> Result<Options> {
        // So that `--enable ""` means none, and "a, b" is read as it is meant.
        let tidy = |list: Vec<String>| {
            list.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
        };
        let (enable, allow_exec): (Option<Vec<String>>, _) = (self.enable.map(tidy), self.allow_exec.map(tidy));
        let parse = |name: &String| name.parse::<Capability>().map_err(|error| anyhow::anyhow!("--enable: {error}"));
        let enable = enable.map(|names| names.iter().map(parse).collect()).transpose()?;
        Ok(Options { roots, enable, allow_exec, allow_host: self.allow_host.map(tidy), config: self.config })
    }
}

/// Whose policy a command describes: a running server's, or the one that a server would have here.
#[derive(Args)]
pub struct PolicySource {
    /// Use the policy of this running server; `bulkhead status` lists them
    #[arg(long, value_name = "ID")]
    server: Option<String>,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl PolicySource {
    /// The lock state is a running server's.
    pub fn load(self) -> Result<(Policy, Option<LockState>)> {
        let dirs = Dirs::from_env()?;
        let Some(id) = self.server else {
            return Ok((config::load(&self.policy.options(Vec::new())?, &dirs, "SERVER")?.policy, None));
        };
        let server = control::servers(&dirs).into_iter().find(|server| server.id == id);
        let server = server.with_context(|| format!("there is no server {id:?}; `bulkhead status` lists them"))?;
        let status = server.send(&dirs, control::Command::Status)?;
        Ok((status.policy, Some(status.lock)))
    }
}
