use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::audit::{Audit, Level};
use bulkhead_broker::control::{self, Command};
use bulkhead_broker::{Dirs, always};
use bulkhead_protocol::text::quote;
use serde_json::json;

use crate::servers::{lock_state, send_each};

/// Lock every server, end its privileged work, and turn Always Unlocked off
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bulkhead lock")]
pub struct Lock {}

impl Lock {
    pub fn run(self) -> Result<ExitCode> {
        let dirs = Dirs::from_env()?;
        // First this, so that a server which is just starting cannot come up unlocked. No failure
        // here may keep the running ones from being locked.
        let cleared: Vec<_> =
            always::list(&dirs).into_iter().map(|root| always::clear(&dirs, &root).map(|()| root)).collect();
        let handles = control::servers(&dirs);
        let code = send_each(&dirs, &handles, Command::Lock, lock_state)?;
        let mut audit = Audit::new(dirs.audit_log(), None, Default::default());
        for root in cleared {
            let root = root?;
            audit.note(Level::Info, "always unlocked off", json!({ "root": root }));
            writeln!(stdout(), "Always Unlocked is off for {}.", quote(root))?;
        }
        if handles.is_empty() {
            writeln!(stdout(), "No server is running.")?;
        }
        Ok(code)
    }
}
