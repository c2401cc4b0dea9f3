//! What the operator's commands, and the passing of time, do to a server.

use anyhow::{Context, Result, ensure};
use bulkhead_protocol::Code;
use bulkhead_protocol::limits::LEASE_MAX;
use bulkhead_protocol::messages::Notice;
use serde_json::json;

use super::{Answer, Command, LockState, Moment, Status};
use crate::audit::Level;
use crate::gate::locked;
use crate::lease::{self, Expiry, Lease};
use crate::zone::{self, Challenge};
use crate::{Server, always, config};

const BY_LOCK: &str = "ended by a lock";

impl Server {
    pub(crate) fn on_control(&mut self) {
        let Some((peer, command)) = self.control.as_mut().and_then(|control| control.next()) else { return };
        let answer: Answer = match command {
            Ok(command) => self.obey(command).map(|()| self.status()).map_err(|error| format!("{error:#}")),
            Err(why) => {
                self.note(Level::Warn, "control refused", json!({ "reason": why }));
                Err(why.into())
            }
        };
        let _ = peer.try_send(&answer, &[]);
        if self.stopping.is_some() {
            // It closes when this process exits, which is what `stop` waits for.
            std::mem::forget(peer);
        }
    }

    fn obey(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Status => {}
            Command::Unlock { idle, hard } => {
                let fits = |time: std::time::Duration| !time.is_zero() && time <= LEASE_MAX;
                ensure!(
                    fits(idle) && fits(hard),
                    "a lease lasts more than no time, and at most {} h",
                    LEASE_MAX.as_secs() / 3600
                );
                self.forget_always()?;
                self.unlock(Lease::timed(lease::now(), idle, hard))?;
            }
            Command::UnlockAlways => {
                zone::refuse_always_unlocked(&self.dirs)?;
                self.unlock(Lease::Always)?;
            }
            Command::Challenge => self.challenge = Some(Challenge::new()?),
            Command::Grant(grant) => {
                let time = grant.check(&self.dirs, self.challenge.take()).inspect_err(|why| {
                    self.note(Level::Warn, "grant refused", json!({ "reason": why.to_string() }));
                })?;
                self.note(Level::Info, "grant accepted", json!({ "minutes": grant.minutes }));
                self.unlock(Lease::timed(lease::now(), time, time))?;
            }
            Command::Lock => {
                (self.lease, self.challenge) = (Lease::Locked, None);
                self.end_privileged(locked(&self.id, "the user locked the server, which ended this call"), BY_LOCK);
                self.note(Level::Info, "locked", json!({ "reason": "operator" }));
                self.forget_always()?;
            }
            Command::Reload => self.reload().inspect_err(|_| self.note(Level::Warn, "reload refused", json!({})))?,
            Command::Stop => self.stopping = Some("the operator stopped it"),
        }
        Ok(())
    }

    fn unlock(&mut self, lease: Lease) -> Result<()> {
        let details = json!({ "lock": describe(&lease), "root": self.pool.policy.workspace() });
        self.audit
            .write(Level::Info, "unlocked", details)
            .context("nothing was unlocked, since the audit log cannot be written")?;
        self.lease = lease;
        Ok(())
    }

    fn forget_always(&self) -> Result<()> {
        self.pool.policy.workspace().map_or(Ok(()), |workspace| always::clear(&self.dirs, workspace))
    }

    pub(crate) fn expire_lease(&mut self) {
        let was_open = matches!(self.lease, Lease::Timed { .. });
        match self.lease.expire(lease::now()) {
            None => {}
            Some(Expiry::Idle) => self.note(Level::Info, "locked", json!({ "reason": "idle" })),
            Some(Expiry::Hard) => {
                self.end_privileged(
                    locked(&self.id, "the lease reached its hard limit, which ended this call"),
                    BY_LOCK,
                );
                if was_open {
                    self.note(Level::Info, "locked", json!({ "reason": "hard limit" }));
                }
            }
        }
    }

    fn reload(&mut self) -> Result<()> {
        // The folder may have been deleted and made again. If it is gone, `load` says so where that matters.
        let _ = self.started_in.as_ref().map(std::env::set_current_dir);
        let config = config::load(&self.options, &self.dirs, &self.id).context("the old policy stays")?;
        let narrows = config.policy.narrows(&self.pool.policy);
        let moved = config.policy.workspace() != self.pool.policy.workspace();
        ensure!(
            !moved,
            "the first root is no longer the same folder; the old policy stays until the server is restarted"
        );
        config::make_places(&self.dirs, &config.policy)?;
        self.make_scratch(&config.policy)?;
        let before = self.pool.policy.clone();
        self.pool.change_policy(config.policy)?;
        self.audit.settings = config.audit;
        if narrows {
            self.end_privileged(
                Code::NotEnabled.because("the user narrowed the policy, which ended this call; see workspace_info"),
                "ended, since the user narrowed the policy",
            );
        }
        self.renew_externals(&before, config.launches);
        self.note(Level::Info, "reloaded", json!({ "policy": self.pool.policy }));
        self.front.tell(Notice::Enabled(self.pool.policy.capabilities.clone()), None);
        self.warm_up();
        Ok(())
    }

    pub(crate) fn lock_state(&self) -> LockState {
        describe(&self.lease)
    }

    fn status(&self) -> Status {
        Status {
            id: self.id.clone(),
            pid: std::process::id(),
            lock: self.lock_state(),
            running_calls: self.calls.running.len(),
            jobs: self.jobs.list(),
            policy: self.pool.policy.clone(),
            challenge: self.challenge.as_ref().map(|open| open.nonce),
        }
    }
}

fn describe(lease: &Lease) -> LockState {
    let now = lease::now();
    match *lease {
        Lease::Always => LockState::AlwaysUnlocked,
        Lease::Timed { idle_at, hard_at, .. } if lease.is_unlocked(now) => LockState::Unlocked {
            idle_expiry: Moment::after(idle_at.min(hard_at) - now),
            hard_limit: Moment::after(hard_at - now),
        },
        _ => LockState::Locked,
    }
}
