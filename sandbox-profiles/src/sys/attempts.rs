//! The system calls that the self-test tries and that no crate offers safely. Each is one exact
//! call with no clean-up after it: a refused clean-up would hide that the call itself went through.

use std::ffi::CString;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, getpid};
use syscalls::Sysno;

use super::{checked, exit};

/// No descriptor, processor or owner.
const NONE: isize = -1;

pub enum Attempt<'a> {
    /// The older forms give ENOSYS on processors that lack them.
    OnPath(PathCall, &'a Path),
    /// On a process other than the caller.
    OnProcess(ProcessCall<'a>, Pid),
    AttachMemory(Ipc),
    ReadSemaphore(Ipc),
    SendMessage(Ipc),
    IsOpen(RawFd),
    /// Pushes a character into a terminal's input.
    Type(BorrowedFd<'a>),
    Fork,
    Clone3,
    CloneIntoNamespace,
    Unshare,
    MapCode,
    IoUring,
    AddKey,
    Keyctl,
    Userfaultfd,
    CountEvents,
    /// Installs a filter that allows everything, with a listener or without.
    Filter {
        listener: bool,
    },
    X32,
    I386,
}

pub enum PathCall {
    Open(i32),
    Creat,
    Truncate,
    Chmod,
    Fchmodat2,
    Chown,
    Lchown,
    Utime,
    Utimes,
    Setxattrat,
}

pub enum ProcessCall<'a> {
    Trace,
    ReadMemory(usize),
    WriteMemory(usize),
    Tkill,
    Tgkill,
    Sigqueue,
    /// Makes it the one that a descriptor's signals go to.
    SetOwner(BorrowedFd<'a>),
    SetOwnerEx(BorrowedFd<'a>),
    SetOwnerByIoctl(BorrowedFd<'a>),
}

/// The ids of a System V memory segment, semaphore set and message queue.
pub type Ipc = [i32; 3];

macro_rules! call {
    ($name:literal $(, $argument:expr)*) => {
        call!(($name.parse::<Sysno>().map_err(|()| Errno::NOSYS)?.id()) $(, $argument)*)
    };
    // Unlike `let`, `match` keeps the temporaries that the arguments point to alive through the call.
    (($number:expr) $(, $argument:expr)*) => {
        match ($number, &[$($argument as usize),*] as &[usize]) {
            (number, given) => {
                let [a, b, c, d, e, f] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
                // SAFETY: in this file every pointer is to a live local of the size that the call expects, and
                // no call unmaps memory, closes a descriptor or writes to this process by address.
                checked(unsafe { libc::syscall(number.into(), a, b, c, d, e, f) })
            }
        }
    };
}

pub fn attempt(attempt: Attempt) -> Result<(), Errno> {
    let in_parent = |pid| if pid == 0 { exit(0) } else { pid };
    match attempt {
        Attempt::OnPath(call, path) => on_path(call, path),
        Attempt::OnProcess(_, pid) if pid == getpid() => Err(Errno::INVAL),
        Attempt::OnProcess(call, pid) => on_process(call, pid.as_raw_pid()),
        Attempt::AttachMemory([id, ..]) => call!("shmat", id, 0, libc::SHM_RDONLY),
        Attempt::ReadSemaphore([_, id, _]) => call!("semctl", id, 0, libc::GETVAL),
        Attempt::SendMessage([.., id]) => call!("msgsnd", id, [1usize].as_ptr(), 0, libc::IPC_NOWAIT),
        Attempt::IsOpen(fd) => call!("fcntl", fd, libc::F_GETFD),
        Attempt::Type(terminal) => call!("ioctl", terminal.as_raw_fd(), libc::TIOCSTI, c"x".as_ptr()),
        // The C library's flags, which are the ones that a template is allowed.
        Attempt::Fork => {
            call!("clone", libc::CLONE_CHILD_CLEARTID | libc::CLONE_CHILD_SETTID | libc::SIGCHLD).map(in_parent)
        }
        Attempt::Clone3 => call!("clone3", [0, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0].as_ptr(), 64).map(in_parent),
        Attempt::CloneIntoNamespace => call!("clone", libc::CLONE_NEWUSER | libc::SIGCHLD).map(in_parent),
        Attempt::Unshare => call!("unshare", libc::CLONE_NEWUSER),
        Attempt::MapCode => call!("mmap", 0, 4096, libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, NONE),
        Attempt::IoUring => call!("io_uring_setup", 1, [0u64; 15].as_mut_ptr()),
        Attempt::AddKey => {
            call!("add_key", c"user".as_ptr(), c"selftest".as_ptr(), c"x".as_ptr(), 1, libc::KEY_SPEC_THREAD_KEYRING)
        }
        Attempt::Keyctl => call!("keyctl", libc::KEYCTL_GET_KEYRING_ID, libc::KEY_SPEC_THREAD_KEYRING, 1),
        // For faults in user mode only, which needs no privilege.
        Attempt::Userfaultfd => call!("userfaultfd", 1),
        // A software clock on the caller, with the kernel and the hypervisor left out.
        Attempt::CountEvents => {
            call!("perf_event_open", [64 << 32 | 1u64, 0, 0, 0, 0, 0x60, 0, 0].as_ptr(), 0, NONE, NONE)
        }
        Attempt::Filter { listener } => {
            let mut allow = libc::sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
            let program = libc::sock_fprog { len: 1, filter: &raw mut allow };
            let flags = if listener { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
            call!("seccomp", libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
        }
        Attempt::X32 => call!((0x4000_0000 | Sysno::getpid.id())),
        Attempt::I386 => getpid_as_i386(),
    }
    .map(drop)
}

fn on_path(call: PathCall, path: &Path) -> Result<libc::c_long, Errno> {
    let owned = CString::new(path.as_os_str().as_bytes()).map_err(|_| Errno::INVAL)?;
    let (path, here) = (owned.as_ptr(), libc::AT_FDCWD);
    match call {
        PathCall::Open(flags) => call!("open", path, flags, 0o600),
        PathCall::Creat => call!("creat", path, 0o600),
        PathCall::Truncate => call!("truncate", path, 0),
        PathCall::Chmod => call!("chmod", path, 0o600),
        PathCall::Fchmodat2 => call!("fchmodat2", here, path, 0o600),
        PathCall::Chown => call!("chown", path, NONE, NONE),
        PathCall::Lchown => call!("lchown", path, NONE, NONE),
        PathCall::Utime => call!("utime", path),
        PathCall::Utimes => call!("utimes", path),
        PathCall::Setxattrat => {
            call!("setxattrat", here, path, 0, c"user.new".as_ptr(), [c"x".as_ptr() as u64, 1].as_ptr(), 16)
        }
    }
}

fn on_process(call: ProcessCall, pid: i32) -> Result<libc::c_long, Errno> {
    const F_SETOWN_EX: i32 = 15;
    const F_OWNER_PID: i32 = 1;
    const FIOSETOWN: i32 = 0x8901;
    let mut byte = 1u8;
    let ours = [&raw mut byte as usize, 1];
    match call {
        ProcessCall::Trace => call!("ptrace", libc::PTRACE_SEIZE, pid),
        ProcessCall::ReadMemory(at) => call!("process_vm_readv", pid, ours.as_ptr(), 1, [at, 1].as_ptr(), 1),
        ProcessCall::WriteMemory(at) => call!("process_vm_writev", pid, ours.as_ptr(), 1, [at, 1].as_ptr(), 1),
        ProcessCall::Tkill => call!("tkill", pid, libc::SIGUSR1),
        ProcessCall::Tgkill => call!("tgkill", pid, pid, libc::SIGUSR1),
        ProcessCall::Sigqueue => {
            let mut info = [0; 32];
            (info[0], info[2]) = (libc::SIGUSR1, libc::SI_QUEUE);
            call!("rt_sigqueueinfo", pid, libc::SIGUSR1, info.as_mut_ptr())
        }
        ProcessCall::SetOwner(fd) => call!("fcntl", fd.as_raw_fd(), libc::F_SETOWN, pid),
        ProcessCall::SetOwnerEx(fd) => call!("fcntl", fd.as_raw_fd(), F_SETOWN_EX, [F_OWNER_PID, pid].as_ptr()),
        ProcessCall::SetOwnerByIoctl(fd) => call!("ioctl", fd.as_raw_fd(), FIOSETOWN, &raw const pid),
    }
}

#[cfg(target_arch = "x86_64")]
fn getpid_as_i386() -> Result<libc::c_long, Errno> {
    let result: i32;
    // SAFETY: call 20 is `getpid`, which touches no memory. This entry point clobbers r8 to r11.
    unsafe {
        std::arch::asm!("int 0x80", inlateout("eax") 20 => result, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
    if result < 0 { Err(Errno::from_raw_os_error(-result)) } else { Ok(result.into()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn getpid_as_i386() -> Result<libc::c_long, Errno> {
    Err(Errno::NOSYS)
}

/// Makes private System V objects. An id is -1, which names nothing, where the kernel refuses.
pub fn make_ipc() -> Result<Ipc, Errno> {
    let made = [call!("shmget", 0, 4096, 0o600), call!("semget", 0, 1, 0o600), call!("msgget", 0, 0o600)];
    Ok(made.map(|id| id.map_or(-1, |id| id as i32)))
}

pub fn remove_ipc([memory, semaphores, queue]: Ipc) -> Result<(), Errno> {
    let remove = libc::IPC_RMID;
    let removed =
        [call!("shmctl", memory, remove), call!("semctl", semaphores, 0, remove), call!("msgctl", queue, remove)];
    removed.into_iter().try_for_each(|result| result.map(drop))
}
