use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{TOOLS, Tool};
use bulkhead_sandbox::Profile;
use serde_json::{Value, json};

use crate::cli::PolicySource;
use crate::profile_view::{Fact, View, word};

/// Columns of the list that seccomp decides, each with its system call.
const CALLS: [(&str, &str); 2] = [("exec", "execve"), ("socket", "socket")];

/// Show what each tool's worker may do
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead profiles list\n  bulkhead profiles show fs_write\n  \
    bulkhead profiles diff fs_read fs_write")]
pub struct Profiles {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// A matrix of tools against rights
    List(Flags),
    /// Every rule of a tool's profile, with its reason
    Show {
        /// A tool, or a profile such as `front`, or `mcp.NAME` for an external server
        tool: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// The rules that one tool or profile has and the other lacks
    Diff {
        a: String,
        b: String,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(clap::Args)]
struct Flags {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: PolicySource,
}

impl Profiles {
    pub fn run(self) -> Result<ExitCode> {
        let (json, (value, text)) = match self.what {
            What::List(flags) => (flags.json, list(&flags.source.load()?.0)?),
            What::Show { tool, flags } => {
                let (policy, _) = flags.source.load()?;
                let view = View::of(&tool, &policy)?;
                (flags.json, (view.json()?, view.to_string()))
            }
            What::Diff { a, b, flags } => {
                let (policy, _) = flags.source.load()?;
                (flags.json, diff(&View::of(&a, &policy)?, &View::of(&b, &policy)?))
            }
        };
        if json { writeln!(stdout(), "{value:#}") } else { write!(stdout(), "{text}") }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A row for each tool and external server, a second for its commands, and one for each profile that no tool names.
fn list(policy: &Policy) -> Result<(Value, String)> {
    let mut views = Vec::new();
    let servers = policy.mcp.keys().map(|name| (format!("mcp.{name}"), Tool::named("mcp_call")));
    for (name, tool) in TOOLS.iter().map(|tool| (tool.name.to_owned(), Some(tool))).chain(servers) {
        let view = View::of(&name, policy)?;
        let command = view.command();
        views.extend([view].into_iter().chain(command).map(|view| (Some(name.clone()), tool, view)));
    }
    for name in Profile::names() {
        if views.iter().all(|(.., view)| view.profile.name != name) {
            views.push((None, None, View::of(name, policy)?));
        }
    }
    let rights: BTreeSet<_> = views.iter().flat_map(|(.., view)| &view.rights(true) | &view.rights(false)).collect();
    let heads = ["tool", "profile", "state"].map(String::from).into_iter();
    let mut table: Vec<Vec<_>> =
        vec![heads.chain(rights.iter().map(word)).chain(CALLS.map(|(head, _)| head.into())).collect()];
    let mut rows = Vec::new();
    for (name, tool, view) in &views {
        let (roots, elsewhere) = (view.rights(true), view.rights(false));
        let state = match tool {
            Some(tool) if !tool.is_listed(&policy.capabilities) => "off",
            Some(tool) if tool.needs_unlock() => "on unlock",
            Some(_) => "on",
            None => "-",
        };
        let granted = rights.iter().map(|right| match (roots.contains(right), elsewhere.contains(right)) {
            (true, true) => "R+",
            (true, false) => "R",
            (false, true) => "+",
            (false, false) => ".",
        });
        let calls = CALLS.map(|(_, call)| if view.may_call(call) { "yes" } else { "." });
        let first = [name.as_deref().unwrap_or("-"), &view.profile.name, state];
        table.push(first.into_iter().chain(granted).chain(calls).map(String::from).collect());
        let mut row = json!({
            "tool": name, "capability": tool.map(|tool| tool.capability), "state": state,
            "profile": view.profile.name, "hash": view.hash, "roots": roots, "elsewhere": elsewhere,
        });
        CALLS.iter().for_each(|(head, call)| row[head] = view.may_call(call).into());
        rows.push(row);
    }
    let width = |column: usize| table.iter().map(|row| row[column].len()).max().unwrap_or_default();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$} ", width(column))).collect();
        format!("{}\n", cells.trim_end())
    };
    let key = "\nR: in the roots   +: elsewhere; `bulkhead profiles show` says where\n\
        Of a tool's two rows, the first is its worker and the second what that starts. `exec` makes a command's changes in\n\
        the roots, if `write` and `delete` are enabled.\n";
    Ok((rows.into(), table.iter().map(line).collect::<String>() + key))
}

/// A worker's, and then its command's, marked as such.
fn facts(view: &View) -> Vec<Fact> {
    let of_command = view.command().into_iter().flat_map(|command| command.facts());
    view.facts()
        .into_iter()
        .chain(of_command.map(|fact| Fact { rule: format!("command: {}", fact.rule), ..fact }))
        .collect()
}

fn diff(a: &View, b: &View) -> (Value, String) {
    let only = |this: &View, other: &View| {
        let mut seen: BTreeSet<_> = facts(other).into_iter().map(|fact| fact.rule).collect();
        facts(this).into_iter().filter(|fact| seen.insert(fact.rule.clone())).collect::<Vec<_>>()
    };
    let sides = [('-', a, only(a, b)), ('+', b, only(b, a))];
    let mut text = String::new();
    for (sign, view, _) in &sides {
        text += &format!("{sign}{sign}{sign} {} {}\n", view.profile.name, view.hash);
    }
    for (sign, _, facts) in &sides {
        for Fact { rule, why } in facts {
            text += &format!("{sign} {rule}{}{why}\n", if why.is_empty() { "" } else { "  # " });
        }
    }
    let [a, b] = sides.map(|(_, view, only)| json!({ "profile": view.profile.name, "hash": view.hash, "only": only }));
    (json!({ "a": a, "b": b }), text)
}
