//! What a worker says to the broker. None of it is trusted: it is bounded, and goes no further than
//! the record of that worker's own call.

use std::io;

use bulkhead_protocol::Code;
use bulkhead_protocol::desktop::Socket;
use bulkhead_protocol::messages::Report;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_sandbox::syscall_name;

use crate::calls::End;
use crate::pool::Worker;
use crate::record::Record;

pub enum Heard {
    Nothing,
    /// It is in the record now.
    News,
    /// The worker has replied.
    Done(Option<Code>),
    Lost(End),
    /// It asks for a connection, and waits.
    Connect(Socket),
}

/// Takes at most one report, so that a flood of them delays nothing else.
pub fn hear(worker: &Worker, record: &mut Record) -> Heard {
    let lost = |what: &str| {
        let failure = Code::IoError.because(format!("the worker failed: {what}; try again, or tell the user"));
        Heard::Lost(End::Failed(failure))
    };
    let report = match worker.link.recv_untrusted() {
        // A peer that died with its call unread resets the link, ahead of its last message.
        Err(error) if error.kind() == io::ErrorKind::ConnectionReset => worker.link.recv_untrusted(),
        report => report,
    };
    match (report, &mut record.command) {
        // Logged, these would say that the call never reached a worker.
        (Ok(Report::Done(Some(Code::Locked | Code::NotEnabled))), _) => lost("it broke the protocol"),
        (Ok(Report::Done(code)), _) => Heard::Done(code),
        (Ok(Report::PartlyRefused(code)), _) if record.partly_refused.is_none() => {
            record.partly_refused = Some(code.name());
            Heard::News
        }
        (Ok(Report::Violation(number)), _) => Heard::Lost(End::Failed(Code::SandboxViolation.because(format!(
            "the worker tried the system call {}, which the `{}` profile forbids, and was ended; tell the user",
            syscall_name(number),
            record.profile.unwrap_or_default(),
        )))),
        (Ok(Report::Connect(socket)), None) => Heard::Connect(socket),
        (Ok(Report::Fault(what)), _) => lost(&quote(clip(&what, 500))),
        (Ok(Report::Effects(effects)), Some(command)) if effects.is_bounded() => {
            command.effects = effects;
            Heard::News
        }
        (Ok(Report::Exited { exit, keep }), Some(command)) => {
            (command.exit, command.keep) = (Some(exit), keep);
            worker.is_tidy.set(true);
            Heard::News
        }
        (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => Heard::Nothing,
        (Err(error), _) if error.kind() != io::ErrorKind::InvalidData => lost("it crashed or was killed"),
        _ => lost("it broke the protocol"),
    }
}

/// All that a worker said before it was ended.
pub fn hear_last(worker: &Worker, record: &mut Record) -> Heard {
    loop {
        match hear(worker, record) {
            Heard::News => {}
            last => return last,
        }
    }
}
