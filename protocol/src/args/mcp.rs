//! The arguments of the `mcp` tools.

use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Arguments, Content, after_waiting};
use crate::limits::{MCP_MS, RUN_MAX_MS};

arguments! {
    pub struct McpListServers {}

    pub struct McpListTools {
        pub server: String,
        /// Only this one, in full.
        pub tool: Option<String>,
    }

    pub struct McpCall {
        pub server: String,
        pub tool: String,
        #[serde(default, deserialize_with = "object_as_text")]
        #[schemars(with = "Option<Map<String, Value>>", skip_serializing)]
        pub arguments: Option<Content>,
        /// Default 60000, at most 300000.
        pub timeout_ms: Option<u64>,
        /// Default 40000.
        pub max_bytes: Option<u64>,
    }
}

/// They are content, like the text of a file: neither the broker nor the log gets them.
fn object_as_text<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Content>, D::Error> {
    Ok(Option::<Map<String, Value>>::deserialize(given)?.map(|object| Content(Value::Object(object).to_string())))
}

impl Arguments for McpListServers {}

impl Arguments for McpListTools {
    fn time_limit(&self) -> Duration {
        after_waiting(MCP_MS, RUN_MAX_MS)
    }

    fn server(&self) -> Option<&str> {
        Some(&self.server)
    }
}

impl Arguments for McpCall {
    fn contents(&mut self) -> Vec<&mut Content> {
        self.arguments.iter_mut().collect()
    }

    fn time_limit(&self) -> Duration {
        after_waiting(self.timeout_ms.unwrap_or(MCP_MS), RUN_MAX_MS)
    }

    fn server(&self) -> Option<&str> {
        Some(&self.server)
    }
}
