//! What the kernel refuses a worker of these profiles, whatever its code does. Each test confines
//! a thread of its own.

use std::fs::File;
use std::os::fd::AsFd;

use bulkhead_protocol::policy::{Places, Policy};
use bulkhead_sandbox::{Filters, Profile, Ruleset};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::*;

fn confined<T: Send>(confine: impl FnOnce() + Send, act: impl FnOnce() -> T + Send) -> T {
    let run = || {
        rustix::thread::set_no_new_privs(true).unwrap();
        confine();
        act()
    };
    std::thread::scope(|threads| threads.spawn(run).join().unwrap())
}

#[test]
fn the_delete_profile_can_only_add_to_the_trash() {
    let world = World::new();
    let trash = trash_of(&world);
    let (entry, record) = (world.write(trash.join("files/old"), "old"), world.write(trash.join("info/old"), "old"));
    let file = world.write("file", "new");
    let policy = Policy { places: Places { trash: trash.clone(), ..Default::default() }, ..Default::default() };
    let root = File::open(&world.ws).unwrap();
    let ruleset = Ruleset::new(&Profile::load("delete").unwrap(), &policy, &[root.as_fd()]).unwrap();
    let attempts = || {
        for old in [&entry, &record] {
            assert!(fs::read(old).is_err() && fs::read_dir(old.parent().unwrap()).is_err());
            assert!(fs::write(old, "x").is_err() && fs::remove_file(old).is_err() && fs::rename(&file, old).is_err());
            for elsewhere in [world.ws.join("taken"), trash.join(".bulkhead-staging/taken")] {
                assert!(fs::hard_link(old, &elsewhere).is_err() && fs::rename(old, &elsewhere).is_err());
            }
        }
        assert!(fs::write(&file, "x").is_err());
        fs::rename(&file, trash.join("files/new")).unwrap();
    };
    confined(|| ruleset.enforce().unwrap(), attempts);
    assert_eq!([entry, record, trash.join("files/new")].map(|path| world.read(path)), ["old", "old", "new"]);
}

#[test]
fn no_profile_allows_the_calls_that_landlock_would_miss() {
    let world = World::new();
    let file = world.write("file", "");
    let attempts = || {
        let open = |flags| rustix::fs::openat(CWD, &file, flags, Mode::empty()).map(drop);
        let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        let times = rustix::fs::Timestamps { last_access: now, last_modification: now };
        open(OFlags::RDONLY).unwrap();
        [
            open(OFlags::ACCMODE),
            open(OFlags::RDONLY | OFlags::TRUNC),
            open(OFlags::WRONLY | OFlags::TRUNC),
            rustix::fs::openat2(CWD, &file, OFlags::RDONLY, Mode::empty(), ResolveFlags::empty()).map(drop),
            rustix::fs::chmodat(CWD, &file, Mode::RWXU, AtFlags::empty()),
            rustix::fs::chownat(CWD, &file, None, None, AtFlags::empty()),
            rustix::fs::utimensat(CWD, &file, &times, AtFlags::empty()),
            rustix::fs::setxattr(&file, "user.x", b"", rustix::fs::XattrFlags::empty()),
            rustix::net::socket(rustix::net::AddressFamily::UNIX, rustix::net::SocketType::STREAM, None).map(drop),
            rustix::process::test_kill_process(rustix::process::getpid()),
        ]
    };
    assert_eq!(attempts(), [Ok(()); 10]);
    for name in ["write", "copy", "make-dir", "xattr", "move", "delete"] {
        // An answer in place of the trap, which would end the whole test program.
        let otherwise = Some(serde_json::from_value(json!("EPERM")).unwrap());
        let filters = Filters::of(&Profile { otherwise, ..Profile::load(name).unwrap() }).unwrap();
        assert_eq!(confined(|| filters.install().unwrap(), attempts), [Err(Errno::PERM); 10], "{name}");
    }
}
