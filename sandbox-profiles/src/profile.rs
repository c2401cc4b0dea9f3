//! A profile as its TOML file states it. The same value is enforced, shown and hashed.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_protocol::Capability;
use bulkhead_protocol::desktop::Socket;
use bulkhead_protocol::policy::Policy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::environment::{Environment, ROOTS, own_place};

type Embedded = &'static [(&'static str, &'static str)];
const PROFILES: Embedded = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));
const GROUPS: Embedded = include!(concat!(env!("OUT_DIR"), "/syscalls.rs"));

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip_deserializing)]
    pub name: String,
    pub summary: String,
    /// What it can do that no rule below shows.
    pub warning: Option<String>,
    /// How many confined workers are kept waiting for a call.
    #[serde(default)]
    pub spares: usize,
    /// The names of its system call groups.
    pub syscalls: Vec<String>,
    /// The rules of those groups.
    #[serde(skip_deserializing)]
    pub rules: Vec<Rule>,
    /// What any other system call gets. With no answer, it ends the process.
    pub otherwise: Option<Answer>,
    #[serde(default, rename(deserialize = "grant"))]
    pub grants: Vec<Grant>,
    #[serde(default)]
    pub limits: Limits,
    /// What it may do that Landlock refuses to every other profile.
    #[serde(default, rename(deserialize = "open"))]
    pub opens: Vec<Open>,
    /// The desktop's sockets to which the broker connects for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sockets: Vec<Socket>,
    #[serde(default)]
    pub environment: Environment,
    /// The profile of the commands that it supervises. They are confined inside its own sandbox, so
    /// it has all that they have.
    pub supervises: Option<String>,
    #[serde(skip_deserializing)]
    pub command: Option<Box<Profile>>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Open {
    pub what: Opening,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Opening {
    Tcp,
    /// TCP connections out, and UDP.
    Outbound,
    /// Signals to processes outside its own sandbox.
    Signals,
    /// It keeps CAP_KILL, if the server has it and `exec.kill_any` is set.
    CapKill,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Absolute, from `~`, or from a `$placeholder`. One that does not exist grants nothing.
    /// A last name may end in `*`.
    pub paths: Vec<String>,
    pub rights: Vec<Right>,
    /// Make these folders if they are missing.
    #[serde(default)]
    pub make: bool,
    /// It applies only if all of these are enabled.
    #[serde(default)]
    pub needs: Vec<Capability>,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Right {
    Read,
    List,
    Run,
    Write,
    /// Make files and folders.
    Create,
    Symlink,
    /// Make FIFOs and sockets.
    Special,
    Remove,
    /// Rename and link between folders.
    Move,
    DeviceIoctl,
    /// Connect to Unix sockets.
    Connect,
}

/// Core files are off under every profile.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub open_files: Option<u64>,
    pub file_size_mb: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(skip_deserializing)]
    pub group: String,
    pub calls: Vec<String>,
    /// All of these must hold.
    #[serde(default)]
    pub when: Vec<Condition>,
    /// With no answer, the call is allowed. An answer beats any rule that allows.
    pub answer: Option<Answer>,
    /// It applies only where a denied path lies inside a root.
    #[serde(default)]
    pub if_split: bool,
    pub why: String,
}

/// `arg & mask` is one of `is`, or `arg` differs from `is_not`. A value is `NAME|NAME` or a number.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub arg: u8,
    pub mask: Option<String>,
    #[serde(default)]
    pub is: Vec<String>,
    pub is_not: Option<String>,
    /// Compare all 64 bits, as for a pointer.
    #[serde(default)]
    pub wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Answer {
    Enosys,
    Eperm,
    /// The supervisor answers. It may let the call continue, since Landlock covers it.
    #[serde(rename = "ask")]
    Ask,
    /// The supervisor answers. Landlock does not cover the call, so with no supervisor it is refused.
    #[serde(rename = "ask-only")]
    AskOnly,
}

impl Profile {
    pub fn names() -> impl Iterator<Item = &'static str> {
        PROFILES.iter().map(|(name, _)| *name)
    }

    pub fn load(name: &str) -> Result<Profile> {
        let mut profile: Profile = parse(PROFILES, name)?;
        profile.name = name.into();
        for group in &profile.syscalls {
            profile.rules.extend(load_group(group)?);
        }
        profile.command = profile.supervises.as_deref().map(Profile::load).transpose()?.map(Box::new);
        Ok(profile)
    }

    /// Of a supervisor or its command, what passes the filter that they share, and so holds for both.
    pub fn shared_rules(&self) -> Vec<Rule> {
        let passing = self.rules.iter().filter(|rule| rule.passes() && !rule.if_split);
        passing.map(|rule| Rule { answer: None, ..rule.clone() }).collect()
    }

    pub fn names_roots(&self) -> bool {
        self.grants.iter().any(|grant| grant.paths.iter().any(|path| path == ROOTS))
    }

    /// The paths that one of its grants stands for here.
    pub fn resolve(&self, grant: &Grant, policy: &Policy) -> Result<Vec<PathBuf>> {
        let paths = grant.paths.iter().filter(|_| grant.applies(policy));
        Ok(paths.map(|path| self.environment.expand(path, policy)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Identifies what is enforced here: the rules, and the paths that they stand for.
    pub fn hash(&self, policy: &Policy) -> Result<String> {
        let mut paths = Vec::new();
        for owner in [self].into_iter().chain(self.command.as_deref()) {
            for grant in owner.grants.iter().filter(|grant| grant.applies(policy)) {
                // Bulkhead's own folders differ from server to server, and what is granted does not.
                for path in grant.paths.iter().filter(|path| own_place(path, &policy.places).is_none()) {
                    paths.push(owner.environment.expand(path, policy)?);
                }
            }
        }
        Ok(hex::encode(&Sha256::digest(serde_json::to_vec(&(self, paths))?)[..8]))
    }
}

impl Grant {
    pub fn applies(&self, policy: &Policy) -> bool {
        self.needs.iter().all(|capability| policy.enables(*capability))
    }
}

impl Rule {
    /// Whether the calls can go through, if only by way of the supervisor.
    pub fn passes(&self) -> bool {
        matches!(self.answer, None | Some(Answer::Ask | Answer::AskOnly))
    }
}

pub(crate) fn load_group(name: &str) -> Result<Vec<Rule>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Group {
        rule: Vec<Rule>,
    }
    let group: Group = parse(GROUPS, name)?;
    Ok(group.rule.into_iter().map(|rule| Rule { group: name.into(), ..rule }).collect())
}

fn parse<T: DeserializeOwned>(files: Embedded, name: &str) -> Result<T> {
    let (_, text) =
        files.iter().find(|(known, _)| *known == name).with_context(|| format!("there is no {name}.toml"))?;
    toml::from_str(text).with_context(|| format!("in {name}.toml"))
}
