//! The configuration file's format. Each value is checked as it is parsed, so that an error names
//! its line.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bulkhead_protocol::Capability;
use bulkhead_protocol::hosts::Rule;
use bulkhead_protocol::policy::{Network, expand_home};
use serde::Deserialize;

use super::roots::real;
use super::servers::{Name, ServerTable};

/// The whole file, or one `[workspace."PATH"]` table of it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layer {
    pub enable: Option<Vec<Capability>>,
    pub disable: Vec<Capability>,
    pub deny: Vec<PlainPath>,
    pub protect: Vec<Glob>,
    pub unprotect: Option<Vec<Glob>>,
    pub exec: ExecTable,
    pub network: NetworkTable,
    pub mcp: BTreeMap<Name, ServerTable>,
    pub audit: AuditTable,
    pub roots: Vec<FullPath>,
    pub workspace: BTreeMap<FullPath, Layer>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExecTable {
    pub allow: Option<Vec<String>>,
    pub read: Option<Vec<FullPath>>,
    pub env: Option<Vec<String>>,
    pub kill_any: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkTable {
    pub allow: Option<Vec<Host>>,
    pub local_ports: Option<Vec<NonZeroU16>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditTable {
    pub arguments: Option<bool>,
    pub keep_days: Option<u64>,
    pub keep_mb: Option<u64>,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Layer>> {
    let load = || {
        let bytes = match fs::read(path) {
            // A dangling symlink is a configuration that went missing, not the lack of one.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            bytes => bytes?,
        };
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!damaged, "it is not valid UTF-8; save it in that encoding");
        parse(&text).map(Some)
    };
    load().with_context(|| format!("in the configuration file {path:?}"))
}

pub fn parse(text: &str) -> Result<Layer> {
    let layer: Layer = toml::from_str(text).map_err(|error| explained(error, text))?;
    ensure!(layer.roots.is_empty(), "`roots` belongs in a [workspace.\"PATH\"] table");
    ensure!(layer.workspace.values().all(|table| table.workspace.is_empty()), "workspace tables do not nest");
    Ok(layer)
}

/// What is pasted from a web page can look right and still not be TOML.
fn explained(error: toml::de::Error, text: &str) -> anyhow::Error {
    let before = error.span().and_then(|span| text.get(..span.start));
    let line = before.and_then(|before| text.lines().nth(before.matches('\n').count())).unwrap_or_default();
    match line.chars().find(|c| matches!(c, '\u{a0}' | '\u{2000}'..='\u{201f}' | '\u{202f}')) {
        Some(c) => anyhow!("{error}the line holds U+{:04X}; type it again with plain spaces and quotes", c as u32),
        None => error.into(),
    }
}

impl Layer {
    /// Applies each workspace table whose folder holds `root`, the outermost first.
    pub fn for_workspace(mut self, root: Option<&Path>, home: &Path) -> Layer {
        let tables = std::mem::take(&mut self.workspace).into_iter();
        let mut tables: Vec<_> = tables.map(|(folder, table)| (real(&expand_home(&folder.0, home)), table)).collect();
        tables.retain(|(folder, _)| root.is_some_and(|root| root.starts_with(folder)));
        tables.sort_by(|a, b| a.0.cmp(&b.0));
        for (folder, mut table) in tables {
            // From a root below the folder its globs would lift other paths. `globs_of_projects` has them.
            table.unprotect.iter_mut().filter(|_| root != Some(&folder)).for_each(Vec::clear);
            self.cover_with(table);
        }
        self
    }

    /// The folder of each workspace table but that of `root`, with its `protect` and `unprotect` alone.
    pub fn globs_of_projects(&self, root: &Path, home: &Path) -> Vec<(PathBuf, Layer)> {
        let tables: Vec<_> =
            self.workspace.iter().map(|(folder, table)| (real(&expand_home(&folder.0, home)), table)).collect();
        let is_replaced = |outer: &PathBuf| {
            let is_between = |inner: &PathBuf| inner != outer && inner.starts_with(outer) && root.starts_with(inner);
            tables.iter().any(|(inner, table)| table.unprotect.is_some() && is_between(inner))
        };
        let globs = |(folder, table): &(PathBuf, &Layer)| {
            let unprotect = table.unprotect.clone().filter(|_| !is_replaced(folder));
            (folder.clone(), Layer { protect: table.protect.clone(), unprotect, ..Default::default() })
        };
        tables.iter().filter(|(folder, _)| folder != root).map(globs).collect()
    }

    /// Each workspace table's folder, with each path inside it that the table denies.
    pub fn denied_by_projects(&self, home: &Path) -> Vec<(PathBuf, PathBuf)> {
        let mut denied = Vec::new();
        for (folder, table) in &self.workspace {
            let folder = real(&expand_home(&folder.0, home));
            let paths = table.deny.iter().map(|path| folder.join(expand_home(&path.0, home)));
            denied.extend(paths.filter(|path| path.starts_with(&folder)).map(|path| (folder.clone(), path)));
        }
        denied
    }

    pub fn capabilities(&self) -> Vec<Capability> {
        let mut capabilities = [&[Capability::Read], self.enable.as_deref().unwrap_or_default()].concat();
        capabilities.retain(|capability| !self.disable.contains(capability));
        capabilities.sort();
        capabilities.dedup();
        capabilities
    }

    /// What `upper` sets replaces what was set, except that restrictions and roots add up.
    pub fn cover_with(&mut self, upper: Layer) {
        self.disable.retain(|capability| !upper.enable.iter().flatten().any(|enabled| enabled == capability));
        self.disable.extend(upper.disable);
        self.deny.extend(upper.deny);
        self.protect.extend(upper.protect);
        self.roots.extend(upper.roots);
        self.mcp.extend(upper.mcp);
        cover(&mut self.enable, upper.enable);
        cover(&mut self.unprotect, upper.unprotect);
        cover(&mut self.exec.allow, upper.exec.allow);
        cover(&mut self.exec.read, upper.exec.read);
        cover(&mut self.exec.env, upper.exec.env);
        cover(&mut self.exec.kill_any, upper.exec.kill_any);
        cover(&mut self.network.allow, upper.network.allow);
        cover(&mut self.network.local_ports, upper.network.local_ports);
        cover(&mut self.audit.arguments, upper.audit.arguments);
        cover(&mut self.audit.keep_days, upper.audit.keep_days);
        cover(&mut self.audit.keep_mb, upper.audit.keep_mb);
    }
}

pub fn cover<T>(lower: &mut Option<T>, upper: Option<T>) {
    *lower = upper.or(lower.take());
}

/// A path in which nothing is expanded but `~/`. A rule that silently matched nothing would be a leak.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PlainPath(pub PathBuf);

impl TryFrom<String> for PlainPath {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        ensure!(
            !text.is_empty() && text.trim() == text && !text.contains('\0'),
            "a path cannot be empty, or start or end with a space"
        );
        ensure!(!text.contains(['*', '?']), "this takes a path, not a glob; name the file or its folder");
        let names_a_user = text.starts_with('~') && !Path::new(&text).starts_with("~");
        ensure!(
            !text.starts_with('$') && !names_a_user,
            "only `~/` is expanded; write the path out, or start it with `./`"
        );
        Ok(PlainPath(Path::new(&text).components().collect()))
    }
}

/// Absolute, or from `~`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "PlainPath")]
pub struct FullPath(pub PathBuf);

impl TryFrom<PlainPath> for FullPath {
    type Error = anyhow::Error;

    fn try_from(PlainPath(path): PlainPath) -> Result<Self> {
        ensure!(path.is_absolute() || path.starts_with("~"), "this path must start with `/` or `~/`");
        Ok(FullPath(path))
    }
}

/// A rule of `network.allow`, and its text.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Host(pub Rule, pub String);

impl TryFrom<String> for Host {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        Ok(Host(text.parse().map_err(|why| anyhow!("{text:?} cannot be allowed: {why}"))?, text))
    }
}

impl NetworkTable {
    pub fn into_policy(self, server: Option<String>) -> Network {
        let allow = self.allow.into_iter().flatten().map(|host| host.1).collect();
        Network { allow, local_ports: self.local_ports.iter().flatten().map(|port| port.get()).collect(), server }
    }
}

/// A glob from each root, or from the folder of its workspace table.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(pub String);

impl TryFrom<String> for Glob {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let names: Vec<_> = text.split('/').collect();
        if matches!(names[0], "" | "~") || text.starts_with('!') || names.contains(&"..") || text.trim() != text {
            bail!("a glob starts at each root, as in \"deploy/**\" or \"./Makefile\", and holds no `..`");
        }
        // They are matched name by name, so a `{a/b,c}` must fail here.
        names.into_iter().try_for_each(|name| globset::Glob::new(name).map(drop))?;
        Ok(Glob(text))
    }
}
