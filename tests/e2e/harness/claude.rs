//! The real Claude Code, with the test as its model. It runs only in a network namespace of its own.
//!
//! Each `call` is one turn of the model. Claude Code waits between turns, so a story can act
//! there, as an operator would.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};

use super::node::Node;
use super::{Answer, PATIENCE, Value, World, is_root, json, skip};

pub struct Claude {
    endpoint: Child,
    link: BufReader<UnixStream>,
    /// The Messages request that awaits the model's next turn.
    pub request: Value,
    turns: u32,
}

impl Claude {
    /// With `bulkhead serve ARGUMENTS` as its only source of tools.
    pub fn serving(world: &World, arguments: &[&str]) -> Option<Claude> {
        let server = json!({ "command": world.binary, "args": ([&["serve"], arguments].concat()) });
        let config = json!({ "mcpServers": { "bulkhead": server } }).to_string();
        let only_ours = ["--tools", "", "--allowedTools", "mcp__bulkhead", "--strict-mcp-config"];
        Claude::start(world, &[&only_ours[..], &["--mcp-config", &config]].concat())
    }

    /// The program, where the world's user can reach it. `None`, and a skip, where it cannot be run.
    pub fn installed(world: &World) -> Option<PathBuf> {
        let node = Node::installed()?;
        if !offline().arg("true").output().is_ok_and(|probe| probe.status.success()) {
            skip("it needs a network namespace, which this user cannot make");
            return None;
        }
        Some(world.install(node.file("node_modules/@anthropic-ai/claude-code/bin/claude.exe")))
    }

    /// `claude -p` with these flags, in the workspace.
    pub fn start(world: &World, flags: &[&str]) -> Option<Claude> {
        let (program, node) = (Claude::installed(world)?, Node::installed()?);
        let (link, theirs) = UnixStream::pair().unwrap();
        link.set_read_timeout(Some(PATIENCE * 2)).unwrap();
        let endpoint = offline()
            .arg(&node.program)
            .arg(node.file("model.js"))
            .args(Node::ids(world))
            .arg(program)
            .args(["-p", "go"])
            .args(flags)
            .current_dir(&world.ws)
            .env("HOME", &world.home)
            .stdin(OwnedFd::from(theirs.try_clone().unwrap()))
            .stdout(OwnedFd::from(theirs))
            .spawn()
            .unwrap();
        let mut claude = Claude { endpoint, link: BufReader::new(link), request: Value::Null, turns: 0 };
        claude.await_request();
        Some(claude)
    }

    /// The names of all the tools that the model is offered.
    pub fn tools(&self) -> Vec<&str> {
        self.request["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
    }

    /// Calls one of Bulkhead's tools, and returns the result as it reaches the model.
    #[track_caller]
    pub fn call(&mut self, tool: &str, input: Value) -> Answer {
        self.turns += 1;
        let id = format!("toolu_{}", self.turns);
        self.say(json!({ "type": "tool_use", "id": id, "name": format!("mcp__bulkhead__{tool}"), "input": input }));
        self.await_request();
        let messages = self.request["messages"].as_array().unwrap().iter();
        let mut blocks = messages.filter_map(|message| message["content"].as_array()).flatten();
        let result = blocks.find(|block| block["tool_use_id"] == id).expect("the tool's result");
        let content = match &result["content"] {
            Value::String(text) => json!([{ "type": "text", "text": text }]),
            blocks => blocks.clone(),
        };
        Answer(json!({ "content": content, "isError": result["is_error"] }))
    }

    /// The model's last word, which Claude Code must print before it exits cleanly.
    #[track_caller]
    pub fn finish(mut self) {
        self.say(json!({ "type": "text", "text": "All done." }));
        assert_eq!(self.hear(), json!({ "code": 0, "printed": "All done.\n" }));
    }

    fn say(&mut self, block: Value) {
        writeln!(self.link.get_mut(), "{block}").unwrap();
    }

    #[track_caller]
    fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.link.read_line(&mut line).expect("word from Claude Code in time");
        serde_json::from_str(&line).expect("a line from the scripted endpoint")
    }

    #[track_caller]
    fn await_request(&mut self) {
        let mut heard = self.hear();
        assert!(heard["request"].is_object(), "Claude Code ended early: {heard}");
        self.request = heard["request"].take();
    }
}

impl Drop for Claude {
    fn drop(&mut self) {
        // At the end of its input the endpoint stops Claude Code.
        let _ = self.link.get_ref().shutdown(std::net::Shutdown::Write);
        let _ = std::io::copy(&mut self.link, &mut std::io::sink());
        let _ = self.endpoint.wait();
    }
}

/// Runs the arguments that are added with loopback as their only network.
pub fn offline() -> Command {
    let mut command = Command::new("unshare");
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").arg("--net");
    if !is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["sh", "-ec", r#"ip link set lo up; exec setpriv --ambient-caps=-all --inh-caps=-all "$@""#, "sh"]);
    command
}
