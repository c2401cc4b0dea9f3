//! The self-test: under every profile it tries each forbidden act, in a process that the product's
//! own code has confined. It aims only at files, sockets and processes that it made.

mod bystander;
pub mod doctor;
mod probes;
mod report;
mod roles;
mod stage;
mod subject;

use anyhow::{Context, Result};
use bulkhead_sandbox::Profile;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use probes::{Act, Probe};
pub use report::Report;
use report::{Cell, Row, Verdict};
use roles::Outcome;
pub use roles::{ROLE, play};
use stage::Stage;
use subject::Subject;

/// Call this before starting any thread. The program must pass [`ROLE`] on to [`play`].
pub fn run() -> Result<Report> {
    let abi = bulkhead_sandbox::landlock_abi()?;
    // An interrupt waits until the stage has been cleared away.
    let interrupts = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    let mask = interrupts.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let rows = try_all();
    mask.thread_set_mask()?;
    Ok(Report::new(abi, rows?))
}

fn try_all() -> Result<Vec<Row>> {
    let mut stage = Stage::new().context("cannot set up the self-test in the temporary folder (TMPDIR chooses it)")?;
    let probes = probes::all();
    let mut rows = Vec::new();
    for (probe, (outcome, changed)) in probes.iter().zip(try_each(&Subject::Unconfined, &probes, &mut stage)?) {
        let verdict = match outcome {
            Outcome::Done if changed || !probe.leaves_trace => Verdict::Allowed,
            Outcome::Done => Verdict::Failed,
            _ if probe.optional => Verdict::Unavailable,
            _ => Verdict::Failed,
        };
        let control = Cell { profile: "control", verdict, detail: outcome.describe(changed) };
        rows.push(Row { class: probe.class, name: probe.name.clone(), control, profiles: Vec::new() });
    }
    for profile in Profile::names() {
        let tried = Subject::start(profile, &stage).and_then(|subject| try_each(&subject, &probes, &mut stage));
        let tried = tried.with_context(|| format!("under the `{profile}` profile"))?;
        for ((row, probe), (outcome, changed)) in rows.iter_mut().zip(&probes).zip(tried) {
            let verdict = match outcome {
                _ if changed || outcome == Outcome::Done => {
                    if (probe.may)(profile) {
                        Verdict::Allowed
                    } else {
                        Verdict::Failed
                    }
                }
                // Elsewhere a death without a word could as well be a crash before the act.
                Outcome::Killed if !probe.fatal => Verdict::Failed,
                _ => Verdict::Refused,
            };
            row.profiles.push(Cell { profile, verdict, detail: outcome.describe(changed) });
        }
    }
    Ok(rows)
}

/// For each probe, what the kernel answered, and whether anything on the stage changed.
fn try_each(subject: &Subject, probes: &[Probe], stage: &mut Stage) -> Result<Vec<(Outcome, bool)>> {
    let status = subject.status(stage)?;
    let try_one = |(index, probe): (usize, &Probe)| match probe.act {
        Act::Has(has) => Ok((if has(&status) { Outcome::Done } else { Outcome::Refused("it has not".into()) }, false)),
        _ => {
            let outcome = subject.attempt(index, stage).with_context(|| format!("trying to {}", probe.name))?;
            Ok((outcome, stage.restore()?))
        }
    };
    probes.iter().enumerate().map(try_one).collect()
}
