//! The manual and the help texts keep up with the product.

use std::fmt::Write;
use std::fs;

use bulkhead_protocol::{Code, TOOLS, Tool};

use super::*;

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --test e2e the_tools_page_is_current";
const INTRODUCTION: &str = "\
The tools of an enabled capability are listed even while the server is locked; those of a disabled one are neither listed
nor callable. Relative paths start at the first root. Required arguments are bold.

Results are plain text, by default at most 40,000 bytes, and say how to get the rest. A failure reads
`code: what happened; what to do next`; [troubleshooting](troubleshooting.md) has each code.
`bulkhead call TOOL KEY=VALUE` tries a tool, and `bulkhead profiles show TOOL` prints its sandbox.
";

fn page(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// Text that Markdown shows as it is, also in a table.
fn plain(text: &str) -> String {
    let escape = |c: char| if r"\*<|$".contains(c) { format!("\\{c}") } else { c.into() };
    text.replace('\n', " ").chars().map(escape).collect()
}

fn kind(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(values), _) => {
            values.iter().map(|value| format!("`{}`", value.as_str().unwrap())).collect::<Vec<_>>().join(", ")
        }
        (_, Some("array")) => format!("list of {}", kind(&schema["items"])),
        (_, name) => match schema["properties"].as_object() {
            Some(fields) => format!("{{{}}}", fields.keys().cloned().collect::<Vec<_>>().join(", ")),
            None => name.unwrap_or("any").into(),
        },
    }
}

fn section(tool: &Tool) -> String {
    let effect = if tool.read_only { "Only reads. " } else { "" };
    let mut text =
        format!("\n### {}\n\n{}\n\n{effect}Profile: `{}`.\n", tool.name, plain(tool.description), tool.profile);
    let schema = Value::Object((tool.schema)());
    for (index, (name, argument)) in schema["properties"].as_object().unwrap().iter().enumerate() {
        if index == 0 {
            text += "\n| Argument | Type | Meaning |\n| --- | --- | --- |\n";
        }
        let bold = if schema["required"].as_array().is_some_and(|all| all.contains(&json!(name))) { "**" } else { "" };
        let default = argument.get("default").map(|value| format!(" Default `{value}`.")).unwrap_or_default();
        let meaning = plain(argument["description"].as_str().unwrap_or_default()) + &default;
        writeln!(text, "| {bold}`{name}`{bold} | {} | {} |", kind(argument), meaning.trim()).unwrap();
    }
    text
}

fn tools_page() -> String {
    let mut capabilities: Vec<_> = TOOLS.iter().map(|tool| tool.capability).collect();
    capabilities.sort();
    capabilities.dedup();
    let mut index = String::from("| Capability | Tools | Needs unlock |\n| --- | --- | --- |\n");
    let mut sections = String::new();
    for capability in capabilities {
        let name = capability.map_or("Always there".into(), |capability| format!("`{capability}`"));
        let tools: Vec<_> = TOOLS.iter().filter(|tool| tool.capability == capability).collect();
        let links: Vec<_> = tools.iter().map(|tool| format!("[{0}](#{0})", tool.name)).collect();
        let free: Vec<_> = tools.iter().filter(|tool| !tool.needs_unlock()).map(|tool| tool.name).collect();
        let unlock = match free.len() {
            0 => "yes".into(),
            all if all == tools.len() => "no".into(),
            _ => format!("all but {}", free.join(", ")),
        };
        writeln!(index, "| {name} | {} | {unlock} |", links.join(", ")).unwrap();
        write!(sections, "\n## {name}\n{}", tools.into_iter().map(section).collect::<String>()).unwrap();
    }
    format!("# Tools\n\n<!-- Made from protocol/src/tools.rs by: {REGENERATE} -->\n\n{INTRODUCTION}\n{index}{sections}")
}

#[test]
fn the_tools_page_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(page("docs/tools.md"), tools_page()).unwrap();
    }
    let is_current = fs::read_to_string(page("docs/tools.md")).unwrap() == tools_page();
    assert!(is_current, "docs/tools.md is out of date. Regenerate it with:\n\n    {REGENERATE}\n");
}

#[test]
fn troubleshooting_has_every_error_code() {
    let text = fs::read_to_string(page("docs/troubleshooting.md")).unwrap();
    Code::ALL.iter().for_each(|code| assert_has(&text, &format!("| `{}` |", code.name())));
}

#[test]
fn every_configuration_example_is_accepted() {
    let text = fs::read_to_string(page("docs/configuration.md")).unwrap();
    let examples: Vec<_> = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!examples.is_empty());
    examples.into_iter().for_each(|example| bulkhead_broker::config::check(example).unwrap());
}

#[test]
fn every_command_has_examples_a_man_page_and_completion() {
    let world = World::new();
    let help = world.cli(&["--help"]).ok();
    assert_has(&help, "bulkhead init");
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = listed.filter(|name| *name != "help").collect();
    assert!(commands.contains(&"serve"), "{help}");

    world.cli(&["man", "man1"]).ok();
    world.write("completion", world.cli(&["completions", "bash"]).ok());
    let complete = r#". ./completion; COMP_WORDS=(bulkhead ""); COMP_CWORD=1; _bulkhead bulkhead "" bulkhead; echo " ${COMPREPLY[*]} ""#;
    let offered = Ran::of(world.program("bash").args(["-c", complete])).ok();
    for command in commands {
        assert_has(&world.cli(&[command, "--help"]).ok(), &format!(":\n  bulkhead {command}"));
        assert_has(&world.read(format!("man1/bulkhead-{command}.1")), "Example");
        assert_has(&offered, &format!(" {command} "));
    }
}

#[test]
fn every_test_that_the_security_page_cites_exists() {
    let text = fs::read_to_string(page("SECURITY.md")).unwrap();
    let cited: Vec<_> = text.split('`').skip(1).step_by(2).filter_map(|code| code.rsplit_once("::")).collect();
    assert!(cited.len() > 40);
    for (module, name) in cited {
        let files =
            ["tests/e2e", "remote/tests/remote"].map(|top| page(&format!("{top}/{}.rs", module.replace("::", "/"))));
        let has_it = |file| fs::read_to_string(file).is_ok_and(|source| source.contains(&format!("fn {name}(")));
        assert!(files.iter().any(has_it), "there is no test {module}::{name}");
    }
}
