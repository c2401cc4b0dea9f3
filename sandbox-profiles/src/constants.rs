//! The names that conditions in `syscalls/*.toml` may use.

use anyhow::{Context, Result};

macro_rules! from_libc {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name as u64),)*] };
}

#[allow(clippy::unnecessary_cast, reason = "their types differ between targets")]
const CONSTANTS: &[(&str, u64)] = from_libc! {
    O_ACCMODE O_RDONLY O_WRONLY O_RDWR O_CREAT O_EXCL O_TRUNC O_PATH O_DIRECTORY
    F_GETFD F_GETFL F_DUPFD_CLOEXEC
    FS_IOC_GETFLAGS FICLONE
    PROT_EXEC
    O_NOFOLLOW O_CLOEXEC F_SETLKW F_SETLEASE F_SETOWN FICLONERANGE
    CLONE_NEWNS CLONE_NEWCGROUP CLONE_NEWUTS CLONE_NEWIPC CLONE_NEWUSER CLONE_NEWPID CLONE_NEWNET CLONE_PARENT
    AF_UNIX AF_INET AF_INET6 TCP_NODELAY SOCK_DGRAM SOCK_STREAM SOCK_SEQPACKET MSG_FASTOPEN
    SOL_SOCKET SO_BINDTODEVICE SO_BINDTOIFINDEX IPPROTO_IP IP_OPTIONS IPPROTO_TCP TCP_ULP TCP_FASTOPEN_CONNECT
    IPPROTO_IPV6 IPV6_RTHDR IPV6_2292PKTOPTIONS
    TCGETS TCSETS TCSETSW TCSETSF TCGETS2 TCSETS2 TCSETSW2 TCSETSF2 TCFLSH TCSBRK TCXONC
    TIOCGWINSZ TIOCSWINSZ TIOCGPGRP TIOCSPGRP TIOCGSID TIOCSCTTY TIOCNOTTY TIOCGPTN TIOCSPTLCK TIOCPKT TIOCOUTQ
    FIONREAD FIONBIO FIOASYNC FIOCLEX FIONCLEX
    SECCOMP_FILTER_FLAG_NEW_LISTENER SECCOMP_IOCTL_NOTIF_RECV SECCOMP_IOCTL_NOTIF_SEND
    SECCOMP_IOCTL_NOTIF_ID_VALID SECCOMP_IOCTL_NOTIF_ADDFD SECCOMP_IOCTL_NOTIF_SET_FLAGS
    MADV_DONTNEED MADV_FREE MADV_HUGEPAGE MADV_POPULATE_READ MADV_POPULATE_WRITE
    CLONE_THREAD CLONE_CHILD_CLEARTID CLONE_CHILD_SETTID SIGCHLD SIGKILL
    PR_SET_PDEATHSIG PR_SET_NO_NEW_PRIVS PR_SET_NAME
};

/// The libc crate lacks these.
const OTHERS: &[(&str, u64)] = &[("F_SETOWN_EX", 15)];

pub(crate) fn evaluate(expression: &str) -> Result<u64> {
    let value = |name: &str| match CONSTANTS.iter().chain(OTHERS).find(|(known, _)| *known == name) {
        Some((_, value)) => Some(*value),
        None => name.strip_prefix("0x").map_or(name.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok()),
    };
    expression
        .split('|')
        .try_fold(0, |all, name| Ok(all | value(name).with_context(|| format!("unknown constant {name}"))?))
}
