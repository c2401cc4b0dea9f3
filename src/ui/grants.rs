//! Shows and changes what the configuration file grants: to every workspace, or to one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bulkhead_broker::audit::{Audit, Level};
use bulkhead_broker::config::{CEILING, Grants};
use bulkhead_broker::{control, make_private};
use bulkhead_protocol::hosts::Rule;
use bulkhead_protocol::policy::expand_home;
use bulkhead_protocol::text::is_disruptive;
use bulkhead_protocol::{Capability, TOOLS};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Center, api};
use crate::config_edit::ConfigEdit;

/// The part of the file that is being looked at.
struct Scope<'a> {
    file: ConfigEdit,
    workspace: Option<PathBuf>,
    /// The name of the workspace's table.
    table: Option<String>,
    home: &'a Path,
}

impl<'a> Scope<'a> {
    fn open(center: &'a Center, workspace: Option<PathBuf>) -> Result<Scope<'a>> {
        let (file, home) = (center.config.clone().unwrap_or_else(|| center.dirs.config_file()), &center.dirs.home);
        let file = ConfigEdit::open(&file)?;
        file.check()?;
        let find = |folder: PathBuf| folder.canonicalize().with_context(|| format!("cannot find {folder:?}"));
        let workspace = workspace.map(find).transpose()?;
        let table = workspace.as_ref().map(|root| file.workspace(root, home)).transpose()?;
        Ok(Scope { file, workspace, table, home })
    }

    fn grants(&self) -> Result<Grants> {
        Grants::of(&self.file.text(), self.workspace.as_deref(), self.home)
    }

    /// Puts `item` in a list or takes it out. If this scope has no such list yet, it starts as `inherited`.
    fn edit(&mut self, key: &[&str], inherited: Vec<String>, item: &str, present: bool) -> Result<()> {
        let table = self.table.iter().flat_map(|name| ["workspace", name]);
        let key: Vec<_> = table.chain(key.iter().copied()).collect();
        let mut items = self.file.list(&key).unwrap_or(inherited);
        if items.iter().any(|old| old == item) == present {
            return Ok(());
        }
        items.retain(|old| old != item);
        items.extend(present.then(|| item.to_owned()));
        self.file.set_list(&key, &items)
    }
}

pub fn show(center: &Center, workspace: Option<PathBuf>) -> Result<Value> {
    let scope = Scope::open(center, workspace)?;
    let mut all: Vec<_> = TOOLS.iter().filter_map(|tool| tool.capability).collect();
    all.sort();
    all.dedup();
    let describe = |capability: &Capability| {
        let tools: Vec<_> = TOOLS.iter().filter(|tool| tool.capability == Some(*capability)).collect();
        json!({ "name": capability, "tools": tools.iter().map(|tool| tool.name).collect::<Vec<_>>() })
    };
    let tables = scope.file.get(&["workspace"]).and_then(|tables| tables.as_table_like());
    let named = tables.iter().flat_map(|tables| tables.iter()).map(|(name, _)| expand_home(name.as_ref(), scope.home));
    let here = api::policy(center, None).ok().and_then(|policy| policy.workspace().map(Path::to_owned));
    let workspaces = named.filter_map(|folder| folder.canonicalize().ok()).chain(here);
    Ok(json!({
        "file": scope.file.file.path.to_string_lossy(),
        "ceiling": Path::new(CEILING).exists().then_some(CEILING),
        "workspaces": workspaces.filter_map(|folder| folder.to_str().map(String::from)).collect::<Vec<_>>(),
        "capabilities": all.iter().map(describe).collect::<Vec<_>>(),
        "stored": scope.grants()?,
        "effective": scope.grants()?.under_ceiling(scope.home)?,
        "most": Grants::everything(all).under_ceiling(scope.home)?,
    }))
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum List {
    Capabilities,
    Programs,
    Hosts,
}

impl List {
    fn of(self, grants: &Grants) -> Vec<String> {
        match self {
            List::Capabilities => grants.capabilities.iter().map(ToString::to_string).collect(),
            List::Programs => grants.programs.clone(),
            List::Hosts => grants.hosts.clone(),
        }
    }
}

/// One item at a time, applied to the file as it is now, so that no other edit is undone.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    #[serde(rename(serialize = "root"))]
    workspace: Option<PathBuf>,
    list: List,
    item: String,
    allow: bool,
    #[serde(default, skip_serializing)]
    confirmed: bool,
}

impl Change {
    pub fn make(self, center: &Center) -> Result<Value> {
        let Change { list, ref item, allow, .. } = self;
        ensure!(self.confirmed || !allow, "this widens what the agent may do, and was not confirmed");
        let is_one_word = item.starts_with('/') || !item.contains([' ', ',']);
        ensure!(
            !allow || (!item.is_empty() && is_one_word && !item.contains(is_disruptive)),
            "give one name, with no spaces or commas"
        );
        let mut scope = Scope::open(center, self.workspace.clone())?;
        let mut before = list.of(&scope.grants()?);
        let is_done = |scope: &Scope| anyhow::Ok(list.of(&scope.grants()?).contains(item) == allow);
        match list {
            List::Programs => scope.edit(&["exec", "allow"], before, item, allow)?,
            List::Hosts => {
                item.parse::<Rule>().map_err(|why| anyhow!(why))?;
                scope.edit(&["network", "allow"], before, item, allow)?
            }
            List::Capabilities => {
                item.parse::<Capability>()?;
                // `read` needs no entry in `enable`, and goes off only by one in `disable`.
                before.retain(|name| name != "read");
                if allow {
                    scope.edit(&["disable"], Vec::new(), item, false)?;
                }
                if !is_done(&scope)? {
                    scope.edit(&["enable"], before, item, allow)?;
                }
                if !allow && !is_done(&scope)? {
                    scope.edit(&["disable"], Vec::new(), item, true)?;
                }
            }
        }
        ensure!(is_done(&scope)?, "another table of the file overrides this one; edit the file itself");
        // The ceiling narrows `*` to its own list.
        let is_in_force = item == "*" || list.of(&scope.grants()?.under_ceiling(scope.home)?).contains(item);
        ensure!(is_in_force || !allow, "the system's ceiling, {CEILING}, does not allow {item}");
        scope.file.save()?;

        make_private(&center.dirs.state)?;
        Audit::new(center.dirs.audit_log(), None, Default::default()).note(Level::Info, "configuration changed", &self);
        if !control::servers(&center.dirs).is_empty() {
            api::bulkhead(&["reload", "--all"]).map_err(|error| anyhow!("It is saved, but not in force.\n{error}"))?;
        }
        Ok(Value::Null)
    }
}
