//! What the broker and a desktop worker say of the user's desktop. No path is among it.

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

/// A socket that the broker can connect to for a worker.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Socket {
    X11,
    Wayland,
    Sway,
    Hyprland,
    /// That of ydotoold, which takes datagrams.
    Ydotool,
    /// The session bus.
    Bus,
}

/// It comes with a descriptor of the X authority file, if that is needed and there is one.
#[derive(Debug, Default, Encode, Decode)]
pub struct Desktop {
    /// Those that are there now, and that the tool's profile names.
    pub sockets: Vec<Socket>,
    /// The X display's number, and perhaps its screen's: `0` or `0.1`.
    pub x_display: String,
}

/// The broker's answer to `Report::Connect`: the connection, or an error number.
pub type Connected = Result<(), i32>;
