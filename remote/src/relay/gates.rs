//! For each known credential: its rate, and the signal that it has ended.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Holder, lock};

/// How far a holder may run ahead of its rate.
const BURST: Duration = Duration::from_secs(2);

pub struct Gates {
    /// What one request costs.
    interval: Duration,
    gates: Mutex<HashMap<Holder, Gate>>,
}

struct Gate {
    paid_until: Instant,
    ended: CancellationToken,
}

impl Gates {
    pub fn new(per_second: u32) -> Gates {
        Gates { interval: Duration::from_secs(1) / per_second, gates: Mutex::default() }
    }

    /// Counts a request. `None` if it is one too many; else what fires when the credential ends.
    pub fn pass(&self, holder: &Holder) -> Option<CancellationToken> {
        let (now, mut gates) = (Instant::now(), lock(&self.gates));
        let gate = gates.entry(holder.clone()).or_insert_with(|| Gate { paid_until: now, ended: Default::default() });
        let until = gate.paid_until.max(now) + self.interval;
        (until <= now + BURST).then(|| {
            gate.paid_until = until;
            gate.ended.clone()
        })
    }

    /// Ends all that was let in with the holder's credential so far.
    pub fn end(&self, holder: &Holder) {
        if let Some(gate) = lock(&self.gates).remove(holder) {
            gate.ended.cancel();
        }
    }
}
