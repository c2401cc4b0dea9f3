//! A running `bulkhead ui`, and stories that a browser plays against one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use super::{Node, Ran, Value, World, eventually, json, skip};

/// Held while a Control Center takes its port, and while a page still asks for one that has ended.
static PORTS: Mutex<()> = Mutex::new(());

pub struct Center {
    pub process: Child,
    pub link: String,
    pub host: String,
}

impl Center {
    pub fn new(world: &World) -> Center {
        Center::start(&mut world.bulkhead(&["ui", "--no-open"]))
    }

    pub fn start(command: &mut Command) -> Center {
        let _ports = PORTS.lock().unwrap_or_else(PoisonError::into_inner);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let link = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("a link").unwrap();
        Center { process, host: link.split('/').nth(2).unwrap().into(), link }
    }

    /// One that opens a browser, and the arguments that it gave to `xdg-open`.
    pub fn opening(world: &World) -> (Center, String) {
        let script = "#!/bin/sh\nprintf %s \"$*\" > ~/new; /bin/mv ~/new ~/opened";
        let (opener, opened) = (world.write(world.home.join("bin/xdg-open"), script), world.home.join("opened"));
        // In another process: a fork here could hold the file open, and it could not be run.
        world.sh("cd ~/bin; mv xdg-open text; install text xdg-open");
        let center = Center::start(world.bulkhead(&["ui"]).env("PATH", opener.parent().unwrap()));
        eventually("the browser starts", || opened.exists());
        (center, world.read(opened))
    }

    /// Runs a script of tests/clients/browser in headless Chromium. This side is the user's shell
    /// for it, and `agent` answers whatever else it asks.
    pub fn play(story: &str, world: &World, mut agent: impl FnMut(&str, Value) -> String) {
        let Some(node) = Node::installed() else { return };
        let chromium = Ran::of(Command::new("sh").args(["-c", "command -v chromium"])).out;
        if chromium.is_empty() {
            return skip("it needs chromium on PATH");
        }
        let ((mut center, file), mut _ports) = (Center::opening(world), None);
        let mut script = Command::new(&node.program);
        script.arg(node.file(&format!("browser/{story}.js"))).args([chromium.trim_end(), &center.link, &file]);
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let programs = world.binary.parent().unwrap();
        for line in BufReader::new(script.stdout.take().unwrap()).lines() {
            let (what, given): (String, Value) = serde_json::from_str(&line.unwrap()).unwrap();
            let answer = match what.as_str() {
                "sh" => world.sh(&format!("PATH={programs:?}:$PATH\n{}", given.as_str().unwrap())),
                "end ui" => {
                    _ports = Some(PORTS.lock().unwrap_or_else(PoisonError::into_inner));
                    center.end();
                    String::new()
                }
                other => agent(other, given),
            };
            writeln!(script.stdin.as_ref().unwrap(), "{}", json!(answer)).unwrap();
        }
        assert!(script.wait().unwrap().success(), "the story failed; its error is above");
    }

    fn end(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Center {
    fn drop(&mut self) {
        self.end();
    }
}
