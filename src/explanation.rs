//! Takes a path through the checks that a call would meet, with the real resolver and guard.
//! It changes nothing.

mod command;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bulkhead_broker::config::open_roots;
use bulkhead_broker::control::LockState;
use bulkhead_paths::{Boundary, Follow, Guard, Place, Refusal, Stop};
use bulkhead_protocol::policy::{Policy, expand_home};
use bulkhead_protocol::text::{quote, unquote};
use bulkhead_protocol::{Code, Failure, Tool};
use rustix::fs::FileType;
use serde::Serialize;

use crate::profile_view::{View, word};

#[derive(Serialize)]
pub struct Explanation {
    pub allowed: bool,
    /// The error that the call would get.
    code: Option<&'static str>,
    profile: &'static str,
    hash: String,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    check: &'static str,
    code: Option<&'static str>,
    rule: String,
}

fn step(check: &'static str, result: Result<String, Failure>) -> Step {
    let code = result.as_ref().err().map(|failure| failure.code.name());
    Step { check, code, rule: result.unwrap_or_else(|failure| failure.message) }
}

/// The boundary that a worker would have under `policy`.
pub fn boundary(mut policy: Policy) -> Result<Boundary> {
    // A server would make this list, empty.
    if !policy.places.git_pins.exists() {
        policy.places.git_pins = "/dev/null".into();
    }
    let roots = open_roots(&policy)?;
    Ok(Boundary::new(policy, roots))
}

/// `lock` is a running server's.
pub fn explain(tool: &'static Tool, path: &str, policy: Policy, lock: Option<LockState>) -> Result<Explanation> {
    let (arguments, view) = (&(tool.schema)()["properties"], View::of(tool.name, &policy)?);
    let takes = |names: &[&str]| names.iter().any(|name| !arguments[name].is_null());
    let command = view.command().filter(|_| takes(&["argv"]));
    ensure!(command.is_some() || takes(&["path", "paths", "dst"]), "{} takes no path", tool.name);
    let boundary = boundary(policy.clone())?;

    let enabled = tool.capability.map_or("it needs none".into(), |capability| format!("`{capability}` is enabled"));
    let enabled = tool.is_listed(&boundary.policy().capabilities).then_some(enabled).ok_or_else(|| tool.not_enabled());
    let unlocked = match lock {
        _ if !tool.needs_unlock() => Ok("it needs no unlock".into()),
        Some(LockState::Locked) => Err(Code::Locked.because("the server is locked; `bulkhead unlock` opens it")),
        Some(_) => Ok("the server is unlocked".into()),
        None => Ok("only while the server is unlocked".into()),
    };
    let mut steps = vec![step("capability", enabled), step("lock", unlocked)];

    steps.extend(match command {
        Some(command) => command::steps(&command, &boundary, path)?,
        None => file_steps(tool, &view, &boundary, path)?,
    });
    let code = steps.iter().find_map(|step| step.code);
    Ok(Explanation { allowed: code.is_none(), code, profile: tool.profile, hash: view.hash, steps })
}

fn file_steps(tool: &Tool, view: &View, boundary: &Boundary, path: &str) -> Result<Vec<Step>> {
    // These act on a symlink itself.
    let follow = if matches!(tool.name, "fs_move" | "fs_delete") { Follow::No } else { Follow::Yes };
    let place = match boundary.resolve(path, follow) {
        Ok(place) => place,
        Err(failure) => return Ok(vec![step("path", Err(with_deny_rule(boundary, path, follow, failure)))]),
    };
    let mut steps = vec![in_a_root(&place)];
    if !tool.read_only {
        let guard = Guard::new(boundary)?;
        steps.push(step("guard", may_change(tool, &guard, &place).map_err(|refusal| guard.failure(refusal))));
    }
    let rights: Vec<_> = view.rights(true).iter().map(word).collect();
    let rights = if rights.is_empty() { "no right".into() } else { rights.join(", ") };
    steps.push(step("Landlock", Ok(format!("in the roots the `{}` profile has {rights}", tool.profile))));
    Ok(steps)
}

fn in_a_root(place: &Place) -> Step {
    step("path", Ok(format!("{} is in a root, and not denied", quote(place.path()))))
}

fn absolute(policy: &Policy, path: &str) -> PathBuf {
    policy.workspace().unwrap_or("/".as_ref()).join(expand_home(unquote(path).as_ref(), &policy.places.home))
}

/// The agent is not told which entry denies a path. The operator is.
fn with_deny_rule(boundary: &Boundary, path: &str, follow: Follow, failure: Failure) -> Failure {
    let policy = boundary.policy();
    match boundary.walk(&absolute(policy, path), follow, |outside| std::fs::read_link(outside).ok()) {
        Err(Stop::Denied(at)) if failure.code == Code::DeniedPath => {
            let entry = policy.denied.iter().filter(|denied| at.starts_with(denied) && policy.in_a_root(denied)).min();
            let entry = entry.unwrap_or(&at);
            let written = |deny: &&PathBuf| {
                policy.roots.iter().any(|root| root.path.join(expand_home(deny, &policy.places.home)) == *entry)
            };
            let source = policy.deny.iter().find(written).map(|deny| format!(" by the entry {deny:?} of `deny`"));
            failure.code.because(format!("{} is denied{}", quote(entry), source.unwrap_or_default()))
        }
        _ => failure,
    }
}

fn may_change(tool: &Tool, guard: &Guard, place: &Place) -> Result<String, Refusal> {
    let is_folder = place.stat().is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
    let carries = is_folder && matches!(tool.name, "fs_move" | "fs_delete");
    match tool.name {
        "fs_move" => guard.rename(place, place),
        "fs_delete" if !is_folder => guard.unlink(place).and_then(|_| guard.ordinary(place)),
        "fs_make_dir" => guard.folder(place),
        _ if is_folder => guard.existing_folder(place),
        _ => guard.ordinary(place),
    }?;
    Ok(if carries { "the folder is not protected; the call also checks what it holds" } else { "it is not protected" }
        .into())
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let first_no = self.steps.iter().find(|step| step.code.is_some());
        let refused = if first_no.is_some_and(|step| step.check == command::CHANGE) { "read-only" } else { "refused" };
        let verdict = self.code.map_or("allowed".into(), |code| format!("{refused}: {code}"));
        writeln!(out, "{verdict}\nprofile {} {}", self.profile, self.hash)?;
        let mut steps = self.steps.iter();
        steps.try_for_each(|Step { check, code, rule }| {
            writeln!(out, "  {:3} {check:10} {rule}", if code.is_some() { "no" } else { "yes" })
        })
    }
}
