//! The operator's way in: a Unix socket for each server. A peer must have the server's uid and the
//! token from the state folder, which no sandboxed process can read.

mod client;
mod commands;
mod listener;
mod token;

use std::time::Duration;

use bincode::{Decode, Encode};
use bulkhead_protocol::command::JobStatus;
use bulkhead_protocol::policy::Policy;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::zone::Grant;
pub use client::{Handle, servers};
pub(crate) use listener::Listener;

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub enum Command {
    Status,
    Unlock {
        idle: Duration,
        hard: Duration,
    },
    UnlockAlways,
    Lock,
    Reload,
    Stop,
    /// Opens a challenge for a Zone's administrator, in place of any earlier one.
    Challenge,
    Grant(Grant),
}

#[derive(Encode, Decode)]
struct Signed {
    token: String,
    command: Command,
}

/// The state after the command, or why it was not carried out.
type Answer = Result<Status, String>;

#[derive(Debug, Encode, Decode, Serialize)]
pub struct Status {
    pub id: String,
    pub pid: u32,
    pub lock: LockState,
    pub running_calls: usize,
    pub jobs: Vec<JobStatus>,
    pub policy: Policy,
    #[serde(skip)]
    pub challenge: Option<[u8; 16]>,
}

#[derive(Clone, Copy, Debug, Encode, Decode, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum LockState {
    Locked,
    Unlocked { idle_expiry: Moment, hard_limit: Moment },
    AlwaysUnlocked,
}

/// Milliseconds since 1970. It is stored as UTC, and shown in the local zone.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Moment(i64);

impl Moment {
    fn after(wait: Duration) -> Moment {
        Moment(Timestamp::now().as_millisecond() + wait.as_millis() as i64)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or_default()
    }

    /// The time until then, as `1h 5m` or `40s`.
    pub fn left(self) -> String {
        let seconds = (self.0 - Timestamp::now().as_millisecond() + 500).max(0) / 1000;
        let rounded = if seconds < 120 { seconds } else { (seconds + 30) / 60 * 60 };
        format!("{:#}", jiff::SignedDuration::from_secs(rounded))
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.timestamp().serialize(serializer)
    }
}

impl LockState {
    pub(crate) fn for_agent(&self, server: &str) -> String {
        match self {
            LockState::Locked => {
                format!("locked; reading works, and for the rest the user runs `bulkhead unlock --server {server}`")
            }
            LockState::Unlocked { idle_expiry, hard_limit } => {
                format!(
                    "unlocked; it locks after {} without a change, and in {} at the latest",
                    idle_expiry.left(),
                    hard_limit.left()
                )
            }
            LockState::AlwaysUnlocked => "unlocked, with no expiry".into(),
        }
    }
}
