//! The `[mcp.NAME]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_protocol::external::External;
use bulkhead_protocol::policy::{Policy, Root, expand_home};
use serde::Deserialize;

use super::denied;
use super::file::{Host, NetworkTable, PlainPath};
use super::roots::real;
use crate::Dirs;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerTable {
    pub command: Words,
    #[serde(default)]
    description: String,
    #[serde(default)]
    pub read: Vec<PlainPath>,
    #[serde(default)]
    pub write: Vec<PlainPath>,
    pub hosts: Option<Vec<Host>>,
    pub local_ports: Option<Vec<NonZeroU16>>,
    #[serde(default)]
    pub env: Variables,
}

/// It becomes part of folder names.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let is_plain = text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c));
        ensure!(is_plain && (1..=40).contains(&text.len()), "a server's name is up to 40 letters, digits, `-` and `_`");
        Ok(Name(text))
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Words(pub Vec<String>);

impl TryFrom<Vec<String>> for Words {
    type Error = anyhow::Error;

    fn try_from(words: Vec<String>) -> Result<Self> {
        let is_fit = words.first().is_some_and(|first| !first.is_empty()) && !words.concat().contains('\0');
        ensure!(is_fit, "`command` is a list of the program and its arguments");
        Ok(Words(words))
    }
}

/// Each with its value, or with none if it is passed on from the server's own environment.
#[derive(Default, Deserialize)]
#[serde(try_from = "WrittenVariables")]
pub struct Variables(pub BTreeMap<String, Option<String>>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "`env` is a list of \"NAME\" and \"NAME=value\", or a table of strings")]
enum WrittenVariables {
    List(Vec<String>),
    Table(BTreeMap<String, String>),
}

impl TryFrom<WrittenVariables> for Variables {
    type Error = anyhow::Error;

    fn try_from(written: WrittenVariables) -> Result<Self> {
        let split = |item: &String| match item.split_once('=') {
            Some((name, value)) => (name.into(), Some(value.into())),
            None => (item.clone(), None),
        };
        let all: BTreeMap<String, Option<String>> = match written {
            WrittenVariables::List(items) => items.iter().map(split).collect(),
            WrittenVariables::Table(table) => table.into_iter().map(|(name, value)| (name, Some(value))).collect(),
        };
        for (name, value) in &all {
            let has_nul = value.as_ref().is_some_and(|value| value.contains('\0'));
            ensure!(!name.is_empty() && !name.contains(['=', '\0']) && !has_nul, "{name:?} cannot be a variable");
        }
        Ok(Variables(all))
    }
}

/// What may be secret of a server, and so stays out of the policy.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// A relative path starts at the first root.
pub fn whole(path: &Path, workspace: Option<&Path>, home: &Path) -> Result<PathBuf> {
    let path = workspace.unwrap_or("".as_ref()).join(expand_home(path, home));
    ensure!(path.is_absolute(), "{path:?} starts at the first root, and there is none");
    Ok(path)
}

/// Puts the servers into `policy`, which is complete otherwise.
pub fn add(
    tables: BTreeMap<Name, ServerTable>,
    policy: &mut Policy,
    config: &Path,
    dirs: &Dirs,
) -> BTreeMap<String, Launch> {
    let written = tables.values().flat_map(|table| &table.write);
    let writable = written.filter_map(|path| Some(real(&whole(&path.0, policy.workspace(), &dirs.home).ok()?)));
    let writable: Vec<_> = writable.chain(policy.roots.iter().map(|root| root.path.clone())).collect();
    let (mut launches, search_path) = (BTreeMap::new(), search_path(policy));
    for (Name(name), table) in tables {
        let place = |path: &Path| settled(&whole(path, policy.workspace(), &dirs.home)?, &writable, MOST_LINKS);
        let grants = || {
            let all = |paths: &[PlainPath]| paths.iter().map(|path| place(&path.0)).collect::<Result<Vec<_>>>();
            let (read, write) = (all(&table.read)?, all(&table.write)?);
            let roots: Vec<_> = write.iter().map(|path| Root { path: path.clone(), spelled: path.clone() }).collect();
            denied::list(&policy.deny, &roots, config, dirs)?;
            for path in read.iter().chain(&write) {
                ensure!(!policy.private.iter().any(|denied| path.starts_with(denied)), "{path:?} is denied");
            }
            Ok((read, write))
        };
        let ((read, write), fault) =
            grants().map_or_else(|error| (Default::default(), Some(format!("{error:#}"))), |grants| (grants, None));
        let Words(mut argv) = table.command;
        let program = argv[0].clone();
        if let Some(Ok(path)) = program.contains('/').then(|| whole(program.as_ref(), policy.workspace(), &dirs.home)) {
            argv[0] = path.to_string_lossy().into();
        }
        let file = env::split_paths(&search_path)
            .map(|folder| folder.join(&argv[0]))
            .find(|file| file.is_absolute() && file.is_file());
        let external = External {
            file: file.and_then(|file| place(&file).ok()),
            search_path: search_path.clone(),
            network: NetworkTable { allow: table.hosts, local_ports: table.local_ports }
                .into_policy(Some(name.clone())),
            env: table.env.0.keys().cloned().collect(),
            description: table.description,
            program,
            read,
            write,
            fault,
        };
        let value =
            |(name, value): (String, Option<String>)| Some((name.clone(), value.or_else(|| env::var(name).ok())?));
        launches.insert(name.clone(), Launch { argv, env: table.env.0.into_iter().filter_map(value).collect() });
        policy.mcp.insert(name, external);
    }
    launches
}

/// The operator's `PATH`, without the folders through which an agent could choose a server's interpreter.
fn search_path(policy: &Policy) -> String {
    let roots: Vec<_> = policy.roots.iter().map(|root| root.path.clone()).collect();
    let is_safe = |folder: &&str| {
        folder.starts_with('/') && settled(folder.as_ref(), &roots, MOST_LINKS).is_ok_and(|at| !policy.in_a_root(&at))
    };
    let folders = policy.exec.variables.get("PATH").into_iter().flat_map(|path| path.split(':'));
    folders.filter(is_safe).collect::<Vec<_>>().join(":")
}

/// Whether neither an agent nor a server can change what `path` leads to.
pub fn is_out_of_reach(path: &Path, policy: &Policy) -> bool {
    let (roots, servers) = (policy.roots.iter().map(|root| &root.path), policy.mcp.values());
    let writable: Vec<_> = roots.chain(servers.flat_map(|server| &server.write)).cloned().collect();
    path.is_absolute()
        && settled(path, &writable, MOST_LINKS)
            .is_ok_and(|at| !writable.iter().any(|tree| policy.is_reachable_in(tree, &at)))
}

const MOST_LINKS: usize = 8;

/// `path` without symlinks. One that an agent or a server could have made would let it choose the grant.
fn settled(path: &Path, writable: &[PathBuf], links_left: usize) -> Result<PathBuf> {
    let mut at = PathBuf::new();
    for part in path.components() {
        let next = at.join(part);
        match fs::read_link(&next) {
            _ if part == Component::ParentDir => drop(at.pop()),
            Ok(_) if writable.iter().any(|tree| at.starts_with(tree)) => {
                bail!("{next:?} is a symlink where an agent can write, so it is not followed; grant its target")
            }
            Ok(target) => {
                at = settled(&at.join(target), writable, links_left.checked_sub(1).context("too many symlinks")?)?
            }
            Err(_) => at = next,
        }
    }
    Ok(at)
}
