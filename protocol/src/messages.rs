//! The closed set of messages on each link. A peer that sends anything else is ended.

use bincode::{Decode, Encode};

use crate::command::{Charter, Effects, Exit, JobStatus};
use crate::desktop::{Desktop, Socket};
use crate::policy::Policy;
use crate::{Call, Capability, Code, Failure};

/// Chosen by the front; each must be greater than the one before.
pub type CallId = u64;
pub type WorkerId = u64;

/// Front to broker.
#[derive(Debug, Encode, Decode)]
pub enum Request {
    Call(CallId, Call),
    /// The front could not make a call of what the client sent. This is only for the audit log.
    Rejected {
        tool: String,
        code: Code,
    },
    Cancel(CallId),
}

/// Broker to front.
#[derive(Debug, Encode, Decode)]
pub enum Notice {
    /// The first message. It carries the client's input and output descriptors.
    Hello(Vec<Capability>),
    /// A reload changed which tools are listed.
    Enabled(Vec<Capability>),
    /// A worker has the call. This carries the stream for its content and its reply.
    Started(CallId),
    /// The call is over and logged. A failure here stands in for the worker's reply.
    Ended(CallId, Option<Failure>),
}

/// Broker to template, once. It carries one descriptor for each root, if the profile names them.
#[derive(Debug, Encode, Decode)]
pub struct Setup {
    pub profile: String,
    pub policy: Policy,
}

/// Broker to template. Closing the link ends the template and all that descends from it.
#[derive(Debug, Encode, Decode)]
pub struct Order {
    /// With whether it has said that nothing of its command is left.
    pub end: Option<(WorkerId, bool)>,
    /// This carries the new worker's link and its content stream.
    pub start: Option<WorkerId>,
}

/// Broker to worker, after the decision.
#[derive(Debug, Encode, Decode)]
pub struct Assignment {
    pub call: Call,
    pub briefing: Briefing,
}

/// What a worker needs that only the broker knows.
#[derive(Debug, Default, Encode, Decode)]
pub enum Briefing {
    #[default]
    Nothing,
    /// The lock state, in words.
    Lock(String),
    /// The time on the user's clock, as `2030-12-31T23:59:59`. A worker cannot read the time zone.
    LocalTime(String),
    Command(Charter),
    Jobs(Vec<JobStatus>),
    Desktop(Desktop),
    /// From the self-test alone: the arguments of the program that it lends a desktop worker.
    Trial(Vec<String>),
}

/// Broker to the supervisor of a background job.
#[derive(Debug, Encode, Decode)]
pub enum JobOrder {
    /// End it, gently at first.
    Terminate,
}

/// Worker to broker. It holds no file contents and no output.
#[derive(Debug, Encode, Decode)]
pub enum Report {
    /// The reply has gone to the front.
    Done(Option<Code>),
    /// The filter stopped this system call.
    Violation(i32),
    /// The worker panicked, or could not be confined.
    Fault(String),
    /// From a supervisor, whenever they have changed.
    Effects(Effects),
    /// From a supervisor, once nothing of its command is left. `keep` says that there is output
    /// which no reply has shown.
    Exited { exit: Exit, keep: bool },
    /// From a desktop worker, which then waits for a [`crate::desktop::Connected`].
    Connect(Socket),
    /// Before `Done`: the call succeeded, but a part of it was refused.
    PartlyRefused(Code),
}
