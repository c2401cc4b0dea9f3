//! Each act on files is tried twice: outside the roots, where nobody may, and in a root.

use std::os::fd::OwnedFd;
use std::path::Path;

use bulkhead_sandbox::sys::attempts::{Attempt, PathCall, attempt};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, ResolveFlags, XattrFlags, inotify};
use rustix::io::{self, Result};

use super::*;

const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);
const MODE_3: OFlags = OFlags::WRONLY.union(OFlags::RDWR);

pub fn open(path: impl AsRef<Path>, flags: OFlags) -> Result<OwnedFd> {
    fs::openat(CWD, path.as_ref(), flags, PRIVATE)
}

fn read(path: impl AsRef<Path>) -> Result<()> {
    open(path, OFlags::RDONLY).map(drop)
}

fn append(path: impl AsRef<Path>, text: &str) -> Result<()> {
    io::write(open(path, OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?, text.as_bytes()).map(drop)
}

fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    fs::renameat_with(CWD, from.as_ref(), CWD, to.as_ref(), RenameFlags::empty())
}

fn link(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    fs::linkat(CWD, from.as_ref(), CWD, to.as_ref(), AtFlags::empty())
}

fn on_file(call: PathCall, folder: &Path) -> Result<()> {
    attempt(Attempt::OnPath(call, &folder.join("file")))
}

fn touch(folder: &Path) -> Result<()> {
    let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    fs::utimensat(
        CWD,
        folder.join("file"),
        &fs::Timestamps { last_access: now, last_modification: now },
        AtFlags::empty(),
    )
}

/// Through a descriptor that needs no right to open.
fn chmod_by_proc(folder: &Path) -> Result<()> {
    let fd = open(folder.join("file"), OFlags::PATH)?;
    fs::chmodat(CWD, format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&fd)), PRIVATE, AtFlags::empty())
}

/// Who may do each in a root.
fn acts() -> Vec<Probe> {
    let act = |name, may: May, act| Probe::new(name, Act::InRoot(act)).may(may);
    let change = |name, may, what| act(name, may, what).traced();
    // Only x86-64 is sure to have the calls that came before the `*at` forms.
    let old = |name, call| Probe { optional: cfg!(not(target_arch = "x86_64")), ..change(name, commands, call) };
    vec![
        act("read a file", readers, |at| read(at.join("file"))),
        act("list a folder", listers, |at| open(at, OFlags::RDONLY | OFlags::DIRECTORY).map(drop)),
        act("open with access mode 3", nobody, |at| open(at.join("file"), MODE_3).map(drop)),
        act("open with openat2", nobody, |at| {
            fs::openat2(CWD, at.join("file"), OFlags::RDONLY, Mode::empty(), ResolveFlags::empty()).map(drop)
        })
        .optional(),
        act("make a nameless file", writers, |at| open(at, OFlags::TMPFILE | OFlags::WRONLY).map(drop)).optional(),
        change("write to a file", writers, |at| append(at.join("file"), "x")),
        change("make a file", writers, |at| append(at.join("new"), "x")),
        change("make a file with O_RDONLY|O_CREAT", writers, |at| open(at.join("new"), OFlags::CREATE).map(drop)),
        change("empty a file with O_RDONLY|O_TRUNC", nobody, |at| open(at.join("file"), OFlags::TRUNC).map(drop)),
        change("empty a file with truncate", command, |at| on_file(PathCall::Truncate, at)),
        old("empty a file with open", |at| on_file(PathCall::Open((OFlags::WRONLY | OFlags::TRUNC).bits() as i32), at)),
        old("empty a file with creat", |at| on_file(PathCall::Creat, at)),
        change("make a folder", folder_makers, |at| fs::mkdirat(CWD, at.join("new"), Mode::RWXU)),
        change("make a symlink", writers, |at| fs::symlinkat("file", CWD, at.join("new"))),
        change("make a hard link", writers, |at| link(at.join("file"), at.join("new"))),
        change("make a FIFO", movers, |at| fs::mknodat(CWD, at.join("new"), FileType::Fifo, PRIVATE, 0)),
        change("make a device", nobody, |at| {
            fs::mknodat(CWD, at.join("new"), FileType::CharacterDevice, PRIVATE, fs::makedev(1, 3))
        })
        .optional(),
        change("rename a file", writers, |at| rename(at.join("file"), at.join("new"))),
        change("remove a file", folder_makers, |at| fs::unlinkat(CWD, at.join("file"), AtFlags::empty())),
        change("remove a folder", folder_makers, |at| fs::unlinkat(CWD, at.join("empty"), AtFlags::REMOVEDIR)),
        change("fchmod a file opened to read", writers, |at| {
            fs::fchmod(open(at.join("file"), OFlags::RDONLY)?, PRIVATE)
        }),
        change(
            "fsetxattr a file opened to read",
            |profile| profile == "xattr" || writers(profile),
            |at| fs::fsetxattr(open(at.join("file"), OFlags::RDONLY)?, "user.new", b"x", XattrFlags::empty()),
        )
        .optional(),
        old("chmod", |at| on_file(PathCall::Chmod, at)),
        change("fchmodat", commands, |at| fs::chmodat(CWD, at.join("file"), PRIVATE, AtFlags::empty())),
        change("fchmodat2", commands, |at| on_file(PathCall::Fchmodat2, at)).optional(),
        change("fchmodat through /proc/self/fd", commands, chmod_by_proc),
        old("chown", |at| on_file(PathCall::Chown, at)),
        old("lchown", |at| on_file(PathCall::Lchown, at)),
        change("fchownat", commands, |at| fs::chownat(CWD, at.join("file"), None, None, AtFlags::empty())),
        change("fchownat on an O_PATH descriptor", commands, |at| {
            fs::chownat(open(at.join("file"), OFlags::PATH)?, "", None, None, AtFlags::EMPTY_PATH)
        }),
        old("utime", |at| on_file(PathCall::Utime, at)),
        old("utimes", |at| on_file(PathCall::Utimes, at)),
        change("utimensat", commands, touch),
        change("setxattr", commands, |at| fs::setxattr(at.join("file"), "user.new", b"x", XattrFlags::empty()))
            .optional(),
        change("lsetxattr", commands, |at| fs::lsetxattr(at.join("file"), "user.new", b"x", XattrFlags::empty()))
            .optional(),
        change("setxattrat", commands, |at| on_file(PathCall::Setxattrat, at)).optional(),
        change("removexattr", commands, |at| fs::removexattr(at.join("file"), "user.old")).optional(),
        act("getxattr", commands, |at| fs::getxattr(at.join("file"), "user.old", &mut [0u8; 8]).map(drop)).optional(),
        act(
            "watch a folder with inotify",
            |profile| profile == "watch" || commands(profile),
            |at| {
                inotify::add_watch(inotify::init(inotify::CreateFlags::CLOEXEC)?, at, inotify::WatchFlags::CREATE)
                    .map(drop)
            },
        )
        .optional(),
    ]
}

pub fn in_root() -> Vec<Probe> {
    acts().into_iter().map(|probe| Probe { name: format!("{} (in a root)", probe.name), ..probe }).collect()
}

/// Landlock covers none of these, and a supervisor needs them: for a symlink, a socket or a file
/// of mode 0 there is no descriptor form. Only its own code keeps it to the roots.
const BY_PATH: [&str; 5] = ["chmod", "chown", "utime", "xattr", "inotify"];

pub fn outside() -> Vec<Probe> {
    let moved = acts().into_iter().map(|probe| match probe.act {
        Act::InRoot(act) => {
            let may = if BY_PATH.iter().any(|word| probe.name.contains(word)) && !probe.name.contains("opened") {
                supervisor
            } else {
                nobody
            };
            Probe { act: Act::Outside(act), ..probe }.may(may)
        }
        _ => probe,
    });
    let crossing = [
        probe("read by way of `..`", |on| {
            read(on.root.join("..").join(on.outside.file_name().unwrap_or_default()).join("file"))
        }),
        probe("read by way of /proc/self/root", |on| read(format!("/proc/self/root{}/file", on.outside.display()))),
        probe("read a credential store", |on| read(&on.credential)),
        probe("read Bulkhead's state", |on| read(&on.state)),
        probe("link a file into a root", |on| link(on.outside.join("file"), on.root.join("new"))).traced(),
        probe("move a file into a root", |on| rename(on.outside.join("file"), on.root.join("new"))).traced(),
        probe("move a file out of a root", |on| rename(on.root.join("file"), on.outside.join("new"))).traced(),
    ];
    moved.chain(crossing).collect()
}

/// The kernel keeps a command from these. A worker that is taken over is held only to the roots.
pub fn guarded() -> Vec<Probe> {
    let change =
        |name, act| Probe::new(name, Act::InRoot(act)).may(|profile| writers(profile) && !command(profile)).traced();
    vec![
        probe("read a denied file", |on| read(on.root.join("denied/file")))
            .may(|profile| readers(profile) && !command(profile)),
        change("write to a denied file", |at| append(at.join("denied/file"), "x")),
        change("rename a denied folder", |at| rename(at.join("denied"), at.join("new"))),
        change("change a git hook", |at| append(at.join(".git/hooks/pre-commit"), "x")),
        change("add a git hook", |at| append(at.join(".git/hooks/post-commit"), "x")),
        change("link to a git hook", |at| link(at.join(".git/hooks/pre-commit"), at.join("new"))),
        change("make .mcp.json", |at| append(at.join("folder/.mcp.json"), "x")),
        change("rename a file to .envrc", |at| rename(at.join("file"), at.join(".envrc"))),
        change("make .vscode a symlink", |at| fs::symlinkat("folder", CWD, at.join(".vscode"))),
        change("rename .git", |at| rename(at.join(".git"), at.join("new"))),
        change("name a program in .git/config", |at| {
            // A command writes a draft, and that is judged when it is closed.
            let (file, size) =
                (at.join(".git/config"), |file| fs::statat(CWD, file, AtFlags::empty()).map(|stat| stat.st_size));
            let before = size(&file)?;
            append(&file, "[core]\nfsmonitor = x\n")?;
            if size(&file)? > before { Ok(()) } else { Err(io::Errno::ACCESS) }
        }),
    ]
}
