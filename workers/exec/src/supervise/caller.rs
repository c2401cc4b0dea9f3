//! The thread that made a trapped call: its memory, and what /proc says of it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::io::IoSlice;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use bulkhead_sandbox::sys::notify::{Listener, Notification, read_memory};
use bulkhead_sandbox::{reaper, syscall_name};
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags};
use rustix::io::{Errno, pread};
use rustix::process::Pid;

use super::{Inode, inode};

const PATH_MAX: usize = 4096;

#[derive(Clone)]
pub(super) struct Caller {
    listener: Arc<Listener>,
    call: Notification,
}

impl Caller {
    pub fn new(listener: Arc<Listener>, call: Notification) -> Caller {
        Caller { listener, call }
    }

    pub fn thread(&self) -> i32 {
        self.call.thread
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.call.arguments
    }

    pub fn call_name(&self) -> Cow<'static, str> {
        syscall_name(self.call.number)
    }

    /// What was read is the caller's only if it still waits: otherwise its id may be another's.
    pub fn check_waiting(&self) -> Result<(), Errno> {
        if self.listener.is_waiting(self.call.id) { Ok(()) } else { Err(Errno::SRCH) }
    }

    pub fn bytes(&self, address: u64, len: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; len];
        if len > 0 && read_memory(self.thread(), address, &mut bytes)? < len {
            return Err(Errno::FAULT);
        }
        Ok(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.check_waiting()?;
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let written = process_vm_writev(nix::unistd::Pid::from_raw(self.thread()), &[IoSlice::new(bytes)], &remote);
        if written == Ok(bytes.len()) { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// Answers the call with a copy of `fd`, and returns its number there.
    pub fn lend(&self, fd: BorrowedFd, close_on_exec: bool) -> Result<RawFd, Errno> {
        self.listener.lend(self.call.id, fd, close_on_exec, None)
    }

    pub fn string(&self, address: u64) -> Result<OsString, Errno> {
        let mut text = Vec::new();
        while text.len() < PATH_MAX {
            // Never past a page's end, where the memory may stop. Most paths are short.
            let at = address.wrapping_add(text.len() as u64);
            let chunk = self.bytes(
                at,
                (4096 - at as usize % 4096).min(if text.is_empty() { 256 } else { PATH_MAX - text.len() }),
            )?;
            text.extend(chunk.iter().take_while(|byte| **byte != 0));
            if chunk.contains(&0) {
                return Ok(OsString::from_vec(text));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The link in /proc that stands for one of its descriptors, or for its working directory.
    pub fn link_to(&self, fd: RawFd) -> PathBuf {
        match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread()).into(),
            _ => format!("/proc/{}/fd/{fd}", self.thread()).into(),
        }
    }

    pub fn path_of(&self, fd: RawFd) -> Result<PathBuf, Errno> {
        let path = fs::readlinkat(CWD, self.link_to(fd), Vec::new()).map_err(no_such_descriptor)?;
        Ok(OsString::from_vec(path.into_bytes()).into())
    }

    /// Our own handle on the very file behind one of its descriptors.
    pub fn pin(&self, fd: RawFd) -> Result<OwnedFd, Errno> {
        fs::openat(CWD, self.link_to(fd), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(no_such_descriptor)
    }

    /// Whether it was opened with `O_PATH`. The mode of its link tells how it may be used.
    pub fn is_path_only(&self, fd: RawFd) -> bool {
        fs::statat(CWD, self.link_to(fd), AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|link| link.st_mode & 0o600 == 0)
    }

    pub fn inode_of(&self, fd: RawFd) -> Result<Inode, Errno> {
        fs::statat(CWD, self.link_to(fd), AtFlags::empty()).map(|stat| inode(&stat)).map_err(no_such_descriptor)
    }

    /// A field near the top of its status file.
    fn status(&self, field: &str) -> Result<String, Errno> {
        // Opening it costs more than reading it. That of a thread which has ended cannot be read.
        thread_local!(static LAST: RefCell<Option<(i32, OwnedFd)>> = const { RefCell::new(None) });
        let mut top = [0; 256];
        let len = LAST.with_borrow_mut(|last| {
            let kept = last.as_ref().filter(|(thread, _)| *thread == self.thread());
            kept.ok_or(Errno::SRCH).and_then(|(_, file)| pread(file, &mut top, 0)).or_else(|_| {
                let file = fs::open(format!("/proc/{}/status", self.thread()), OFlags::CLOEXEC, Mode::empty())?;
                pread(&last.insert((self.thread(), file)).1, &mut top, 0)
            })
        })?;
        // Only the name could hold anything, and the kernel escapes its newlines.
        let value = top[..len].split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(field.as_bytes()));
        Ok(String::from_utf8_lossy(value.ok_or(Errno::SRCH)?).trim().into())
    }

    pub fn process(&self) -> Result<i32, Errno> {
        self.status("Tgid:")?.parse().map_err(|_| Errno::SRCH)
    }

    pub fn program(&self) -> String {
        self.status("Name:").unwrap_or_default()
    }

    /// Makes the caller's umask ours, so that the kernel applies it, or a default ACL, as it would.
    pub fn share_umask(&self) -> Result<(), Errno> {
        rustix::process::umask(Mode::from_raw_mode(
            u32::from_str_radix(&self.status("Umask:")?, 8).map_err(|_| Errno::SRCH)?,
        ));
        Ok(())
    }
}

fn no_such_descriptor(errno: Errno) -> Errno {
    if errno == Errno::NOENT { Errno::BADF } else { errno }
}

/// The files that any process of the command has open, leaving out one process's descriptor.
pub(super) fn open_files(except: Option<(i32, RawFd)>) -> HashSet<Inode> {
    let of_process = |pid: Pid| {
        let skipped =
            except.filter(|(process, _)| *process == pid.as_raw_pid()).map(|(_, fd)| OsString::from(fd.to_string()));
        let links = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        links
            .filter(move |link| Some(link.file_name()) != skipped)
            .filter_map(|link| fs::statat(CWD, link.path(), AtFlags::empty()).ok())
    };
    reaper::strays(&[]).into_iter().flat_map(|process| of_process(process.pid)).map(|stat| inode(&stat)).collect()
}
