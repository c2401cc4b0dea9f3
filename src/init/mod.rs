//! Sets a project up, and takes that back. The project's files are untrusted: they only steer a
//! proposal, which the user sees whole before anything changes.

mod claude;
mod claude_settings;
mod clients;
mod exclude;
mod hosts;
mod notes;
mod plan;
mod policy;
mod programs;
mod project;
mod receipt;

use anyhow::{Result, bail, ensure};
use bulkhead_broker::config;

pub use clients::Client;
use plan::Plan;
pub use plan::say;
pub use project::Project;
use receipt::Receipt;

pub fn set_up(project: &Project, client: Client) -> Result<Plan> {
    ensure!(
        !project.dirs.home.canonicalize()?.starts_with(&project.root),
        "{:?} is no project: it holds your whole home folder. Run `bulkhead init` in a project's folder",
        project.root
    );
    let current = project.policy()?;
    ensure!(
        !project.config_file().starts_with(&project.root),
        "the configuration file {:?} would be inside the project, where an agent could change it; keep it elsewhere",
        project.config_file()
    );
    if let Some(foreign) = config::foreign_root(&project.root) {
        bail!("{foreign}");
    }
    let mut plan = Plan::new(Receipt::load(project)?);
    policy::propose(project, &mut plan)?;
    match client {
        Client::ClaudeCode => claude::register(project, &mut plan)?,
        other => plan.by_hand.push(other.instructions(project)?),
    }
    plan.notes = notes::about(project, current)?;
    plan.ending = format!(
        "Now start {client} in this folder, or restart it. The agent can read at once.\n\
         To let it change files and run commands, run this here in another terminal:\n\n    bulkhead unlock"
    );
    Ok(plan)
}

pub fn undo(project: &Project) -> Result<Plan> {
    let mut plan = Plan::new(Receipt::load(project)?);
    plan.undoes = true;
    policy::withdraw(&mut plan)?;
    claude_settings::restore(project, &mut plan)?;
    if plan.receipt.heir().is_none() {
        claude::unregister(project, &mut plan)?;
        exclude::remove(&mut plan)?;
    }
    plan.ending = match plan.changes.is_empty() {
        true => "No change by `bulkhead init` is left in this folder.",
        false => "Undone. Restart your client; its own file and shell tools are not sandboxed.",
    }
    .into();
    Ok(plan)
}
