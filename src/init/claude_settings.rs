//! The permission rules in the user's own Claude Code settings for the project.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bulkhead_protocol::text::quote;
use bulkhead_protocol::{Capability, TOOLS};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value, json};

use super::policy::CAPABILITIES;
use super::receipt::Settings;
use super::{Plan, Project};
use crate::user_file::UserFile;

pub const FILE: &str = ".claude/settings.local.json";

/// The built-in tools that reach files or start programs, outside the sandbox.
const BUILT_IN: &str = "Bash PowerShell Monitor Read Edit Write NotebookEdit Glob Grep LSP EnterWorktree ExitWorktree";
const PREFIX: &str = "mcp__bulkhead__";

/// The unlock takes the place of a prompt for each call. The tools are named one by one, so that
/// Claude Code still asks about those of a capability that is enabled later, such as `input`.
fn wanted() -> Vec<(String, String)> {
    let enabled = [&[Capability::Read], &CAPABILITIES[..]].concat();
    let ours =
        TOOLS.iter().filter(|tool| tool.is_listed(&enabled)).map(|tool| ("allow", format!("{PREFIX}{}", tool.name)));
    let built_in = BUILT_IN.split(' ').map(|name| ("deny", name.into()));
    built_in.chain(ours).map(|(list, rule)| (list.into(), rule)).collect()
}

pub fn instructions(project: &Project) -> String {
    let deny: Vec<_> = BUILT_IN.split(' ').collect();
    format!(
        "Claude Code's own file and shell tools go round the sandbox. To deny them, add this to\n{}, \
         and keep that file out of git:\n\n    {}",
        quote(project.root.join(FILE)),
        json!({ "permissions": { "deny": deny } })
    )
}

/// Returns whether the file is the user's own to change.
pub fn restrict(project: &Project, plan: &mut Plan) -> Result<bool> {
    let path = project.root.join(FILE);
    let is_tracked = project.git.as_ref().is_some_and(|git| git.tracked.iter().any(|file| file == Path::new(FILE)));
    if is_tracked || path.ancestors().take(2).any(Path::is_symlink) {
        let why = if is_tracked { "git tracks it" } else { "it is reached by a symlink" };
        plan.by_hand.push(format!("{FILE} is left alone, since {why}.\n{}", instructions(project)));
        return Ok(false);
    }
    let file = UserFile::read(&path)?;
    let mut settings = parse(&path, &file.text)?;
    let mut added = Vec::new();
    for (name, rule) in wanted() {
        let list =
            list(&mut settings, &name).with_context(|| format!("in {path:?}, `permissions.{name}` is no list"))?;
        if !list.iter().any(|old| *old == rule) {
            list.push(rule.clone().into());
            added.push((name, rule));
        }
    }
    let receipt = plan.receipt.settings.get_or_insert_with(|| Settings { original: file.text.clone(), rules: vec![] });
    receipt.rules.extend(added.iter().cloned());
    if !added.is_empty() {
        let text = print(&settings, &file.text)?;
        let purpose = "Deny the built-in tools that go round the sandbox, and allow Bulkhead's";
        plan.edit(purpose, file, text, Some(summary('+', &added)));
    }
    Ok(true)
}

pub fn restore(project: &Project, plan: &mut Plan) -> Result<()> {
    let Some(Settings { original, rules }) = &plan.receipt.settings else { return Ok(()) };
    let file = UserFile::read(&project.root.join(FILE))?;
    let (mut settings, before) = (parse(&file.path, &file.text)?, parse(&file.path, original)?);
    let mut removed = Vec::new();
    for (name, rule) in rules {
        let list = settings.pointer_mut(&format!("/permissions/{name}")).and_then(Value::as_array_mut);
        if let Some(list) = list.filter(|list| list.iter().any(|old| old == rule)) {
            list.retain(|old| old != rule);
            removed.push((name.clone(), rule.clone()));
        }
    }
    for (above, name) in [("/permissions", "deny"), ("/permissions", "allow"), ("", "permissions")] {
        let is_new = before.pointer(&format!("{above}/{name}")).is_none();
        if let Some(table) = settings.pointer_mut(above).and_then(Value::as_object_mut) {
            table.retain(|key, value| !(is_new && key == name && [json!([]), json!({})].contains(value)));
        }
    }
    if !removed.is_empty() {
        let text = if settings == before { original.clone() } else { print(&settings, &file.text)? };
        plan.edit("Give Claude Code its built-in tools back", file, text, Some(summary('-', &removed)));
    }
    Ok(())
}

/// As strict as Claude Code, which ignores a whole file for one comment or stray comma.
pub fn parse(path: &Path, text: &str) -> Result<Value> {
    let parsed = if text.trim().is_empty() { Ok(json!({})) } else { serde_json::from_str(text) };
    let value = parsed.with_context(|| format!("{path:?} is not valid JSON, so Claude Code cannot read it either"))?;
    ensure!(value.is_object(), "{path:?} should hold a JSON object");
    Ok(value)
}

fn list<'a>(settings: &'a mut Value, name: &str) -> Option<&'a mut Vec<Value>> {
    let permissions = settings.as_object_mut()?.entry("permissions").or_insert(json!({}));
    permissions.as_object_mut()?.entry(name).or_insert(json!([])).as_array_mut()
}

/// Indented as `old` is.
fn print(settings: &Value, old: &str) -> Result<String> {
    let mut indents = old.lines().map(|line| &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]);
    let indent = indents.find(|indent| !indent.is_empty()).unwrap_or("  ");
    let mut text = Vec::new();
    settings.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(indent.as_bytes())))?;
    Ok(String::from_utf8(text)? + "\n")
}

fn summary(sign: char, rules: &[(String, String)]) -> String {
    let mut lines = Vec::new();
    for (list, label) in [("deny", "deny"), ("allow", "allow without a prompt")] {
        let rules = rules.iter().filter(|(name, _)| name == list).map(|(_, rule)| rule.trim_start_matches(PREFIX));
        for (index, row) in rules.collect::<Vec<_>>().chunks(6).enumerate() {
            lines.extend((index == 0).then(|| format!("{sign}{label}:")));
            lines.push(format!("{sign}    {}", row.join(", ")));
        }
    }
    lines.join("\n")
}
