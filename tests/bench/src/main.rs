//! The benchmark: Bulkhead, its peers and the plain commands, alternating in one run.
//! `scripts/bench` installs the peers and starts it. The rows are in `rows/`.

mod chart;
mod inputs;
mod mcp;
mod measure;
mod memory;
mod programs;
mod report;
mod row;
mod rows;
mod target;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;

use crate::row::{Role, Row};

/// Times Bulkhead beside its peers. Exits 1 if Bulkhead fails or answers wrongly.
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
    /// Run the rows whose names hold any of these [default: the headline rows]
    #[arg(value_name = "ROW-FILTER")]
    filters: Vec<String>,
    /// Run every row
    #[arg(long, conflicts_with = "filters")]
    full: bool,
    /// Only name the chosen rows
    #[arg(long)]
    list: bool,
    /// Run every row, with one timed call for each contender: a check of the answers, and rough figures
    #[arg(long, conflicts_with_all = ["time", "write_docs"])]
    quick: bool,
    /// Milliseconds for each contender in each row
    #[arg(long, value_name = "MS", default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..))]
    time: u64,
    /// Put the table and the chart into docs/; with no filter, of every row
    #[arg(long)]
    write_docs: bool,
}

impl Options {
    fn every_row(&self) -> bool {
        self.filters.is_empty() && (self.full || self.quick || self.write_docs)
    }

    fn choose(&self, row: &Row) -> bool {
        match &self.filters[..] {
            [] => self.every_row() || row.headline,
            filters => filters.iter().any(|filter| row.name.contains(filter)),
        }
    }
}

fn main() -> Result<ExitCode> {
    if let [_, role, bytes] = &std::env::args().collect::<Vec<_>>()[..]
        && role == mcp::ECHO
    {
        return mcp::echo(bytes.parse()?).map(|()| ExitCode::SUCCESS);
    }
    let options = Options::parse();
    let rows: Vec<_> = rows::all().into_iter().filter(|row| options.choose(row)).collect();
    ensure!(!rows.is_empty(), "no row's name holds that; `--full --list` names them all");
    if options.list {
        rows.iter().for_each(|row| println!("{}", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    let time = Duration::from_millis(if options.quick { 0 } else { options.time });

    let _alone = programs::begin_run()?;
    rows.iter().try_for_each(|row| row.input.prepare())?;
    let machine = report::machine()?;
    println!("{machine}");
    let mut without_row = if options.every_row() { programs::every_tool()? } else { Vec::new() };
    without_row.retain(|tool| !rows.iter().any(|row| row.tool() == Some(tool)));

    let mut outcomes = Vec::new();
    for row in rows {
        let start = Instant::now();
        let outcome = measure::row(row, time, &outcomes)?;
        print!("{}", report::text(&outcome, start.elapsed()));
        outcomes.push(outcome);
    }
    println!("\n{}", report::summary(&outcomes));
    if !without_row.is_empty() {
        println!("Tools without a row: {}", without_row.join(", "));
    }

    let (table, chart) = (report::markdown(&machine, &outcomes), chart::svg(&outcomes));
    report::save(programs::cache(), &table, &chart)?;
    // A peer's failure is a result, and the table shows it.
    let sound = outcomes.iter().all(|outcome| outcome.skipped.is_some() || outcome.fastest(Role::Ours).is_some());
    if options.write_docs {
        ensure!(sound, "Bulkhead failed a row, so the docs are left as they are");
        report::write_docs(&table, &chart)?;
    }
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
