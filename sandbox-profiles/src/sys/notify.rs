//! Seccomp user notification: how a supervisor hears a command's calls, and answers them.

use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::io::Errno;
use seccompiler::BpfProgramRef;

use super::checked;

/// A call that waits for its answer.
#[derive(Clone, Copy)]
pub struct Notification {
    pub id: u64,
    /// The thread that made it.
    pub thread: i32,
    pub number: i32,
    pub arguments: [u64; 6],
}

pub struct Listener(OwnedFd);

/// Returns how many bytes could be read.
pub fn read_memory(thread: i32, address: u64, into: &mut [u8]) -> Result<usize, Errno> {
    let remote = [RemoteIoVec { base: address as usize, len: into.len() }];
    process_vm_readv(nix::unistd::Pid::from_raw(thread), &mut [IoSliceMut::new(into)], &remote)
        .map_err(|errno| Errno::from_raw_os_error(errno as i32))
}

/// Installs a filter whose notifications go to the listener.
pub(crate) fn install_with_listener(program: BpfProgramRef) -> Result<Listener, Errno> {
    let len = program.len().try_into().map_err(|_| Errno::INVAL)?;
    let filter = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    // Once a call has been received only a fatal signal ends it, so nothing is ever done twice.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads `len` instructions, which seccompiler lays out as `sock_filter`.
    let fd = checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &filter) })?;
    // SAFETY: with this flag the result is a new descriptor, which nobody else owns.
    Ok(Listener(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
}

impl Listener {
    /// Has the caller and the supervisor take turns on one core. Before Linux 6.6 it does nothing.
    pub fn hand_over_directly(&self) {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: this request takes its argument by value.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    }

    pub fn receive(&self) -> Result<Notification, Errno> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut got = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the request's number encodes the size of this very structure.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut got) }.into())?;
        Ok(Notification { id: got.id, thread: got.pid as i32, number: got.data.nr, arguments: got.data.args })
    }

    /// Whether the call still waits. If so, its thread's id was not reused since it was made.
    pub fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the kernel reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
    }

    /// An error in answering means that the caller is gone, so there is none to return.
    pub fn answer(&self, id: u64, result: Result<i64, Errno>) {
        self.send(libc::seccomp_notif_resp {
            id,
            val: result.unwrap_or(0),
            error: result.err().map_or(0, |errno| -errno.raw_os_error()),
            flags: 0,
        })
    }

    /// Lets the kernel carry the call out. Its memory arguments may have changed by then.
    pub fn let_continue(&self, id: u64) {
        self.send(libc::seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        })
    }

    fn send(&self, response: libc::seccomp_notif_resp) {
        // SAFETY: the kernel reads this one structure.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }

    /// Answers the call with a copy of `fd`, under the number `at` or else the lowest free one.
    pub fn lend(&self, id: u64, fd: BorrowedFd, close_on_exec: bool, at: Option<RawFd>) -> Result<RawFd, Errno> {
        let flags = libc::SECCOMP_ADDFD_FLAG_SEND | at.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD);
        self.add(id, fd, flags, close_on_exec, at)
    }

    /// Puts a copy of `fd` in place of the caller's descriptor `at`. The call still waits.
    pub fn replace(&self, id: u64, fd: BorrowedFd, at: RawFd) -> Result<(), Errno> {
        self.add(id, fd, libc::SECCOMP_ADDFD_FLAG_SETFD, true, Some(at)).map(drop)
    }

    fn add(
        &self,
        id: u64,
        fd: BorrowedFd,
        flags: libc::c_ulong,
        close_on_exec: bool,
        at: Option<RawFd>,
    ) -> Result<RawFd, Errno> {
        let request = libc::seccomp_notif_addfd {
            id,
            flags: flags as u32,
            srcfd: fd.as_raw_fd() as u32,
            newfd: at.unwrap_or(0) as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the kernel reads this one structure.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) }.into())
            .map(|fd| fd as RawFd)
    }
}

impl From<OwnedFd> for Listener {
    fn from(fd: OwnedFd) -> Self {
        Listener(fd)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
