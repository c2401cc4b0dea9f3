//! All that the page can ask for. Where the command line has the act, that very command is run, so
//! the two cannot differ in what they check, do or log.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use bulkhead_broker::config::{self, Options};
use bulkhead_broker::control;
use bulkhead_protocol::policy::Policy;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Center, activity, grants, state};
use crate::profile_view::{View, describe};

const OURSELVES: &str = "/proc/self/exe";

/// With no `server`, an ask is about the folder in which `bulkhead ui` runs.
#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case", deny_unknown_fields)]
pub enum Ask {
    State,
    Lock,
    Unlock { server: String, idle: String, hard: String },
    UnlockAlways { server: String, confirmation: String },
    Reload { server: String },
    Stop { server: String },
    Activity(activity::Query),
    MoreActivity { tail: u64 },
    Grants { workspace: Option<PathBuf> },
    Change(grants::Change),
    Profiles { server: Option<String> },
    Profile { server: Option<String>, name: String },
    Doctor { server: Option<String> },
    Remote,
    Reveal,
    Rotate,
}

impl Ask {
    pub fn answer(self, center: &Center) -> Result<Value> {
        let on = |server: &str, arguments: &[&str]| bulkhead(&[arguments, &[&format!("--server={server}")]].concat());
        let config = center.config.iter().flat_map(|file| [OsStr::new("--config"), file.as_os_str()]);
        Ok(match self {
            Ask::State => state::now(&center.dirs),
            Ask::Lock => bulkhead(&["lock"])?.into(),
            Ask::Unlock { server, idle, hard } => {
                on(&server, &["unlock", &format!("--idle={idle}"), &format!("--for={hard}")])?.into()
            }
            Ask::UnlockAlways { server, confirmation } => {
                ensure!(confirmation == "always", "not confirmed; nothing was changed");
                on(&server, &["unlock", "--always", "--accept-risk"])?.into()
            }
            Ask::Reload { server } => on(&server, &["reload"])?.into(),
            Ask::Stop { server } => on(&server, &["stop"])?.into(),
            Ask::Activity(query) => center.tails.open(query, &center.dirs)?,
            Ask::MoreActivity { tail } => center.tails.more(tail)?,
            Ask::Grants { workspace } => grants::show(center, workspace)?,
            Ask::Change(change) => change.make(center)?,
            Ask::Profiles { server } => {
                let server = server.map(|id| format!("--server={id}"));
                report(Command::new(OURSELVES).args(["profiles", "list", "--json"]).args(server).args(config))?
            }
            Ask::Profile { server, name } => profile(&View::of(&name, &policy(center, server)?)?)?,
            Ask::Doctor { server } => {
                let roots = if server.is_some() { policy(center, server)?.roots } else { Vec::new() };
                let roots = roots.into_iter().map(|root| root.path);
                report(Command::new(OURSELVES).args(["doctor", "--json"]).args(config).args(roots))?
            }
            Ask::Remote => match remote() {
                Ok(mut remote) => report(remote.args(["status", "--json"]))?,
                Err(_) => json!({ "link": "absent" }),
            },
            Ask::Reveal => printed(run(remote()?.arg("url"))?)?.into(),
            Ask::Rotate => printed(run(remote()?.arg("rotate"))?)?.into(),
        })
    }
}

pub fn policy(center: &Center, server: Option<String>) -> Result<Policy> {
    let Some(id) = server else {
        let options = Options { config: center.config.clone(), ..Default::default() };
        return Ok(config::load(&options, &center.dirs, "SERVER")?.policy);
    };
    let handle = control::servers(&center.dirs).into_iter().find(|handle| handle.id == id);
    Ok(handle.context("that server is gone")?.send(&center.dirs, control::Command::Status)?.policy)
}

/// The enforced value, with its rules in words.
fn profile(view: &View) -> Result<Value> {
    let mut value = view.json()?;
    for (index, rule) in view.profile.rules.iter().enumerate() {
        value["rules"][index]["text"] = describe(rule, &rule.calls.join(", ")).into();
    }
    (value["otherwise"], value["settings"]) = (view.otherwise().into(), view.other_lines().into());
    value["command"] = view.command().as_ref().map(profile).transpose()?.into();
    Ok(value)
}

/// Only from beside this program: PATH may name a folder of a workspace.
fn remote() -> Result<Command> {
    let program = std::env::current_exe()?.with_file_name("bulkhead-remote");
    ensure!(Path::is_file(&program), "bulkhead-remote is not installed");
    Ok(Command::new(program))
}

pub fn bulkhead(arguments: &[&str]) -> Result<String> {
    printed(run(Command::new(OURSELVES).args(arguments))?)
}

/// The JSON that a command prints, even if it then exits 1 for what it found.
fn report(command: &mut Command) -> Result<Value> {
    let output = run(command)?;
    serde_json::from_slice(&output.stdout).map_err(|error| printed(output).err().unwrap_or(error.into()))
}

fn run(command: &mut Command) -> Result<Output> {
    command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {:?}", command.get_program()))
}

fn printed(output: Output) -> Result<String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false if output.stderr.is_empty() => Err(anyhow!("the command ended with {}", output.status)),
        false => Err(anyhow!(text(&output.stderr))),
    }
}
