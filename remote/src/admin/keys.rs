//! What an administrator keeps of a Zone. None of it but the URL's hash ever reaches the relay.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bulkhead_broker::Dirs;
use bulkhead_broker::zone::{GRANT_SECONDS, Grant};
use ed25519_compact::{KeyPair, Seed};
use hex::FromHex;
use serde::{Deserialize, Serialize};

use crate::messages::Device;
use crate::names::{DeviceId, Name, Secret};
use crate::stored;

#[derive(Serialize, Deserialize)]
pub struct Keys {
    zone: Name,
    /// Of the Ed25519 key that signs grants.
    seed: Secret,
    /// The credential in the Zone's MCP URL.
    pub url: Secret,
    /// Whom each name meant when it was last used. Else a relay could steer a grant to another
    /// member, by listing that one under the name.
    names: BTreeMap<Name, DeviceId>,
}

impl Keys {
    pub fn new(zone: Name) -> Result<Keys> {
        Ok(Keys { zone, seed: Secret::random()?, url: Secret::random()?, names: BTreeMap::new() })
    }

    pub fn file(dirs: &Dirs, zone: &Name) -> PathBuf {
        stored::path(dirs, &format!("zones/{zone}.json"))
    }

    pub fn find(dirs: &Dirs, zone: &Name) -> Result<Option<Keys>> {
        Ok(stored::read(&Keys::file(dirs, zone))?.map(|keys| Keys { zone: zone.clone(), ..keys }))
    }

    pub fn load(dirs: &Dirs, zone: &Name) -> Result<Keys> {
        let file = Keys::file(dirs, zone);
        Keys::find(dirs, zone)?.with_context(|| {
            format!("this machine has no key of a Zone {zone}; it is {file:?} where the Zone was made")
        })
    }

    pub fn save(&self, dirs: &Dirs) -> Result<()> {
        stored::write(&Keys::file(dirs, &self.zone), self)
    }

    fn pair(&self) -> Result<KeyPair> {
        let pair =
            FromHex::from_hex(self.seed.reveal()).ok().and_then(|seed| KeyPair::try_from_seed(Seed::new(seed)).ok());
        pair.with_context(|| format!("the key of the Zone {} is damaged", self.zone))
    }

    pub fn public(&self) -> Result<[u8; 32]> {
        Ok(*self.pair()?.pk)
    }

    pub fn sign(&self, device: &DeviceId, challenge: [u8; 16], minutes: u16) -> Result<Grant> {
        let device = FromHex::from_hex(device.as_ref())?;
        let grant = Grant { device, challenge, minutes, valid_seconds: GRANT_SECONDS, signature: [0; 64] };
        Ok(Grant { signature: *self.pair()?.sk.sign(grant.signed_bytes(), None), ..grant })
    }

    /// Those of every Zone on this machine.
    fn all(dirs: &Dirs) -> Result<Vec<Keys>> {
        let entries = match std::fs::read_dir(stored::path(dirs, "zones")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<Result<Vec<_>, _>>()?,
        };
        let zones = entries.iter().filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok());
        zones.map(|zone| Keys::load(dirs, &zone)).collect()
    }
}

/// `wanted` is what the administrator typed, and `device` what the relay says that it is. Every Zone's
/// names count, since it is also the relay that says in which Zone the device is.
pub fn check_name(dirs: &Dirs, wanted: &str, Device { id, name, .. }: &Device) -> Result<()> {
    if name.as_ref() != wanted {
        return Ok(());
    }
    for known in Keys::all(dirs)?.iter().filter_map(|keys| keys.names.get(name)) {
        ensure!(
            known == id,
            "{name} was {known}, and the relay now says {id}. If `bulkhead-remote status` on that machine agrees, \
             confirm with `admin rename {id} {name}`"
        );
    }
    Ok(())
}

/// From now on `name` means this device, in every Zone.
pub fn pin(dirs: &Dirs, name: &Name, id: &DeviceId) -> Result<()> {
    for mut keys in Keys::all(dirs)? {
        if keys.names.insert(name.clone(), id.clone()).as_ref() != Some(id) {
            keys.save(dirs)?;
        }
    }
    Ok(())
}
