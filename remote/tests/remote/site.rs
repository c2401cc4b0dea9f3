//! A relay, its administrator and its machines, each in a world of its own.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};

use crate::harness::{Client, Node, Ran, Value, World, eventually};

pub fn remote(world: &World, arguments: &[&str]) -> Command {
    let mut command = world.program(world.install(std::env::var_os("CARGO_BIN_EXE_bulkhead-remote").unwrap()));
    command.args(arguments).env("BULKHEAD_LOG", "trace");
    command
}

/// A program in the background, with its standard error in the world's `log`.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn start(world: &World, command: &mut Command) -> Daemon {
        let log = File::options().append(true).create(true).open(world.dir.join("log")).unwrap();
        Daemon(command.stderr(log).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn log(world: &World) -> String {
    world.read(world.dir.join("log"))
}

pub struct Site {
    pub relay: Option<Daemon>,
    pub host: World,
    pub admin: World,
    pub address: SocketAddr,
    pub url: String,
}

impl Site {
    /// With no relay running yet.
    pub fn planned() -> Site {
        // A loopback address of its own, so that no other test takes the port during a restart.
        static LAST: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, high | 0x80, low, LAST.fetch_add(1, Ordering::Relaxed));
        Site { relay: None, host: World::new(), admin: World::new(), address: (ip, 0).into(), url: String::new() }
    }

    pub fn new(flags: &[&str]) -> Site {
        let mut site = Site::planned();
        site.start(flags);
        site
    }

    pub fn relay_command(&self) -> Command {
        remote(&self.host, &["relay", "--data", "data", "--listen", &self.address.to_string()])
    }

    /// Kills the relay, if one runs, and starts one at the same address.
    pub fn start(&mut self, flags: &[&str]) {
        self.relay = None;
        let before = std::fs::read(self.host.dir.join("log")).map_or(0, |log| log.len());
        let mut relay = Daemon::start(&self.host, self.relay_command().args(flags));
        eventually("the relay listens", || {
            let log = log(&self.host);
            assert!(relay.0.try_wait().unwrap().is_none(), "{log}");
            let url = log[before..].split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            url.inspect(|(url, _)| self.url = url.to_string()).is_some()
        });
        self.address = self.url.split_once("://").unwrap().1.parse().unwrap();
        self.relay = Some(relay);
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.host.ws.join("data").join(name)
    }

    pub fn token(&self, role: &str) -> String {
        self.host.read(self.data(&format!("{role}.token"))).trim().into()
    }

    /// All that the relay has written, but for the two token files.
    pub fn traces(&self) -> String {
        let read = |name| String::from_utf8_lossy(&std::fs::read(self.data(name)).unwrap()).into_owned();
        log(&self.host) + &read("relay.db") + &read("relay.db-wal")
    }

    pub fn admin_command(&self, words: &str) -> Command {
        let mut command = remote(&self.admin, &["admin", "--relay", &self.url]);
        command.args(words.split(' ')).env("BULKHEAD_ADMIN_TOKEN", self.token("admin"));
        command
    }

    pub fn admin(&self, words: &str) -> Ran {
        Ran::of(&mut self.admin_command(words))
    }

    pub fn devices(&self) -> Vec<Value> {
        serde_json::from_str(&self.admin("devices --json").ok()).unwrap()
    }

    /// Makes a Zone of these machines, and returns its URL.
    pub fn zone(&self, name: &str, members: &[&Machine]) -> String {
        self.admin(&format!("zone create {name}")).ok();
        for member in members {
            member.remote(&["join", &self.admin(&format!("code {name}")).ok()]).ok();
        }
        self.admin(&format!("zone url {name}")).ok().trim().into()
    }

    pub fn agent_command(&self, world: &World, name: &str) -> Command {
        let mut command = remote(world, &["agent", "--relay", &self.url, "--name", name, "--enable", "write"]);
        command.env("BULKHEAD_REGISTRATION_TOKEN", self.token("registration"));
        command
    }

    /// One that is online, with its name in `name.txt`.
    pub fn machine(&self, name: &str) -> Machine {
        let mut machine = Machine { agent: None, world: World::new() };
        machine.world.write("name.txt", name);
        machine.start_with(self.agent_command(&machine.world, name));
        machine
    }
}

pub struct Machine {
    pub agent: Option<Daemon>,
    pub world: World,
}

impl Machine {
    pub fn start_with(&mut self, mut command: Command) {
        self.agent = None;
        let mut agent = Daemon::start(&self.world, &mut command);
        eventually("the agent is online", || {
            assert!(agent.0.try_wait().unwrap().is_none(), "{}", log(&self.world));
            self.status()["link"] == "connected"
        });
        self.agent = Some(agent);
    }

    pub fn stop(&mut self) {
        self.agent = None;
        eventually("the server has gone with the agent", || self.server().is_null());
    }

    /// With no address and no token: it is registered.
    pub fn restart(&mut self) {
        self.stop();
        self.start_with(remote(&self.world, &["agent", "--enable", "write"]));
    }

    pub fn remote(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut remote(&self.world, arguments))
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.remote(&["status", "--json"]).ok()).unwrap()
    }

    #[track_caller]
    pub fn await_link(&self, state: &str) {
        eventually(&format!("the link is {state}"), || self.status()["link"] == state);
    }

    pub fn id(&self) -> String {
        self.status()["device"]["id"].as_str().unwrap().into()
    }

    pub fn url(&self) -> String {
        self.remote(&["url"]).ok().trim().into()
    }

    /// The key with which the agent connects.
    pub fn key(&self) -> String {
        let identity: Value =
            serde_json::from_str(&self.world.read(self.world.state().join("remote/device.json"))).unwrap();
        identity["key"].as_str().unwrap().into()
    }

    /// Its entry in `bulkhead status`.
    pub fn server(&self) -> Value {
        serde_json::from_str::<Value>(&self.world.cli(&["status", "--json"]).out).unwrap()["servers"][0].clone()
    }

    pub fn lock(&self) -> Value {
        self.server()["lock"]["state"].clone()
    }

    #[track_caller]
    pub fn await_calls(&self, count: usize) {
        eventually(&format!("{count} calls are running"), || self.server()["running_calls"] == count);
    }
}

pub fn credential(url: &str) -> &str {
    url.rsplit('/').next().unwrap()
}

/// The official SDK's client. `arguments` are a URL, and perhaps a bearer token.
pub fn sdk(node: &Node, arguments: &[&str]) -> Client {
    Client::start(Command::new(&node.program).arg(node.file("remote.js")).args(arguments))
}
