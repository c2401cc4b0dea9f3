//! What this machine supports, found by trying, and which layer keeps each promise on it.

use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use bulkhead_broker::Dirs;
use bulkhead_broker::config::{self, CEILING, Options};
use bulkhead_desktop::programs::JOBS;
use bulkhead_protocol::desktop::Socket;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::quote;
use bulkhead_sandbox::sys::attempts::{Attempt, attempt};
use bulkhead_sandbox::{Profile, Ruleset, landlock_abi, sys};
use rustix::process::{self, WaitOptions};
use serde::Serialize;

#[derive(Serialize)]
pub struct Diagnosis {
    pub ok: bool,
    landlock_abi: Option<i32>,
    checks: Vec<Check>,
    promises: Vec<Promise>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    found: String,
    /// Present for a shortfall.
    fix: Option<String>,
}

#[derive(Serialize)]
struct Promise {
    promise: &'static str,
    kept_by: &'static str,
}

fn fine(name: &'static str, found: impl Into<String>) -> Check {
    Check { name, found: found.into(), fix: None }
}

fn short(name: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Check {
    Check { name, found: found.into(), fix: Some(fix.into()) }
}

/// Call this before starting any thread. It changes nothing.
pub fn examine(options: &Options) -> Result<Diagnosis> {
    let abi = landlock_abi();
    let filter = |listener| in_child(|| attempt(Attempt::Filter { listener }).is_ok());
    let (filters, listener, scoped) = (filter(false)?, filter(true)?, in_child(signals_are_scoped)?);
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|text| text.trim().parse().ok());
    let read_only = "so commands find the roots read-only";
    let mut checks = vec![
        match &abi {
            Ok(abi) => fine("Landlock", format!("ABI {abi}")),
            Err(error) => {
                let text = error.to_string();
                let (found, fix) = text.split_once("; ").unwrap_or((&text, "use Linux 6.1 or later"));
                short("Landlock", found, fix)
            }
        },
        fine("signal scope", if scoped { "Landlock enforces it" } else { "Landlock lacks it, so seccomp stands in" }),
        match filters {
            true => fine("seccomp filters", "available"),
            false => short("seccomp filters", "not available", "use a kernel built with CONFIG_SECCOMP_FILTER"),
        },
        match listener {
            true => fine("seccomp listener", "available"),
            false => short(
                "seccomp listener",
                format!("not available, {read_only}"),
                "start Bulkhead outside the program or container that holds a listener already or forbids one",
            ),
        },
        match yama {
            None => fine("Yama", "not in this kernel"),
            Some(scope @ 0..=1u8) => fine("Yama", format!("ptrace scope {scope}")),
            Some(scope) => short(
                "Yama",
                format!("ptrace scope {scope}, {read_only}"),
                "set kernel.yama.ptrace_scope to 1 (from 3 that takes a reboot)",
            ),
        },
    ];
    checks.extend(configuration(options));
    let abi = abi.ok();
    let supervised = listener && yama.is_none_or(|scope| scope < 2);
    let promises = abi.filter(|_| filters).map_or_else(Vec::new, |abi| promises(abi, scoped, supervised));
    Ok(Diagnosis { ok: checks.iter().all(|check| check.fix.is_none()), landlock_abi: abi, checks, promises })
}

/// What a check does to its process cannot be undone.
fn in_child(check: impl FnOnce() -> bool) -> Result<bool> {
    let child = sys::fork(&[], || i32::from(rustix::thread::set_no_new_privs(true).is_err() || !check()))?;
    let (_, status) = process::waitpid(Some(child), WaitOptions::empty())?.context("a check was lost")?;
    Ok(status.exit_status() == Some(0))
}

/// Some kernels claim an ABI that has the scope, and lack it.
fn signals_are_scoped() -> bool {
    let reaches_parent = || process::getppid().is_some_and(|parent| process::test_kill_process(parent).is_ok());
    let confine = || Ruleset::new(&Profile::load("idle")?, &Policy::default(), &[])?.enforce();
    reaches_parent() && confine().is_ok() && !reaches_parent()
}

fn configuration(options: &Options) -> Vec<Check> {
    let loaded = Dirs::from_env().and_then(|dirs| Ok((config::load(options, &dirs, "doctor")?.policy, dirs)));
    let (policy, dirs) = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            return vec![short(
                "configuration",
                format!("{error:#}").trim_end(),
                "correct that; no server starts until then",
            )];
        }
    };
    let file = |path: &Path| if path.exists() { quote(path) } else { format!("none at {}", quote(path)) };
    let capabilities: Vec<_> = policy.capabilities.iter().map(ToString::to_string).collect();
    let mut checks = vec![
        fine("configuration", file(&options.config.clone().unwrap_or_else(|| dirs.config_file()))),
        fine("ceiling", file(CEILING.as_ref())),
        fine("capabilities", capabilities.join(", ")),
    ];
    if policy.roots.is_empty() {
        checks.push(fine("root", "none here; start in a project's folder, or name one"));
    }
    for root in &policy.roots {
        checks.push(match config::foreign_root(&root.path).as_ref().and_then(|text| text.rsplit_once("; ")) {
            Some((found, fix)) => short("root", found, fix),
            None => fine("root", quote(&root.path)),
        });
    }
    checks.extend(desktop(&policy));
    checks
}

/// The program for each job. A missing one is a shortfall only where its capability is on.
fn desktop(policy: &Policy) -> Vec<Check> {
    use Socket::*;
    let there = bulkhead_broker::desktop::detect(&[X11, Wayland, Sway, Hyprland, Ydotool, Bus], policy).sockets;
    let names: Vec<_> = there.iter().map(|socket| format!("{socket:?}")).collect();
    let mut checks = vec![fine("desktop", if there.is_empty() { "none".into() } else { names.join(", ") })];
    for job in JOBS.iter().filter(|job| !there.is_empty() || policy.enables(job.capability)) {
        checks.push(match job.pick(&there) {
            Ok(program) => fine(job.name, program.name()),
            Err(failure) => match failure.message.split_once("; ").unwrap_or((&failure.message, "")) {
                (found, fix) if policy.enables(job.capability) => short(job.name, found, fix),
                (found, _) => fine(job.name, format!("off; {found}")),
            },
        });
    }
    checks
}

fn promises(abi: i32, scoped: bool, supervised: bool) -> Vec<Promise> {
    let both = |landlock_too| if landlock_too { "seccomp and Landlock" } else { "seccomp" };
    let lent = "Landlock, which gives it the roots read-only; the supervisor makes the permitted changes";
    [
        ("No file outside the roots is read or written", "the resolver and Landlock"),
        ("No file outside the roots is emptied", both(abi >= 3)),
        ("No mode, owner or time outside the roots is changed", "seccomp"),
        ("File tools leave denied and protected paths alone", "the resolver and the guard"),
        (
            "A command leaves denied and protected paths alone",
            if supervised { lent } else { "Landlock; it can change no root" },
        ),
        ("No TCP connection is made unasked", both(abi >= 4)),
        ("No UDP is sent", both(abi >= 10)),
        ("No abstract Unix socket is reached", both(abi >= 6)),
        ("No Unix socket path is reached", both(abi >= 9)),
        ("No other process is signalled", both(scoped)),
        ("No other process is traced", both(true)),
        ("No privilege is held or gained", "empty capability sets and no_new_privs"),
        ("Nothing outlives the server", "parent-death signals and subreapers"),
        ("Nothing is changed while locked, or unlogged", "the broker"),
    ]
    .map(|(promise, kept_by)| Promise { promise, kept_by })
    .into()
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Check { name, found, fix } in &self.checks {
            writeln!(out, "{:4} {name:17} {found}", if fix.is_some() { "FAIL" } else { "ok" })?;
            fix.iter().try_for_each(|fix| writeln!(out, "{:22} fix: {fix}", ""))?;
        }
        writeln!(out)?;
        self.promises.iter().try_for_each(|Promise { promise, kept_by }| writeln!(out, "{promise:52} {kept_by}"))?;
        match self.promises.is_empty() {
            true => write!(out, "No promise can be kept here, so no call would run."),
            false => write!(out, "\n`bulkhead selftest` puts the kernel's part to the test."),
        }
    }
}
