//! End-to-end tests: stories told through the real binary, on the real kernel.

mod harness;

mod audit;
mod clients;
mod commands;
mod config;
mod desktop;
mod init;
mod lifecycle;
mod lock;
mod mcp;
mod network;
mod proof;
mod protocol;
mod read;
mod soak;
mod steering;
mod supervisor;
mod ui;
mod write;
