//! Proposes the project's table in the user's configuration file, and withdraws it.

use std::collections::BTreeSet;

use anyhow::Result;
use bulkhead_broker::config::Grants;
use bulkhead_protocol::Capability::{self, Background, Delete, Exec, Write};

use super::receipt::Addition;
use super::{Plan, Project, hosts, programs};
use crate::config_edit::{ConfigEdit, spell};

pub const CAPABILITIES: [Capability; 4] = [Write, Delete, Exec, Background];

/// Each list of the project's table, and what it should hold.
fn wanted(project: &Project, disabled: &[String]) -> Result<Vec<(&'static [&'static str], Vec<String>)>> {
    let capabilities = CAPABILITIES.iter().map(ToString::to_string).filter(|name| !disabled.contains(name));
    let git_folder = project.linked_git_folder().map(|folder| spell(folder, &project.dirs.home)).transpose()?;
    Ok(vec![
        (&["enable"], capabilities.collect()),
        (&["roots"], git_folder.into_iter().collect()),
        (&["exec", "allow"], programs::needed(project)),
        (&["network", "allow"], hosts::needed(project)),
    ])
}

pub fn propose(project: &Project, plan: &mut Plan) -> Result<()> {
    let (root, home) = (&project.root, &project.dirs.home);
    let mut edit = ConfigEdit::open(&project.config_file())?;
    let table = edit.workspace(root, home)?;
    // A table's `enable` would override the `disable` of one above it.
    let disabled = edit.layers(root, home, &["disable"]).concat();
    let in_force = Grants::of(&edit.text(), Some(root), home)?.capabilities;
    for (names, mut items) in wanted(project, &disabled)? {
        let key = [&["workspace", &table], names].concat();
        // Roots add up. Any other list replaces the one above it, and so has to repeat that.
        let mut above = edit.layers(root, home, names).pop().filter(|_| names != ["roots"]).unwrap_or_default();
        above.retain(|item| names != ["enable"] || in_force.iter().any(|capability| capability.to_string() == *item));
        let own = edit.list(&key);
        let held = own.as_ref().unwrap_or(&above);
        items.retain(|item| !held.contains(item));
        if items.is_empty() || held.iter().any(|item| item == "*") {
            continue;
        }
        edit.set_list(&key, &[&held[..], &items].concat())?;
        let (file, key) = (edit.file.path.clone(), key.into_iter().map(String::from).collect());
        plan.receipt.lists.push(Addition { file, key, items, inherited: own.is_none().then_some(above) });
    }
    finish(edit, "Allow this project's work", plan)
}

pub fn withdraw(plan: &mut Plan) -> Result<()> {
    let files: BTreeSet<_> = plan.receipt.lists.iter().map(|addition| addition.file.clone()).collect();
    for file in files {
        let mut edit = ConfigEdit::open(&file)?;
        for addition in plan.receipt.lists.iter().rev().filter(|addition| addition.file == file) {
            let key: Vec<_> = addition.key.iter().map(String::as_str).collect();
            let Some(mut left) = edit.list(&key) else { continue };
            left.retain(|item| !addition.items.contains(item));
            if addition.inherited.as_ref() == Some(&left) { edit.remove(&key) } else { edit.set_list(&key, &left) }?;
        }
        finish(edit, "Remove this project's policy", plan)?;
    }
    Ok(())
}

fn finish(edit: ConfigEdit, purpose: &str, plan: &mut Plan) -> Result<()> {
    edit.check()?;
    let text = edit.text();
    // toml_edit ends the last line, which is no reason to touch the file.
    if text.trim_end() != edit.file.text.trim_end() {
        plan.edit(purpose, edit.file, text, None);
    }
    Ok(())
}
