//! Membership of a Zone, and the check of its administrator's grants. It trusts the key that was
//! pinned at the join, and nothing that brings a grant.
//!
//! A grant answers a challenge that lives in the broker's memory, and that a use, a lock or a restart
//! drops. So it works once and never past a lock, and no two clocks need to agree.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use bincode::{Decode, Encode};
use ed25519_compact::{PublicKey, Signature};
use hex::FromHex;
use serde::{Deserialize, Serialize};

use crate::dirs::{Dirs, random_hex};
use crate::lease;

pub const GRANT_MINUTES: [u16; 4] = [5, 15, 30, 60];
/// The longest that a grant may take to arrive, counted from its challenge.
pub const GRANT_SECONDS: u16 = 60;

/// `bulkhead-remote join` stores it.
#[derive(Serialize, Deserialize)]
pub struct Membership {
    pub zone: String,
    #[serde(with = "hex")]
    pub device: [u8; 8],
    /// The administrator's Ed25519 key.
    #[serde(with = "hex")]
    pub key: [u8; 32],
}

pub fn file(dirs: &Dirs) -> PathBuf {
    dirs.state.join("zone.json")
}

/// A membership that cannot be read still counts.
pub fn is_member(dirs: &Dirs) -> bool {
    !file(dirs).symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

pub fn membership(dirs: &Dirs) -> Result<Option<Membership>> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file(dirs))?)?);
    let unreadable = || format!("cannot read {:?}; run `bulkhead-remote leave`, and join again", file(dirs));
    is_member(dirs).then(read).transpose().with_context(unreadable)
}

pub fn refuse_always_unlocked(dirs: &Dirs) -> Result<()> {
    ensure!(!is_member(dirs), "a member of a Zone cannot be Always Unlocked; unlock for a time, or leave the Zone");
    Ok(())
}

#[derive(Clone, Copy, Debug, Encode, Decode, Serialize, Deserialize)]
pub struct Grant {
    #[serde(with = "hex")]
    pub device: [u8; 8],
    #[serde(with = "hex")]
    pub challenge: [u8; 16],
    pub minutes: u16,
    /// It expires this long after its challenge was made.
    pub valid_seconds: u16,
    #[serde(with = "hex")]
    pub signature: [u8; 64],
}

impl Grant {
    pub fn signed_bytes(&self) -> Vec<u8> {
        let (minutes, seconds) = (self.minutes.to_be_bytes(), self.valid_seconds.to_be_bytes());
        [b"bulkhead grant 1".as_slice(), &self.device, &self.challenge, &minutes, &seconds].concat()
    }

    /// How long it unlocks for. The challenge is spent either way.
    pub(crate) fn check(&self, dirs: &Dirs, open: Option<Challenge>) -> Result<Duration> {
        let member = membership(dirs)?.context("this machine is in no Zone")?;
        let signed = PublicKey::new(member.key).verify(self.signed_bytes(), &Signature::new(self.signature));
        ensure!(signed.is_ok(), "the grant's signature is not the Zone administrator's");
        ensure!(self.device == member.device, "the grant is for another device");
        let open = open.filter(|open| open.nonce == self.challenge);
        let made = open.context("the grant has been used, or a lock, a restart or another unlock came first")?.made;
        let valid = Duration::from_secs(self.valid_seconds.min(GRANT_SECONDS).into());
        ensure!(lease::now() < made + valid, "the grant has expired");
        ensure!(GRANT_MINUTES.contains(&self.minutes), "a grant is for one of {GRANT_MINUTES:?} minutes");
        Ok(Duration::from_mins(self.minutes.into()))
    }
}

pub(crate) struct Challenge {
    pub nonce: [u8; 16],
    made: Duration,
}

impl Challenge {
    pub fn new() -> Result<Challenge> {
        Ok(Challenge { nonce: FromHex::from_hex(random_hex(16)?)?, made: lease::now() })
    }
}
