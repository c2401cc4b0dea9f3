//! A temporary home, workspace and outside folder, owned by an ordinary user.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Client, Value, is_root};

/// Whom the tests act as when root runs them. It needs no account.
const ORDINARY_USER: u32 = 61_234;

pub struct World {
    top: tempfile::TempDir,
    /// Whom to become, if anyone.
    user: Option<u32>,
    pub dir: PathBuf,
    pub home: PathBuf,
    /// The working directory, and so the root.
    pub ws: PathBuf,
    /// Beside the workspace, with its name as a prefix. It holds `secret.txt`.
    pub outside: PathBuf,
    pub binary: PathBuf,
}

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    /// Standard output, of a command that succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// Standard error, of a command that failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0), "exit {:?}: {}{}", self.code, self.out, self.err);
        self.err
    }
}

impl World {
    pub const SECRET: &str = "the outside secret";

    pub fn new() -> World {
        World::of(is_root().then_some(ORDINARY_USER))
    }

    /// For a daemon that looks its user up: `nobody` has an account.
    pub fn with_account() -> World {
        World::of(is_root().then_some(65_534))
    }

    /// A world whose server runs as root. `None`, and a skip, if the tests do not.
    pub fn as_root() -> Option<World> {
        if !is_root() {
            super::skip("it needs root");
        }
        is_root().then(|| World::of(None))
    }

    fn of(user: Option<u32>) -> World {
        let top = tempfile::Builder::new().prefix("bulkhead-").tempdir().unwrap();
        fs::set_permissions(top.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let dir = top.path().canonicalize().unwrap().join("w");
        let [home, ws, outside] = ["home", "ws", "ws-other"].map(|name| dir.join(name));
        for folder in [&home, &ws, &outside] {
            fs::create_dir_all(folder).unwrap();
        }
        let mut world = World { top, user, dir, home, ws, outside, binary: PathBuf::new() };
        // Cargo tells a test only of its own package's programs, which share a folder.
        let beside =
            || Path::new(&std::env::var_os("CARGO_BIN_EXE_bulkhead-remote").unwrap()).with_file_name("bulkhead");
        world.binary = world.install(option_env!("CARGO_BIN_EXE_bulkhead").map_or_else(beside, PathBuf::from));
        world.write(world.outside.join("secret.txt"), World::SECRET);
        world.own(&world.dir);
        world
    }

    /// Puts a program where the ordinary user can reach it.
    pub fn install(&self, program: impl AsRef<Path>) -> PathBuf {
        let (program, bin) = (program.as_ref(), self.top.path().canonicalize().unwrap().join("bin"));
        let installed = bin.join(program.file_name().unwrap());
        fs::create_dir_all(bin).unwrap();
        if !installed.exists() && fs::hard_link(program, &installed).is_err() {
            // In another process: a fork here would hold the file open, and it could not be run.
            Ran::of(Command::new("cp").arg(program).arg(&installed)).ok();
        }
        installed
    }

    /// Gives a tree that the test made to the world's user.
    pub fn own(&self, path: &Path) {
        lchown(path, self.user, self.user).unwrap();
        if path.symlink_metadata().unwrap().is_dir() {
            fs::read_dir(path).unwrap().for_each(|entry| self.own(&entry.unwrap().path()));
        }
    }

    /// Writes a file as the world's user, with its folders. A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.ws.join(path);
        let first_new = path.ancestors().take_while(|above| !above.exists()).last().map(Path::to_owned);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        first_new.inspect(|new| self.own(new));
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.ws.join(path)).unwrap()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.ws.join(path).symlink_metadata().is_ok()
    }

    pub fn configure(&self, toml: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.home.join(".config/bulkhead/config.toml"), toml)
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/bulkhead")
    }

    pub fn audit_text(&self) -> String {
        self.read(self.state().join("audit.log"))
    }

    pub fn audit(&self) -> Vec<Value> {
        self.audit_text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Any program, unconfined, as the world's user, in the workspace.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.ws).stdin(Stdio::null()).env_clear();
        command.env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script unconfined, as the world's user, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::of(self.program("sh").args(["-ec", script])).ok()
    }

    pub fn bulkhead(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments);
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.bulkhead(arguments))
    }

    /// A server that has been through `initialize`. It starts locked.
    pub fn serve(&self, arguments: &[&str]) -> Client {
        Client::start(self.bulkhead(&["serve"]).args(arguments)).initialized()
    }

    pub fn serve_unlocked(&self, arguments: &[&str]) -> Client {
        let client = self.serve(arguments);
        self.cli(&["unlock", "--all"]).ok();
        client
    }
}
