//! Remote access, end to end and on loopback: real relays, agents and servers.
//! `bulkhead` must be built too, as it is by a plain `cargo test`.

#[path = "../../../tests/e2e/harness/mod.rs"]
mod harness;

mod center;
mod confinement;
mod devices;
mod formats;
mod grants;
mod http;
mod impostor;
mod limits;
mod site;
mod zones;
