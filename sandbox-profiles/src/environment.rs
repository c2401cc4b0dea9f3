//! The placeholders of profiles, and the environment that a profile gives its commands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use bulkhead_protocol::policy::{Places, Policy, expand_home};
use serde::{Deserialize, Serialize};

/// The placeholder for the roots. They are granted by descriptor, never by path.
pub(crate) const ROOTS: &str = "$roots";
/// The placeholder for what the operator lets commands, or an external server, read.
pub(crate) const EXEC_READ: &str = "$exec.read";

/// The folder of Bulkhead's own that `path` starts from. Only these are granted although they are
/// denied: any other grant spares the credential stores and the operator's `deny` list.
pub(crate) fn own_place<'a>(path: &str, places: &'a Places) -> Option<&'a Path> {
    Some(match path.split('/').next()? {
        "$trash" => &places.trash,
        "$staging" => &places.staging,
        "$git_pins" => &places.git_pins,
        "$scratch" => &places.scratch,
        "$private_home" => &places.private_home,
        "$supervisors" => &places.supervisors,
        _ => return None,
    })
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Environment {
    /// The operator's variables that are passed on. A name may end in `*`.
    pub keep: Vec<String>,
    /// Further placeholders: the operator's variable of that name, or else this default.
    pub homes: BTreeMap<String, String>,
    /// Variables with a fixed value.
    pub set: BTreeMap<String, String>,
    /// Variables that name a path. They are set if it exists.
    pub paths: BTreeMap<String, String>,
    /// The user's caches that show through in the private home, by where they show.
    pub shared: BTreeMap<PathBuf, String>,
}

impl Environment {
    pub fn keeps(&self, variable: &str) -> bool {
        self.keep
            .iter()
            .any(|kept| kept.strip_suffix('*').map_or(kept == variable, |start| variable.starts_with(start)))
    }

    /// The paths that a profile's `path` stands for.
    pub fn expand(&self, path: &str, policy: &Policy) -> Result<Vec<PathBuf>> {
        let places = &policy.places;
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let bases = match first {
            _ if let Some(own) = own_place(path, places) => vec![own.into()],
            ROOTS => policy.roots.iter().map(|root| root.path.clone()).collect(),
            EXEC_READ => policy.exec.read.clone(),
            "" | "~" => return Ok(vec![expand_home(Path::new(path), &places.home)]),
            _ => {
                let Some((variable, default)) = first.strip_prefix('$').and_then(|name| self.homes.get_key_value(name))
                else {
                    bail!("unknown placeholder in the profile path {path}");
                };
                // A variable that names the home folder, or more, would grant far too much.
                let set = policy.exec.variables.get(variable).map(PathBuf::from);
                match set.filter(|set| set.is_absolute() && !places.home.starts_with(set)) {
                    Some(set) => vec![set],
                    None => self.expand(default, policy)?,
                }
            }
        };
        Ok(bases.into_iter().map(|base| base.join(rest).components().collect()).collect())
    }
}
