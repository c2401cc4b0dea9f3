//! Measures one row. Each contender is warmed up while its memory is sampled; then they take turns
//! on the clock, so that a change in the machine's load falls on all alike.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::mcp::{self, Mcp};
use crate::row::{Action, Contender, Needs, Role, Row, Sample};
use crate::target::{Limit, Target, Verdict};
use crate::{memory, programs};

const TURNS: u32 = 10;
/// A slow contender stops early, after this many turns, once it has had this many times its share of time.
const FEWEST_TURNS: u32 = 3;
const OVERRUN: u32 = 3;

pub struct Figures {
    pub name: &'static str,
    pub role: Role,
    pub median: Duration,
    pub p99: Duration,
    pub calls: usize,
    pub peak_kb: Option<u64>,
}

#[derive(Default)]
pub struct Outcome {
    pub name: String,
    pub headline: bool,
    /// Why nothing was measured.
    pub skipped: Option<String>,
    pub figures: Vec<Figures>,
    pub failures: Vec<(&'static str, String)>,
    pub verdicts: Vec<Verdict>,
}

impl Outcome {
    pub fn fastest(&self, role: Role) -> Option<&Figures> {
        self.figures.iter().filter(|figures| figures.role == role).min_by_key(|figures| figures.median)
    }

    /// The fastest peer, or else the plain command, and Bulkhead's time over its time.
    pub fn ratio(&self) -> Option<(&Figures, f64)> {
        let rival = self.fastest(Role::Peer).or(self.fastest(Role::Plain))?;
        Some((rival, self.fastest(Role::Ours)?.median.div_duration_f64(rival.median)))
    }
}

enum Job<'a> {
    Of(&'a Contender),
    /// The floor, sent this request.
    Echo(Vec<u8>),
}

struct Runner<'a> {
    row: &'a Row,
    job: Job<'a>,
    server: Option<Mcp>,
    times: Vec<Duration>,
    spent: Duration,
    peak_kb: u64,
    failure: Option<anyhow::Error>,
}

impl<'a> Runner<'a> {
    fn new(row: &'a Row, job: Job<'a>, server: Result<Option<Mcp>>) -> Runner<'a> {
        let (server, failure) = server.map_or_else(|error| (None, Some(error)), |server| (server, None));
        Runner { row, job, server, times: Vec::new(), spent: Duration::ZERO, peak_kb: 0, failure }
    }

    fn act(&mut self) -> Result<Sample> {
        match (&self.job, &mut self.server) {
            (Job::Of(Contender { action: Action::Alone(act), .. }), _) => act(),
            (Job::Of(Contender { action: Action::Served(_, talk), .. }), Some(server)) => talk(server),
            (Job::Echo(request), Some(server)) => server.exchange(request),
            (_, None) => bail!("it has no server"),
        }
    }

    /// Calls for this long, and at least once, checking each answer. Returns the last sample.
    fn turn(&mut self, length: Duration, act: impl Fn(&mut Self) -> Result<Sample>) -> Option<Sample> {
        let (start, row, does_the_job) = (Instant::now(), self.row, matches!(self.job, Job::Of(_)));
        while self.failure.is_none() {
            let mut once = || {
                if does_the_job {
                    (row.before)()?;
                }
                std::thread::sleep(row.pause);
                let sample = act(self)?;
                row.checks.iter().filter(|_| does_the_job).try_for_each(|check| check(&sample.text))?;
                Ok(sample)
            };
            match once() {
                Ok(sample) if start.elapsed() >= length => return Some(sample),
                Ok(_) => {}
                Err(error) => self.failure = Some(error),
            }
        }
        None
    }

    fn warm_up(&mut self, length: Duration) -> Option<Sample> {
        self.turn(length, |runner| {
            let (sample, peak_kb) = memory::peak_during(runner.server.as_ref().map(Mcp::pid), || runner.act());
            runner.peak_kb = runner.peak_kb.max(peak_kb);
            sample
        })
    }

    fn time(&mut self, length: Duration) {
        let start = Instant::now();
        self.turn(length, |runner| runner.act().inspect(|sample| runner.times.push(sample.time)));
        self.spent += start.elapsed();
    }

    fn report(mut self, outcome: &mut Outcome) {
        let (name, role) = match self.job {
            Job::Of(contender) => (contender.name, contender.role),
            Job::Echo(_) => ("floor", Role::Floor),
        };
        if let Some(error) = self.failure {
            return outcome.failures.push((name, format!("{:.400}", format!("{error:#}").escape_debug().to_string())));
        }
        self.times.sort();
        let calls = self.times.len();
        let percentile = |percent: usize| self.times[(calls * percent).div_ceil(100) - 1];
        let peak_kb = (self.peak_kb > 0 && role != Role::Floor).then_some(self.peak_kb);
        outcome.figures.push(Figures { name, role, median: percentile(50), p99: percentile(99), calls, peak_kb });
    }
}

fn start(row: &Row, contender: &Contender) -> Result<Option<Mcp>> {
    let Action::Served(server, _) = &contender.action else { return Ok(None) };
    let mut server = server.ready()?;
    if contender.role == Role::Ours {
        (row.setup)(&mut server)?;
    }
    Ok(Some(server))
}

fn missing(row: &Row, ours: &Runner) -> Option<String> {
    match &row.needs {
        Needs::Tool(tool) if ours.server.as_ref().is_some_and(|server| !server.tools.iter().any(|has| has == tool)) => {
            Some(format!("this build does not list {tool}"))
        }
        Needs::Subcommand(name) if programs::run(programs::command(&["bulkhead", "help", name])).is_err() => {
            Some(format!("this build has no `bulkhead {name}`"))
        }
        _ => None,
    }
}

/// `share` is the time for each contender.
pub fn row(mut row: Row, share: Duration, earlier: &[Outcome]) -> Result<Outcome> {
    ensure!(!row.checks.is_empty(), "the row `{}` does not check its answers", row.name);
    std::env::set_current_dir(row.input.path())?;
    let mut outcome = Outcome { name: row.name.clone(), headline: row.headline, ..Default::default() };
    let (mut runners, mut wire) = (Vec::new(), None);
    for contender in &row.contenders {
        let mut runner = Runner::new(&row, Job::Of(contender), start(&row, contender));
        if contender.role == Role::Ours
            && let Some(why) = missing(&row, &runner)
        {
            return Ok(Outcome { skipped: Some(why), ..outcome });
        }
        let last = runner.warm_up(share / 5);
        wire = wire.or(last.filter(|_| contender.role == Role::Ours).and_then(|sample| sample.wire));
        runners.push(runner);
    }
    if let Some((request, answer_bytes)) = wire {
        let mut echo = std::process::Command::new(std::env::current_exe()?);
        echo.args([mcp::ECHO, &answer_bytes.to_string()]);
        let mut floor = Runner::new(&row, Job::Echo(request), Mcp::spawn(echo).map(Some));
        floor.turn(Duration::ZERO, Runner::act);
        runners.push(floor);
    }

    for turn in 0..if share.is_zero() { 1 } else { TURNS } {
        // Another goes first each time.
        let (early, late) = runners.split_at_mut(turn as usize % row.contenders.len());
        for runner in
            late.iter_mut().chain(early).filter(|runner| turn < FEWEST_TURNS || runner.spent < share * OVERRUN)
        {
            runner.time(share / TURNS);
        }
    }
    runners.into_iter().for_each(|runner| runner.report(&mut outcome));

    let has_peer = row.contenders.iter().any(|contender| contender.role == Role::Peer);
    if has_peer && !row.targets.iter().any(|target| target.stretch) {
        // The goal of every row that names no other.
        row.targets.push(Target { limit: Limit::OfFastestPeer(0.5), stretch: true });
    }
    outcome.verdicts = row.targets.iter().map(|target| target.judge(&outcome, earlier)).collect();
    Ok(outcome)
}
