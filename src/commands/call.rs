use std::io::{IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bulkhead_protocol::text::is_disruptive;
use bulkhead_protocol::{TOOLS, Tool};
use serde_json::{Map, Value};

use crate::cli::PolicyFlags;
use crate::operator;

/// Make one tool call in the current folder; exits 1 if the tool fails
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bulkhead call fs_search query=TODO glob='*.rs'\n  \
    bulkhead call fs_read_many paths=README.md paths=Cargo.toml\n  \
    bulkhead call --enable write fs_write path=notes.txt text=hello")]
pub struct Call {
    tool: String,
    /// Its arguments. For a list, repeat the key or give JSON
    #[arg(value_name = "KEY=VALUE")]
    arguments: Vec<String>,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl Call {
    pub fn run(self) -> Result<ExitCode> {
        let tool = Tool::named(&self.tool).with_context(|| {
            let names: Vec<_> = TOOLS.iter().map(|tool| tool.name).collect();
            format!("there is no tool {:?}; the tools are {}", self.tool, names.join(", "))
        })?;
        let (result, _) =
            operator::call(self.policy.options(Vec::new())?, tool.name, typed(tool, &self.arguments)?, None)?;
        let failed = result["isError"] == true;
        for block in result["content"].as_array().into_iter().flatten() {
            let image =
                || format!("[an image, {}; as=base64 gives its bytes]", block["mimeType"].as_str().unwrap_or_default());
            let text = block["text"].as_str().map_or_else(image, str::to_owned);
            if failed { print(stderr(), &text) } else { print(stdout(), &text) }?;
        }
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// The schema says which values are text, so `query=42` stays a string.
fn typed(tool: &Tool, pairs: &[String]) -> Result<Value> {
    let schema = Value::Object((tool.schema)());
    let mut arguments = Map::new();
    for pair in pairs {
        let (key, text) = pair.split_once('=').with_context(|| format!("{pair:?} is not of the form KEY=VALUE"))?;
        let kind = &schema["properties"][key]["type"];
        // What does not parse stays text, and the tool's own error then names the argument.
        let parsed = serde_json::from_str::<Value>(text).ok().filter(|_| kind != "string");
        if kind == "array" {
            let items = match parsed {
                Some(Value::Array(items)) => items,
                Some(object @ Value::Object(_)) if schema["properties"][key]["items"]["type"] == "object" => {
                    vec![object]
                }
                _ => vec![text.into()],
            };
            let list = arguments.entry(key).or_insert_with(|| Value::Array(Vec::new()));
            list.as_array_mut().into_iter().zip([items]).for_each(|(list, items)| list.extend(items));
        } else {
            let repeated = arguments.insert(key.into(), parsed.unwrap_or_else(|| text.into())).is_some();
            anyhow::ensure!(!repeated, "{key:?} is given twice");
        }
    }
    Ok(arguments.into())
}

/// A pipe gets the text as it is. A terminal gets no character that could steer it.
pub fn print(mut out: impl Write + IsTerminal, text: &str) -> std::io::Result<()> {
    if out.is_terminal() {
        let tame = |c: char| {
            if is_disruptive(c) && !matches!(c, '\n' | '\t') { c.escape_default().to_string() } else { c.into() }
        };
        out.write_all(text.replace("\r\n", "\n").chars().map(tame).collect::<String>().as_bytes())?;
    } else {
        out.write_all(text.as_bytes())?;
    }
    if text.is_empty() || text.ends_with('\n') { Ok(()) } else { writeln!(out) }
}
