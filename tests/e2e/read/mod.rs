//! The `read` tools.
