//! The template process, and the life of the workers that it forks.

mod dispatch;
mod info;
mod rehearsal;
pub mod template;
mod worker;

pub use dispatch::dispatch;
pub use worker::{Context, Handler};
