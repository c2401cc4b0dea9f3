//! The arguments of each tool. A field's doc comment is what the model reads in the schema.

use std::time::Duration;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::limits::{CALL_TIME, WAIT_MS};

/// Declares argument types, each with the same derives, and each refusing unknown names.
macro_rules! arguments {
    ($($item:item)*) => {$(
        #[derive(Debug, bincode::Encode, bincode::Decode, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        $item
    )*};
}

mod desktop;
mod exec;
mod mcp;
mod read;
mod write;

pub use desktop::*;
pub use exec::*;
pub use mcp::*;
pub use read::*;
pub use write::*;

/// What the front and the broker need to know of a call without knowing its tool.
pub trait Arguments {
    /// The paths that it names, for the audit log.
    fn paths(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Its [`Content`] fields, in a fixed order.
    fn contents(&mut self) -> Vec<&mut Content> {
        Vec::new()
    }

    /// After this long the worker counts as hung.
    fn time_limit(&self) -> Duration {
        CALL_TIME
    }

    /// Whether it only shows what it would change.
    fn is_dry_run(&self) -> bool {
        false
    }

    /// The command that it starts.
    fn command(&self) -> Option<CommandLine<'_>> {
        None
    }

    /// The external server that answers it.
    fn server(&self) -> Option<&str> {
        None
    }

    /// The job that it is about.
    fn job(&self) -> Option<&str> {
        None
    }
}

// Text that is bound for a file or a program. It encodes to nothing, so it cannot reach the broker:
// the front sends it straight to the worker. (A doc comment here would land in every schema.)
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Content(pub String);

impl Encode for Content {
    fn encode<E: Encoder>(&self, _: &mut E) -> Result<(), EncodeError> {
        Ok(())
    }
}

impl<Context> Decode<Context> for Content {
    fn decode<D: Decoder>(_: &mut D) -> Result<Self, DecodeError> {
        Ok(Content::default())
    }
}

bincode::impl_borrow_decode!(Content);

arguments! {
    pub struct WorkspaceInfo {}

    pub struct WaitMs {
        /// Milliseconds, at most 60000.
        pub ms: u64,
    }
}

impl Arguments for WorkspaceInfo {}

impl Arguments for WaitMs {
    fn time_limit(&self) -> Duration {
        after_waiting(self.ms, WAIT_MS)
    }
}

fn after_waiting(ms: u64, most: u64) -> Duration {
    CALL_TIME + Duration::from_millis(ms.min(most))
}
