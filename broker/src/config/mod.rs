//! Makes the effective policy from the file, the command line and the system's ceiling.
//! Nothing in a workspace is ever read as configuration.

mod ceiling;
mod denied;
mod file;
mod git;
mod grants;
mod roots;
mod servers;

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_protocol::Capability;
use bulkhead_protocol::limits::MESSAGE_BYTES;
use bulkhead_protocol::policy::{Exec, Places, Policy, ProjectGlob, expand_home};
use bulkhead_protocol::wire;
use bulkhead_sandbox::Profile;

use crate::dirs::{Dirs, make_private, workspace_key};
pub use crate::pool::open_roots;
pub use ceiling::CEILING;
pub use denied::needs_naming;
use file::{ExecTable, Host, Layer, NetworkTable};
pub use grants::Grants;
pub use roots::foreign_root;
use roots::real;
pub use servers::{Launch, is_out_of_reach};

/// What the flags and the `BULKHEAD_*` variables say.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub roots: Vec<PathBuf>,
    pub enable: Option<Vec<Capability>>,
    pub allow_exec: Option<Vec<String>>,
    pub allow_host: Option<Vec<String>>,
    pub config: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub struct AuditSettings {
    /// Log whole command lines instead of their digests.
    pub arguments: bool,
    pub keep_days: u64,
    pub keep_mb: u64,
}

impl Default for AuditSettings {
    fn default() -> Self {
        AuditSettings { arguments: false, keep_days: 90, keep_mb: 1024 }
    }
}

pub struct Config {
    pub policy: Policy,
    pub audit: AuditSettings,
    pub launches: BTreeMap<String, Launch>,
}

/// It only reads. `server` names the scratch folder.
pub fn load(options: &Options, dirs: &Dirs, server: &str) -> Result<Config> {
    let path = options.config.as_ref().map_or_else(|| dirs.config_file(), |path| expand_home(path, &dirs.home));
    let path = std::path::absolute(path)?;
    let stored = file::read(&path)?;
    ensure!(stored.is_some() || options.config.is_none(), "the configuration file {path:?} does not exist");
    let is_stored = stored.is_some();

    let mut roots = roots::first(&options.roots, dirs)?;
    let stored = stored.unwrap_or_default();
    let denied_by_projects = stored.denied_by_projects(&dirs.home);
    let projects = roots.first().map(|root| stored.globs_of_projects(&root.path, &dirs.home)).unwrap_or_default();
    let mut layer = stored.for_workspace(roots.first().map(|root| root.path.as_path()), &dirs.home);
    let exec = ExecTable { allow: options.allow_exec.clone(), ..Default::default() };
    let hosts = options.allow_host.clone().map(|hosts| hosts.into_iter().map(Host::try_from).collect());
    let network = NetworkTable { allow: hosts.transpose().context("--allow-host")?, local_ports: None };
    layer.cover_with(Layer { enable: options.enable.clone(), exec, network, ..Default::default() });
    roots::add(&mut roots, layer.roots.iter().map(|root| expand_home(&root.0, &dirs.home)))?;
    let ceiling = ceiling::read()?;
    if let Some(ceiling) = &ceiling {
        ceiling::lower(&mut layer, ceiling, &dirs.home);
        ceiling::lower_servers(&mut layer, ceiling, &roots, &dirs.home);
    }

    let capabilities = layer.capabilities();
    let mut deny: Vec<_> = layer.deny.into_iter().map(|path| path.0).collect();
    // A project's secrets stay denied when it is served from above, from below or as a second root.
    let touches = |path: &Path| roots.iter().any(|root| path.starts_with(&root.path) || root.path.starts_with(path));
    for (project, path) in denied_by_projects {
        if touches(&path) && roots.first().is_some_and(|root| root.path != project) {
            deny.push(path);
        }
    }
    let (mut project_protect, mut project_unprotect) = (Vec::new(), Vec::new());
    for (folder, mut table) in projects.into_iter().filter(|(folder, _)| touches(folder)) {
        let from_folder = |glob: file::Glob| ProjectGlob { folder: folder.clone(), glob: glob.0 };
        project_protect.extend(table.protect.drain(..).map(from_folder));
        ceiling.iter().for_each(|ceiling| ceiling::lower(&mut table, ceiling, &dirs.home));
        project_unprotect.extend(table.unprotect.into_iter().flatten().map(from_folder));
    }
    let denied = denied::list(&deny, &roots, &path, dirs)?;
    let (git, git_files) = git::read(&dirs.home);
    let private = real(&dirs.cache);
    let workspace = roots.first().map_or(Path::new(""), |root| &root.path);
    let globs = |globs: Vec<file::Glob>| globs.into_iter().map(|glob| glob.0).collect();
    let runs_commands = capabilities.iter().any(|capability| capability.runs_commands()) || !layer.mcp.is_empty();
    let mut policy = Policy {
        capabilities,
        deny,
        denied: denied.all,
        private: denied.private,
        anchored: Vec::new(),
        withheld: Vec::new(),
        mcp: BTreeMap::new(),
        protect: globs(layer.protect),
        unprotect: globs(layer.unprotect.unwrap_or_default()),
        project_protect,
        project_unprotect,
        exec: Exec {
            allow: layer.exec.allow.unwrap_or_default(),
            read: layer.exec.read.iter().flatten().map(|path| real(&expand_home(&path.0, &dirs.home))).collect(),
            env: layer.exec.env.unwrap_or_default(),
            kill_any: layer.exec.kill_any.unwrap_or(false),
            variables: if runs_commands { harmless_variables()? } else { BTreeMap::new() },
        },
        network: layer.network.into_policy(None),
        git,
        places: Places {
            home: dirs.home.clone(),
            trash: real(&dirs.trash),
            staging: private.join("staging").join(workspace_key(workspace)),
            git_pins: dirs.state.join("git-pins"),
            scratch: private.join("tmp").join(server),
            supervisors: private.join("tmp").join(server).with_extension("supervisors"),
            private_home: private.join("home").join(workspace_key(workspace)),
        },
        roots,
    };
    let launches = servers::add(layer.mcp, &mut policy, &path, dirs);
    let writable =
        policy.roots.iter().map(|root| &root.path).chain(policy.mcp.values().flat_map(|server| &server.write));
    policy.anchored = denied::anchored(git_files, &writable.collect::<Vec<_>>(), &dirs.home);
    let in_a_root = roots::spellings(&path).iter().any(|path| policy.in_a_root(path));
    ensure!(
        !(is_stored && in_a_root),
        "the configuration file {path:?} is inside a root, where an agent could change it; keep it elsewhere"
    );
    let size = wire::encoded_len(&policy).context("a root or a configured path is not valid UTF-8")?;
    ensure!(size < MESSAGE_BYTES * 3 / 4, "the policy is too large; shorten `deny` or `protect`");
    let defaults = AuditSettings::default();
    let audit = AuditSettings {
        arguments: layer.audit.arguments.unwrap_or(defaults.arguments),
        keep_days: layer.audit.keep_days.unwrap_or(defaults.keep_days),
        keep_mb: layer.audit.keep_mb.unwrap_or(defaults.keep_mb),
    };
    Ok(Config { policy, audit, launches })
}

/// Whether `text` would do as a configuration file.
pub fn check(text: &str) -> Result<()> {
    file::parse(text).map(drop)
}

/// The operator's values of the variables that the profile of commands names.
fn harmless_variables() -> Result<BTreeMap<String, String>> {
    let wanted = Profile::load("command")?.environment;
    let all =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Ok(all.filter(|(name, _)| wanted.keeps(name) || wanted.homes.contains_key(name)).collect())
}

/// Makes the files of Bulkhead's own that workers are granted.
pub fn make_places(dirs: &Dirs, policy: &Policy) -> Result<()> {
    make_private(&dirs.state)?;
    let pins = &policy.places.git_pins;
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(pins)
        .with_context(|| format!("cannot open {pins:?}"))?;
    Ok(())
}
