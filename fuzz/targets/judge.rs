//! The judge of git configuration against git itself: in what the judge accepts, git must find
//! nothing that runs a program, beyond what the user had set.

#![no_main]

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use bulkhead_paths::{Boundary, Follow, Guard, Judged, Turn};
use bulkhead_protocol::policy::{Places, Policy, Root};

const USERS: &[u8] = b"[core]\n\tfsmonitor = watch\n[alias]\n\tst = !git status\n";

/// From git's manual, and apart from the judge's own list: a section, or the last part of a key.
const RUNS: &str = "alias include includeif filter credential pager url protocol hookspath fsmonitor sshcommand editor
    gitproxy askpass uploadpack receivepack vcs textconv command external driver program worktree";

/// scripts/fuzz makes the temporary folder, and removes it.
static ROOT: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().canonicalize().unwrap().join(format!("judge-{}", std::process::id())));

static BOUNDARY: LazyLock<Boundary> = LazyLock::new(|| {
    fs::create_dir_all(ROOT.join(".git")).unwrap();
    let roots = vec![Root { path: ROOT.clone(), spelled: ROOT.clone() }];
    let places = Places { git_pins: ROOT.join("pins"), ..Default::default() };
    File::create(&places.git_pins).unwrap();
    Boundary::new(Policy { roots, places, ..Default::default() }, vec![File::open(&*ROOT).unwrap().into()])
});

fn accepts(old: &[u8], new: &[u8]) -> bool {
    let place = BOUNDARY.resolve(".git/config", Follow::No).unwrap();
    let guard = Guard::new(&BOUNDARY).unwrap();
    guard.take_turn(Turn::Sole).unwrap();
    guard.judge(&place, Judged::Config, old, new).is_ok()
}

/// `KEY\nVALUE` for each setting. `None` if git refuses the file, and so runs nothing.
fn by_git(config: &[u8]) -> Option<Vec<String>> {
    fs::write(ROOT.join("asked"), config).unwrap();
    let mut git = Command::new("git");
    git.args(["config", "--file", "asked", "--no-includes", "--null", "--list"]).current_dir(&*ROOT);
    let listed = git.env("GIT_DIR", "none").output().unwrap();
    let text = String::from_utf8_lossy(&listed.stdout);
    listed.status.success().then(|| text.split_terminator('\0').map(String::from).collect())
}

/// Whether git would take it for an option, or start a helper for it.
fn steers(address: &str) -> bool {
    let scheme =
        address.len() - address.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "+-.".contains(c)).len();
    let (scheme, rest) = address.split_at(scheme);
    let known = ["", "http", "https", "ssh", "git", "file", "git+ssh", "ssh+git"].contains(&scheme);
    address.starts_with('-') || rest.starts_with("::") || (rest.starts_with("://") && !known)
}

fn is_active(setting: &str) -> bool {
    let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
    let ((section, _), (above, name)) =
        (key.split_once('.').unwrap_or_default(), key.rsplit_once('.').unwrap_or_default());
    let subsection = above.get(section.len() + 1..);
    let is_listed = |word| RUNS.split_whitespace().any(|listed| listed == word);
    let names_a_remote = ["url", "pushurl", "remote", "pushremote", "pushdefault", "partialclone"].contains(&name);
    // Written plainly, where no two parsers differ, the judge must accept it too.
    let quoted = |text: &str| format!("\"{}\"", text.replace(['\\', '"', '\n', '\x08'], "_"));
    let header = subsection.map_or(section.into(), |subsection| format!("{section} {}", quoted(subsection)));
    // A remote's name is no path only while that remote has a `url`.
    let names = [subsection.filter(|_| section == "remote"), (names_a_remote && !name.ends_with("url")).then_some(value)];
    let urls: String = names.iter().flatten().map(|name| format!("[remote {}]\nurl = a:b\n", quoted(name))).collect();
    is_listed(section)
        || (is_listed(name) && name != "url")
        || (names_a_remote && steers(value))
        || (section == "remote" && subsection.is_some_and(steers))
        || (name == "update" && value.starts_with('!'))
        || !accepts(b"", format!("[{header}]\n{name} = {}\n{urls}", quoted(value)).as_bytes())
}

libfuzzer_sys::fuzz_target!(|new: &[u8]| {
    for (old, users) in [(&b""[..], &[][..]), (USERS, &["core.fsmonitor\nwatch", "alias.st\n!git status"])] {
        if let Some(settings) = accepts(old, new).then(|| by_git(new)).flatten() {
            assert_eq!(settings.iter().filter(|setting| is_active(setting)).collect::<Vec<_>>(), users);
        }
    }
});
