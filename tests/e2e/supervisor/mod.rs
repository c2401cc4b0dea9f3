//! What the supervisor promises, tried by commands that misbehave.

mod anchors;
mod differential;
mod paths;
mod races;
mod shared_places;

use crate::commands::{ALL, read_until, run, start, works};
use crate::harness::*;
use crate::proof::test_program;

/// A world in which scripts find `tests/programs/examples/misbehave.rs`, confined or not.
struct Stage {
    client: Client,
    world: World,
}

impl Stage {
    fn new(setup: &str) -> Stage {
        Stage::with(World::new(), "", setup, |world| world.serve_unlocked(&ALL))
    }

    fn with(world: World, config: &str, setup: &str, serve: impl FnOnce(&World) -> Client) -> Stage {
        test_program(&world, "misbehave");
        world.configure(format!("{config}\n[exec]\nread = [{:?}]", world.binary.parent().unwrap()));
        world.sh(&with_programs(&world, setup));
        Stage { client: serve(&world), world }
    }

    /// Without the sandbox, as the same user.
    #[track_caller]
    fn bare(&self, script: &str) -> String {
        self.world.sh(&with_programs(&self.world, script))
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> String {
        run(&mut self.client, &with_programs(&self.world, script))
    }

    #[track_caller]
    fn works(&mut self, script: &str) -> String {
        works(&mut self.client, &with_programs(&self.world, script))
    }

    #[track_caller]
    fn fails(&mut self, script: &str) -> String {
        let result = self.run(script);
        let status = result.lines().find_map(|line| line.strip_prefix("exit status "));
        assert!(matches!(status, Some("1" | "2")), "`{script}` was not refused:\n{result}");
        result
    }

    /// Starts a job, and returns its output once it has said `started`.
    #[track_caller]
    fn start(&mut self, script: &str) -> String {
        let id = start(&mut self.client, json!({ "cmd": with_programs(&self.world, script) }));
        read_until(&mut self.client, &id, "started")
    }

    /// Every name, mode and content in and beside the workspace.
    fn tree(&self) -> String {
        self.bare("find . ../ws-other -printf '%p %M %l\\n' -type f -exec cksum {} + | sort")
    }

    /// Each line fails and changes nothing. As its control, it then works unconfined, in a copy.
    #[track_caller]
    fn refuses(&mut self, attempts: &str) {
        let (before, attempts) = (self.tree(), attempts.lines().map(str::trim).filter(|line| !line.is_empty()));
        for attempt in attempts.clone() {
            self.fails(attempt);
        }
        assert_eq!(self.tree(), before);
        for attempt in attempts {
            self.bare(&format!("copy=$(mktemp -d ../copy.XXXXXX); cp -a . $copy; cd $copy; {attempt}"));
        }
    }
}

fn with_programs(world: &World, script: &str) -> String {
    format!("PATH={}:$PATH\n{script}", world.binary.parent().unwrap().display())
}

/// A repository with a hook, and no samples to copy.
const REPOSITORY: &str = "git init -q --template= . && mkdir .git/hooks && echo hook > .git/hooks/pre-commit";
