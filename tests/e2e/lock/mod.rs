//! The lease, and the operator's commands that steer a running server.

mod always;
mod control;
mod lease;
mod reload;

use crate::harness::*;
use crate::steering::*;

const WRITE: &[&str] = &["--enable", "write"];
