//! End-to-end tests: stories told through the real binary, on the real kernel.

mod harness;

mod clients;
mod proof;
mod protocol;
mod read;
mod write;
