//! Which code answers which system call, and where each keeps its arguments.

use libc::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW as NOFOLLOW, O_CREAT, O_TRUNC, O_WRONLY};
use rustix::io::Errno;

use super::attributes::{Attribute, Times};
use super::locate::Named;
use super::{Outcome, Trap};

/// These need no turn of the guard's. Nor would any other that never asks it, but those are rare.
pub(super) fn names_no_file(call: &str) -> bool {
    matches!(call, "close" | "socket" | "listen" | "kill" | "tkill" | "tgkill")
}

impl Trap<'_> {
    pub(super) fn serve(&mut self) -> Outcome {
        let [a, b, c, d, e, _] = self.caller.arguments();
        let name = self.caller.call_name();
        let at = |folder: u64, path| Named::Path { folder: folder as i32, path };
        let cwd = |path| at(AT_FDCWD as u64, path);
        let fd = |fd: u64| Named::Descriptor(fd as i32);
        // These two take a null path for the descriptor itself.
        let timed = |folder, path| if path == 0 { fd(folder) } else { at(folder, path) };
        let set_xattr = Attribute::SetXattr { name: b, value: c, size: d, flags: e };
        match &*name {
            "open" => self.open(cwd(a), b as u32, c),
            "openat" => self.open(at(a, b), c as u32, d),
            "creat" => self.open(cwd(a), (O_CREAT | O_WRONLY | O_TRUNC) as u32, b),
            "truncate" => self.truncate(cwd(a), b as i64),
            "execve" => self.explain_execution(cwd(a)),
            "close" => Ok(super::Verdict::Continue),

            "mkdir" => self.make_folder(cwd(a), b),
            "mkdirat" => self.make_folder(at(a, b), c),
            "mknod" => self.make_node(cwd(a), b),
            "mknodat" => self.make_node(at(a, b), c),
            "symlink" => self.symlink(a, cwd(b)),
            "symlinkat" => self.symlink(a, at(b, c)),
            "link" => self.link(cwd(a), cwd(b), 0),
            "linkat" => self.link(at(a, b), at(c, d), e as i32),
            "rename" => self.rename(cwd(a), cwd(b), 0),
            "renameat" => self.rename(at(a, b), at(c, d), 0),
            "renameat2" => self.rename(at(a, b), at(c, d), e as u32),
            "unlink" => self.remove(cwd(a), 0),
            "rmdir" => self.remove(cwd(a), AT_REMOVEDIR),
            "unlinkat" => self.remove(at(a, b), c as i32),

            "chmod" => self.set(cwd(a), 0, Attribute::Mode(b)),
            "fchmod" => self.set(fd(a), 0, Attribute::Mode(b)),
            "fchmodat" => self.set(at(a, b), 0, Attribute::Mode(c)),
            "fchmodat2" => self.set(at(a, b), d as i32, Attribute::Mode(c)),
            "chown" => self.set(cwd(a), 0, Attribute::Owner(b, c)),
            "lchown" => self.set(cwd(a), NOFOLLOW, Attribute::Owner(b, c)),
            "fchown" => self.set(fd(a), 0, Attribute::Owner(b, c)),
            "fchownat" => self.set(at(a, b), e as i32, Attribute::Owner(c, d)),
            "utime" => self.set(cwd(a), 0, Attribute::Times(b, Times::Seconds)),
            "utimes" => self.set(cwd(a), 0, Attribute::Times(b, Times::Micros)),
            "futimesat" => self.set(timed(a, b), 0, Attribute::Times(c, Times::Micros)),
            "utimensat" => self.set(timed(a, b), d as i32, Attribute::Times(c, Times::Nanos)),
            "setxattr" => self.set(cwd(a), 0, set_xattr),
            "lsetxattr" => self.set(cwd(a), NOFOLLOW, set_xattr),
            "fsetxattr" => self.set(fd(a), 0, set_xattr),
            "removexattr" => self.set(cwd(a), 0, Attribute::RemoveXattr(b)),
            "lremovexattr" => self.set(cwd(a), NOFOLLOW, Attribute::RemoveXattr(b)),
            "fremovexattr" => self.set(fd(a), 0, Attribute::RemoveXattr(b)),

            "getxattr" | "lgetxattr" => self.read_xattr(cwd(a), name == "getxattr", Some(b), c, d),
            "listxattr" | "llistxattr" => self.read_xattr(cwd(a), name == "listxattr", None, b, c),
            "inotify_init" => self.make_watcher(0),
            "inotify_init1" => self.make_watcher(a as u32),
            "inotify_add_watch" => self.watch(a as i32, cwd(b), c as u32),

            "socket" => self.socket(a as i32, b as i32, c as i32),
            "bind" => self.bind(a as i32, b, c as u32),
            "listen" => self.listen(a as i32, b as i32),
            "connect" => self.connect(a as i32, b, c as u32),

            "kill" => self.aim_at_process_or_group(a as i32),
            "fcntl" => self.aim_at_process_or_group(c as i32),
            "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" | "prlimit64" | "sched_setaffinity"
            | "sched_setparam" | "sched_setscheduler" | "sched_setattr" => self.aim_at_process(a as i32),
            "setpriority" => self.aim_by_kind(a as i32, b as i32),
            // It counts its kinds from one.
            "ioprio_set" => self.aim_by_kind((a as i32).wrapping_sub(1), b as i32),
            _ => Err(Errno::NOSYS.into()),
        }
    }
}
