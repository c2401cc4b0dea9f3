//! Registers the server with Claude Code, through the `claude` command, which owns that file.
//!
//! Local scope is kept in the user's home, once for all the folders and worktrees of a repository.
//! So the server is given no path, and takes the folder in which Claude Code starts.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bulkhead_broker::config;
use bulkhead_protocol::text::quote;
use serde_json::{Value, json};

use super::receipt::Registration;
use super::{Plan, Project, claude_settings, clients, exclude};
use crate::user_file::UserFile;

const NAME: &str = "bulkhead";

pub fn register(project: &Project, plan: &mut Plan) -> Result<()> {
    let root = config::needs_naming(&project.root, &project.dirs).then_some(".");
    let (program, arguments) = clients::server(project, root)?;
    let Some(claude) = project.program("claude") else {
        let add =
            [&["mcp", "add", "--scope", "local", NAME, "--", &program].map(String::from), &arguments[..]].concat();
        plan.by_hand.push(format!(
            "`claude` is not on PATH. Once it is, run `bulkhead init` again. Or run this here:\n\n    {}\n\n{}",
            command_line(&add),
            claude_settings::instructions(project)
        ));
        return Ok(());
    };
    let old = registered(project)?;
    let mut new = json!({ "type": "stdio", "command": program, "args": arguments, "env": {} });
    // The user's own flags and variables stay, also when the binary has moved.
    if let Some(old) = old.as_ref().filter(|old| old["args"][0] == "serve") {
        let mut given = old["args"].as_array().cloned().unwrap_or_default();
        if let Some(file) = &project.config {
            let at = given.iter().position(|argument| argument == "--config").unwrap_or(given.len());
            given.splice(at..given.len().min(at + 2), [json!("--config"), json!(file)]);
        }
        new = old.clone();
        (new["command"], new["args"]) = (program.into(), given.into());
    }
    if old.as_ref() != Some(&new) {
        plan.receipt.registration.get_or_insert(Registration { replaced: old.clone() });
        swap(plan, "Register the server with Claude Code, for you alone", claude, old.is_some(), Some(new));
    }
    if claude_settings::restrict(project, plan)? {
        exclude::add(project, plan)?;
    }
    Ok(())
}

pub fn unregister(project: &Project, plan: &mut Plan) -> Result<()> {
    let Some(Registration { replaced }) = &plan.receipt.registration else { return Ok(()) };
    let (replaced, now) = (replaced.clone(), registered(project)?);
    match project.program("claude") {
        _ if now == replaced => {}
        Some(claude) => swap(plan, "Take the server out of Claude Code", claude, now.is_some(), replaced),
        None => {
            let commands: Vec<_> = steps(now.is_some(), replaced).iter().map(|step| command_line(step)).collect();
            plan.by_hand.push(format!("`claude` is not on PATH. Run this here:\n\n    {}", commands.join("\n    ")));
        }
    }
    Ok(())
}

/// The entry that Claude Code has for this repository.
fn registered(project: &Project) -> Result<Option<Value>> {
    let folder = env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| project.dirs.home.clone(), PathBuf::from);
    let file = UserFile::read(&folder.join(".claude.json"))?;
    let stored = claude_settings::parse(&file.path, &file.text)?;
    let places: Vec<&Path> = match &project.git {
        Some(git) if git.common.ends_with(".git") => git.common.parent().into_iter().chain([&*git.top]).collect(),
        Some(git) => vec![&git.common, &git.top],
        None => vec![&project.root],
    };
    Ok(places.iter().find_map(|place| stored["projects"][place.to_str()?]["mcpServers"].get(NAME)).cloned())
}

/// The arguments of each run of `claude` that it takes to put `new` in place.
fn steps(has_old: bool, new: Option<Value>) -> Vec<Vec<String>> {
    let step = |verb| ["mcp", verb, "--scope", "local", NAME].map(String::from).to_vec();
    let add = new.map(|new| [step("add-json"), vec![new.to_string()]].concat());
    has_old.then(|| step("remove")).into_iter().chain(add).collect()
}

fn swap(plan: &mut Plan, title: &str, claude: PathBuf, has_old: bool, new: Option<Value>) {
    let steps = steps(has_old, new);
    let shown: Vec<_> = steps.iter().map(|step| format!("$ {}", command_line(step))).collect();
    plan.add(title.into(), shown.join("\n"), move || {
        for step in steps {
            let output = Command::new(&claude).args(&step).stdin(Stdio::null()).output();
            let output = output.with_context(|| format!("cannot start {claude:?}"))?;
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            ensure!(output.status.success(), "`claude mcp {}` failed: {}", step[1], quote(said.trim()));
        }
        Ok(())
    });
}

/// Fit to paste into a shell.
fn command_line(arguments: &[String]) -> String {
    let word = |word: &String| match word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    format!("claude {}", arguments.iter().map(word).collect::<Vec<_>>().join(" "))
}
