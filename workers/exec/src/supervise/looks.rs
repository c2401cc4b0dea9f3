//! Extended attributes and inotify watches. Landlock covers neither, and they would show names
//! and values from outside, so the supervisor looks on the command's behalf.

use std::os::fd::{AsFd, OwnedFd, RawFd};

use bulkhead_paths::own_path;
use rustix::fs::{self, Mode, OFlags, inotify};
use rustix::io::Errno;

use super::attributes::{Object, XATTR_MAX};
use super::locate::{Named, Needs};
use super::{Halt, Outcome, Trap, Verdict};

/// All inotify descriptors share one inode, so each is known by where it was lent.
pub(super) struct Watcher {
    process: i32,
    number: RawFd,
    inotify: OwnedFd,
}

impl Watcher {
    pub fn is_open(&self) -> bool {
        let link = std::fs::read_link(format!("/proc/{}/fd/{}", self.process, self.number));
        link.is_ok_and(|link| link.as_os_str() == "anon_inode:inotify")
    }
}

impl Trap<'_> {
    /// Outside the roots, `None` unless Landlock lets it be read.
    fn visible(&mut self, named: Named, follows: bool) -> Result<Option<OwnedFd>, Halt> {
        Ok(match self.object("read", named, follows, false, Needs::Reading)? {
            Object::Inside(_, pinned) | Object::Nameless(pinned) => Some(pinned),
            Object::Outside(path) if path.starts_with("/dev") => None,
            Object::Outside(path) => {
                let file = fs::open(&path, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok();
                // A link in /proc may have appeared on the way, and we can read more than the command.
                file.filter(|file| std::fs::read_link(own_path(file)).is_ok_and(|real| real == path))
            }
        })
    }

    /// With no `name`, it lists the names.
    pub(super) fn read_xattr(
        &mut self,
        named: Named,
        follows: bool,
        name: Option<u64>,
        into: u64,
        size: u64,
    ) -> Outcome {
        let mut buffer = vec![0; if size == 0 { XATTR_MAX } else { size.min(XATTR_MAX) } as usize];
        let len = match (self.visible(named, follows)?, name) {
            (Some(file), Some(name)) => fs::getxattr(own_path(&file), self.caller.string(name)?, &mut buffer[..])?,
            (Some(file), None) => fs::listxattr(own_path(&file), &mut buffer[..])?,
            // `ls -l` asks this of every entry, and would complain of a refusal.
            (None, _) => return Err(Errno::OPNOTSUPP.into()),
        };
        // With no room given, the call only asks for the length.
        buffer.truncate(len.min(size as usize));
        self.caller.write(into, &buffer)?;
        Ok(Verdict::Value(len as i64))
    }

    pub(super) fn make_watcher(&mut self, flags: u32) -> Outcome {
        self.state.watchers.retain(Watcher::is_open);
        let (flags, process) = (inotify::CreateFlags::from_bits_retain(flags), self.caller.process()?);
        let inotify = inotify::init(flags)?;
        let number = self.caller.lend(inotify.as_fd(), flags.contains(inotify::CreateFlags::CLOEXEC))?;
        self.state.watchers.retain(|old| (old.process, old.number) != (process, number));
        self.state.watchers.push(Watcher { process, number, inotify });
        Ok(Verdict::Answered)
    }

    pub(super) fn watch(&mut self, number: RawFd, named: Named, events: u32) -> Outcome {
        let (events, process) = (inotify::WatchFlags::from_bits_retain(events), self.caller.process()?);
        let file = self.visible(named, !events.contains(inotify::WatchFlags::DONT_FOLLOW))?.ok_or(Errno::ACCESS)?;
        // A child has its parent's under the same number.
        let lent = self.state.watchers.iter().filter(|watcher| watcher.number == number);
        let watcher = lent.max_by_key(|watcher| watcher.process == process).ok_or(Errno::INVAL)?;
        Ok(Verdict::Value(
            inotify::add_watch(&watcher.inotify, own_path(&file), events - inotify::WatchFlags::DONT_FOLLOW)?.into(),
        ))
    }
}
