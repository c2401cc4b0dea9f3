use std::io::{self, BufWriter, IsTerminal, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_broker::Dirs;
use bulkhead_protocol::TOOLS;
use bulkhead_protocol::text::quote;
use clap::builder::PossibleValuesParser;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rustix::event::{PollFd, PollFlags, poll};

use crate::audit_log::{Entry, Filter, Log};

const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// Read the audit log, rotated files included, oldest first
#[derive(clap::Args)]
#[command(after_help = "A TIME is a span ago (90m, 2d), a local date or time (2030-01-08, '2030-01-08 14:30'), \
    or a time with its offset (2030-01-08T13:30Z).\n\nExamples:\n  bulkhead audit --since 2h --denied\n  \
    bulkhead audit --workspace . --since 2030-01-08 --until 2030-01-08\n  bulkhead audit --since 0s --follow")]
pub struct Audit {
    /// Nothing before this
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, Time::MIN))]
    since: Option<Timestamp>,
    /// Nothing after this; a date includes its whole day
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, Time::MAX))]
    until: Option<Timestamp>,
    /// Only servers whose first root is this folder, or lies under it
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Only calls of these tools
    #[arg(long, value_name = "TOOL,...", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(TOOLS.iter().map(|tool| tool.name)))]
    tool: Vec<String>,
    /// Only what was refused
    #[arg(long)]
    denied: bool,
    /// Go on printing new lines
    #[arg(long, short)]
    follow: bool,
    /// Print the lines as they are stored: JSON, with times in UTC
    #[arg(long)]
    json: bool,
}

impl Audit {
    pub fn run(self) -> Result<ExitCode> {
        let Audit { since, until, workspace, tool: tools, denied, follow, json } = self;
        anyhow::ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "--since is after --until");
        // A workspace that is gone is still in the log.
        let workspace = workspace.map(|dir| dir.canonicalize().or_else(|_| std::path::absolute(dir))).transpose()?;
        let filter = Filter { since, until, workspace, tools, denied };
        let path = Dirs::from_env()?.audit_log();
        // File times come from a coarser clock.
        let mut log = Log::new(path.clone(), since.map_or(i64::MIN, |since| since.as_second() - 60));
        let colour = !json && stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
        let (zone, mut out, mut lines) = (TimeZone::system(), BufWriter::with_capacity(64 << 10, stdout().lock()), 0);
        loop {
            let mut print = |line: &[u8], file: &Path, number| -> io::Result<()> {
                lines += 1;
                let entry = Entry::parse(line).or_else(|| {
                    let _ = writeln!(stderr(), "bulkhead: skipped a torn record at {}:{number}", quote(file));
                    Entry::salvage(line)
                });
                match entry.filter(|entry| entry.passes(&filter)) {
                    None => Ok(()),
                    Some(entry) if json => writeln!(out, "{}", entry.json()),
                    Some(entry) if colour && entry.is_warning() => {
                        writeln!(out, "\x1b[31m{}\x1b[0m", entry.text(&zone))
                    }
                    Some(entry) => writeln!(out, "{}", entry.text(&zone)),
                }
            };
            log.read_on(&mut print)?;
            if !follow {
                log.finish(&mut print)?;
            }
            out.flush()?;
            // With no event asked for, this returns early only when the reader has gone.
            if !follow || poll(&mut [PollFd::new(&stdout(), PollFlags::empty())], Some(&LOOK_AGAIN.try_into()?))? > 0 {
                break;
            }
        }
        if lines == 0 {
            writeln!(stderr(), "bulkhead: nothing is logged yet in {}", quote(&path))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A bare date stands for `time_of_day` on it.
pub fn moment(text: &str, time_of_day: Time) -> Result<Timestamp> {
    let zone = TimeZone::system();
    if let Ok(span) = text.parse::<Span>() {
        return Ok(Timestamp::now().to_zoned_datetime(zone).checked_sub(span.abs())?.timestamp());
    }
    text.parse().or_else(|_| {
        let local: DateTime =
            text.parse().ok().context("give a span such as 2h, or a time such as '2030-01-08 14:30'")?;
        let has_time = text.contains([' ', 'T', 't']);
        Ok(zone.to_timestamp(if has_time { local } else { local.date().to_datetime(time_of_day) })?)
    })
}
