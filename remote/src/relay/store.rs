//! The relay's data, in SQLite. Of a credential it holds only the hash.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::Tool;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::links::TOOL_LIST_BYTES;
use super::{Holder, Reach};
use crate::messages::Device;
use crate::names::{DeviceId, Hash, Name, Secret};
use crate::stored;

const CODE_SECONDS: u32 = 10 * 60;

/// Step N takes the data from format N to N + 1. A step that has been released never changes.
const STEPS: &[&str] = &["
    CREATE TABLE tokens (role TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE) STRICT;
    CREATE TABLE zones (name TEXT PRIMARY KEY, url TEXT NOT NULL UNIQUE) STRICT;
    CREATE TABLE codes (
        hash TEXT PRIMARY KEY, zone TEXT NOT NULL REFERENCES zones ON DELETE CASCADE, expires INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE tool_lists (hash TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE devices (
        id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, key TEXT NOT NULL UNIQUE, url TEXT NOT NULL UNIQUE,
        zone TEXT REFERENCES zones, tools TEXT REFERENCES tool_lists
    ) STRICT;
    CREATE INDEX devices_by_tools ON devices (tools);
"];

pub struct Store {
    db: Connection,
    /// Locked, so that no second relay uses the folder.
    _folder: File,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Store> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let (held, file) = (File::open(folder)?, std::path::absolute(folder)?.join("relay.db"));
            held.try_lock().ok().context("another relay is using it")?;
            // SQLite gives its other files the mode of this one.
            File::options().append(true).create(true).mode(0o600).open(&file)?;
            let store = Store { db: Connection::open(&file)?, _folder: held };
            store.upgrade()?;
            ["admin", "registration"].iter().try_for_each(|role| store.take_token(role, &file))?;
            anyhow::Ok(store)
        };
        open().with_context(|| format!("cannot use the data in {folder:?}"))
    }

    fn upgrade(&self) -> Result<()> {
        let format: u32 = self.db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let steps =
            STEPS.get(format as usize..).with_context(|| format!("its format, {format}, is a later release's"))?;
        self.db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        for (step, next) in steps.iter().zip(format + 1..) {
            self.db.execute_batch(&format!("BEGIN; {step} PRAGMA user_version = {next}; COMMIT"))?;
        }
        Ok(())
    }

    /// The file is the operator's: it may be taken away, and a new token in it replaces the old.
    fn take_token(&self, role: &str, beside: &Path) -> Result<()> {
        let file = beside.with_file_name(format!("{role}.token"));
        let token = match stored::read_text(&file)? {
            Some(text) => Secret::token(&text).with_context(|| format!("{role}.token"))?,
            None if self.value::<Hash>("SELECT hash FROM tokens WHERE role = ?", [role])?.is_some() => return Ok(()),
            None => {
                let token = Secret::random()?;
                stored::write_text(&file, &format!("{}\n", token.reveal()))?;
                tracing::info!("wrote {file:?}");
                token
            }
        };
        let set = "INSERT INTO tokens VALUES (?1, ?2) ON CONFLICT (role) DO UPDATE SET hash = ?2";
        self.db.execute(set, (role, token.hash())).context("the two tokens must differ")?;
        Ok(())
    }

    fn value<T: FromSql>(&self, query: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.db.query_row(query, params, |row| row.get(0)).optional()?)
    }

    fn rows<T>(&self, query: &str, params: impl Params, read: fn(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.db.prepare(query)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    /// What a URL's credential leads to.
    pub fn reach(&self, url: &Hash) -> Result<Option<Reach>> {
        match self.value("SELECT name FROM zones WHERE url = ?", [url])? {
            Some(zone) => Ok(Some(Reach::Zone(zone))),
            None => Ok(self.value("SELECT id FROM devices WHERE url = ?", [url])?.map(Reach::Device)),
        }
    }

    /// Whose token or key it is.
    pub fn holder(&self, hash: &Hash) -> Result<Option<Holder>> {
        match self.value::<String>("SELECT role FROM tokens WHERE hash = ?", [hash])? {
            Some(role) => Ok(Some(if role == "admin" { Holder::Admin } else { Holder::Registration })),
            None => Ok(self.value("SELECT id FROM devices WHERE key = ?", [hash])?.map(Holder::Device)),
        }
    }

    fn named(&self, name: &Name) -> Result<Option<DeviceId>> {
        self.value("SELECT id FROM devices WHERE name = ?", [name])
    }

    pub fn register(&self, key: &Hash, url: &Hash, name: Name, most: u32) -> Result<Name> {
        let has_room = self.value("SELECT count(*) < ? FROM devices", [most])? == Some(true);
        ensure!(has_room, "the relay has its {most} devices; revoke one, or raise --max-devices");
        let id = key.device_id();
        let name = if self.named(&name)?.is_some() { name.with_suffix(&id) } else { name };
        self.db.execute("INSERT INTO devices (id, name, key, url) VALUES (?, ?, ?, ?)", (id, &name, key, url))?;
        Ok(name)
    }

    pub fn device(&self, id: &DeviceId) -> Result<Device> {
        let mut found = self.rows("SELECT id, name, zone FROM devices WHERE id = ?", [id], device)?;
        found.pop().with_context(|| format!("there is no device {id}"))
    }

    pub fn devices(&self, zone: Option<&Name>) -> Result<Vec<Device>> {
        self.rows("SELECT id, name, zone FROM devices WHERE ?1 IS NULL OR zone = ?1 ORDER BY name", [zone], device)
    }

    pub fn member(&self, zone: &Name, wanted: &str) -> Result<Option<DeviceId>> {
        self.value("SELECT id FROM devices WHERE (id = ?2 OR name = ?2) AND zone = ?1", (zone, wanted))
    }

    pub fn rotate_device(&self, id: &DeviceId, url: &Hash) -> Result<()> {
        Ok(self.db.execute("UPDATE devices SET url = ? WHERE id = ?", (url, id)).map(drop)?)
    }

    pub fn rename(&self, id: &DeviceId, name: &Name) -> Result<()> {
        self.device(id)?;
        ensure!(self.named(name)?.is_none_or(|other| other == *id), "another device is called {name}");
        Ok(self.db.execute("UPDATE devices SET name = ? WHERE id = ?", (name, id)).map(drop)?)
    }

    pub fn remove(&self, id: &DeviceId) -> Result<()> {
        self.device(id)?;
        Ok(self.db.execute("DELETE FROM devices WHERE id = ?", [id]).map(drop)?)
    }

    /// Devices with the same tools share one list.
    pub fn set_tools(&self, id: &DeviceId, tools: Vec<Tool>) -> Result<()> {
        let json = serde_json::to_string(&tools)?;
        ensure!(json.len() <= TOOL_LIST_BYTES, "its list of tools is too large");
        let (hash, change) = (Hash::of(&json), self.db.unchecked_transaction()?);
        change.execute("INSERT OR IGNORE INTO tool_lists VALUES (?, ?)", (&hash, json))?;
        if change.execute("UPDATE devices SET tools = ?1 WHERE id = ?2 AND tools IS NOT ?1", (&hash, id))? > 0 {
            change.execute("DELETE FROM tool_lists WHERE NOT EXISTS (SELECT 1 FROM devices WHERE tools = hash)", [])?;
        }
        Ok(change.commit()?)
    }

    /// For a Zone: each list that a member has, the longest-registered member's first.
    pub fn tools(&self, reach: &Reach) -> Result<Vec<Tool>> {
        let (column, value) = match reach {
            Reach::Device(id) => ("id", id.as_ref()),
            Reach::Zone(zone) => ("zone", zone.as_ref()),
        };
        let query = format!(
            "SELECT json FROM (SELECT tools, min(rowid) AS age FROM devices WHERE {column} = ? GROUP BY tools)
             JOIN tool_lists ON tools = hash ORDER BY age LIMIT 256"
        );
        let lists = self.rows(&query, [value], |row| row.get::<_, String>(0))?;
        if lists.is_empty() && matches!(reach, Reach::Device(_)) {
            bail!("offline: the device has not connected yet; ask the user to start `bulkhead-remote agent` on it");
        }
        Ok(lists.iter().map(|json| serde_json::from_str(json)).collect::<Result<Vec<Vec<_>>, _>>()?.concat())
    }

    /// Each with the number of its members.
    pub fn zones(&self) -> Result<Vec<(Name, u32)>> {
        let query =
            "SELECT zones.name, count(id) FROM zones LEFT JOIN devices ON zone = zones.name GROUP BY 1 ORDER BY 1";
        self.rows(query, [], |row| row.try_into())
    }

    fn zone_url(&self, zone: &Name) -> Result<Hash> {
        self.value("SELECT url FROM zones WHERE name = ?", [zone])?.with_context(|| format!("there is no Zone {zone}"))
    }

    pub fn create_zone(&self, zone: &Name, url: &Hash) -> Result<()> {
        let made = self.db.execute("INSERT INTO zones VALUES (?, ?) ON CONFLICT (name) DO NOTHING", (zone, url))?;
        ensure!(made > 0, "there is a Zone {zone} already");
        Ok(())
    }

    pub fn rotate_zone(&self, zone: &Name, url: &Hash) -> Result<()> {
        self.zone_url(zone)?;
        Ok(self.db.execute("UPDATE zones SET url = ? WHERE name = ?", (url, zone)).map(drop)?)
    }

    /// Returns the hash of the URL that it had.
    pub fn delete_zone(&self, zone: &Name) -> Result<Hash> {
        let url = self.zone_url(zone)?;
        ensure!(self.devices(Some(zone))?.is_empty(), "{zone} has members; they must leave, or be revoked");
        self.db.execute("DELETE FROM zones WHERE name = ?", [zone])?;
        Ok(url)
    }

    pub fn add_code(&self, zone: &Name, code: &Hash) -> Result<()> {
        self.zone_url(zone)?;
        self.db.execute("DELETE FROM codes WHERE expires <= unixepoch()", [])?;
        Ok(self.db.execute("INSERT INTO codes VALUES (?, ?, unixepoch() + ?)", (code, zone, CODE_SECONDS)).map(drop)?)
    }

    pub fn zone_of_code(&self, code: &Hash) -> Result<Name> {
        self.value("SELECT zone FROM codes WHERE hash = ? AND expires > unixepoch()", [code])?
            .context("the join code is wrong, used, or more than ten minutes old; ask for a new one")
    }

    pub fn join(&self, id: &DeviceId, zone: &Name, code: &Hash) -> Result<()> {
        let change = self.db.unchecked_transaction()?;
        change.execute("DELETE FROM codes WHERE hash = ?", [code])?;
        change.execute("UPDATE devices SET zone = ? WHERE id = ?", (zone, id))?;
        Ok(change.commit()?)
    }

    pub fn leave(&self, id: &DeviceId) -> Result<()> {
        Ok(self.db.execute("UPDATE devices SET zone = NULL WHERE id = ?", [id]).map(drop)?)
    }
}

/// The store does not know who is online.
fn device(row: &Row) -> rusqlite::Result<Device> {
    Ok(Device { id: row.get(0)?, name: row.get(1)?, zone: row.get(2)?, online: false })
}
