//! The rows, and with them every speed target of the project. To add one, see `Row`.

mod commands;
mod desktop;
mod network;
mod reading;
mod remote;
mod server;
mod writing;

use crate::row::{Role, Row};
use crate::target::Limit;

pub fn all() -> Vec<Row> {
    [
        server::rows(),
        reading::rows(),
        writing::rows(),
        commands::rows(),
        desktop::rows(),
        network::rows(),
        remote::rows(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// A row with a large input, on which no tool may be much slower than its plain command.
fn large(row: Row) -> Row {
    let has_plain = row.contenders.iter().any(|contender| contender.role == Role::Plain);
    if has_plain { row.target(Limit::OfPlain(1.5)) } else { row }
}

/// A small input, a large one, and one that is `factor` times larger still. Time may grow no faster.
fn sizes(small: Row, big: Row, bigger: Row, factor: f64) -> [Row; 3] {
    let growth = Limit::OfRow(big.name.clone(), factor);
    [small, large(big), large(bigger).target(growth)]
}

/// Such as `4 KB` or `10 MB`.
fn size(kilobytes: u32) -> String {
    if kilobytes < 1024 { format!("{kilobytes} KB") } else { format!("{} MB", kilobytes / 1024) }
}
