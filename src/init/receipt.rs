//! What `init` changed for one project, so that `--undo` takes back that and nothing of the user's.
//! It is kept in the state folder, which no agent can reach.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bulkhead_broker::{make_private, workspace_key};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Project;
use crate::user_file::UserFile;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    #[serde(skip)]
    path: PathBuf,
    /// What the folders that share a registration have in common.
    repository: PathBuf,
    /// Files and folders that did not exist.
    pub made: BTreeSet<PathBuf>,
    pub lists: Vec<Addition>,
    pub settings: Option<Settings>,
    /// These two serve every folder and worktree of the repository.
    pub registration: Option<Registration>,
    pub exclude_file: Option<PathBuf>,
}

/// Items added to a list in the configuration file.
#[derive(Serialize, Deserialize)]
pub struct Addition {
    pub file: PathBuf,
    pub key: Vec<String>,
    pub items: Vec<String>,
    /// If the key was new: the items that it took over from the tables above it.
    pub inherited: Option<Vec<String>>,
}

/// Rules added to Claude Code's settings.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub original: String,
    /// Each with the name of its list.
    pub rules: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub replaced: Option<Value>,
}

impl Receipt {
    pub fn load(project: &Project) -> Result<Receipt> {
        let path = project.dirs.state.join("init").join(workspace_key(&project.root) + ".json");
        let repository = project.git.as_ref().map_or(&project.root, |git| &git.common).clone();
        Ok(Receipt { repository, ..Receipt::read(&path)? })
    }

    fn read(path: &Path) -> Result<Receipt> {
        let text = UserFile::read(path)?.text;
        let stored = if text.is_empty() { Ok(Receipt::default()) } else { serde_json::from_str(&text) };
        Ok(Receipt { path: path.into(), ..stored.with_context(|| format!("{path:?} is damaged; remove it"))? })
    }

    pub fn save(&self) -> Result<()> {
        self.path.ancestors().skip(1).take(2).try_for_each(make_private)?;
        UserFile::read(&self.path)?.replace(&serde_json::to_string_pretty(self)?)
    }

    /// Another folder of the repository that is set up for Claude Code, and so needs what they share.
    pub fn heir(&self) -> Option<Receipt> {
        let paths = fs::read_dir(self.path.parent()?).ok()?.flatten().map(|entry| entry.path());
        let mut others = paths.filter(|path| *path != self.path).filter_map(|path| Receipt::read(&path).ok());
        others.find(|other| other.repository == self.repository && other.settings.is_some())
    }

    pub fn close(self) -> Result<()> {
        if let Some(mut heir) = self.heir() {
            heir.registration = self.registration.or(heir.registration);
            heir.exclude_file = self.exclude_file.or(heir.exclude_file);
            heir.made.extend(self.made);
            heir.save()?;
        }
        if self.path.exists() {
            fs::remove_file(&self.path)?;
        }
        Ok(())
    }
}
