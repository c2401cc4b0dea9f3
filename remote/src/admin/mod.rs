//! The administrator's commands. They run on the administrator's own machine, where the Zones'
//! signing keys stay, and trust the relay to deliver but not to decide.

mod keys;

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bulkhead_broker::Dirs;
use bulkhead_broker::zone::GRANT_MINUTES;
use bulkhead_protocol::text::quote;
use clap::Subcommand;
use hex::FromHex;
use serde::de::DeserializeOwned;

use crate::address::Endpoint;
use crate::messages::{AdminRequest, Device, Order, Request};
use crate::names::{Hash, JoinCode, Name, Secret};
use crate::{link, stored};
use keys::Keys;

pub const TOKEN_VARIABLE: &str = "BULKHEAD_ADMIN_TOKEN";

/// Manage a relay's Zones and devices. Run it on your own machine, not on the relay's
///
/// The relay's admin.token goes in BULKHEAD_ADMIN_TOKEN, or in the file that --token-file names.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead-remote admin zone create lab\n  bulkhead-remote admin code lab\n  \
    bulkhead-remote admin unlock laptop --for 15m")]
pub struct Admin {
    /// The relay
    #[arg(long, global = true, env = "BULKHEAD_RELAY", value_name = "URL", hide_env_values = true)]
    relay: Option<String>,
    /// Trust the authorities in this PEM file for the relay, in place of the system's
    #[arg(long, global = true, env = "BULKHEAD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A file that holds the admin token
    #[arg(long, global = true, env = "BULKHEAD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make, list, rotate and delete Zones
    #[command(subcommand)]
    Zone(ZoneCommand),
    /// Print a join code, good for one device and ten minutes
    Code { zone: Name },
    /// List the devices
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Give a device, by name or id, a new name
    Rename { device: String, name: Name },
    /// Remove a device: its link, its URL and its place in a Zone end at once
    Revoke { device: String },
    /// Unlock an online member for a while
    Unlock {
        device: String,
        /// 5m, 15m, 30m or 60m
        #[arg(long = "for", value_name = "TIME", default_value = "15m", value_parser = minutes)]
        minutes: u16,
    },
    /// Lock an online member, and end its privileged work
    Lock { device: String },
}

#[derive(Subcommand)]
enum ZoneCommand {
    /// Make a Zone, and keep its signing key on this machine
    Create { zone: Name },
    /// List the Zones
    List,
    /// Print a Zone's whole MCP URL
    Url { zone: Name },
    /// Replace the credential in a Zone's URL; the old one stops working at once
    Rotate { zone: Name },
    /// Delete a Zone that has no members left
    Delete { zone: Name },
}

fn minutes(text: &str) -> Result<u16> {
    let minutes = if text == "1h" { Some(60) } else { text.trim_end_matches('m').parse().ok() };
    minutes.filter(|minutes| GRANT_MINUTES.contains(minutes)).context("choose 5m, 15m, 30m or 60m")
}

impl Admin {
    pub fn run(self, dirs: Dirs) -> Result<()> {
        let relay = self.relay.context("pass --relay URL, or set BULKHEAD_RELAY")?.try_into()?;
        let token = match self.token_file {
            Some(file) => stored::read_text(&file)?.with_context(|| format!("there is no file {file:?}"))?,
            None => std::env::var(TOKEN_VARIABLE)
                .ok()
                .with_context(|| format!("set {TOKEN_VARIABLE} to the relay's admin.token, or pass --token-file"))?,
        };
        let token = Secret::token(&token).context("the admin token")?;
        let _turn = stored::take_turn(&dirs)?;
        let said = Session { endpoint: Endpoint { relay, ca: self.ca }, token, dirs }.run(self.command)?;
        Ok(writeln!(stdout(), "{said}")?)
    }
}

struct Session {
    endpoint: Endpoint,
    token: Secret,
    dirs: Dirs,
}

impl Session {
    fn ask<T: DeserializeOwned>(&self, request: AdminRequest) -> Result<T> {
        link::ask(&self.endpoint, &self.token, "the admin token is wrong", Request::Admin(request))
    }

    fn order<T: DeserializeOwned>(&self, device: &Device, order: Order) -> Result<T> {
        self.ask(AdminRequest::Order { device: device.id.clone(), order })
    }

    fn find(&self, wanted: &str) -> Result<Device> {
        let devices: Vec<Device> = self.ask(AdminRequest::Devices)?;
        let found = devices.into_iter().find(|device| device.id.as_ref() == wanted || device.name.as_ref() == wanted);
        found.with_context(|| format!("there is no device {}; `admin devices` lists them", quote(wanted)))
    }

    fn run(&self, command: Command) -> Result<String> {
        Ok(match command {
            Command::Zone(command) => self.zone(command)?,
            Command::Code { zone } => {
                let code = JoinCode::new(Keys::load(&self.dirs, &zone)?.public()?)?.whole();
                self.ask::<()>(AdminRequest::AddCode { zone, code: code.hash() })?;
                writeln!(
                    stderr(),
                    "Within ten minutes, run `bulkhead-remote join CODE` on the device with this code:"
                )?;
                code.reveal().into()
            }
            Command::Devices { json } => {
                let devices: Vec<Device> = self.ask(AdminRequest::Devices)?;
                if json { serde_json::to_string_pretty(&devices)? } else { table(&devices) }
            }
            Command::Rename { device: wanted, name } => {
                let device = self.find(&wanted)?;
                keys::check_name(&self.dirs, &wanted, &device)?;
                self.ask::<()>(AdminRequest::Rename { device: device.id.clone(), name: name.clone() })?;
                keys::pin(&self.dirs, &name, &device.id)?;
                format!("{} is now called {name}.", device.id)
            }
            Command::Revoke { device } => {
                let device = self.find(&device)?;
                self.ask::<()>(AdminRequest::Revoke { device: device.id.clone() })?;
                format!("{} ({}) is revoked.", device.name, device.id)
            }
            Command::Unlock { device, minutes } => self.unlock(&device, minutes)?,
            Command::Lock { device } => {
                let device = self.find(&device)?;
                self.order::<()>(&device, Order::Lock)?;
                format!("{} ({}) is locked.", device.name, device.id)
            }
        })
    }

    fn unlock(&self, wanted: &str, minutes: u16) -> Result<String> {
        let device = self.find(wanted)?;
        let keys =
            Keys::load(&self.dirs, device.zone.as_ref().with_context(|| format!("{} is in no Zone", device.name))?)?;
        keys::check_name(&self.dirs, wanted, &device)?;
        // Before the grant leaves, since a relay can use it and still report a failure. A name that
        // the relay supplied is not one that the administrator meant.
        if device.name.as_ref() == wanted {
            keys::pin(&self.dirs, &device.name, &device.id)?;
        }
        let challenge = FromHex::from_hex(self.order::<String>(&device, Order::Challenge)?);
        let grant =
            keys.sign(&device.id, challenge.ok().context("the device's challenge was not understood")?, minutes)?;
        self.order::<()>(&device, Order::Unlock(grant))?;
        Ok(format!("{} ({}) is unlocked for {minutes} minutes.", device.name, device.id))
    }

    fn zone(&self, command: ZoneCommand) -> Result<String> {
        let show = |zone| format!("`bulkhead-remote admin zone url {zone}` prints");
        Ok(match command {
            ZoneCommand::Create { zone } => {
                // A key that is here already may be pinned somewhere, so it is never replaced.
                let file = Keys::file(&self.dirs, &zone);
                ensure!(
                    !file.exists(),
                    "this machine has the key of a Zone {zone}; choose another name, or remove {file:?}"
                );
                let keys = Keys::new(zone.clone())?;
                self.ask::<()>(AdminRequest::CreateZone { zone: zone.clone(), url: keys.url.hash() })?;
                keys.save(&self.dirs)?;
                format!(
                    "Made the Zone {zone}. {} its URL.\nIts signing key is in {file:?} and nowhere else.",
                    show(&zone)
                )
            }
            ZoneCommand::List => {
                let zones: Vec<(Name, u32)> = self.ask(AdminRequest::Zones)?;
                let rows: Vec<_> = zones.iter().map(|(zone, members)| format!("{zone}: {members} devices")).collect();
                if rows.is_empty() { "There is no Zone.".into() } else { rows.join("\n") }
            }
            ZoneCommand::Url { zone } => self.endpoint.relay.mcp_url(&Keys::load(&self.dirs, &zone)?.url),
            ZoneCommand::Rotate { zone } => {
                let mut keys = Keys::load(&self.dirs, &zone)?;
                keys.url = Secret::random()?;
                self.ask(AdminRequest::RotateZone { zone: zone.clone(), url: keys.url.hash() })
                    .and_then(|()| keys.save(&self.dirs))
                    .context("the old URL may still work, so try again")?;
                format!("The old URL no longer works. {} the new one.", show(&zone))
            }
            ZoneCommand::Delete { zone } => {
                let url: Hash = self.ask(AdminRequest::DeleteZone { zone: zone.clone() })?;
                // The key here may be that of a namesake on another relay.
                if Keys::find(&self.dirs, &zone)?.is_some_and(|keys| keys.url.hash() == url) {
                    stored::remove(&Keys::file(&self.dirs, &zone))?;
                }
                format!("The Zone {zone} is deleted.")
            }
        })
    }
}

fn table(devices: &[Device]) -> String {
    let width = devices.iter().map(|device| device.name.as_ref().len()).fold(4, usize::max);
    let row = |id: &str, name: &str, link: &str, zone: &str| format!("{id:16}  {name:width$}  {link:7}  {zone}");
    let rows = devices.iter().map(|Device { id, name, zone, online }| {
        row(
            id.as_ref(),
            name.as_ref(),
            if *online { "online" } else { "offline" },
            zone.as_ref().map_or("-", Name::as_ref),
        )
    });
    [row("id", "name", "link", "zone")].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}
