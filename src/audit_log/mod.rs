//! Reads the audit log back. Its lines hold text that an agent chose, and may be torn.

mod entry;
mod files;

pub use entry::{Entry, Filter};
pub use files::Log;
