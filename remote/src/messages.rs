//! All that passes between the relay and the others. A change that an older peer could misread
//! needs new routes.

use bulkhead_broker::zone::Grant;
use bulkhead_protocol::limits::MB;
use rmcp::model::{ErrorData, JsonObject, Tool};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::names::{DeviceId, Hash, Name, Secret};

/// A device's lasting link: [`Down`] and [`Up`].
pub const LINK_ROUTE: &str = "/v1/link";
/// One [`Request`] and its [`Answer`].
pub const ASK_ROUTE: &str = "/v1/ask";

/// The most that a call's arguments or its result may take. The relay may allow less for a call.
pub const CONTENT_BYTES: usize = 72 * MB;
pub const LINK_MESSAGE_BYTES: usize = CONTENT_BYTES + MB;
pub const ANSWER_BYTES: usize = 4 * MB;
/// On one device at a time.
pub const CALLS: usize = 64;

/// Whoever owns a credential makes it, and sends its hash.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// With the registration token. The answer is the name that the device got.
    Register { key: Hash, url: Hash, name: Name },
    /// With a device's key.
    Device(DeviceRequest),
    /// With the admin token.
    Admin(AdminRequest),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceRequest {
    Rotate {
        url: Hash,
    },
    /// The answer is the Zone's name. Without `commit` the code is only checked.
    Join {
        code: Secret,
        commit: bool,
    },
    Leave,
    Unregister,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdminRequest {
    Zones,
    CreateZone { zone: Name, url: Hash },
    RotateZone { zone: Name, url: Hash },
    DeleteZone { zone: Name },
    AddCode { zone: Name, code: Hash },
    Devices,
    Rename { device: DeviceId, name: Name },
    Revoke { device: DeviceId },
    Order { device: DeviceId, order: Order },
}

pub type Answer = Result<Value, String>;

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub id: DeviceId,
    pub name: Name,
    pub zone: Option<Name>,
    pub online: bool,
}

/// The little that the network may ask of a member's broker.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Challenge,
    Unlock(Grant),
    Lock,
}

/// From the relay to a device.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Down {
    /// The device is online, under this name.
    Named(Name),
    Call {
        id: u64,
        tool: String,
        arguments: JsonObject,
        progress: bool,
    },
    Cancel {
        id: u64,
    },
    Order {
        id: u64,
        order: Order,
    },
}

/// From a device to the relay.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Up {
    /// The first message, and again after each change.
    Tools(Vec<Tool>),
    Progress {
        id: u64,
        progress: f64,
        message: Option<String>,
    },
    Reply {
        id: u64,
        outcome: Result<Value, ErrorData>,
    },
}
