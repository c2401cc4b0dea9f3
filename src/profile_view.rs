//! A profile as an operator reads it. Everything here is taken from the value that is enforced.

mod facts;
mod page;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{TOOLS, Tool};
use bulkhead_sandbox::{Answer, Condition, Grant, Open, Opening, Profile, Right, Rule};
use serde::Serialize;
use serde_json::{Value, json};

pub use facts::Fact;

/// The fields that have a layout of their own. Any other is shown as it is, so none can be missed.
const LAID_OUT: [&str; 9] =
    ["name", "summary", "warning", "syscalls", "rules", "otherwise", "grants", "opens", "command"];

pub struct View<'a> {
    pub profile: Profile,
    /// The profile inside whose sandbox this one is confined.
    supervisor: Option<Profile>,
    /// As in the audit log: a command's is that of its supervisor, which covers both.
    pub hash: String,
    policy: Cow<'a, Policy>,
    /// What else decides its reach: the hosts, or an external server's grants.
    granted: Vec<String>,
}

impl<'a> View<'a> {
    /// `name` is a tool's or a profile's, or `mcp.NAME` for an external server.
    pub fn of(name: &str, policy: &'a Policy) -> Result<View<'a>> {
        let server = name.strip_prefix("mcp.").and_then(|name| policy.mcp.get_key_value(name));
        let (wanted, policy, granted) = match (server, Tool::named(name).map_or(name, |tool| tool.profile)) {
            (Some((name, server)), _) => {
                ("mcp", Cow::Owned(policy.for_server(name)), vec![format!("mcp.{name} = {}", json!(server))])
            }
            (None, "mcp") => {
                let each = |name| format!("shown with no grant; `bulkhead profiles show mcp.{name}` has that server's");
                ("mcp", Cow::Owned(policy.for_server("NAME")), policy.mcp.keys().map(each).collect())
            }
            (None, name @ ("exec" | "proxy")) => {
                (name, Cow::Borrowed(policy), vec![format!("network = {}", json!(policy.network))])
            }
            (None, name) => (name, Cow::Borrowed(policy), Vec::new()),
        };
        let known = Profile::names().find(|known| *known == wanted);
        let profile = Profile::load(known.with_context(|| {
            format!("there is no tool or profile {name:?}; `bulkhead profiles list` names them all")
        })?)?;
        let is_a_tools = TOOLS.iter().any(|tool| tool.profile == profile.name);
        let others = Profile::names().filter(|_| !is_a_tools).map(Profile::load).collect::<Result<Vec<_>>>()?;
        let supervisor = others.into_iter().find(|other| other.supervises.as_ref() == Some(&profile.name));
        Ok(View { hash: supervisor.as_ref().unwrap_or(&profile).hash(&policy)?, profile, supervisor, policy, granted })
    }

    /// The profile of the commands that it supervises.
    pub fn command(&self) -> Option<View<'a>> {
        let profile = self.profile.command.as_deref()?.clone();
        Some(View {
            profile,
            supervisor: Some(self.profile.clone()),
            hash: self.hash.clone(),
            policy: self.policy.clone(),
            granted: Vec::new(),
        })
    }

    pub fn tools(&self) -> Vec<&'static str> {
        let worker = self.supervisor.as_ref().unwrap_or(&self.profile);
        TOOLS.iter().filter(|tool| tool.profile == worker.name).map(|tool| tool.name).collect()
    }

    /// Its own, and those of its command, whose domain lies inside its own.
    fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.profile.grants.iter().chain(self.profile.command.iter().flat_map(|command| &command.grants))
    }

    /// What it is allowed only because a supervisor and its command share one allow-list.
    fn shared_rules(&self) -> Vec<Rule> {
        self.supervisor.as_ref().or(self.profile.command.as_deref()).map(Profile::shared_rules).unwrap_or_default()
    }

    fn applies(&self, rule: &Rule) -> bool {
        !rule.if_split || self.policy.has_split_root()
    }

    /// The rights that it has here on the roots, or else those that it has anywhere else.
    pub fn rights(&self, on_roots: bool) -> BTreeSet<Right> {
        let grants = self.grants().filter(|grant| grant.applies(&self.policy));
        let wanted = grants.filter(|grant| grant.paths.iter().any(|path| (path == "$roots") == on_roots));
        wanted.flat_map(|grant| grant.rights.iter().copied()).collect()
    }

    /// Whether some form of this system call can go through.
    pub fn may_call(&self, name: &str) -> bool {
        let mut rules = [self.profile.rules.clone(), self.shared_rules()].concat();
        rules.retain(|rule| self.applies(rule) && rule.calls.iter().any(|call| call == name));
        rules.iter().any(Rule::passes) && rules.iter().all(|rule| rule.passes() || !rule.when.is_empty())
    }

    pub fn resolve(&self, grant: &Grant) -> Result<Vec<PathBuf>> {
        self.profile.resolve(grant, &self.policy)
    }

    pub fn json(&self) -> Result<Value> {
        let mut value = json!(self.profile);
        (value["hash"], value["tools"]) = (json!(self.hash), json!(self.tools()));
        value["granted"] = json!(self.granted);
        for (index, grant) in self.profile.grants.iter().enumerate() {
            value["grants"][index]["applies"] = grant.applies(&self.policy).into();
            value["grants"][index]["resolved"] = json!(self.resolve(grant)?);
        }
        for (index, rule) in self.profile.rules.iter().enumerate() {
            value["rules"][index]["applies"] = self.applies(rule).into();
        }
        value["command"] = self.command().map(|command| command.json()).transpose()?.into();
        Ok(value)
    }

    pub fn otherwise(&self) -> String {
        let answer =
            self.profile.otherwise.map_or("ends the process".into(), |answer| format!("gets {}", word(answer)));
        format!("any other system call {answer}")
    }

    /// Its `open` entries and its settings, a line each.
    pub fn other_lines(&self) -> Vec<String> {
        let opens = self.profile.opens.iter().map(|open| format!("{}  # {}", opening(open), open.why));
        opens
            .chain(self.settings().into_iter().map(|(name, value)| format!("{name} = {value}")))
            .chain(self.granted.clone())
            .collect()
    }

    /// Each by its dotted name, such as `limits.open_files`. A command inherits its supervisor's limits.
    fn settings(&self) -> Vec<(String, Value)> {
        fn flatten(name: String, value: Value) -> Vec<(String, Value)> {
            match value {
                Value::Object(all) => {
                    all.into_iter().flat_map(|(key, one)| flatten(format!("{name}.{key}"), one)).collect()
                }
                _ if value.is_null() || value == json!([]) => Vec::new(),
                _ => vec![(name, value)],
            }
        }
        let Value::Object(mut fields) = json!(self.profile) else { return Vec::new() };
        fields.retain(|key, _| !LAID_OUT.contains(&key.as_str()));
        fields["limits"] = json!(self.supervisor.as_ref().unwrap_or(&self.profile).limits);
        fields.into_iter().flat_map(|(name, value)| flatten(name, value)).collect()
    }
}

/// A value's name as the profile's file spells it.
pub fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

pub fn describe(rule: &Rule, calls: &str) -> String {
    let condition = |Condition { arg, mask, is, is_not, wide }: &Condition| {
        let (mask, wide) =
            (mask.as_ref().map_or(String::new(), |mask| format!(" & {mask}")), if *wide { " (64 bits)" } else { "" });
        let value = is_not.as_ref().map_or_else(|| is.join(" or "), |value| format!("not {value}"));
        format!("arg{arg}{wide}{mask} is {value}")
    };
    let verb = match rule.answer {
        None => "allow".into(),
        Some(Answer::Ask) => "ask the supervisor about".into(),
        Some(Answer::AskOnly) => "have the supervisor alone carry out".into(),
        Some(answer) => format!("answer {} to", word(answer)),
    };
    let when: Vec<_> = rule.when.iter().map(condition).collect();
    let split = if rule.if_split { ", where a denied path lies inside a root" } else { "" };
    format!("{verb} {calls}{}{}{split}", if when.is_empty() { "" } else { " if " }, when.join(" and "))
}

/// What follows a grant's rights: when it applies, and whether it makes its folders.
fn terms(grant: &Grant) -> String {
    let needs: Vec<_> = grant.needs.iter().map(|capability| format!("`{capability}`")).collect();
    let needs = if needs.is_empty() { String::new() } else { format!(", only with {} enabled", needs.join(" and ")) };
    format!("{}{needs}", if grant.make { ", made if missing" } else { "" })
}

fn opening(open: &Open) -> String {
    let only = if open.what == Opening::CapKill { ", only with `exec.kill_any`" } else { "" };
    format!("open {}{only}", word(open.what))
}
