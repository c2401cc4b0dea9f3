//! The broker alone decides: configuration, lease, limits and audit. It trusts the operator and
//! the kernel, and neither the front nor any worker. It never opens a path that a call names, and
//! never sees file contents.

pub mod always;
pub mod audit;
mod calls;
mod children;
pub mod config;
pub mod control;
pub mod desktop;
mod dirs;
mod externals;
mod front;
mod gate;
mod heard;
mod jobs;
mod lease;
mod pool;
mod programs;
mod proxies;
mod record;
mod scratch;
mod server;
pub mod zone;

pub use children::start_afresh;
pub use dirs::{Dirs, make_private, random_hex, workspace_key};
pub use scratch::Scratch;
pub use server::{Mode, Server};
