//! The `write` and `delete` tools.
