//! What the commands that steer running servers share: choosing them, and showing them.

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bulkhead_broker::Dirs;
use bulkhead_broker::control::{self, Command, Handle, LockState, Moment, Status};
use bulkhead_protocol::text::quote;

/// By default, the servers with a root that holds the current folder or lies under it.
#[derive(Default, clap::Args)]
pub struct Choice {
    /// Only this server; `bulkhead status` lists them
    #[arg(long, value_name = "ID")]
    server: Option<String>,
    /// Every server, wherever its roots are
    #[arg(long, conflicts_with = "server")]
    all: bool,
}

impl Choice {
    pub fn is_by_folder(&self) -> bool {
        self.server.is_none() && !self.all
    }

    /// The chosen servers. There may be none.
    pub fn find(&self, dirs: &Dirs) -> Result<Vec<(Handle, Status)>> {
        let mut found = Vec::new();
        for handle in
            control::servers(dirs).into_iter().filter(|handle| self.server.as_ref().is_none_or(|id| *id == handle.id))
        {
            match handle.send(dirs, Command::Status) {
                Ok(status) => found.push((handle, status)),
                Err(error) => writeln!(stderr(), "bulkhead: {error:#}")?,
            }
        }
        if self.is_by_folder() {
            let here = std::env::current_dir()?;
            found.retain(|(_, status)| {
                status.policy.roots.iter().any(|root| here.starts_with(&root.path) || root.path.starts_with(&here))
            });
        }
        Ok(found)
    }

    /// Sends `command` to the chosen servers, of which there must be one at least.
    pub fn send(&self, command: Command, report: impl Fn(&Status) -> String) -> Result<ExitCode> {
        let dirs = Dirs::from_env()?;
        let handles: Vec<_> = self.find(&dirs)?.into_iter().map(|(handle, _)| handle).collect();
        ensure!(
            !handles.is_empty(),
            "{}; `bulkhead status` lists those that are running",
            match &self.server {
                Some(id) => format!("there is no server {}", quote(id)),
                None if self.all => "no server is running".into(),
                None => "no running server has a root here. Your MCP client starts one".into(),
            }
        );
        send_each(&dirs, &handles, command, report)
    }
}

/// Every server gets the command before anything is printed, whatever becomes of the others.
pub fn send_each(
    dirs: &Dirs,
    handles: &[Handle],
    command: Command,
    report: impl Fn(&Status) -> String,
) -> Result<ExitCode> {
    let answers: Vec<_> = std::thread::scope(|scope| {
        let asked: Vec<_> = handles.iter().map(|handle| scope.spawn(move || handle.send(dirs, command))).collect();
        asked.into_iter().map(|asked| asked.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    for answer in &answers {
        match answer {
            Ok(status) => writeln!(stdout(), "{}: {}", title(status), report(status))?,
            Err(error) => writeln!(stderr(), "bulkhead: {}", format!("{error:#}").trim_end())?,
        }
    }
    Ok(if answers.iter().all(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn title(status: &Status) -> String {
    format!("{} {}", status.id, status.policy.workspace().map_or("(no root)".into(), quote))
}

pub fn lock_state(status: &Status) -> String {
    let local = |moment: Moment| {
        format!(
            "{} (in {})",
            moment.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S %Z"),
            moment.left()
        )
    };
    match status.lock {
        LockState::Locked => "locked".into(),
        LockState::AlwaysUnlocked => "Always Unlocked".into(),
        LockState::Unlocked { idle_expiry, hard_limit } => {
            format!("unlocked until {} if idle, {} at the latest", local(idle_expiry), local(hard_limit))
        }
    }
}
