//! One file for each command.

pub mod call;
pub mod lock;
pub mod reload;
pub mod serve;
pub mod status;
pub mod stop;
pub mod unlock;
