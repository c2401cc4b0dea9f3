//! A network namespace of the test's own, with the servers of tests/clients/island.js in it.
//!
//! example.com and the names under example.org lead to 192.0.2.1, which counts as public, except that
//! inside.example.org leads to 10.9.9.9, mixed.example.org leads to both, and silent.example.org gets no
//! answer. Both addresses are on its loopback interface.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{Client, Node, World, is_root, skip};

const SET_UP: &str = r#"
    ip link set lo up; ip address add 192.0.2.1/32 dev lo; ip address add 10.9.9.9/32 dev lo
    printf '127.0.0.1 localhost home.example.com\n192.0.2.1 Example.com # the site\n' > hosts
    printf 'nameserver 127.0.0.1\nsearch example.org\n' > resolv.conf
    mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext 'subjectAltName=DNS:example.com,DNS:example.net,DNS:*.example.org,IP:192.0.2.1' 2>/dev/null
    touch heard.log; exec "$@" "$PWD""#;

pub struct Island<'a> {
    world: &'a World,
    servers: Child,
    folder: PathBuf,
}

impl<'a> Island<'a> {
    /// Its certificate is `ca.pem` in the workspace. `None`, and a skip, where it cannot be made.
    pub fn new(world: &'a World) -> Option<Island<'a>> {
        if !is_root() {
            skip("it needs root, for a network namespace");
            return None;
        }
        let (node, folder) = (Node::installed()?, world.dir.join("island"));
        world.write(folder.join("www/index.html"), "the home page\n");
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").current_dir(&folder);
        command.args(["--net", "--mount", "sh", "-ec", SET_UP, "sh"]).arg(&node.program).arg(node.file("island.js"));
        let mut servers = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(servers.stdout.take().unwrap()).lines().next();
        assert_eq!(said.map(Result::unwrap).as_deref(), Some("ready"));
        world.write("ca.pem", world.read(folder.join("cert.pem")));
        Some(Island { world, servers, folder })
    }

    /// Where the web servers find `path`.
    pub fn www(&self, path: &str) -> PathBuf {
        self.folder.join("www").join(path)
    }

    pub fn heard(&self) -> String {
        self.world.read(self.folder.join("heard.log"))
    }

    /// Any program, unconfined, as the world's user, in the workspace.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, [uid, gid]) = (Command::new("nsenter"), Node::ids(self.world));
        command.env_clear().env("HOME", &self.world.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.args(["--net", "--mount", "--target", &self.servers.id().to_string(), "-S", &uid, "-G", &gid]);
        command.arg("env").arg("-C").arg(&self.world.ws).arg(program.as_ref()).stdin(Stdio::null());
        command
    }

    /// An unlocked server that has these variables.
    pub fn serve(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Client {
        let mut command = self.program(&self.world.binary);
        let client = Client::start(command.arg("serve").args(arguments).envs(variables.iter().copied())).initialized();
        self.world.cli(&["unlock", "--all"]).ok();
        client
    }
}

impl Drop for Island<'_> {
    fn drop(&mut self) {
        // It closes their input first.
        let _ = self.servers.wait();
    }
}
