//! Joining and leaving a Zone. The relay lists the device as a member only while the broker treats
//! it as one, so a Zone's URL never finds it Always Unlocked.

use std::io::{Write, stdout};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_broker::control::{self, Command, LockState};
use bulkhead_broker::zone::{self, Membership};
use bulkhead_broker::{Dirs, always};
use bulkhead_protocol::text::quote;
use hex::FromHex;
use serde_json::json;

use super::{Identity, note};
use crate::link::Failure;
use crate::messages::DeviceRequest;
use crate::names::{JoinCode, Name};
use crate::stored;

pub fn join(dirs: &Dirs, code: &str) -> Result<()> {
    let (code, _turn) = (JoinCode::parse(code)?, stored::take_turn(dirs)?);
    let identity = Identity::load(dirs)?;
    if let Some(membership) = zone::membership(dirs)? {
        bail!("this machine is in the Zone {}; `bulkhead-remote leave` first", quote(membership.zone));
    }
    let ask = |commit| identity.ask::<Name>(DeviceRequest::Join { code: code.whole(), commit });
    let name = ask(false)?;
    let membership =
        Membership { zone: name.to_string(), device: FromHex::from_hex(identity.id().as_ref())?, key: code.key };
    stored::write(&zone::file(dirs), &membership)?;
    let ended = end_always_unlocked(dirs).or_else(|error| stored::remove(&zone::file(dirs)).and(Err(error)))?;
    match ask(true) {
        Ok(_) => note(dirs, "zone joined", json!(membership)),
        Err(error) if matches!(error.downcast_ref(), Some(Failure::Refused(_))) => {
            return stored::remove(&zone::file(dirs)).and(Err(error));
        }
        Err(error) => return Err(error).context("the join may be half done; run `bulkhead-remote leave`"),
    }
    ended.iter().try_for_each(|workspace| writeln!(stdout(), "Always Unlocked is off for {workspace}."))?;
    Ok(writeln!(stdout(), "Joined the Zone {name} as {}. Its administrator can unlock this machine.", identity.id())?)
}

/// Call it once the membership is stored: a server that this misses then starts locked.
fn end_always_unlocked(dirs: &Dirs) -> Result<Vec<String>> {
    let workspaces = always::list(dirs);
    for workspace in &workspaces {
        always::clear(dirs, workspace)?;
        note(dirs, "always unlocked off", json!({ "root": workspace }));
    }
    for server in control::servers(dirs) {
        if let LockState::AlwaysUnlocked = server.send(dirs, Command::Status)?.lock {
            server.send(dirs, Command::Lock)?;
        }
    }
    Ok(workspaces.iter().map(quote).collect())
}

pub fn leave(dirs: &Dirs) -> Result<()> {
    let _turn = stored::take_turn(dirs)?;
    ensure!(zone::is_member(dirs), "this machine is in no Zone");
    // With no identity left there is no relay to tell, and no way in.
    if let Some(identity) = stored::read::<Identity>(&Identity::file(dirs))? {
        identity.ask::<()>(DeviceRequest::Leave)?;
    }
    stored::remove(&zone::file(dirs))?;
    note(dirs, "zone left", json!({}));
    Ok(writeln!(stdout(), "This machine has left its Zone.")?)
}
