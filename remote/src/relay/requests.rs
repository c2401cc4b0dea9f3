//! The control plane: what a device, an administrator and a holder of the registration token may ask.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bulkhead_protocol::limits::KB;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Holder, Reach, Relay};
use crate::channel::{self, Socket};
use crate::messages::{AdminRequest, Answer, Device, DeviceRequest, Order, Request, Up};
use crate::names::{DeviceId, Name};

/// For the request to arrive, and again for a device to carry out an order.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn serve(relay: &Relay, holder: Holder, socket: Socket) -> Result<()> {
    let (mut reader, mut writer) = channel::split(socket);
    let answer = match timeout(PATIENCE, reader.receive(4 * KB)).await? {
        Ok(request) => relay.answer(holder, request).await,
        Err(error) => Err(error),
    };
    let answer: Answer = answer.map_err(|error| format!("{error:#}"));
    writer.send(&answer).await
}

impl Relay {
    async fn answer(&self, holder: Holder, request: Request) -> Result<Value> {
        match (holder, request) {
            (Holder::Registration, Request::Register { key, url, name }) => {
                let name = self.store().register(&key, &url, name, self.options.max_devices)?;
                tracing::info!("{name} ({}) has registered", key.device_id());
                Ok(json!(name))
            }
            (Holder::Device(device), Request::Device(request)) => self.for_device(device, request),
            (Holder::Admin, Request::Admin(request)) => self.for_admin(request).await,
            _ => bail!("this token is not the one for that; the relay has admin.token and registration.token"),
        }
    }

    fn for_device(&self, device: DeviceId, request: DeviceRequest) -> Result<Value> {
        // It may have been revoked since it was let in.
        self.store().device(&device)?;
        match request {
            DeviceRequest::Rotate { url } => {
                self.store().rotate_device(&device, &url)?;
                tracing::info!("the URL of {device} is rotated");
                self.gates.end(&Holder::Url(Reach::Device(device)));
            }
            DeviceRequest::Join { code, commit } => {
                let zone = self.store().zone_of_code(&code.hash())?;
                if commit {
                    self.store().join(&device, &zone, &code.hash())?;
                    tracing::info!("{device} has joined {zone}");
                }
                return Ok(json!(zone));
            }
            DeviceRequest::Leave => {
                self.store().leave(&device)?;
                tracing::info!("{device} has left its Zone");
            }
            DeviceRequest::Unregister => self.remove(device)?,
        }
        Ok(Value::Null)
    }

    async fn for_admin(&self, request: AdminRequest) -> Result<Value> {
        match request {
            AdminRequest::Zones => return Ok(json!(self.store().zones()?)),
            AdminRequest::CreateZone { zone, url } => {
                self.store().create_zone(&zone, &url)?;
                tracing::info!("the Zone {zone} is made");
            }
            AdminRequest::RotateZone { zone, url } => {
                self.store().rotate_zone(&zone, &url)?;
                tracing::info!("the URL of the Zone {zone} is rotated");
                self.gates.end(&Holder::Url(Reach::Zone(zone)));
            }
            AdminRequest::DeleteZone { zone } => {
                let url = self.store().delete_zone(&zone)?;
                tracing::info!("the Zone {zone} is deleted");
                self.gates.end(&Holder::Url(Reach::Zone(zone)));
                return Ok(json!(url));
            }
            AdminRequest::AddCode { zone, code } => self.store().add_code(&zone, &code)?,
            AdminRequest::Devices => return Ok(json!(self.devices(None)?)),
            AdminRequest::Rename { device, name } => {
                self.store().rename(&device, &name)?;
                tracing::info!("{device} is now called {name}");
                self.links.tell_name(&device, name);
            }
            AdminRequest::Revoke { device } => self.remove(device)?,
            AdminRequest::Order { device, order } => return self.order(device, order).await,
        }
        Ok(Value::Null)
    }

    pub(super) fn devices(&self, zone: Option<&Name>) -> Result<Vec<Device>> {
        let devices = self.store().devices(zone)?.into_iter();
        Ok(devices.map(|device| Device { online: self.links.is_online(&device.id), ..device }).collect())
    }

    fn remove(&self, device: DeviceId) -> Result<()> {
        self.store().remove(&device)?;
        tracing::info!("{device} is removed");
        self.gates.end(&Holder::Url(Reach::Device(device.clone())));
        self.gates.end(&Holder::Device(device));
        Ok(())
    }

    async fn order(&self, device: DeviceId, order: Order) -> Result<Value> {
        let Device { name, zone, .. } = self.store().device(&device)?;
        ensure!(zone.is_some(), "{name} is in no Zone");
        ensure!(self.links.is_online(&device), "{name} is offline, and an order is not kept for later");
        match order {
            Order::Challenge => {}
            Order::Unlock(grant) => tracing::info!("passing {device} a grant for {} minutes", grant.minutes),
            Order::Lock => tracing::info!("passing {device} a lock"),
        }
        let mut pending = self.links.order(&device, order)?;
        match timeout(PATIENCE, pending.next()).await.ok().context("the device did not answer in time")?? {
            Up::Reply { outcome, .. } => outcome.map_err(|error| anyhow!("{name} refused: {}", error.message)),
            _ => bail!("the device's answer was not understood"),
        }
    }
}
