//! Commands: borrowed write access. A command's own Landlock domain has the roots read-only. Its
//! worker, the supervisor, hears each call that would change a file, and makes the change itself
//! if the guard allows it. Nothing that a command says or does is trusted.

mod child;
mod environment;
mod home;
pub mod jobs;
mod ledger;
mod output;
mod program;
mod running;
mod service;
mod siblings;
mod spool;
mod streams;
mod supervise;
mod tools;

use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_paths::Boundary;
use bulkhead_sandbox::{CommandFilters, Plan, Profile, Ruleset};
use rustix::fs::{self, Mode, OFlags};

pub use service::{Handle, Notes, Pipes, Service};
pub use tools::{Afterwards, Supervisor};

/// What a template works out once, for all of its supervisors.
pub struct Commands {
    profile: Profile,
    plan: Plan,
    /// `None` where a root holds a denied path: then it depends on what the root holds at the time.
    ruleset: Option<Ruleset>,
    filters: CommandFilters,
    /// Where each of the user's caches shows in the private home, and where it really is.
    shared: Vec<(PathBuf, PathBuf)>,
}

impl Commands {
    /// `profile` is that of the commands. Their own folders are made known to `boundary`.
    pub fn new(supervisor: &Profile, profile: &Profile, boundary: &mut Boundary) -> Result<Commands> {
        let policy = boundary.policy().clone();
        for folder in [&policy.places.scratch, &policy.places.private_home] {
            let fd =
                fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
            boundary.annex(folder.clone(), fd.with_context(|| format!("cannot open {folder:?}"))?);
        }
        let mut shared = Vec::new();
        for (shown, source) in &profile.environment.shared {
            let sources = profile.environment.expand(source, &policy)?;
            let real = sources.iter().filter_map(|source| source.canonicalize().ok());
            // Through a link into a root, the cache would be written to.
            shared.extend(real.filter(|real| !policy.in_a_root(real)).map(|real| (shown.clone(), real)));
        }
        // When memory runs out, the kernel is to pick a command and not the user's own programs.
        let _ = std::fs::write("/proc/self/oom_score_adj", "500");
        let (plan, is_split) = (Plan::new(profile, &policy)?, policy.has_split_root());
        Ok(Commands {
            ruleset: (!is_split).then(|| plan.build(boundary.roots())).transpose()?,
            filters: CommandFilters::of(supervisor, profile, is_split)?,
            profile: profile.clone(),
            plan,
            shared,
        })
    }

    /// The descriptor that a supervisor must keep.
    pub fn ruleset(&self) -> Option<&Ruleset> {
        self.ruleset.as_ref()
    }
}
