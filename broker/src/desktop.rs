//! The user's desktop. The broker finds its sockets by the operator's variables and connects to
//! them for a worker, which can make no connection itself. It never reads or writes one.

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use bulkhead_protocol::desktop::{Connected, Desktop, Socket};
use bulkhead_protocol::messages::Briefing;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{Code, Failure, Tool};
use bulkhead_sandbox::Profile;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::config::is_out_of_reach;
use crate::jobs::Provision;
use crate::pool::Worker;

#[derive(Default)]
pub(crate) struct Desk {
    /// The sockets that each profile names.
    named: HashMap<&'static str, Vec<Socket>>,
    /// A clipboard lives in the program that wrote it. Its worker stays until the next one takes
    /// its place, or until a lock ends its template.
    clipboard: Option<Worker>,
}

impl Desk {
    pub fn provide(&mut self, tool: &Tool, policy: &Policy) -> Result<Provision, Failure> {
        if !self.named.contains_key(tool.profile) {
            let profile = Profile::load(tool.profile).map_err(|error| Code::IoError.because(format!("{error:#}")))?;
            self.named.insert(tool.profile, profile.sockets);
        }
        let desktop = detect(&self.named[tool.profile], policy);
        // The worker picks the one cookie from it.
        let authority = variable("XAUTHORITY").unwrap_or_else(|| policy.places.home.join(".Xauthority"));
        let is_needed = desktop.sockets.contains(&Socket::X11) && is_out_of_reach(&authority, policy);
        let open = || fs::open(&authority, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).ok();
        let fds = is_needed.then(open).flatten().into_iter().collect();
        Ok(Provision { briefing: Briefing::Desktop(desktop), fds, ..Default::default() })
    }

    /// Answers a worker that asks for a connection.
    pub fn connect(&self, tool: &Tool, worker: &Worker, socket: Socket, policy: &Policy) {
        let is_named = self.named.get(tool.profile).is_some_and(|named| named.contains(&socket));
        let _ = match if is_named { connect(socket, policy) } else { Err(Errno::ACCESS) } {
            Ok(connection) => worker.link.try_send(&Connected::Ok(()), &[connection.as_fd()]),
            Err(errno) => worker.link.try_send(&Connected::Err(errno.raw_os_error()), &[]),
        };
    }

    /// Takes the worker of a call that succeeded, and returns the one that is to end.
    pub fn succeeded(&mut self, tool: &Tool, worker: Worker) -> Option<Worker> {
        if tool.name == "clipboard_write" { self.clipboard.replace(worker) } else { Some(worker) }
    }
}

/// Which of these sockets are there now.
pub fn detect(wanted: &[Socket], policy: &Policy) -> Desktop {
    let sockets = wanted.iter().copied().filter(|socket| address(*socket, policy).is_some()).collect();
    Desktop { sockets, x_display: x_display().unwrap_or_default() }
}

fn connect(socket: Socket, policy: &Policy) -> Result<OwnedFd, Errno> {
    let kind = if socket == Socket::Ydotool { SocketType::DGRAM } else { SocketType::STREAM };
    // A display that hangs must not hang the broker.
    let connection = net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    net::connect(&connection, &address(socket, policy).ok_or(Errno::NOENT)?)?;
    Ok(connection)
}

fn address(socket: Socket, policy: &Policy) -> Option<SocketAddrUnix> {
    // Where it can write, an agent or a server could put a link to any other socket in its place.
    let at = |path: PathBuf| {
        let is_socket = path.metadata().is_ok_and(|found| found.file_type().is_socket());
        (is_socket && is_out_of_reach(&path, policy)).then(|| SocketAddrUnix::new(path).ok())?
    };
    let in_runtime = |name: &Path| at(variable("XDG_RUNTIME_DIR").unwrap_or_default().join(name));
    match socket {
        // Beside a compositor it is Xwayland, which sees only some windows and would fail silently.
        Socket::X11 if address(Socket::Wayland, policy).is_some() => None,
        Socket::X11 => at(format!("/tmp/.X11-unix/X{}", x_display()?.split('.').next()?).into()),
        Socket::Wayland => in_runtime(&variable("WAYLAND_DISPLAY")?),
        Socket::Sway => at(variable("SWAYSOCK")?),
        Socket::Hyprland => {
            in_runtime(&Path::new("hypr").join(variable("HYPRLAND_INSTANCE_SIGNATURE")?).join(".socket.sock"))
        }
        Socket::Ydotool => in_runtime(&variable("YDOTOOL_SOCKET").unwrap_or_else(|| ".ydotool_socket".into())),
        Socket::Bus => {
            let Ok(listed) = env::var("DBUS_SESSION_BUS_ADDRESS") else { return in_runtime("bus".as_ref()) };
            let pairs = listed.split(';').filter_map(|one| one.strip_prefix("unix:")).flat_map(|one| one.split(','));
            pairs.filter_map(|pair| pair.split_once('=')).find_map(|(key, value)| {
                let value: Vec<u8> = percent_encoding::percent_decode_str(value).collect();
                match key {
                    "path" => at(OsString::from_vec(value).into()),
                    "abstract" => SocketAddrUnix::new_abstract_name(&value).ok(),
                    _ => None,
                }
            })
        }
    }
}

/// A display on another host has none.
fn x_display() -> Option<String> {
    let display = env::var("DISPLAY").ok()?;
    let number = display.strip_prefix("unix").unwrap_or(&display).strip_prefix(':')?;
    number.split('.').all(|part| part.parse::<u32>().is_ok()).then(|| number.into())
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
