//! How each contender is started. All run in the row's input folder, with XDG folders of the
//! benchmark's own, so the user's configuration, audit log and servers are left alone.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::mcp::Mcp;
use crate::row::Sample;

const CACHE_VARIABLE: &str = "BULKHEAD_BENCH_CACHE";
const ALLOWED_PROGRAMS: &str = "cargo,cat,curl,git,head,sleep,tar,true";
/// The X display that the desktop rows start.
pub const DISPLAY: &str = ":187";
pub const USUAL_CAPABILITIES: &str = "write,delete,exec";
pub const EVERY_CAPABILITY: &str = "write,delete,exec,background,host-processes,mcp";

pub fn cache() -> &'static Path {
    static CACHE: LazyLock<PathBuf> = LazyLock::new(|| std::env::var_os(CACHE_VARIABLE).unwrap_or_default().into());
    &CACHE
}

/// Clears what the last run left. The file is a lock, since two runs would spoil each other's folders.
pub fn begin_run() -> Result<File> {
    ensure!(cache().is_absolute(), "{CACHE_VARIABLE} is not an absolute path; run scripts/bench, which sets it");
    let lock = File::create(cache().join("lock"))?;
    lock.try_lock().context("another run is using this cache")?;
    // rust-mcp-filesystem holds a descriptor for each entry of a tree that it walks.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    std::env::set_current_dir(cache())?;
    sh("rm -rf xdg servers.log; mkdir -p xdg/run inputs")?;
    let settings = json!({
        "filesystem": { "denyRead": [], "allowWrite": [".", "/tmp"], "denyWrite": [] },
        "network": { "allowedDomains": [], "deniedDomains": [] },
    });
    fs::write("xdg/srt.json", settings.to_string())?;
    Ok(lock)
}

pub fn server_log() -> Result<File> {
    Ok(File::options().create(true).append(true).open(cache().join("servers.log"))?)
}

/// The first word is the program. `bulkhead` is the one that was built with this benchmark.
pub fn command(words: &[impl AsRef<OsStr>]) -> Command {
    static OURS: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_default().with_file_name("bulkhead"));
    let program = words[0].as_ref();
    let mut command = Command::new(if program == "bulkhead" { OURS.as_os_str() } else { program });
    command.args(&words[1..]).stdin(Stdio::null());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"BULKHEAD_")) {
        command.env_remove(name);
    }
    for kind in ["CACHE", "CONFIG", "DATA", "STATE"] {
        command.env(format!("XDG_{kind}_HOME"), cache().join("xdg").join(kind.to_lowercase()));
    }
    command.env("XDG_RUNTIME_DIR", cache().join("xdg/run"));
    // Each contender builds the input's crate in that crate's own folder.
    command.env_remove("CARGO_TARGET_DIR");
    // Nothing may be typed into the user's own desktop.
    command.env("DISPLAY", DISPLAY);
    for name in
        ["WAYLAND_DISPLAY", "SWAYSOCK", "HYPRLAND_INSTANCE_SIGNATURE", "YDOTOOL_SOCKET", "DBUS_SESSION_BUS_ADDRESS"]
    {
        command.env_remove(name);
    }
    command
}

/// A command line without quoting.
pub fn line(line: &str) -> Command {
    command(&line.split(' ').collect::<Vec<_>>())
}

/// Times a command from its start to its exit, which must be a success.
pub fn run(mut command: Command) -> Result<Sample> {
    let start = Instant::now();
    let output = command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let time = start.elapsed();
    ensure!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(Sample::new(time, String::from_utf8_lossy(&output.stdout).into_owned()))
}

/// What a script prints. It finds Bulkhead in `$bulkhead` and the cache in `$cache`.
pub fn sh(script: &str) -> Result<String> {
    let mut shell = command(&["bash", "-euc", script]);
    shell.env("bulkhead", line("bulkhead").get_program()).env("cache", cache());
    Ok(run(shell).with_context(|| format!("in `{}`", script.trim()))?.text)
}

#[derive(Clone, Copy)]
pub enum Server {
    /// With these capabilities enabled.
    Bulkhead(&'static str),
    Rust,
    Node,
}

impl Server {
    pub fn name(self) -> &'static str {
        match self {
            Server::Bulkhead(_) => "bulkhead",
            Server::Rust => "rust-mcp-filesystem",
            Server::Node => "server-filesystem",
        }
    }

    pub fn command(self) -> Result<Command> {
        let mut command = match self {
            Server::Bulkhead(enable) => {
                line(&format!("bulkhead serve --enable={enable} --allow-exec={ALLOWED_PROGRAMS}"))
            }
            Server::Rust => line("rust-mcp-filesystem --allow-write"),
            Server::Node => line("mcp-server-filesystem"),
        };
        command.arg(std::env::current_dir()?);
        Ok(command)
    }

    /// Started, and unlocked if it has a lock.
    pub fn ready(self) -> Result<Mcp> {
        let (mcp, _) = Mcp::start(self.command()?)?;
        if let Server::Bulkhead(_) = self {
            run(line("bulkhead unlock --all"))?;
        }
        Ok(mcp)
    }
}

pub fn every_tool() -> Result<Vec<String>> {
    std::env::set_current_dir(cache().join("inputs"))?;
    Ok(Server::Bulkhead(EVERY_CAPABILITY).ready()?.tools.clone())
}

/// A program that confines one command: no network, and only the workspace and /tmp to write.
#[derive(Clone, Copy)]
pub enum Sandbox {
    Bubblewrap,
    Sandlock,
    Runtime,
}

impl Sandbox {
    pub const ALL: [Sandbox; 3] = [Sandbox::Bubblewrap, Sandbox::Sandlock, Sandbox::Runtime];

    pub fn name(self) -> &'static str {
        match self {
            Sandbox::Bubblewrap => "bubblewrap",
            Sandbox::Sandlock => "sandlock",
            Sandbox::Runtime => "sandbox-runtime",
        }
    }

    pub fn around(self, inner: &str) -> Result<Command> {
        let root = std::env::current_dir()?;
        let (wrapper, paths) = match self {
            Sandbox::Bubblewrap => (
                "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind",
                vec![root.clone(), root],
            ),
            Sandbox::Sandlock => ("sandlock run -r / -w /dev/null -w /tmp -w", vec![root]),
            Sandbox::Runtime => ("srt --settings", vec![cache().join("xdg/srt.json")]),
        };
        let mut command = line(wrapper);
        command.args(paths).arg("--").args(inner.split(' '));
        Ok(command)
    }
}
