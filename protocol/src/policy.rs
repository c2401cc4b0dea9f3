//! The effective policy: what the broker made of the configuration. It holds no secret, since
//! every template gets a copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};
use serde::Serialize;

use crate::Capability;
use crate::external::External;

#[derive(Clone, Debug, Default, Encode, Decode, Serialize)]
pub struct Policy {
    /// Relative paths start at the first.
    pub roots: Vec<Root>,
    pub capabilities: Vec<Capability>,
    /// The operator's `deny` list, as written.
    pub deny: Vec<PathBuf>,
    /// All denied paths, both as written and with their symlinks resolved. A root that lies inside
    /// one is an exception that the broker accepted.
    #[serde(skip)]
    pub denied: Vec<PathBuf>,
    /// Those of them that not even a profile's own list of system paths can grant.
    #[serde(skip)]
    pub private: Vec<PathBuf>,
    /// For an external server, the workspace's roots: it has no part of them that is not granted by name.
    #[serde(skip)]
    pub withheld: Vec<PathBuf>,
    /// Single paths that are protected, such as the running binary.
    #[serde(skip)]
    pub anchored: Vec<PathBuf>,
    pub protect: Vec<String>,
    pub unprotect: Vec<String>,
    /// The same two lists of workspace tables whose folder is not the first root.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub project_protect: Vec<ProjectGlob>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub project_unprotect: Vec<ProjectGlob>,
    pub exec: Exec,
    pub network: Network,
    pub mcp: BTreeMap<String, External>,
    #[serde(skip)]
    pub git: Git,
    #[serde(skip)]
    pub places: Places,
}

/// A glob that starts at `folder`, whatever the roots are.
#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize)]
pub struct ProjectGlob {
    pub folder: PathBuf,
    pub glob: String,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode, Serialize)]
pub struct Root {
    /// Without symlinks.
    pub path: PathBuf,
    /// As the operator wrote it, made absolute.
    pub spelled: PathBuf,
}

#[derive(Clone, Debug, Default, Encode, Decode, Serialize)]
pub struct Exec {
    pub allow: Vec<String>,
    pub read: Vec<PathBuf>,
    /// The names of the variables that are passed on.
    pub env: Vec<String>,
    pub kill_any: bool,
    /// The operator's values of the harmless variables that the command profile names.
    #[serde(skip)]
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode, Serialize)]
pub struct Network {
    /// The hosts that commands may reach, as the operator wrote them.
    pub allow: Vec<String>,
    /// The services on this machine that commands may reach.
    pub local_ports: Vec<u16>,
    /// The external server whose grants these are.
    #[serde(skip)]
    pub server: Option<String>,
}

/// What matters of the user's own git configuration.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Git {
    pub name: Option<String>,
    pub email: Option<String>,
    pub default_branch: Option<String>,
    pub hooks_path: Option<PathBuf>,
}

/// The folders that profiles name by placeholder.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Places {
    pub home: PathBuf,
    pub trash: PathBuf,
    /// Where a new file has its name on the way into place: one for each workspace.
    pub staging: PathBuf,
    /// The file that lists the `.git` folders which commands have pointed at.
    pub git_pins: PathBuf,
    /// `TMPDIR` of commands: one for each server.
    pub scratch: PathBuf,
    /// `HOME` of commands: one for each workspace.
    pub private_home: PathBuf,
    /// What one server's supervisors tell each other. No command can reach it.
    pub supervisors: PathBuf,
}

impl Policy {
    pub fn enables(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }

    pub fn runs_commands(&self) -> bool {
        self.capabilities.iter().any(|capability| capability.runs_commands())
    }

    /// Whether a denied path lies inside a root, so that Landlock cannot grant the root whole.
    pub fn has_split_root(&self) -> bool {
        self.denied.iter().any(|denied| self.in_a_root(denied))
    }

    pub fn workspace(&self) -> Option<&Path> {
        self.roots.first().map(|root| root.path.as_path())
    }

    /// Whether this takes away anything that `old` allowed.
    pub fn narrows(&self, old: &Policy) -> bool {
        fn lost<T: PartialEq>(before: &[T], after: &[T]) -> bool {
            before.iter().any(|item| !after.contains(item))
        }
        lost(&old.roots, &self.roots)
            || lost(&old.capabilities, &self.capabilities)
            || lost(&self.denied, &old.denied)
            || lost(&self.protect, &old.protect)
            || lost(&old.unprotect, &self.unprotect)
            || lost(&self.project_protect, &old.project_protect)
            || lost(&old.project_unprotect, &self.project_unprotect)
            || lost(&old.exec.allow, &self.exec.allow)
            || lost(&old.exec.read, &self.exec.read)
            || lost(&old.exec.env, &self.exec.env)
            || lost(&old.network.allow, &self.network.allow)
            || lost(&old.network.local_ports, &self.network.local_ports)
            || old.mcp.iter().any(|(name, old)| self.mcp.get(name).is_none_or(|new| !new.keeps_all_of(old)))
            || (old.exec.kill_any && !self.exec.kill_any)
    }

    /// Whether `path` is in a root, and not in a denied part of it.
    pub fn is_reachable(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| self.is_reachable_in(&root.path, path))
    }

    /// Whether `path` is in `tree`, and not in a denied part of it.
    pub fn is_reachable_in(&self, tree: &Path, path: &Path) -> bool {
        path.starts_with(tree) && !self.denied.iter().any(|denied| denied.starts_with(tree) && path.starts_with(denied))
    }

    pub fn in_a_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(&root.path))
    }
}

/// `path` with a leading `~` or `~/` replaced by `home`.
pub fn expand_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest))
}
