//! What a row is: an input, contenders that do the same job, a check of their answers, and targets.

use std::cell::OnceCell;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::inputs::Input;
use crate::mcp::Mcp;
use crate::programs::{self, Server, USUAL_CAPABILITIES, sh};
use crate::target::{Limit, Target};

/// One timed answer.
pub struct Sample {
    pub time: Duration,
    pub text: String,
    /// The request, and the length of its answer, for the floor to repeat.
    pub wire: Option<(Vec<u8>, usize)>,
}

impl Sample {
    pub fn new(time: Duration, text: String) -> Sample {
        Sample { time, text, wire: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ours,
    /// Another MCP server, or another sandbox.
    Peer,
    /// The job done with neither MCP nor a sandbox.
    Plain,
    Floor,
}

type Talk<T> = Box<dyn Fn(&mut Mcp) -> Result<T>>;
type Check = Box<dyn Fn(&str) -> Result<()>>;

pub enum Action {
    /// Talks to a server that stays up for the whole row.
    Served(Server, Talk<Sample>),
    Alone(Box<dyn Fn() -> Result<Sample>>),
}

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    pub action: Action,
}

/// What Bulkhead must offer for the row to be measured.
pub enum Needs {
    Nothing,
    Tool(&'static str),
    Subcommand(String),
}

pub struct Row {
    pub name: String,
    pub input: &'static Input,
    pub headline: bool,
    pub needs: Needs,
    capabilities: &'static str,
    /// The rest before each call. A model never calls back to back, and a machine that rests wakes slowly.
    pub pause: Duration,
    /// Bulkhead is the first.
    pub contenders: Vec<Contender>,
    /// Once, on Bulkhead's new server.
    pub setup: Talk<()>,
    /// Before each call, outside the clock.
    pub before: Box<dyn Fn() -> Result<()>>,
    /// After each call, outside the clock.
    pub checks: Vec<Check>,
    pub targets: Vec<Target>,
}

impl Row {
    pub fn new(name: impl Into<String>, input: &'static Input) -> Row {
        Row {
            name: name.into(),
            input,
            headline: false,
            needs: Needs::Nothing,
            capabilities: USUAL_CAPABILITIES,
            pause: Duration::from_millis(5),
            contenders: Vec::new(),
            setup: Box::new(|_| Ok(())),
            before: Box::new(|| Ok(())),
            checks: Vec::new(),
            targets: Vec::new(),
        }
    }

    pub fn tool(&self) -> Option<&str> {
        if let Needs::Tool(tool) = self.needs { Some(tool) } else { None }
    }

    pub fn headline(self) -> Row {
        Row { headline: true, ..self }
    }

    pub fn back_to_back(self) -> Row {
        Row { pause: Duration::ZERO, ..self }
    }

    /// It applies to the contenders that follow.
    pub fn enable(self, capabilities: &'static str) -> Row {
        Row { capabilities, ..self }
    }

    pub fn setup(self, setup: impl Fn(&mut Mcp) -> Result<()> + 'static) -> Row {
        Row { setup: Box::new(setup), ..self }
    }

    pub fn before(self, before: impl Fn() -> Result<()> + 'static) -> Row {
        Row { before: Box::new(before), ..self }
    }

    pub fn before_sh(self, script: impl Into<String>) -> Row {
        let script = script.into();
        self.before(move || sh(&script).map(drop))
    }

    pub fn ours(self, tool: &'static str, arguments: Value) -> Row {
        self.ours_with(tool, move |mcp| mcp.call(tool, arguments.clone()))
    }

    /// For a call whose arguments are not known in advance, or that needs other calls around it.
    pub fn ours_with(self, tool: &'static str, talk: impl Fn(&mut Mcp) -> Result<Sample> + 'static) -> Row {
        let server = Server::Bulkhead(self.capabilities);
        Row { needs: Needs::Tool(tool), ..self }.served(server, talk)
    }

    /// `bulkhead` with these arguments, from start to exit.
    pub fn ours_cli(self, arguments: &str, adjust: impl Fn(&mut Command) + 'static) -> Row {
        let needs = Needs::Subcommand(arguments.split(' ').take(1).collect());
        let line = format!("bulkhead {arguments}");
        Row { needs, ..self }.alone("bulkhead", Role::Ours, move || {
            let mut command = programs::line(&line);
            adjust(&mut command);
            programs::run(command)
        })
    }

    pub fn peer(self, server: Server, tool: &'static str, arguments: Value) -> Row {
        self.served(server, move |mcp| mcp.call(tool, arguments.clone()))
    }

    /// Both file servers, where they have the same tool.
    pub fn peers(self, tool: &'static str, arguments: Value) -> Row {
        self.peer(Server::Rust, tool, arguments.clone()).peer(Server::Node, tool, arguments)
    }

    pub fn plain(self, name: &'static str, line: impl Into<String>) -> Row {
        let line = line.into();
        self.alone(name, Role::Plain, move || programs::run(programs::line(&line)))
    }

    pub fn served(mut self, server: Server, talk: impl Fn(&mut Mcp) -> Result<Sample> + 'static) -> Row {
        let role = if matches!(server, Server::Bulkhead(_)) { Role::Ours } else { Role::Peer };
        self.contenders.push(Contender { name: server.name(), role, action: Action::Served(server, Box::new(talk)) });
        self
    }

    pub fn alone(mut self, name: &'static str, role: Role, act: impl Fn() -> Result<Sample> + 'static) -> Row {
        self.contenders.push(Contender { name, role, action: Action::Alone(Box::new(act)) });
        self
    }

    pub fn check(mut self, check: impl Fn(&str) -> Result<()> + 'static) -> Row {
        self.checks.push(Box::new(check));
        self
    }

    /// For a job with nothing to show but that it did not fail, which is checked in every row.
    pub fn only_succeeds(self) -> Row {
        self.check(|_| Ok(()))
    }

    /// Each answer holds what this script prints.
    pub fn holds(self, script: impl Into<String>) -> Row {
        self.against(script.into(), |answer, truth| {
            ensure!(answer.contains(truth), "the answer lacks what is expected: {answer}");
            Ok(())
        })
    }

    /// As many lines of each answer hold `mark` as this script prints lines.
    pub fn counts(self, mark: &'static str, script: impl Into<String>) -> Row {
        self.against(script.into(), move |answer, truth| {
            let (found, expected) = (answer.lines().filter(|line| line.contains(mark)).count(), truth.lines().count());
            ensure!(found == expected, "{found} lines hold {mark:?}, not {expected}: {answer}");
            Ok(())
        })
    }

    /// After each call this script succeeds.
    pub fn leaves(self, script: impl Into<String>) -> Row {
        let script = script.into();
        self.check(move |answer| sh(&script).map(drop).with_context(|| format!("after the answer {answer:.300}")))
    }

    fn against(self, script: String, compare: impl Fn(&str, &str) -> Result<()> + 'static) -> Row {
        let truth = OnceCell::new();
        self.check(move |answer| {
            let truth = match truth.get() {
                Some(truth) => truth,
                None => sh(&script).map(|printed| truth.get_or_init(|| printed.trim().to_owned()))?,
            };
            ensure!(!truth.is_empty(), "`{script}` prints nothing, so it checks nothing");
            compare(answer, truth)
        })
    }

    /// A limit that must hold.
    pub fn target(mut self, limit: Limit) -> Row {
        self.targets.push(Target { limit, stretch: false });
        self
    }

    /// A limit to push toward.
    pub fn goal(mut self, limit: Limit) -> Row {
        self.targets.push(Target { limit, stretch: true });
        self
    }
}
