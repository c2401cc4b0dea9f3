use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bulkhead_protocol::Tool;
use serde_json::json;

use crate::cli::PolicySource;
use crate::explanation;

/// Say whether a call on a path would pass, and by which rule; exits 1 if not
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead explain fs_read ~/.ssh/config\n  \
    bulkhead explain --enable write fs_write .git/hooks/pre-commit\n  \
    bulkhead explain --enable exec process_run ~/.cargo/registry")]
pub struct Explain {
    tool: String,
    /// As the agent would give it: a relative path starts at the first root. For process_run, one that a command uses
    path: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: PolicySource,
}

impl Explain {
    pub fn run(self) -> Result<ExitCode> {
        let tool = Tool::named(&self.tool)
            .with_context(|| format!("there is no tool {:?}; `bulkhead profiles list` names them", self.tool))?;
        let (policy, lock) = self.source.load()?;
        let explanation = explanation::explain(tool, &self.path, policy, lock)?;
        if self.json { writeln!(stdout(), "{:#}", json!(explanation)) } else { write!(stdout(), "{explanation}") }?;
        Ok(ExitCode::from(u8::from(!explanation.allowed)))
    }
}
