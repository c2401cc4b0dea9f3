//! The lists that the Control Center edits, as the file has them before any flag.

use std::path::Path;

use anyhow::Result;
use bulkhead_protocol::Capability;
use serde::Serialize;

use super::ceiling;
use super::file::{self, Layer};

#[derive(Serialize)]
pub struct Grants {
    pub capabilities: Vec<Capability>,
    pub programs: Vec<String>,
}

impl Grants {
    /// What a file with this text gives `workspace`, or else a workspace that has no table in it.
    pub fn of(text: &str, workspace: Option<&Path>, home: &Path) -> Result<Grants> {
        Ok(Grants::in_layer(file::parse(text)?.for_workspace(workspace, home)))
    }

    pub fn everything(capabilities: Vec<Capability>) -> Grants {
        Grants { capabilities, programs: vec!["*".into()] }
    }

    pub fn under_ceiling(self, home: &Path) -> Result<Grants> {
        let mut layer = Layer::default();
        layer.disable.extend(Some(Capability::Read).filter(|read| !self.capabilities.contains(read)));
        layer.enable = Some(self.capabilities);
        layer.exec.allow = Some(self.programs);
        ceiling::read()?.inspect(|ceiling| ceiling::lower(&mut layer, ceiling, home));
        Ok(Grants::in_layer(layer))
    }

    fn in_layer(layer: Layer) -> Grants {
        Grants { capabilities: layer.capabilities(), programs: layer.exec.allow.unwrap_or_default() }
    }
}
