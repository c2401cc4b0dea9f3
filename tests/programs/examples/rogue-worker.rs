//! A server whose `fs_stat` workers, confined as usual, misbehave in the way that the path names.

mod common;

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use bulkhead_protocol::args::FsMakeDir;
use bulkhead_protocol::limits::MESSAGE_BYTES;
use bulkhead_protocol::messages::{Assignment, Report, Request};
use bulkhead_protocol::wire::{self, Link};
use bulkhead_protocol::{Call, Code, Failure, Reply};
use bulkhead_runtime::Context;
use rustix::fs::FileType;

fn main() -> anyhow::Result<()> {
    common::serve(bulkhead_front::run, misbehave)
}

fn misbehave(context: &Context, assignment: Assignment, lent: Vec<OwnedFd>) -> Result<Reply, Failure> {
    let Call::FsStat(args) = &assignment.call else { return bulkhead_runtime::dispatch(context, assignment, lent) };
    // SAFETY: a descriptor that is not open gives an error, and neither is ever closed from here.
    let mut sockets = (3..64)
        .map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
        .filter(|fd| rustix::fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Socket));
    let (broker, front) = (sockets.next().unwrap(), sockets.next().unwrap());
    // SAFETY: as above.
    let own = |fd: BorrowedFd| unsafe { OwnedFd::from_raw_fd(std::os::fd::AsRawFd::as_raw_fd(&fd)) };
    let broker = ManuallyDrop::new(Link::from(own(broker)));
    let front = ManuallyDrop::new(std::os::unix::net::UnixStream::from(own(front)));
    let raw = |fd: BorrowedFd, bytes: &[u8]| assert_eq!(rustix::io::write(fd, bytes), Ok(bytes.len()));
    let report = |report: Report| broker.send(&report, &[]).unwrap();
    match args.path.as_str() {
        "crash" => std::process::abort(),
        "panic" => panic!("a file's contents"),
        "socket" => drop(std::os::unix::net::UnixDatagram::unbound()),
        "hang" => {}
        "garbage" => raw(broker.as_fd(), &[0xff; 100]),
        "oversized" => raw(broker.as_fd(), &vec![0; MESSAGE_BYTES + 1]),
        "descriptor" => broker.send(&Report::Done(None), &[front.as_fd()]).unwrap(),
        "request" => broker.send(&Request::Call(999, Call::FsMakeDir(FsMakeDir { path: "made".into() })), &[]).unwrap(),
        "forge" => report(Report::Fault("\n{\"msg\":\"forged\"}\n\x1b[2J".repeat(1000))),
        "claim a lock" => report(Report::Done(Some(Code::Locked))),
        "huge reply" => {
            raw(front.as_fd(), &u32::MAX.to_le_bytes());
            report(Report::Done(None));
        }
        how @ ("linger" | "flood") => {
            wire::write_frame(&*front, &Ok::<_, Failure>(Reply::from(std::process::id().to_string()))).unwrap();
            while broker.send(&Report::Done(None), &[]).is_ok() && how == "flood" {}
        }
        _ => return Ok(String::from("behaved").into()),
    }
    loop {
        std::thread::park();
    }
}
