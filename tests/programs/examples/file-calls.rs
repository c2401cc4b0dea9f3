//! `file-calls FIRST LAST` makes one random sequence of file system calls for each seed, each in a
//! new folder that it never leaves, and prints every result and then the tree.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use libc::*;
use syscalls::Sysno;

const CALLS: usize = 80;
/// Each keeps a folder searchable: the supervisor walks from the root, and the kernel does not.
const MODES: [i32; 5] = [0o755, 0o700, 0o777, 0o555, 0o1751];

enum Argument {
    Number(i32),
    Text(String),
    /// An index into the open descriptors, whose numbers may differ from run to run.
    Open(usize),
    Times([i64; 4]),
}
use Argument::*;

struct Sequence {
    state: u64,
    top: PathBuf,
    open: [i32; 4],
}

impl Sequence {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        choices[(self.state >> 33) as usize % choices.len()]
    }

    fn number(&mut self, choices: &[i32]) -> Argument {
        Number(self.pick(choices))
    }

    /// It leads strictly downwards, so that a `..` after it stays in the folder.
    fn descent(&mut self) -> String {
        let start = self.pick(&["", "", "", "", "", "", "", "", "a/", "a/", "b/", "a/b/", "./", "TOP/"]);
        format!("{start}{}", self.pick(&["a", "b", "c", "d"]))
    }

    fn path(&mut self) -> Argument {
        let (descent, odd) = (self.descent(), self.pick(&["/", "/", "/.", "/..", "/../c", "//a"]));
        Text(descent + self.pick(&["", "", "", "", "", odd]))
    }

    fn descriptor(&mut self) -> Argument {
        Open(self.pick(&[0, 1, 2, 3]))
    }

    fn folder(&mut self) -> Argument {
        if self.pick(&[0, 1, 2, 3, 4, 5]) == 0 { self.descriptor() } else { Number(AT_FDCWD) }
    }

    fn open_flags(&mut self) -> Argument {
        let how = [0, 0, O_CREAT, O_CREAT, O_CREAT | O_EXCL, O_NOFOLLOW, O_CREAT | O_NOFOLLOW, O_DIRECTORY, O_PATH];
        let access = [O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR, O_WRONLY | O_TRUNC, O_RDWR | O_APPEND];
        let flags = self.pick(&how) | self.pick(&access) | O_NONBLOCK;
        self.number(&[flags, flags, flags, flags, flags, flags, flags, O_TMPFILE | O_RDWR])
    }

    fn call(&mut self) -> (Sysno, Vec<Argument>) {
        use Sysno::*;
        let kinds = [
            openat,
            openat,
            openat,
            openat,
            mkdirat,
            mkdirat,
            mknodat,
            symlinkat,
            linkat,
            linkat,
            renameat2,
            renameat2,
            unlinkat,
            unlinkat,
            truncate,
            fchmodat,
            fchmod,
            fchownat,
            utimensat,
            setxattr,
            lsetxattr,
            fsetxattr,
            removexattr,
            getxattr,
            write,
            umask,
        ];
        let (call, name) = (self.pick(&kinds), Text(self.pick(&["user.a", "user.b"]).into()));
        let value = |how| vec![Text("value".into()), Number(5), how];
        let arguments = match call {
            openat => vec![self.folder(), self.path(), self.open_flags(), self.number(&[0o666, 0o755, 0o444, 0o200])],
            mkdirat | fchmodat => vec![self.folder(), self.path(), self.number(&MODES)],
            mknodat => vec![
                self.folder(),
                self.path(),
                Number(self.pick(&[S_IFIFO | 0o666, S_IFREG | 0o640, S_IFSOCK]) as i32),
            ],
            symlinkat => vec![Text(self.descent() + self.pick(&["", "", "", "/"])), self.folder(), self.path()],
            linkat if self.pick(&[true, false, false]) => {
                let source = Text(format!("/proc/self/fd/FD{}", self.pick(&[0, 1, 2, 3])));
                vec![Number(AT_FDCWD), source, self.folder(), self.path(), Number(AT_SYMLINK_FOLLOW)]
            }
            linkat => {
                vec![self.folder(), self.path(), self.folder(), self.path(), self.number(&[0, AT_SYMLINK_FOLLOW])]
            }
            renameat2 => vec![self.folder(), self.path(), self.folder(), self.path(), self.number(&[0, 0, 1, 2])],
            unlinkat => vec![self.folder(), self.path(), self.number(&[0, AT_REMOVEDIR])],
            truncate => vec![self.path(), self.number(&[0, 3, 100])],
            fchmod => vec![self.descriptor(), self.number(&MODES)],
            fchownat => {
                vec![self.folder(), self.path(), Number(-1), Number(-1), self.number(&[0, AT_SYMLINK_NOFOLLOW])]
            }
            utimensat => {
                let when = Times([1, 0, self.pick(&[7, 8, 9]), self.pick(&[0, 5, UTIME_NOW, UTIME_OMIT])]);
                vec![self.folder(), self.path(), when, self.number(&[0, AT_SYMLINK_NOFOLLOW])]
            }
            setxattr | lsetxattr | fsetxattr => {
                let file = if call == fsetxattr { self.descriptor() } else { self.path() };
                [file, name].into_iter().chain(value(self.number(&[0, XATTR_CREATE, XATTR_REPLACE]))).collect()
            }
            removexattr | getxattr => vec![self.path(), name],
            write => vec![self.descriptor(), Text("text".into()), Number(4)],
            _ => vec![self.number(&[0, 0o022, 0o077])],
        };
        (call, arguments)
    }

    fn step(&mut self) -> Result<()> {
        let (call, arguments) = self.call();
        let (mut raw, mut shown, mut texts) = ([0; 5], Vec::new(), Vec::new());
        for (raw, argument) in raw.iter_mut().zip(&arguments) {
            let (value, text) = match argument {
                Number(AT_FDCWD) => (AT_FDCWD.into(), "cwd".into()),
                Number(number) => (i64::from(*number), format!("{number:#o}")),
                Open(index) => (self.open[*index].into(), format!("FD{index}")),
                Times(times) => (times.as_ptr() as i64, format!("{times:?}")),
                Text(text) => {
                    let real = match text.split_once("FD") {
                        Some((start, index)) => format!("{start}{}", self.open[index.parse::<usize>()?]),
                        None => text.replace("TOP", &self.top.to_string_lossy()),
                    };
                    texts.push(CString::new(real)?);
                    (texts[texts.len() - 1].as_ptr() as i64, text.clone())
                }
            };
            *raw = value;
            shown.push(text);
        }
        // SAFETY: each pointer is to a live string or array that the call only reads.
        let result = unsafe { syscall(call.id().into(), raw[0], raw[1], raw[2], raw[3], raw[4]) };
        let (error, slot) = (std::io::Error::last_os_error(), self.pick(&[0, 1, 2, 3]));
        let outcome = match result {
            ..0 => error.to_string(),
            _ if call == Sysno::openat => {
                // SAFETY: these descriptors are the sequence's own.
                let flags = unsafe {
                    close(std::mem::replace(&mut self.open[slot], result as i32));
                    fcntl(result as i32, F_GETFL)
                };
                format!("ok FD{slot} {:#o}", flags & (O_ACCMODE | O_APPEND | O_NONBLOCK))
            }
            _ => format!("ok {result}"),
        };
        println!("{call}({}) = {outcome}", shown.join(", "));
        Ok(())
    }
}

fn print_tree(path: &Path, top: &Path) -> Result<()> {
    let meta = path.symlink_metadata()?;
    let target = fs::read_link(path).map(|target| target.to_string_lossy().replace(&*top.to_string_lossy(), "TOP"));
    let content = meta.is_file().then(|| (meta.len(), fs::read(path).ok()));
    let set_time = (meta.mtime() < 10).then(|| (meta.mtime(), meta.mtime_nsec()));
    let xattrs = ["user.a", "user.b"].map(|name| rustix::fs::lgetxattr(path, name, &mut [0; 8]).ok());
    println!("{path:?} {:o} {} {:?} {content:?} {set_time:?} {xattrs:?}", meta.mode(), meta.nlink(), target.ok());
    if meta.is_dir() {
        let mut entries: Vec<_> = fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect();
        entries.sort();
        entries.iter().try_for_each(|entry| print_tree(entry, top))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let seeds = std::env::args().skip(1).map(|seed| seed.parse()).collect::<Result<Vec<u64>, _>>()?;
    let start = std::env::current_dir()?;
    for seed in seeds[0]..=seeds[1] {
        println!("seed {seed}");
        let mut sequence = Sequence { state: seed, top: start.join(seed.to_string()), open: [-1; 4] };
        rustix::process::umask(0o022.into());
        fs::create_dir(&sequence.top)?;
        std::env::set_current_dir(&sequence.top)?;
        (0..CALLS).try_for_each(|_| sequence.step())?;
        print_tree(".".as_ref(), &sequence.top)?;
        for fd in sequence.open {
            // SAFETY: as above.
            unsafe { close(fd) };
        }
    }
    Ok(())
}
