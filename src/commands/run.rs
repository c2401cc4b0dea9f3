use std::io::{IsTerminal, stderr, stdin, stdout};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_protocol::command::Exit;
use rustix::termios::{self, OptionalActions};
use serde_json::json;

use super::call::print;
use crate::cli::PolicyFlags;
use crate::operator;

/// As a shell has it, for a command that could not be run.
const NOT_RUN: u8 = 126;

/// Run a command from this terminal as an agent's would run; exits as the command does
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead run -- cargo test\n  \
    bulkhead run --enable write,delete,exec --allow-exec sh -- sh")]
pub struct Run {
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, last = true)]
    argv: Vec<String>,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let options = self.policy.options(Vec::new())?;
        let streams = [
            stdin().as_fd().try_clone_to_owned()?,
            stdout().as_fd().try_clone_to_owned()?,
            stderr().as_fd().try_clone_to_owned()?,
        ];
        let (result, exit) =
            with_raw_terminal(|| operator::call(options, "process_run", json!({ "argv": self.argv }), Some(streams)))??;
        if let Some(notes) = result["content"][0]["text"].as_str().filter(|text| !text.is_empty()) {
            print(stderr(), &format!("bulkhead: {notes}"))?;
        }
        Ok(ExitCode::from(match exit {
            Some(Exit::Code(code)) => code as u8,
            Some(Exit::Signal(signal)) => 128 + signal as u8,
            Some(other) => anyhow::bail!("the command was {other}"),
            None => NOT_RUN,
        }))
    }
}

/// The command gets a terminal of its own, which then does the echoing and sends the signals.
fn with_raw_terminal<T>(act: impl FnOnce() -> T) -> Result<T> {
    if !(stdin().is_terminal() && stdout().is_terminal()) {
        return Ok(act());
    }
    let before = termios::tcgetattr(stdin())?;
    let mut raw = before.clone();
    raw.make_raw();
    termios::tcsetattr(stdin(), OptionalActions::Drain, &raw)?;
    let result = act();
    termios::tcsetattr(stdin(), OptionalActions::Drain, &before)?;
    Ok(result)
}
