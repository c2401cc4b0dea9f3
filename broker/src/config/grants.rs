//! The lists that the Control Center edits, as the file has them before any flag.

use std::path::Path;

use anyhow::Result;
use bulkhead_protocol::Capability;
use serde::Serialize;

use super::ceiling;
use super::file::{self, Host, Layer};

#[derive(Serialize)]
pub struct Grants {
    pub capabilities: Vec<Capability>,
    pub programs: Vec<String>,
    pub hosts: Vec<String>,
}

impl Grants {
    /// What a file with this text gives `workspace`, or else a workspace that has no table in it.
    pub fn of(text: &str, workspace: Option<&Path>, home: &Path) -> Result<Grants> {
        Ok(Grants::in_layer(file::parse(text)?.for_workspace(workspace, home)))
    }

    pub fn everything(capabilities: Vec<Capability>) -> Grants {
        Grants { capabilities, programs: vec!["*".into()], hosts: vec!["*".into()] }
    }

    pub fn under_ceiling(self, home: &Path) -> Result<Grants> {
        let mut layer = Layer::default();
        layer.disable.extend(Some(Capability::Read).filter(|read| !self.capabilities.contains(read)));
        layer.enable = Some(self.capabilities);
        layer.exec.allow = Some(self.programs);
        let ceiling = ceiling::read()?;
        // No rule stands for every host, so that becomes the ceiling's own list, if it has one.
        layer.network.allow = match self.hosts == ["*"] {
            true => ceiling.as_ref().and_then(|ceiling| ceiling.network.allow.clone()),
            false => Some(self.hosts.iter().cloned().map(Host::try_from).collect::<Result<_>>()?),
        };
        ceiling.inspect(|ceiling| ceiling::lower(&mut layer, ceiling, home));
        let (is_unlimited, grants) = (layer.network.allow.is_none(), Grants::in_layer(layer));
        Ok(if is_unlimited { Grants { hosts: self.hosts, ..grants } } else { grants })
    }

    fn in_layer(layer: Layer) -> Grants {
        Grants {
            capabilities: layer.capabilities(),
            programs: layer.exec.allow.unwrap_or_default(),
            hosts: layer.network.into_policy(None).allow,
        }
    }
}
