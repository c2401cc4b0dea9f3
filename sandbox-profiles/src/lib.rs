//! The profiles, and the code that turns them into Landlock rulesets and seccomp filters.
//! Every step either holds or returns an error: nothing here falls back to a weaker sandbox.

mod constants;
mod environment;
mod privileges;
mod profile;
pub mod reaper;
mod ruleset;
mod seccomp;
#[allow(unsafe_code)]
pub mod sys;

pub use environment::Environment;
pub use privileges::{drop_privileges, leave_root};
pub use profile::{Answer, Condition, Grant, Limits, Open, Opening, Profile, Right, Rule};
pub use ruleset::{Plan, Ruleset, is_at, landlock_abi};
pub use seccomp::{CommandFilters, Filters, syscall_name};

/// Confines this process for good, under a profile that is granted no file.
pub fn confine_alone(name: &str) -> anyhow::Result<()> {
    let profile = Profile::load(name)?;
    let ruleset = Ruleset::new(&profile, &Default::default(), &[])?;
    drop_privileges(&profile, &Default::default())?;
    ruleset.enforce()?;
    Filters::of(&profile)?.install()
}
