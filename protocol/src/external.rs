//! External MCP servers. Each runs as a command under a policy of its own, made here.

use std::path::PathBuf;

use bincode::{Decode, Encode};
use serde::Serialize;

use crate::Capability;
use crate::command::Charter;
use crate::policy::{Exec, Git, Network, Places, Policy, ProjectGlob, Root};

/// What one server is granted. Its arguments and its variables' values may be secret, and are not here.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode, Serialize)]
pub struct External {
    pub description: String,
    /// As the operator wrote it.
    pub program: String,
    /// That program's own file, which it may read wherever it is.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Its `PATH`.
    #[serde(skip)]
    pub search_path: String,
    /// Without symlinks.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: Network,
    /// The names of its variables.
    pub env: Vec<String>,
    /// Why it cannot be started. That does not keep anything else from working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl External {
    pub(crate) fn keeps_all_of(&self, old: &External) -> bool {
        fn kept<T: PartialEq>(before: &[T], after: &[T]) -> bool {
            before.iter().all(|item| after.contains(item))
        }
        kept(&old.read, &self.read)
            && kept(&old.write, &self.write)
            && kept(&old.env, &self.env)
            && kept(&old.network.allow, &self.network.allow)
            && kept(&old.network.local_ports, &self.network.local_ports)
    }
}

/// Broker to a server's supervisor. It carries the link on which the calls come, and then the link
/// to the server's proxy, if it has one.
#[derive(Encode, Decode)]
pub struct Start {
    pub argv: Vec<String>,
    pub charter: Charter,
}

impl Policy {
    /// The policy of the external server `name`. Its roots are the folders that it may write, and of
    /// this policy it keeps only the restrictions. A name that is not configured is granted nothing.
    pub fn for_server(&self, name: &str) -> Policy {
        let External { file, search_path, read, write, network, .. } = self.mcp.get(name).cloned().unwrap_or_default();
        let relative = self.deny.iter().filter(|path| path.is_relative() && !path.starts_with("~"));
        let denied: Vec<PathBuf> =
            relative.flat_map(|path| write.iter().map(move |root| root.join(path).components().collect())).collect();
        let mut variables = self.exec.variables.clone();
        if let Some(path) = variables.get_mut("PATH") {
            *path = search_path;
        }
        let own = |folder: &PathBuf| {
            let mut path = folder.clone().into_os_string();
            path.push(format!("-{name}"));
            PathBuf::from(path)
        };
        let (scratch, private_home) = (own(&self.places.scratch), own(&self.places.private_home));
        // The globs were written for the workspace's roots, and not for the server's.
        let from_roots = |globs: &[String]| -> Vec<_> {
            let pairs = self.roots.iter().flat_map(|root| globs.iter().map(move |glob| (root, glob)));
            pairs.map(|(root, glob)| ProjectGlob { folder: root.path.clone(), glob: glob.clone() }).collect()
        };
        Policy {
            roots: write.into_iter().map(|path| Root { spelled: path.clone(), path }).collect(),
            capabilities: vec![Capability::Write, Capability::Delete],
            deny: self.deny.clone(),
            denied: [&self.denied[..], &denied].concat(),
            private: [&self.private[..], &denied].concat(),
            withheld: self.roots.iter().map(|root| root.path.clone()).collect(),
            anchored: self.anchored.clone(),
            protect: self.protect.clone(),
            unprotect: Vec::new(),
            project_protect: [from_roots(&self.protect), self.project_protect.clone()].concat(),
            project_unprotect: [from_roots(&self.unprotect), self.project_unprotect.clone()].concat(),
            exec: Exec { read: read.into_iter().chain(file).collect(), variables, ..Default::default() },
            network: Network { server: Some(name.into()), ..network },
            mcp: Default::default(),
            git: Git { hooks_path: self.git.hooks_path.clone(), ..Default::default() },
            places: Places {
                supervisors: scratch.with_extension("supervisors"),
                scratch,
                private_home,
                ..self.places.clone()
            },
        }
    }

    /// The name of the external server whose policy this is.
    pub fn server(&self) -> Option<&str> {
        self.network.server.as_deref()
    }
}
