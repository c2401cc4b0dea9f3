//! One file for each command.

pub mod audit;
pub mod call;
pub mod completions;
pub mod doctor;
pub mod explain;
pub mod init;
pub mod lock;
pub mod man;
pub mod profiles;
pub mod reload;
pub mod run;
pub mod selftest;
pub mod serve;
pub mod status;
pub mod stop;
pub mod ui;
pub mod unlock;
