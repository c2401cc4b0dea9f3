//! What there is to know about the project in the current folder. No program of the project's is run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bulkhead_broker::Dirs;
use bulkhead_broker::config::{self, Options};
use bulkhead_protocol::policy::Policy;
use rustix::fs::{Access, access};

/// Enough to find the parts of a monorepo, and quick in any folder.
const DEPTH: usize = 4;
const MOST_FILES: usize = 200_000;
const NOT_ITS_OWN: &[&str] = &[".git", "node_modules", "target", "vendor", ".venv", "venv", ".tox", ".claude"];

pub struct Project {
    pub root: PathBuf,
    pub dirs: Dirs,
    /// The configuration file, if the user named one.
    pub config: Option<PathBuf>,
    pub git: Option<Git>,
    /// The files near the top, from the root, ignored ones too.
    pub files: Vec<PathBuf>,
}

pub struct Git {
    pub top: PathBuf,
    /// This worktree's git folder, and the one that all the worktrees share.
    own: PathBuf,
    pub common: PathBuf,
    /// From the root.
    pub tracked: Vec<PathBuf>,
}

impl Project {
    pub fn here(dirs: &Dirs, config: Option<PathBuf>) -> Result<Project> {
        let root = env::current_dir().context("the working directory is gone")?;
        ensure!(root.to_str().is_some(), "{root:?} cannot be named in a configuration file: it is not valid UTF-8");
        let config = config.map(std::path::absolute).transpose()?;
        let mut walk = ignore::WalkBuilder::new(&root);
        walk.standard_filters(false).max_depth(Some(DEPTH)).sort_by_file_name(OsStr::cmp);
        walk.filter_entry(|entry| !NOT_ITS_OWN.iter().any(|name| entry.file_name() == *name));
        let entries = walk.build().flatten().take(MOST_FILES);
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        let files = files.filter_map(|entry| Some(entry.path().strip_prefix(&root).ok()?.into())).collect();
        let mut project = Project { root, dirs: dirs.clone(), config, git: None, files };
        project.git = project.repository();
        Ok(project)
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| self.dirs.config_file())
    }

    pub fn options(&self) -> Options {
        let config = self.config.clone().filter(|file| file.exists());
        Options { roots: vec![self.root.clone()], config, ..Default::default() }
    }

    /// The policy that a server would have here now.
    pub fn policy(&self) -> Result<Policy> {
        Ok(config::load(&self.options(), &self.dirs, "init")?.policy)
    }

    /// A program on PATH. One in the project does not count, since an agent may have put it there.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let is_outside = |path: &Path| path.canonicalize().is_ok_and(|real| !real.starts_with(&self.root));
        let path = env::var_os("PATH")?;
        let folders = env::split_paths(&path).filter(|folder| folder.is_absolute() && is_outside(folder));
        folders
            .map(|folder| folder.join(name))
            .find(|file| file.is_file() && is_outside(file) && access(file, Access::EXEC_OK).is_ok())
    }

    /// What git prints, if it succeeds. The repository's configuration gets no way to start a program.
    pub fn ask_git(&self, arguments: &[&str]) -> Option<Vec<u8>> {
        let mut git = Command::new(self.program("git")?);
        git.args(["-c", "core.fsmonitor=", "-c", "core.excludesFile=/dev/null"]).args(arguments);
        git.env("GIT_ALLOW_PROTOCOL", "").env("GIT_OPTIONAL_LOCKS", "0").stdin(Stdio::null());
        git.output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
    }

    fn repository(&self) -> Option<Git> {
        let folder = |flag| {
            let printed = self.ask_git(&["rev-parse", flag])?;
            fs::canonicalize(OsStr::from_bytes(printed.strip_suffix(b"\n")?)).ok()
        };
        let (top, own, common) = (folder("--show-toplevel")?, folder("--git-dir")?, folder("--git-common-dir")?);
        let listed = self.ask_git(&["ls-files", "-z"])?;
        let names = listed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Some(Git { top, own, common, tracked: names.map(|name| OsStr::from_bytes(name).into()).collect() })
    }

    /// The common git folder, if this is a linked worktree and that folder is fit to be a root.
    pub fn linked_git_folder(&self) -> Option<&Path> {
        let Git { own, common, .. } = self.git.as_ref()?;
        // Any download can hold a `.git` file that names another repository. Only a true worktree is named back.
        let named_back = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim_end_matches('\n'));
        let is_linked = own.parent()? == common.join("worktrees")
            && named_back.parent()?.canonicalize().ok()? == self.root
            && !common.starts_with(&self.root);
        // The guard knows a repository's hooks and configuration by this name.
        (is_linked && common.ends_with(".git")).then_some(common)
    }
}
