//! What the agent says of its link, in a file, and the command that shows it. No credential is here.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use bulkhead_broker::{Dirs, zone};
use bulkhead_protocol::text::quote;
use bulkhead_sandbox::reaper::Process;
use jiff::Timestamp;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Identity;
use crate::names::Name;
use crate::stored;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// As the relay last gave it.
    pub name: Option<Name>,
    /// The agent's pid and start time. What follows counts only while that process lives.
    pub agent: Option<(i32, u64)>,
    pub server: Option<String>,
    pub connected: bool,
    pub since: Option<Timestamp>,
    pub error: Option<String>,
}

pub fn file(dirs: &Dirs) -> PathBuf {
    stored::path(dirs, "link.json")
}

pub fn mark(pid: Pid) -> Option<(i32, u64)> {
    Process::read(pid).map(|process| (pid.as_raw_pid(), process.started))
}

impl State {
    pub fn load(dirs: &Dirs) -> State {
        let state: State = stored::read(&file(dirs)).ok().flatten().unwrap_or_default();
        let now = state.agent.filter(|(pid, _)| *pid > 0).and_then(|(pid, _)| mark(Pid::from_raw(pid)?));
        if now.is_some() && now == state.agent { state } else { State { name: state.name, ..State::default() } }
    }

    pub fn save(&self, dirs: &Dirs) {
        if let Err(error) = stored::write(&file(dirs), self) {
            tracing::warn!("{error:#}");
        }
    }
}

pub fn status(dirs: &Dirs, as_json: bool) -> Result<()> {
    let identity: Option<Identity> = stored::read(&Identity::file(dirs))?;
    let (state, zone, mut out) = (State::load(dirs), zone::membership(dirs)?, stdout().lock());
    let link = match &state {
        _ if identity.is_none() => "unregistered",
        State { agent: None, .. } => "stopped",
        State { connected: false, .. } => "connecting",
        _ => "connected",
    };
    if as_json {
        let relay = identity.as_ref().map(|identity| &identity.endpoint.relay);
        let status = json!({
            "link": link,
            "since": state.since,
            "error": state.error,
            "server": state.server,
            "relay": relay,
            "device": identity.as_ref().map(|identity| json!({ "id": identity.id(), "name": state.name })),
            "url": relay.map(|relay| relay.masked_url()),
            "zone": zone.map(|zone| json!({ "name": zone.zone, "key": hex::encode(zone.key) })),
        });
        return Ok(writeln!(out, "{status:#}")?);
    }
    writeln!(out, "link: {link}{}", state.error.map(|error| format!(" ({error})")).unwrap_or_default())?;
    if let Some(identity) = identity {
        writeln!(out, "device: {} {}", identity.id(), state.name.as_ref().map_or("", Name::as_ref))?;
        writeln!(out, "url: {} (`bulkhead-remote url` prints it whole)", identity.endpoint.relay.masked_url())?;
    }
    if let Some(zone) = zone {
        writeln!(out, "zone: {} (administrator's key {})", quote(zone.zone), hex::encode(zone.key))?;
    }
    Ok(())
}
