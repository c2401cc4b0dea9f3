//! What Bulkhead's processes say to each other, and the one table of tools.
//! Nothing here decides anything; every value that arrives is still untrusted.

pub mod args;
pub mod command;
pub mod desktop;
pub mod external;
mod failure;
pub mod hosts;
pub mod limits;
pub mod messages;
pub mod policy;
mod reply;
pub mod text;
mod tools;
pub mod wire;

pub use failure::{Code, Failure};
pub use reply::{Block, Reply};
pub use tools::{Call, Capability, TOOLS, Tool};
