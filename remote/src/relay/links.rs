//! The devices that are online. A call belongs to one link and fails with it, so none is sent twice.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bulkhead_protocol::limits::KB;
use rmcp::model::JsonObject;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Holder, Relay, lock};
use crate::channel::{self, Outbox, Reader, Socket};
use crate::messages::{CALLS, Down, LINK_MESSAGE_BYTES, Order, Up};
use crate::names::{DeviceId, Name};

pub const TOOL_LIST_BYTES: usize = 256 * KB;
const GREETING_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Links(Mutex<HashMap<DeviceId, Arc<Link>>>);

struct Link {
    outbox: Outbox,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, mpsc::Sender<Up>>>,
    replaced: CancellationToken,
}

/// A call or an order that is on its way. Dropping it cancels it.
pub struct Pending {
    link: Arc<Link>,
    id: u64,
    news: mpsc::Receiver<Up>,
}

impl Links {
    pub fn is_online(&self, device: &DeviceId) -> bool {
        lock(&self.0).contains_key(device)
    }

    pub fn tell_name(&self, device: &DeviceId, name: Name) {
        if let Some(link) = lock(&self.0).get(device) {
            let _ = link.outbox.send(&Down::Named(name));
        }
    }

    /// An error is worded for a model.
    pub fn call(&self, device: &DeviceId, tool: String, arguments: JsonObject, progress: bool) -> Result<Pending> {
        self.begin(device, CALLS, |id| Down::Call { id, tool, arguments, progress })
    }

    /// It has places of its own, so that a busy device can still be locked.
    pub fn order(&self, device: &DeviceId, order: Order) -> Result<Pending> {
        self.begin(device, 2 * CALLS, |id| Down::Order { id, order })
    }

    fn begin(&self, device: &DeviceId, places: usize, message: impl FnOnce(u64) -> Down) -> Result<Pending> {
        let link = lock(&self.0).get(device).cloned().context(
            "offline: the device is not connected to the relay, so nothing was sent; ask the user to start \
             `bulkhead-remote agent` on it",
        )?;
        let busy = |why| anyhow!("busy: {why}, so nothing was sent; try again shortly");
        if lock(&link.waiting).len() >= places {
            return Err(busy(format!("the device has {CALLS} calls running")));
        }
        let (id, (sender, news)) = (link.last_id.fetch_add(1, Relaxed), mpsc::channel(4));
        link.outbox.send(&message(id)).map_err(|error| busy(error.to_string()))?;
        lock(&link.waiting).insert(id, sender);
        Ok(Pending { link, id, news })
    }
}

impl Pending {
    /// Progress, or the reply.
    pub async fn next(&mut self) -> Result<Up> {
        self.news.recv().await.context(
            "offline: the link to the device dropped, and this may or may not have taken effect; it is not sent \
             again, so check before you repeat it",
        )
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if lock(&self.link.waiting).remove(&self.id).is_some() {
            let _ = self.link.outbox.send(&Down::Cancel { id: self.id });
        }
    }
}

/// Serves a device until its link drops or its key `ended`.
pub async fn serve(relay: &Relay, device: DeviceId, socket: Socket, ended: CancellationToken) {
    let (reader, writer) = channel::split(socket);
    let (outbox, sending) = writer.queued();
    let link = Arc::new(Link { outbox, last_id: 0.into(), waiting: Mutex::default(), replaced: Default::default() });
    let Err(why) = tokio::select! {
        biased;
        () = ended.cancelled() => Err(anyhow!("it was removed")),
        () = link.replaced.cancelled() => Err(anyhow!("it made a new link")),
        ended = sending => ended,
        ended = listen(relay, &device, &link, reader) => ended,
    };
    let mut links = lock(&relay.links.0);
    if links.get(&device).is_some_and(|current| Arc::ptr_eq(current, &link)) {
        links.remove(&device);
    }
    lock(&link.waiting).clear();
    tracing::info!("a link of {device} ended: {why:#}");
}

async fn listen(relay: &Relay, device: &DeviceId, link: &Arc<Link>, mut reader: Reader) -> Result<Infallible> {
    let Up::Tools(tools) = tokio::time::timeout(GREETING_TIME, reader.receive(TOOL_LIST_BYTES)).await?? else {
        anyhow::bail!("it did not begin with its tools");
    };
    relay.store().set_tools(device, tools)?;
    if let Some(old) = lock(&relay.links.0).insert(device.clone(), link.clone()) {
        old.replaced.cancel();
    }
    let name = relay.store().device(device)?.name;
    tracing::info!("{name} ({device}) is online");
    link.outbox.send(&Down::Named(name))?;
    loop {
        match reader.receive(LINK_MESSAGE_BYTES).await? {
            Up::Tools(tools) => {
                relay.gates.pass(&Holder::Device(device.clone())).context("it changes its tools too often")?;
                relay.store().set_tools(device, tools)?;
            }
            news @ Up::Progress { id, .. } => {
                // The last place is kept for the reply.
                if let Some(waiter) = lock(&link.waiting).get(&id).filter(|waiter| waiter.capacity() > 1) {
                    let _ = waiter.try_send(news);
                }
            }
            news @ Up::Reply { id, .. } => {
                if let Some(waiter) = lock(&link.waiting).remove(&id) {
                    let _ = waiter.try_send(news);
                }
            }
        }
    }
}
