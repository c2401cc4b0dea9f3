//! A profile as an operator reads it. Everything here is taken from the value that is enforced.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::quote;
use bulkhead_protocol::{TOOLS, Tool};
use bulkhead_sandbox::{Answer, Condition, Grant, Profile, Right, Rule};
use serde::Serialize;
use serde_json::{Value, json};

/// The fields that have a layout of their own. Any other is shown as it is, so none can be missed.
const LAID_OUT: [&str; 7] = ["name", "summary", "syscalls", "rules", "otherwise", "grants", "command"];

pub struct View<'a> {
    pub profile: Profile,
    pub hash: String,
    /// The profile of the commands that it supervises. It has all that they have.
    pub command: Option<Box<View<'a>>>,
    policy: &'a Policy,
}

/// The smallest thing that one profile can have and another lack.
#[derive(Serialize)]
pub struct Fact {
    pub rule: String,
    pub why: String,
}

impl<'a> View<'a> {
    /// `name` is a tool's or a profile's.
    pub fn of(name: &str, policy: &'a Policy) -> Result<View<'a>> {
        let wanted = Tool::named(name).map_or(name, |tool| tool.profile);
        let known = Profile::names().find(|known| *known == wanted);
        let profile = Profile::load(known.with_context(|| {
            format!("there is no tool or profile {name:?}; `bulkhead profiles list` names them all")
        })?)?;
        let command = profile.supervises.as_deref().map(|name| View::of(name, policy)).transpose()?.map(Box::new);
        Ok(View { hash: profile.hash(policy)?, profile, command, policy })
    }

    pub fn tools(&self) -> Vec<&'static str> {
        TOOLS.iter().filter(|tool| tool.profile == self.profile.name).map(|tool| tool.name).collect()
    }

    /// The rights that it has on the roots, or else those that it has anywhere else.
    pub fn rights(&self, on_roots: bool) -> BTreeSet<Right> {
        let grants = self.profile.grants.iter();
        let wanted = grants.filter(|grant| grant.paths.iter().any(|path| (path == "$roots") == on_roots));
        let inherited = self.command.iter().flat_map(|command| command.rights(on_roots));
        wanted.flat_map(|grant| grant.rights.iter().copied()).chain(inherited).collect()
    }

    /// Whether some form of this system call can go through.
    pub fn may_call(&self, name: &str) -> bool {
        let rules = || self.profile.rules.iter().filter(|rule| rule.calls.iter().any(|call| call == name));
        let passes = |rule: &Rule| matches!(rule.answer, None | Some(Answer::Ask | Answer::AskOnly));
        (rules().any(passes) && rules().all(|rule| passes(rule) || !rule.when.is_empty()))
            || self.command.as_ref().is_some_and(|command| command.may_call(name))
    }

    pub fn resolve(&self, grant: &Grant) -> Result<Vec<PathBuf>> {
        self.profile.resolve(grant, self.policy)
    }

    pub fn json(&self) -> Result<Value> {
        let mut value = json!(self.profile);
        (value["hash"], value["tools"]) = (json!(self.hash), json!(self.tools()));
        for (index, grant) in self.profile.grants.iter().enumerate() {
            value["grants"][index]["resolved"] = json!(self.resolve(grant)?);
        }
        Ok(value)
    }

    pub fn facts(&self) -> Vec<Fact> {
        let mut facts = Vec::new();
        for grant in &self.profile.grants {
            let rules = grant
                .paths
                .iter()
                .flat_map(|path| grant.rights.iter().map(move |right| format!("{} {path}", word(right))));
            facts.extend(rules.map(|rule| Fact { rule, why: grant.why.clone() }));
        }
        for rule in &self.profile.rules {
            facts.extend(rule.calls.iter().map(|call| Fact { rule: describe(rule, call), why: rule.why.clone() }));
        }
        facts.extend(
            [self.otherwise()].into_iter().chain(self.settings()).map(|rule| Fact { rule, why: String::new() }),
        );
        facts.extend(self.command.iter().flat_map(|command| command.facts()));
        facts
    }

    pub fn otherwise(&self) -> String {
        let answer =
            self.profile.otherwise.map_or("ends the process".into(), |answer| format!("gets {}", word(answer)));
        format!("any other system call {answer}")
    }

    pub fn settings(&self) -> Vec<String> {
        let Value::Object(mut fields) = json!(self.profile) else { return Vec::new() };
        fields.retain(|key, value| !LAID_OUT.contains(&key.as_str()) && !value.is_null());
        fields.iter().map(|(key, value)| format!("{key} = {value}")).collect()
    }
}

impl fmt::Display for View<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Profile { name, summary, grants, rules, .. } = &self.profile;
        writeln!(out, "{name}: {summary}\nhash: {}", self.hash)?;
        if !self.tools().is_empty() {
            writeln!(out, "tools: {}", self.tools().join(", "))?;
        }
        writeln!(out, "\nFiles (Landlock)")?;
        for grant in grants {
            let rights: Vec<_> = grant.rights.iter().map(word).collect();
            writeln!(
                out,
                "  {}  # {}",
                if rights.is_empty() { "no right".into() } else { rights.join(", ") },
                grant.why
            )?;
            for path in &grant.paths {
                let one = Grant { paths: vec![path.clone()], ..grant.clone() };
                let places: Vec<_> = self.resolve(&one).map_err(|_| fmt::Error)?.iter().map(quote).collect();
                match &places[..] {
                    [same] if same == path => writeln!(out, "    {path}"),
                    [] => writeln!(out, "    {path} -> nothing here"),
                    _ => writeln!(out, "    {path} -> {}", places.join(", ")),
                }?;
            }
        }
        writeln!(out, "  any other path is refused\n\nSystem calls (seccomp)")?;
        for rule in rules {
            writeln!(out, "  {}\n      # {}: {}", describe(rule, &rule.calls.join(", ")), rule.group, rule.why)?;
        }
        writeln!(out, "  {}\n\nSettings", self.otherwise())?;
        self.settings().iter().try_for_each(|setting| writeln!(out, "  {setting}"))?;
        self.command
            .iter()
            .try_for_each(|command| write!(out, "\nIt also has all that its commands have.\n\n{command}"))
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
    format!("{verb} {calls}{}{}", if when.is_empty() { "" } else { " if " }, when.join(" and "))
}
