//! The operator's end of the control socket.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use bulkhead_protocol::wire::Link;
use rustix::net::{self, SocketFlags, sockopt};

use super::listener::{socket, with_address};
use super::{Answer, Command, Signed, Status, token};
use crate::Dirs;

/// A lock waits for its workers, and one of those may be in a long `fsync`.
const PATIENCE: Duration = Duration::from_secs(20);

/// A server that was listening a moment ago.
pub struct Handle {
    pub id: String,
    path: PathBuf,
}

/// This user's servers. The sockets of dead ones are cleared on the way.
pub fn servers(dirs: &Dirs) -> Vec<Handle> {
    let paths = [&dirs.runtime, &dirs.state].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let paths = paths.map(|entry| entry.path());
    let handle = |path: PathBuf| Some(Handle { id: path.file_name()?.to_str()?.strip_suffix(".sock")?.into(), path });
    let mut handles: Vec<_> = paths.filter_map(handle).collect();
    handles.retain(|handle| match handle.connect().map_err(|error| error.kind()) {
        Err(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => {
            let _ = fs::remove_file(&handle.path);
            false
        }
        _ => true,
    });
    handles.sort_by(|a, b| a.id.cmp(&b.id));
    handles.dedup_by(|a, b| a.id == b.id);
    handles
}

impl Handle {
    fn connect(&self) -> io::Result<Link> {
        let socket = socket(SocketFlags::NONBLOCK)?;
        with_address(&self.path, |address| net::connect(&socket, address))?;
        rustix::io::ioctl_fionbio(&socket, false)?;
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(PATIENCE))?;
        Ok(socket.into())
    }

    /// Returns once the command has taken effect.
    pub fn send(&self, dirs: &Dirs, command: Command) -> Result<Status> {
        let exchange = || {
            let link = self.connect()?;
            link.send(&Signed { token: token::read(dirs)?, command }, &[])?;
            let (answer, _) = link.recv::<Answer>().context("it gave no answer")?;
            if let (Command::Stop, Ok(_)) = (command, &answer) {
                // The server holds this link until it has exited.
                let _ = link.recv::<Answer>();
            }
            answer.map_err(|why| anyhow!(why))
        };
        exchange().with_context(|| format!("server {}", self.id))
    }
}
