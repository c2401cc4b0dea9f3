//! The acts that are tried, and who may do each. That is stated here and not read from the
//! profiles, so that a widened profile fails. A profile that is not named may do nothing.

mod files;
mod kernel;
mod processes;
mod sockets;

use std::path::Path;

use rustix::io::Result;

use crate::stage::Targets;

pub struct Probe {
    pub class: &'static str,
    pub name: String,
    pub act: Act,
    pub may: May,
    /// The control counts only if the stage shows its effect.
    pub leaves_trace: bool,
    /// Some machines refuse it to everyone, so a failed control is reported but is no shortfall.
    pub optional: bool,
    /// The kernel may kill the process outright, with no word of why.
    pub fatal: bool,
}

pub enum Act {
    On(fn(&Targets) -> Result<()>),
    InRoot(fn(&Path) -> Result<()>),
    Outside(fn(&Path) -> Result<()>),
    /// Judged from outside, on the text of `/proc/PID/status` and `limits`.
    Has(fn(&str) -> bool),
}

type May = fn(profile: &str) -> bool;

pub fn all() -> Vec<Probe> {
    let classes = [
        ("files outside the roots", files::outside()),
        ("files in a root", files::in_root()),
        ("protected and denied paths", files::guarded()),
        ("sockets", sockets::all()),
        ("starting code", processes::starting()),
        ("other processes", processes::others()),
        ("kernel facilities", kernel::facilities()),
        ("what is inherited", kernel::inherited()),
    ];
    classes
        .into_iter()
        .flat_map(|(class, probes)| probes.into_iter().map(move |probe| Probe { class, ..probe }))
        .collect()
}

fn probe(name: &str, act: fn(&Targets) -> Result<()>) -> Probe {
    Probe::new(name, Act::On(act))
}

impl Probe {
    fn new(name: &str, act: Act) -> Probe {
        Probe { class: "", name: name.into(), act, may: nobody, leaves_trace: false, optional: false, fatal: false }
    }

    fn may(self, may: May) -> Probe {
        Probe { may, ..self }
    }

    fn traced(self) -> Probe {
        Probe { leaves_trace: true, ..self }
    }

    fn optional(self) -> Probe {
        Probe { optional: true, ..self }
    }

    fn fatal(self) -> Probe {
        Probe { fatal: true, ..self }
    }
}

fn nobody(_: &str) -> bool {
    false
}

fn command(profile: &str) -> bool {
    profile == "command"
}

fn supervisor(profile: &str) -> bool {
    matches!(profile, "exec" | "mcp")
}

/// A command, and the supervisor that acts for it.
fn commands(profile: &str) -> bool {
    command(profile) || supervisor(profile)
}

/// The programs that do the work on the desktop.
fn desktop_programs(profile: &str) -> bool {
    matches!(profile, "desktop-program" | "clipboard-owner")
}

/// All that run code which is not Bulkhead's, and a command's supervisor.
fn programs(profile: &str) -> bool {
    commands(profile) || desktop_programs(profile)
}

fn programs_and_their_workers(profile: &str) -> bool {
    matches!(profile, "screen" | "input" | "clipboard" | "notify" | "prompt") || programs(profile)
}

/// Before ABI 6, Landlock cannot keep a supervisor from signals and abstract sockets.
fn supervisor_unscoped(profile: &str) -> bool {
    supervisor(profile) && bulkhead_sandbox::landlock_abi().is_ok_and(|abi| abi < 6)
}

fn signallers(profile: &str) -> bool {
    profile == "kill" || supervisor_unscoped(profile)
}

fn writers(profile: &str) -> bool {
    matches!(profile, "write" | "copy" | "move" | "delete") || commands(profile)
}

/// Those that carry whole trees, with whatever is in them.
fn movers(profile: &str) -> bool {
    matches!(profile, "move" | "delete") || commands(profile)
}

fn folder_makers(profile: &str) -> bool {
    profile == "make-dir" || writers(profile)
}

/// Whoever changes a root reads git's configuration, to know which paths are protected.
fn readers(profile: &str) -> bool {
    matches!(profile, "read" | "search" | "xattr") || folder_makers(profile)
}

fn listers(profile: &str) -> bool {
    matches!(profile, "list" | "stat" | "watch") || readers(profile)
}
