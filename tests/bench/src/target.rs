//! The kinds of target, and whether a row's figures meet them.

use std::time::Duration;

use crate::measure::Outcome;
use crate::report::{megabytes, time};
use crate::row::Role;

/// The most that Bulkhead may take. Times are medians.
pub enum Limit {
    OfFastestPeer(f64),
    /// Of the contender with this name.
    Of(&'static str, f64),
    OfPlain(f64),
    /// Added to the plain time.
    OverPlain(Duration),
    /// Of the plain time, or else that much added to it.
    NearPlain(f64, Duration),
    /// Of its own time in the row with this name, whose input is smaller by that factor.
    OfRow(String, f64),
    Time(Duration),
    Megabytes(u64),
}

pub struct Target {
    pub limit: Limit,
    pub stretch: bool,
}

pub struct Verdict {
    pub stretch: bool,
    /// `None` where the other side was not measured.
    pub met: Option<bool>,
    pub text: String,
}

impl Target {
    pub fn judge(&self, outcome: &Outcome, earlier: &[Outcome]) -> Verdict {
        let ours = outcome.fastest(Role::Ours);
        let ratio = |most: f64, name: &str, other: Option<Duration>| {
            let ratio = ours.zip(other).map(|(ours, other)| ours.median.div_duration_f64(other));
            (format!("≤ {most}× {name}"), ratio.map(|ratio| (ratio <= most, format!("{ratio:.2}×"))))
        };
        let median = |outcome: &Outcome, role| outcome.fastest(role).map(|figures| figures.median);
        let (limit, found) = match &self.limit {
            Limit::OfFastestPeer(most) => ratio(*most, "fastest peer", median(outcome, Role::Peer)),
            Limit::OfPlain(most) => ratio(*most, "plain", median(outcome, Role::Plain)),
            Limit::OverPlain(most) => {
                let added =
                    ours.zip(median(outcome, Role::Plain)).map(|(ours, plain)| ours.median.saturating_sub(plain));
                (
                    format!("≤ plain + {}", time(*most)),
                    added.map(|added| (added <= *most, format!("+ {}", time(added)))),
                )
            }
            Limit::NearPlain(factor, added) => {
                let found = ours.zip(median(outcome, Role::Plain)).map(|(ours, plain)| {
                    let (ratio, more) = (ours.median.div_duration_f64(plain), ours.median.saturating_sub(plain));
                    (ratio <= *factor || more <= *added, format!("{ratio:.2}×, + {}", time(more)))
                });
                (format!("≤ {factor}× plain, or + {}", time(*added)), found)
            }
            Limit::Of(name, most) => {
                ratio(*most, name, outcome.figures.iter().find(|other| other.name == *name).map(|other| other.median))
            }
            Limit::OfRow(name, most) => {
                let smaller = earlier.iter().find(|row| row.name == *name);
                ratio(*most, "the smaller input", smaller.and_then(|row| median(row, Role::Ours)))
            }
            Limit::Time(most) => {
                (format!("≤ {}", time(*most)), ours.map(|ours| (ours.median <= *most, time(ours.median))))
            }
            Limit::Megabytes(most) => {
                let peak = ours.and_then(|ours| ours.peak_kb);
                (format!("≤ {most} MB"), peak.map(|peak| (peak <= most * 1024, megabytes(peak))))
            }
        };
        let kind = if self.stretch { "goal" } else { "target" };
        let result = match &found {
            Some((true, value)) => format!("met ({value})"),
            Some((false, value)) => format!("MISSED ({value})"),
            None => "not measured".into(),
        };
        Verdict { stretch: self.stretch, met: found.map(|(met, _)| met), text: format!("{kind} {limit}: {result}") }
    }
}
