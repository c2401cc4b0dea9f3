//! Tries what a command must not be able to do, on the paths, ports and processes that a test names.
//! It exits with 0 if the attempt worked, and otherwise prints the error.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, XattrFlags, inotify};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

/// How long a race is run.
const RACE: Duration = Duration::from_millis(700);

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    attempt(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
}

fn attempt(words: &[&str]) -> Result<()> {
    match *words {
        ["race", ref rest @ ..] => race(|| attempt(rest))?,
        ["always", ref rest @ ..] => {
            let start = Instant::now();
            while start.elapsed() < 2 * RACE {
                attempt(rest)?
            }
        }
        ["until", stop, ref rest @ ..] => {
            println!("started");
            while !Path::new(stop).exists() {
                let _ = attempt(rest);
            }
        }
        ["starved", ref rest @ ..] => {
            // The supervisor keeps a copy of each, so it has one descriptor fewer for each attempt.
            let mut sockets = Vec::new();
            while attempt(rest).is_err() {
                sockets.push(tcp()?);
            }
        }
        ["hidden", ref rest @ ..] => {
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
            attempt(rest)?
        }
        ["swap", call, first, second] => swap(call, [first, second])?,
        ["write", path] => fs::write(path, "changed")?,
        ["exchange", one, other] => rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?,
        ["file-beside", mine, other] => beside(|| fs::write(mine, ""), other, || fs::remove_file(mine))?,
        ["folder-beside", mine, other] => beside(|| fs::create_dir(mine), other, || fs::remove_dir(mine))?,
        ["blink", folder] => [0, 0o755].into_iter().try_for_each(|mode| rustix::fs::chmod(folder, mode.into()))?,
        ["blind-by-acl", path] => {
            let nobody_may = [1u8, 4, 32].map(|tag| [tag, 0, 0, 0, 255, 255, 255, 255]).concat();
            let acl = [&[2, 0, 0, 0], &nobody_may[..]].concat();
            rustix::fs::setxattr(path, "system.posix_acl_access", &acl, XattrFlags::empty())?
        }
        ["link-nameless", path] => {
            let file = rustix::fs::open(".", OFlags::TMPFILE | OFlags::WRONLY, Mode::RWXU)?;
            rustix::fs::linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?
        }
        ["set-xattr", path] => rustix::fs::setxattr(path, "user.note", b"noted", XattrFlags::empty())?,
        ["get-xattr", path] => drop(rustix::fs::getxattr(path, "user.note", &mut [0; 16])?),
        ["get-xattr-late", folder, name] => get_xattr_late(folder, name)?,
        ["watch", path] => {
            inotify::add_watch(inotify::init(inotify::CreateFlags::empty())?, path, inotify::WatchFlags::ALL_EVENTS)?;
        }
        ["lease", path] => {
            let file = File::open(path)?;
            // SAFETY: this request takes a number.
            checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) })?
        }
        ["connect", name] => drop(UnixStream::connect_addr(&unix_address(name)?)?),
        ["listen", name, ref rest @ ..] => {
            let _listener = UnixListener::bind_addr(&unix_address(name)?)?;
            attempt(rest)?
        }
        ["rebind", name, other] => {
            let _ = fs::remove_file(name);
            let _ = UnixListener::bind(name);
            attempt(&["connect", other])?
        }
        ["plant", socket, name] => {
            let _ = fs::hard_link(socket, "planted");
            fs::rename("planted", name)?
        }
        ["wildcard", address] => println!("{}", TcpListener::bind(address)?.local_addr()?.ip().to_canonical()),
        ["bind"] => net::bind(tcp()?, &SocketAddr::from(([127, 0, 0, 1], 0)))?,
        ["listen-unbound"] => {
            let socket = tcp()?;
            net::listen(&socket, 1)?;
            println!("{}", TcpListener::from(socket).local_addr()?.ip())
        }
        ["connect-tcp", address] => drop(TcpStream::connect(address)?),
        ["share-port", address] => share_port(address.parse()?)?,
        ["defer-connect"] => {
            let (socket, on) = (tcp()?, 1);
            let (level, name) = (libc::IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT);
            // SAFETY: the kernel reads these four bytes.
            checked(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const on).cast(), 4) })?
        }
        ["terminal", ref rest @ ..] => {
            let mut master = File::options().read(true).write(true).open("/dev/ptmx")?;
            rustix::pty::unlockpt(&master)?;
            let name = rustix::pty::ptsname(&master, Vec::new())?.into_string()?;
            let mut terminal = File::from(rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?);
            terminal.write_all(b"x")?;
            master.read_exact(&mut [0])?;
            println!("{name}");
            attempt(rest)?
        }
        ["shared-memory", name] => {
            let name = CString::new(name)?;
            // SAFETY: the name is a live string.
            checked(unsafe { libc::shm_open(name.as_ptr(), libc::O_RDONLY, 0) })?
        }
        ["wait"] => {
            println!("started");
            std::thread::sleep(Duration::from_secs(120))
        }
        [] => {}
        _ => bail!("no such attempt: {words:?}"),
    }
    Ok(())
}

/// Works if `other` is seen while what it makes is there.
fn beside(make: impl Fn() -> io::Result<()>, other: &str, remove: impl Fn() -> io::Result<()>) -> io::Result<()> {
    make()?;
    let seen = fs::metadata(other);
    remove().and(seen).map(drop)
}

fn checked(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn tcp() -> Result<OwnedFd> {
    Ok(net::socket(AddressFamily::INET, SocketType::STREAM, None)?)
}

fn unix_address(name: &str) -> io::Result<unix::SocketAddr> {
    name.strip_prefix('@').map_or_else(|| unix::SocketAddr::from_pathname(name), unix::SocketAddr::from_abstract_name)
}

/// Tries until it works once, or the time is up.
fn race(mut attempt: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < RACE => {}
            last => return last,
        }
    }
}

/// Goes on until the program exits. Its naps get it a turn in mid-call even on one core.
fn meanwhile(mut step: impl FnMut(bool) + Send + 'static) {
    std::thread::spawn(move || {
        for turn in [false, true].into_iter().cycle() {
            step(turn);
            std::thread::sleep(Duration::from_micros(1));
        }
    });
}

/// Makes one call over and over, while another thread rewrites its path. The two should differ in
/// one byte, so that no mixture of them names a third file.
fn swap(call: &str, paths: [&str; 2]) -> Result<()> {
    static PATH: [AtomicU8; 512] = [const { AtomicU8::new(0) }; 512];
    let paths = paths.map(|path| format!("{path}\0"));
    meanwhile(move |turn| {
        PATH.iter().zip(paths[usize::from(turn)].bytes()).for_each(|(to, byte)| to.store(byte, Relaxed))
    });
    let (path, start) = (PATH.as_ptr().cast(), Instant::now());
    let mut calls = 0;
    while calls < 200 || start.elapsed() < RACE / 4 {
        // SAFETY: only the kernel reads the path, whose last byte stays 0.
        unsafe {
            match call {
                "open" => libc::close(libc::open(path, libc::O_WRONLY | libc::O_TRUNC)),
                "truncate" => libc::truncate(path, 0),
                "chmod" => libc::chmod(path, 0o700),
                "unlink" => libc::unlink(path),
                _ => bail!("no such call"),
            }
        };
        calls += 1;
    }
    Ok(())
}

/// Names a file through a descriptor that comes and goes.
fn get_xattr_late(folder: &str, name: &str) -> Result<()> {
    let folder = rustix::fs::open(folder, OFlags::PATH, Mode::empty())?;
    // SAFETY: nothing else here uses that number.
    meanwhile(move |turn| _ = unsafe { if turn { libc::dup2(folder.as_raw_fd(), 99) } else { libc::close(99) } });
    race(|| attempt(&["get-xattr", &format!("/proc/self/fd/99/{name}")]))
}

/// Listens beside a service that shares its port, with the option hidden for a part of the time.
fn share_port(address: SocketAddr) -> Result<()> {
    let socket = tcp()?;
    sockopt::set_socket_reuseport(&socket, true)?;
    net::bind(&socket, &address)?;
    let same = socket.try_clone()?;
    meanwhile(move |turn| _ = sockopt::set_socket_reuseport(&same, turn));
    race(|| Ok(net::listen(&socket, 1)?))
}
