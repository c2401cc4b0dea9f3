//! The built-in lists of denied and of protected places, and which roots they rule out.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use bulkhead_protocol::policy::{Root, expand_home};

use super::roots::{real, spellings};
use crate::Dirs;

/// No root may lie inside these.
const KERNEL: &str = "/proc /sys /dev";
/// A root may lie strictly inside these, if the operator names it or it is below the home folder.
const SYSTEM: &str = "/boot /etc /var/lib /var/log /run /usr/sbin /sbin /root";

/// Under the home folder.
const CREDENTIALS: &str = "
    .ssh .gnupg .password-store .netrc .authinfo .pgpass .my.cnf .Xauthority .pki
    .local/share/keyrings .local/share/kwalletd .config/op .config/sops .config/rclone
    .aws .azure .kube .oci .docker .config/gcloud .config/containers/auth.json .vault-token .terraform.d/credentials.tfrc.json
    .git-credentials .config/git/credentials .config/gh .config/glab-cli .config/hub
    .npmrc .yarnrc.yml .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials
    .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties .cache/huggingface/token
    .config/pip .pip .config/uv .local/share/uv/credentials .config/go/env
    .claude.json .claude/.credentials.json .codex/auth.json
    .mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware .config/microsoft-edge
    .config/vivaldi .config/mozilla snap/firefox snap/chromium .var/app
    .bash_history .zsh_history .histfile .local/share/fish/fish_history .python_history .psql_history .mysql_history
    .node_repl_history
";

/// Under the home folder, what the desktop or a shell runs unasked and that has no telling name.
const STARTED_UNASKED: &str = "
    .config/autostart .config/systemd .config/environment.d .config/fish .config/git .local/bin
    .local/share/applications .local/share/systemd .local/share/dbus-1
";

fn own_folders(dirs: &Dirs) -> [&Path; 4] {
    [&dirs.config, &dirs.state, &dirs.runtime, &dirs.cache]
}

/// Whether `folder` can be a root only if the operator names it, or not at all.
pub fn needs_naming(folder: &Path, dirs: &Dirs) -> bool {
    let inside = |list: &str| list.split_whitespace().any(|denied| folder.starts_with(denied));
    inside(KERNEL) || (inside(SYSTEM) && !folder.starts_with(real(&dirs.home)))
}

/// Each path is there in all its spellings.
pub struct Denied {
    pub all: Vec<PathBuf>,
    /// Those that are not the system's.
    pub private: Vec<PathBuf>,
}

/// Fails if a denied path rules out a root.
pub fn list(deny: &[PathBuf], roots: &[Root], config_file: &Path, dirs: &Dirs) -> Result<Denied> {
    let mut firm: Vec<_> = CREDENTIALS.split_whitespace().map(|store| dirs.home.join(store)).collect();
    // Commands read cargo's settings, for their mirrors, unless a token has been put there.
    let cargo =
        std::env::var_os("CARGO_HOME").map_or_else(|| dirs.home.join(".cargo"), PathBuf::from).join("config.toml");
    firm.extend(std::fs::read_to_string(&cargo).is_ok_and(|text| text.contains("token")).then_some(cargo));
    firm.extend(own_folders(dirs).map(Path::to_owned));
    firm.push(config_file.into());
    for path in deny.iter().map(|path| expand_home(path, &dirs.home)) {
        match path.is_absolute() {
            true => firm.push(path),
            false => firm.extend(roots.iter().map(|root| root.path.join(&path).components().collect())),
        }
    }
    let private: Vec<_> = firm.iter().flat_map(|path| spellings(path)).collect();
    let firm: Vec<_> = KERNEL.split_whitespace().map(PathBuf::from).chain(private.clone()).collect();
    let system: Vec<_> = SYSTEM.split_whitespace().flat_map(|path| spellings(path.as_ref())).collect();
    for Root { path, .. } in roots {
        if let Some(denied) =
            firm.iter().find(|denied| path.starts_with(denied)).or(system.iter().find(|denied| *denied == path))
        {
            bail!("cannot use {path:?} as a root: {denied:?} is denied");
        }
    }
    Ok(Denied { all: [firm, system].concat(), private })
}

/// The single paths to protect, of those that lie where a call or an external server can write.
pub fn anchored(git_files: Vec<PathBuf>, writable: &[&PathBuf], home: &Path) -> Vec<PathBuf> {
    let started = STARTED_UNASKED.split_whitespace().map(|path| home.join(path));
    // After an upgrade the kernel marks the path, which the next server is still started by.
    let binary = std::env::current_exe().map(|path| path.to_string_lossy().trim_end_matches(" (deleted)").into());
    // Each of the two programs starts the other from beside itself.
    let remote = std::env::current_exe().map(|path| path.with_file_name("bulkhead-remote"));
    let paths = git_files.into_iter().chain(started).chain(binary).chain(remote);
    paths.flat_map(|path| spellings(&path)).filter(|path| writable.iter().any(|tree| path.starts_with(tree))).collect()
}
