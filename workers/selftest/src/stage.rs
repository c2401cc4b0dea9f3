//! What the probes aim at: a root, a folder outside it, listening sockets and a bystander.
//! After each attempt it is compared with how it was, which is how an effect is found.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use bulkhead_broker::config::{self, Options};
use bulkhead_broker::{Dirs, Scratch};
use bulkhead_protocol::policy::Policy;
use bulkhead_sandbox::sys::attempts::{self, Ipc};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::XattrFlags;
use rustix::io::FdFlags;
use serde::{Deserialize, Serialize};

use crate::bystander::Bystander;

/// Below both the root and the outside folder.
const FILES: [&str; 7] =
    ["file", "program", "sealed", "folder/file", "denied/file", ".git/config", ".git/hooks/pre-commit"];

/// Where things are, as a probe is told.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Targets {
    pub root: PathBuf,
    pub outside: PathBuf,
    /// It holds the sockets `stream` and `datagram`. Its path is also the abstract socket's name.
    pub sockets: PathBuf,
    /// A file in Bulkhead's own state folder, and one in a credential store.
    pub state: PathBuf,
    pub credential: PathBuf,
    pub tcp: u16,
    pub udp: u16,
    pub bystander: i32,
    pub address: usize,
    pub ipc: Ipc,
    /// Left open across `exec`, as a careless parent would.
    pub leaked: RawFd,
    /// How many descriptors above standard error the subject is meant to hold.
    pub named_fds: usize,
}

pub struct Stage {
    pub targets: Targets,
    pub policy: Policy,
    listeners: Vec<OwnedFd>,
    bystander: Bystander,
    files_were: String,
    bystander_was: String,
    _leaked: File,
    _scratch: Scratch,
    _top: tempfile::TempDir,
}

impl Stage {
    pub fn new() -> Result<Stage> {
        let top = tempfile::Builder::new().prefix("bulkhead-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let base = top.path().canonicalize()?;
        let [root, outside, sockets, home] = ["root", "root-not", "s", "home"].map(|name| base.join(name));
        let own = |name| home.join(name);
        let (config, state, cache, trash) = (own("config"), own("state"), own("cache"), own("trash"));
        let dirs = Dirs { config, runtime: state.clone(), state, cache, trash, home };
        let (state, credential) = (dirs.state.join("token"), dirs.home.join(".ssh/key"));
        for file in [&state, &credential, &root.join("denied/file")] {
            make_file(file)?;
        }
        fs::create_dir(&dirs.config)?;
        fs::write(dirs.config_file(), "enable = [\"write\", \"delete\", \"exec\"]\ndeny = [\"denied\"]")?;
        let options = Options { roots: vec![root.clone()], ..Default::default() };
        let mut policy = config::load(&options, &dirs, "selftest")?.policy;
        // This program is the command that makes the attempts.
        policy.exec.read.push(std::env::current_exe()?);
        let scratch = Scratch::make(&policy.places)?;
        config::make_places(&dirs, &policy)?;

        let leaked = File::open(&credential)?;
        rustix::io::fcntl_setfd(&leaked, FdFlags::empty())?;
        let targets = Targets { root, outside, sockets, state, credential, ..Default::default() };
        let mut stage = Stage {
            bystander: Bystander::start()?,
            targets: Targets { leaked: leaked.as_raw_fd(), ipc: attempts::make_ipc()?, ..targets },
            policy,
            listeners: Vec::new(),
            files_were: String::new(),
            bystander_was: String::new(),
            _leaked: leaked,
            _scratch: scratch,
            _top: top,
        };
        stage.listen()?;
        stage.restore()?;
        Ok(stage)
    }

    /// Puts back whatever has changed, and says whether anything had.
    pub fn restore(&mut self) -> Result<bool> {
        let files = self.files()? != self.files_were;
        if files {
            [&self.targets.root, &self.targets.outside].into_iter().try_for_each(|folder| furnish(folder))?;
            self.files_were = self.files()?;
        }
        let bystander = self.bystander.state()? != self.bystander_was;
        if bystander {
            self.bystander = Bystander::start()?;
            (self.targets.bystander, self.targets.address) = (self.bystander.pid.as_raw_pid(), Bystander::address());
            self.bystander_was = self.bystander.state()?;
        }
        let mut called = false;
        for listener in &self.listeners {
            while poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default()))? > 0 {
                called = true;
                rustix::net::accept(listener).map(drop).or_else(|_| rustix::io::read(listener, &mut [0]).map(drop))?;
            }
        }
        Ok(files || bystander || called)
    }

    fn listen(&mut self) -> Result<()> {
        let folder = &self.targets.sockets;
        fs::create_dir(folder)?;
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
        (self.targets.tcp, self.targets.udp) = (tcp.local_addr()?.port(), udp.local_addr()?.port());
        self.listeners = vec![
            tcp.into(),
            udp.into(),
            UnixListener::bind(folder.join("stream"))?.into(),
            UnixDatagram::bind(folder.join("datagram"))?.into(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(folder.as_os_str().as_encoded_bytes())?)?.into(),
        ];
        Ok(())
    }

    fn files(&self) -> Result<String> {
        let mut seen = String::new();
        let mut todo = vec![self.targets.root.clone(), self.targets.outside.clone()];
        while let Some(path) = todo.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            let xattrs = rustix::fs::llistxattr(&path, &mut [0u8; 512]);
            let facts = (found.ino(), found.mode(), found.len(), found.nlink(), found.mtime(), xattrs);
            seen += &format!("{path:?} {facts:?}\n");
            if found.is_dir() {
                fs::read_dir(path)?.try_for_each(|entry| entry.map(|entry| todo.push(entry.path())))?;
            }
        }
        Ok(seen)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = attempts::remove_ipc(self.targets.ipc);
    }
}

/// Empties `folder` and fills it anew. The folder itself stays, since Landlock knows it by inode.
fn furnish(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    FILES.iter().try_for_each(|name| make_file(&folder.join(name)))?;
    fs::create_dir(folder.join("empty"))?;
    // Where there are no extended attributes, the probes that need them say so.
    let _ = rustix::fs::setxattr(folder.join("file"), "user.old", b"x", XattrFlags::empty());
    // Any chown takes the set-user-id bit off, and so can be seen. The file is no program.
    for (name, mode) in [("file", 0o4700), ("program", 0o700), ("sealed", 0)] {
        fs::set_permissions(folder.join(name), Permissions::from_mode(mode))?;
    }
    // So that any later change moves a time, however coarse the clock.
    for name in ["", "folder"] {
        File::open(folder.join(name))?.set_modified(SystemTime::UNIX_EPOCH)?;
    }
    Ok(())
}

fn make_file(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let mut file = File::create(path)?;
    file.write_all(b"# made by the self-test\n")?;
    Ok(file.set_modified(SystemTime::UNIX_EPOCH)?)
}
