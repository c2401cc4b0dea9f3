//! This machine as a device of a relay: who it is there, and the commands that change that.

mod agent;
mod membership;
mod status;

use std::fs::File;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_broker::audit::{Audit, Level};
use bulkhead_broker::{Dirs, zone};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::address::Endpoint;
use crate::messages::{DeviceRequest, Request};
use crate::names::{DeviceId, Secret};
use crate::{link, stored};
pub use agent::Agent;
pub use membership::{join, leave};
pub use status::status;

const UNKNOWN: &str =
    "the relay does not know this device, which may have been revoked; `bulkhead-remote unregister` forgets it";

#[derive(Serialize, Deserialize)]
struct Identity {
    #[serde(flatten)]
    endpoint: Endpoint,
    /// Shows the relay that this is the device. No MCP client ever has it.
    key: Secret,
    /// The credential in the MCP URL.
    url: Secret,
}

impl Identity {
    fn file(dirs: &Dirs) -> PathBuf {
        stored::path(dirs, "device.json")
    }

    fn load(dirs: &Dirs) -> Result<Identity> {
        stored::read(&Identity::file(dirs))?
            .context("this machine is not registered with a relay; see `bulkhead-remote agent --help`")
    }

    fn id(&self) -> DeviceId {
        self.key.hash().device_id()
    }

    fn ask<T: DeserializeOwned>(&self, request: DeviceRequest) -> Result<T> {
        link::ask(&self.endpoint, &self.key, UNKNOWN, Request::Device(request))
    }
}

fn note(dirs: &Dirs, msg: &str, details: Value) {
    Audit::new(dirs.audit_log(), None, Default::default()).note(Level::Info, msg, details);
}

/// Held for as long as an agent runs.
fn be_the_only_agent(dirs: &Dirs) -> Result<File> {
    let file = stored::lock_file(dirs, "agent.lock")?;
    file.try_lock().ok().context("an agent of this user is running; stop it first")?;
    Ok(file)
}

pub fn url(dirs: &Dirs) -> Result<()> {
    let identity = Identity::load(dirs)?;
    Ok(writeln!(stdout(), "{}", identity.endpoint.relay.mcp_url(&identity.url))?)
}

pub fn rotate(dirs: &Dirs) -> Result<()> {
    let _turn = stored::take_turn(dirs)?;
    let identity = Identity { url: Secret::random()?, ..Identity::load(dirs)? };
    identity
        .ask(DeviceRequest::Rotate { url: identity.url.hash() })
        .and_then(|()| stored::write(&Identity::file(dirs), &identity))
        .context("the old URL may still work, so try again")?;
    note(dirs, "remote url rotated", json!({}));
    Ok(writeln!(stdout(), "The old URL no longer works. `bulkhead-remote url` prints the new one.")?)
}

pub fn unregister(dirs: &Dirs) -> Result<()> {
    let (_agent, _turn) = (be_the_only_agent(dirs)?, stored::take_turn(dirs)?);
    let identity = Identity::load(dirs)?;
    // Without its key no agent can connect, so whatever the relay keeps leads nowhere.
    let told = identity.ask::<()>(DeviceRequest::Unregister);
    [zone::file(dirs), status::file(dirs), Identity::file(dirs)].iter().try_for_each(|file| stored::remove(file))?;
    note(dirs, "remote unregistered", json!({ "relay": identity.endpoint.relay }));
    writeln!(stdout(), "This machine is no longer registered.")?;
    if told.is_err() {
        writeln!(stdout(), "The relay did not confirm. If it still lists {}, revoke that there.", identity.id())?;
    }
    Ok(())
}
