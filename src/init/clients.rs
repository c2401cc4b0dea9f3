//! How a client starts the server, and the settings to paste into those that `init` does not edit.

use std::{env, fmt};

use anyhow::{Context, Result};
use bulkhead_protocol::limits::{BULK_CALL_TIME, CALL_TIME};
use serde_json::{Map, Value, json};

use super::Project;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    Cline,
    Cursor,
    Codex,
    Zed,
}

impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Client::ClaudeCode => out.write_str("Claude Code"),
            other => write!(out, "{other:?}"),
        }
    }
}

/// The program and its arguments. A client may have another PATH, so the program is given in full.
pub fn server(project: &Project, root: Option<&str>) -> Result<(String, Vec<String>)> {
    let running = env::current_exe()?;
    // A link on PATH outlives an upgrade, where its target may not.
    let on_path = project.program("bulkhead").filter(|file| file.canonicalize().is_ok_and(|real| real == running));
    let program = on_path.unwrap_or(running);
    let mut arguments: Vec<_> = ["serve"].into_iter().chain(root).map(String::from).collect();
    if let Some(file) = &project.config {
        arguments.extend(["--config".into(), file.to_str().context("the name given to --config is not UTF-8")?.into()]);
    }
    Ok((program.to_str().with_context(|| format!("{program:?} is not valid UTF-8"))?.into(), arguments))
}

impl Client {
    pub fn instructions(self, project: &Project) -> Result<String> {
        // These clients start a server in any folder, and some drop the variables by which `unlock` finds it.
        let (command, args) = server(project, project.root.to_str())?;
        let variables = ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"];
        let set: Vec<_> = variables.into_iter().filter_map(|name| Some((name, env::var(name).ok()?))).collect();
        let seconds = i64::try_from((BULK_CALL_TIME + CALL_TIME).as_secs())?;
        let env: Map<_, _> = set.iter().map(|(name, value)| (name.to_string(), Value::from(&**value))).collect();
        let mut entry = json!({ "command": command, "args": args, "env": env });
        let under = |key: &str, entry| format!("{:#}", json!({ key: { "bulkhead": entry } }));
        let (file, snippet) = match self {
            Client::Cline => {
                entry["timeout"] = seconds.into();
                ("cline_mcp_settings.json", under("mcpServers", entry))
            }
            Client::Zed => ("~/.config/zed/settings.json", under("context_servers", entry)),
            Client::Codex => {
                let mut table = toml_edit::Table::new();
                table["command"] = command.into();
                table["args"] = toml_edit::value(toml_edit::Array::from_iter(args));
                table["env"] = toml_edit::value(toml_edit::InlineTable::from_iter(set));
                table["tool_timeout_sec"] = seconds.into();
                ("~/.codex/config.toml", format!("[mcp_servers.bulkhead]\n{table}"))
            }
            Client::Cursor => ("~/.cursor/mcp.json", under("mcpServers", entry)),
            Client::ClaudeCode => ("the file that you give to `claude --mcp-config`", under("mcpServers", entry)),
        };
        Ok(format!(
            "Add this to {file}:\n\n{}\n\nThen turn off {self}'s own file and terminal tools: they go round the sandbox.",
            snippet.trim_end()
        ))
    }
}
