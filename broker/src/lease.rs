//! The lease, as a state machine with no clock of its own. Times count from boot.

use std::time::Duration;

/// Time since boot. It runs on in suspend, and setting the wall clock does not move it.
pub fn now() -> Duration {
    Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).unwrap_or(Duration::MAX)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lease {
    Locked,
    Timed {
        idle: Duration,
        idle_at: Duration,
        hard_at: Duration,
    },
    /// Locked by idleness. A call that was running may finish, until the hard limit.
    Lapsed {
        hard_at: Duration,
    },
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expiry {
    Idle,
    Hard,
}

impl Lease {
    pub fn timed(now: Duration, idle: Duration, hard: Duration) -> Lease {
        Lease::Timed { idle, idle_at: now + idle, hard_at: now + hard }
    }

    pub fn is_unlocked(&self, now: Duration) -> bool {
        match *self {
            Lease::Locked | Lease::Lapsed { .. } => false,
            Lease::Timed { idle_at, hard_at, .. } => now < idle_at.min(hard_at),
            Lease::Always => true,
        }
    }

    /// Counts as activity. It cannot bring back a lease that has run out.
    pub fn renew(&mut self, now: Duration) {
        if let (true, Lease::Timed { idle, idle_at, .. }) = (self.is_unlocked(now), self) {
            *idle_at = now + *idle;
        }
    }

    /// When [`Lease::expire`] will next have something to say.
    pub fn deadline(&self) -> Option<Duration> {
        match *self {
            Lease::Locked | Lease::Always => None,
            Lease::Timed { idle_at, hard_at, .. } => Some(idle_at.min(hard_at)),
            Lease::Lapsed { hard_at } => Some(hard_at),
        }
    }

    pub fn expire(&mut self, now: Duration) -> Option<Expiry> {
        let (next, expiry) = match *self {
            Lease::Timed { hard_at, .. } | Lease::Lapsed { hard_at } if now >= hard_at => (Lease::Locked, Expiry::Hard),
            Lease::Timed { idle_at, hard_at, .. } if now >= idle_at => (Lease::Lapsed { hard_at }, Expiry::Idle),
            _ => return None,
        };
        *self = next;
        Some(expiry)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

        /// The model keeps the whole history, and knows nothing of the states.
        #[test]
        fn the_lease_follows_its_rules(
            idle in 1..40u64,
            hard in 1..120u64,
            steps in prop::collection::vec((0..25u64, any::<bool>(), any::<bool>()), 0..40),
        ) {
            let secs = Duration::from_secs;
            let mut lease = Lease::timed(secs(0), secs(idle), secs(hard));
            let (mut now, mut activity, mut expiries) = (0, vec![0], Vec::new());
            for (wait, active, timer_fires) in steps {
                now += wait;
                let moments: Vec<_> = activity.iter().copied().chain([now]).collect();
                let open = now < hard && moments.windows(2).all(|pair| pair[1] - pair[0] < idle);
                // The answer must not depend on whether the timer has been served yet.
                prop_assert_eq!(lease.is_unlocked(secs(now)), open);
                if timer_fires {
                    let due = lease.deadline().is_some_and(|deadline| deadline <= secs(now));
                    let expiry = lease.expire(secs(now));
                    prop_assert_eq!(expiry.is_some(), due);
                    expiries.extend(expiry);
                    prop_assert_eq!(expiries.is_empty(), open);
                    prop_assert_eq!(expiries.last() == Some(&Expiry::Hard), now >= hard);
                }
                if active {
                    lease.renew(secs(now));
                    activity.push(now);
                }
                prop_assert_eq!(lease.is_unlocked(secs(now)), open);
                prop_assert!(lease.deadline().is_none_or(|deadline| deadline <= secs(hard)));
            }
            prop_assert!(matches!(expiries[..], [] | [_] | [Expiry::Idle, Expiry::Hard]));
        }

        #[test]
        fn time_and_activity_change_neither_locked_nor_always(now in any::<u32>()) {
            let now = Duration::from_secs(now.into());
            for (mut lease, open) in [(Lease::Locked, false), (Lease::Always, true)] {
                lease.renew(now);
                prop_assert_eq!((lease.expire(now), lease.deadline(), lease.is_unlocked(now)), (None, None, open));
            }
        }
    }
}
