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
    MADV_DONTNEED MADV_FREE MADV_HUGEPAGE MADV_POPULATE_READ MADV_POPULATE_WRITE
    CLONE_THREAD CLONE_CHILD_CLEARTID CLONE_CHILD_SETTID SIGCHLD
    PR_SET_PDEATHSIG PR_SET_NO_NEW_PRIVS PR_SET_NAME
};

pub(crate) fn evaluate(expression: &str) -> Result<u64> {
    let value = |name: &str| match CONSTANTS.iter().find(|(known, _)| *known == name) {
        Some((_, value)) => Some(*value),
        None => name.strip_prefix("0x").map_or(name.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok()),
    };
    expression
        .split('|')
        .try_fold(0, |all, name| Ok(all | value(name).with_context(|| format!("unknown constant {name}"))?))
}
