//! The figures as text for the terminal, and as Markdown for the docs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::measure::{Figures, Outcome};
use crate::programs::sh;
use crate::row::Role;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
const PAGE: &str = "performance.md";
const CHART: &str = "performance.svg";
const BEGIN: &str = "<!-- figures: begin -->\n";
const END: &str = "<!-- figures: end -->";

pub fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..0.001 => format!("{:.0} µs", seconds * 1e6),
        seconds @ ..0.01 => format!("{:.2} ms", seconds * 1e3),
        seconds @ ..1.0 => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{seconds:.2} s"),
    }
}

pub fn megabytes(kilobytes: u64) -> String {
    format!("{:.1} MB", kilobytes as f64 / 1024.0)
}

fn peak(figures: &Figures) -> String {
    figures.peak_kb.map_or("-".into(), megabytes)
}

pub fn machine() -> Result<String> {
    let build = if cfg!(debug_assertions) { "A DEBUG BUILD" } else { "Release build" };
    let facts = sh(r#"
        echo -n "$(nproc) cores of $(LC_ALL=C lscpu | sed -n 's/^Model name: *//p' | head -n 1), Linux $(uname -r | cut -d- -f1),"
        echo -n " $(df --output=fstype "$cache" | tail -n 1), load $(cut -d' ' -f1 /proc/loadavg) at the start"
    "#)?;
    Ok(format!("{build} on {facts}."))
}

pub fn text(outcome: &Outcome, took: Duration) -> String {
    let mut lines = vec![String::new(), format!("{}  ({:.0} s)", outcome.name, took.as_secs_f64())];
    lines.extend(outcome.skipped.iter().map(|why| format!("  not measured: {why}")));
    for figures in &outcome.figures {
        let (name, median, p99, calls) = (figures.name, time(figures.median), time(figures.p99), figures.calls);
        lines
            .push(format!("  {name:20} median {median:>9}   p99 {p99:>9}   peak {:>9}   calls {calls}", peak(figures)));
    }
    lines.extend(outcome.failures.iter().map(|(name, why)| format!("  {name:20} FAILED: {why}")));
    lines.extend(outcome.ratio().map(|(rival, ratio)| format!("  {ratio:.2}× the time of {}", rival.name)));
    lines.extend(outcome.verdicts.iter().map(|verdict| format!("  {}", verdict.text)));
    lines.join("\n") + "\n"
}

pub fn summary(outcomes: &[Outcome]) -> String {
    let tally = |stretch| {
        let verdicts = outcomes.iter().flat_map(|outcome| &outcome.verdicts);
        let judged: Vec<_> =
            verdicts.filter(|verdict| verdict.stretch == stretch).filter_map(|verdict| verdict.met).collect();
        format!("{} of {}", judged.iter().filter(|met| **met).count(), judged.len())
    };
    let skipped = outcomes.iter().filter(|outcome| outcome.skipped.is_some()).count();
    let failed = outcomes.iter().filter(|outcome| !outcome.failures.is_empty()).count();
    let (targets, goals, rows) = (tally(false), tally(true), outcomes.len());
    format!(
        "Met {targets} targets and {goals} goals. Of {rows} rows, {skipped} were not measured and {failed} had a failure."
    )
}

pub fn markdown(machine: &str, outcomes: &[Outcome]) -> String {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut lines = vec![
        format!("From `scripts/bench {}`. {machine} {}\n", arguments.join(" "), summary(outcomes)),
        format!("![Bulkhead's time over the fastest peer's]({CHART})\n"),
        "| Row | Contender | Median | 99th | Peak | Calls | Ratio and targets |".into(),
        "| --- | --- | ---: | ---: | ---: | ---: | --- |".into(),
    ];
    for outcome in outcomes {
        let ratio = outcome.ratio().map(|(rival, ratio)| format!("**{ratio:.2}×** {}", rival.name));
        let notes: Vec<_> =
            ratio.into_iter().chain(outcome.verdicts.iter().map(|verdict| verdict.text.clone())).collect();
        lines.extend(outcome.skipped.iter().map(|why| format!("| {} | | | | | | not measured: {why} |", outcome.name)));
        for figures in &outcome.figures {
            let (row, notes) =
                if figures.role == Role::Ours { (&*outcome.name, notes.join("; ")) } else { Default::default() };
            let (name, median, p99, calls) = (figures.name, time(figures.median), time(figures.p99), figures.calls);
            lines.push(format!("| {row} | {name} | {median} | {p99} | {} | {calls} | {notes} |", peak(figures)));
        }
        for (name, why) in &outcome.failures {
            let why = why.replace(['`', '|'], " ");
            lines.push(format!("| {} | {name} | | | | | failed: `{why:.60}` |", outcome.name));
        }
    }
    lines.join("\n") + "\n"
}

pub fn save(folder: &Path, page: &str, chart: &str) -> Result<()> {
    fs::write(folder.join(PAGE), page)?;
    fs::write(folder.join(CHART), chart)?;
    println!("Wrote {} and its chart.", folder.join(PAGE).canonicalize()?.display());
    Ok(())
}

/// Replaces what is between the page's markers.
pub fn write_docs(table: &str, chart: &str) -> Result<()> {
    let page = fs::read_to_string(Path::new(DOCS).join(PAGE))?;
    let around = page.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = around.with_context(|| format!("docs/{PAGE} has lost its markers {BEGIN:?} and {END:?}"))?;
    save(Path::new(DOCS), &format!("{before}{BEGIN}{table}{END}{after}"), chart)
}
