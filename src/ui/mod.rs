//! The Control Center: a process of its own that serves one page to the operator's browser.
//!
//! It trusts no connection, and no other page in that browser. A request must come from this
//! user ([`listener`]), name this origin ([`http`]) and carry the session ([`door`]).

mod activity;
mod api;
pub mod browser;
mod door;
mod grants;
mod http;
mod listener;
mod state;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bulkhead_broker::Dirs;

pub use door::LINK_LIFE;
pub use listener::Listener;

pub struct Center {
    port: u16,
    dirs: Dirs,
    /// The file that the operator named, if any.
    config: Option<PathBuf>,
    door: door::Door,
    tails: activity::Tails,
}

impl Center {
    pub fn new(port: u16, dirs: Dirs, config: Option<PathBuf>) -> Result<Center> {
        Ok(Center { port, dirs, config, door: door::Door::new()?, tails: Default::default() })
    }

    fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn link(&self) -> String {
        format!("http://{}/open/{}", self.host(), self.door.ticket)
    }

    pub async fn serve(self, listener: Listener) -> Result<()> {
        Ok(axum::serve(listener, http::router(Arc::new(self))).await?)
    }
}
