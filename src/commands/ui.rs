use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_broker::Dirs;

use crate::ui::{Center, LINK_LIFE, Listener, browser};

/// Open the Control Center: see and stop the agent from a browser
///
/// It serves one page on 127.0.0.1 until it is interrupted, and prints a link that works once.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead ui\n  bulkhead ui --no-open")]
pub struct Ui {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// The configuration file to edit [default: $XDG_CONFIG_HOME/bulkhead/config.toml]
    #[arg(long, env = "BULKHEAD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Ui {
    pub fn run(self) -> Result<ExitCode> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = Listener::bind().await?;
            let config = self.config.map(std::path::absolute).transpose()?;
            let center = Center::new(listener.port, Dirs::from_env()?, config)?;
            writeln!(stdout(), "{}", center.link())?;
            let minutes = LINK_LIFE.as_secs() / 60;
            writeln!(stderr(), "This link opens the Control Center once, within {minutes} minutes. Ctrl-C ends it.")?;
            if !self.no_open {
                browser::open(&center).unwrap_or_else(browser::report);
            }
            center.serve(listener).await?;
            Ok(ExitCode::SUCCESS)
        })
    }
}
