//! What the user should know before letting an agent into this project.

use std::path::PathBuf;

use anyhow::Result;
use bulkhead_paths::{Follow, Guard};
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::quote;

use super::{Project, hosts};
use crate::explanation::boundary;

const MOST_NAMED: usize = 8;

const ALWAYS: [&str; 4] = [
    "Pushing stays your job: commands get neither your ssh keys nor your git credentials.",
    "Code that the agent writes runs with your full rights when you build or run it yourself, also from\n\
     a git hook that you already have. Read the diff first, or use `bulkhead run -- COMMAND`.",
    "`exec.allow` governs the program that a call starts. `sh` can start any other, in the same sandbox.",
    "Desktop tools are not enabled by `init`. A display or session-bus connection is authority over your desktop,\n\
     and the `input` capability, which can type into a terminal, equals your full rights.",
];

pub fn about(project: &Project, policy: Policy) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if !bulkhead_selftest::doctor::examine(&project.options())?.ok {
        notes.push("This machine falls short: `bulkhead doctor` says how, and what to do.".into());
    }
    if std::path::Path::new(bulkhead_broker::config::CEILING).exists() {
        notes.push("This machine has a ceiling, which may allow less: `bulkhead call workspace_info` shows.".into());
    }
    if !hosts::needed(project).is_empty() {
        notes.push(
            "The hosts in `network.allow` come from the lock files. A command can send what it reads to any of them,\n\
             so keep only those that you know."
                .into(),
        );
    } else if hosts::has_lock_file(project) && policy.network.allow.is_empty() {
        notes.push(
            "The lock files name no host, so commands have no network. To let the agent add dependencies,\n\
             list your registry's hosts in the project's table: network.allow = [\"HOST\"]"
                .into(),
        );
    }
    let boundary = boundary(policy)?;
    let guard = Guard::new(&boundary)?;
    let place = |file: &PathBuf| boundary.resolve(&quote(project.root.join(file)), Follow::No).ok();

    let secrets: Vec<_> = project.files.iter().filter(|file| is_env_file(file) && place(file).is_some()).collect();
    if !secrets.is_empty() {
        let deny = toml_edit::Array::from_iter(secrets.iter().filter_map(|file| file.to_str()));
        notes.push(format!(
            "The agent can read {}, even while locked. To hide secrets from it and from its commands,\n\
             add this to the project's table: deny = {deny}",
            some_of(&secrets)
        ));
    }
    if let Some(git) = &project.git {
        let is_protected = |file: &&PathBuf| place(file).is_some_and(|place| guard.file(&place).is_err());
        let protected: Vec<_> = git.tracked.iter().filter(is_protected).collect();
        if !protected.is_empty() {
            notes.push(format!(
                "Git tracks files that the agent cannot change: {}.\n\
                 Its checkout or rebase leaves them as they are, and says so. `unprotect` lifts that for a path.",
                some_of(&protected)
            ));
        }
        if git.top != project.root {
            notes.push(format!(
                "The agent cannot use git here, since the repository starts above this folder.\n\
                 If it should, run `bulkhead init` and the client in {}.",
                quote(&git.top)
            ));
        } else if project.linked_git_folder().is_some() {
            notes.push(
                "This is a linked worktree. Git needs the common folder as a root, with all its branches.".into(),
            );
        } else if !boundary.policy().in_a_root(&git.common) {
            notes.push(format!(
                "The agent cannot use git here: {} is outside the project, and is not\n\
                 the `.git` folder of a repository that lists this worktree.",
                quote(&git.common)
            ));
        }
    }
    notes.extend(ALWAYS.map(String::from));
    Ok(notes)
}

fn is_env_file(file: &std::path::Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_sample = [".example", ".sample", ".template", ".dist"].iter().any(|end| name.ends_with(end));
    (name == ".env" || name.starts_with(".env.")) && !is_sample
}

fn some_of(files: &[&PathBuf]) -> String {
    let named = files.iter().take(MOST_NAMED).map(quote).collect::<Vec<_>>().join(", ");
    if files.len() > MOST_NAMED { format!("{named} and {} more", files.len() - MOST_NAMED) } else { named }
}
