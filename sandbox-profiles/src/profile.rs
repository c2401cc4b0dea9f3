//! A profile as its TOML file states it. The same value is enforced, shown and hashed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bulkhead_protocol::policy::{Policy, expand_home};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

type Embedded = &'static [(&'static str, &'static str)];
const PROFILES: Embedded = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));
const GROUPS: Embedded = include!(concat!(env!("OUT_DIR"), "/syscalls.rs"));

/// The placeholder for the roots. They are granted by descriptor, never by path.
pub(crate) const ROOTS: &str = "$roots";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip_deserializing)]
    pub name: String,
    pub summary: String,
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
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Absolute, from `~`, or from a `$placeholder`. One that does not exist grants nothing.
    pub paths: Vec<String>,
    pub rights: Vec<Right>,
    /// Make these folders if they are missing.
    #[serde(default)]
    pub make: bool,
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
    Enotty,
    /// The supervisor answers.
    #[serde(rename = "ask")]
    Ask,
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
        Ok(profile)
    }

    pub fn names_roots(&self) -> bool {
        self.grants.iter().any(|grant| grant.paths.iter().any(|path| path == ROOTS))
    }

    /// Identifies what is enforced here: the rules, and the paths that they stand for.
    pub fn hash(&self, policy: &Policy) -> Result<String> {
        let paths = self.grants.iter().map(|grant| grant.resolve(policy)).collect::<Result<Vec<_>>>()?;
        Ok(hex::encode(&Sha256::digest(serde_json::to_vec(&(self, paths))?)[..8]))
    }
}

impl Grant {
    pub fn resolve(&self, policy: &Policy) -> Result<Vec<PathBuf>> {
        Ok(self.paths.iter().map(|path| expand(path, policy)).collect::<Result<Vec<_>>>()?.concat())
    }
}

pub(crate) fn expand(path: &str, policy: &Policy) -> Result<Vec<PathBuf>> {
    let places = &policy.places;
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let bases = match first {
        ROOTS => policy.roots.iter().map(|root| root.path.clone()).collect(),
        "$trash" => vec![places.trash.clone()],
        "$staging" => vec![places.staging.clone()],
        "$git_pins" => vec![places.git_pins.clone()],
        "" | "~" => return Ok(vec![expand_home(Path::new(path), &places.home)]),
        _ => bail!("unknown placeholder in the profile path {path}"),
    };
    Ok(bases.into_iter().map(|base| base.join(rest).components().collect()).collect())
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
