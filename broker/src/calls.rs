//! A call's way through the broker: the queue, the gate, a worker, and one record at the end.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Instant;

use anyhow::{Result, ensure};
use bulkhead_protocol::limits::{QUEUED_CALLS, RUNNING_CALLS};
use bulkhead_protocol::messages::{Briefing, CallId, Notice, Report, Request};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Call, Code, Failure, Tool};
use bulkhead_sandbox::syscall_name;

use crate::gate::Gate;
use crate::lease;
use crate::pool::Worker;
use crate::record::{Outcome, Record};
use crate::server::Server;

#[derive(Default)]
pub struct Calls {
    last_id: CallId,
    count: u64,
    queue: VecDeque<(CallId, Call, Record)>,
    pub running: BTreeMap<CallId, Running>,
}

pub struct Running {
    tool: &'static Tool,
    record: Record,
    pub worker: Worker,
    pub deadline: Instant,
}

/// How a call ends.
#[derive(Clone)]
pub enum End {
    /// The worker has sent the front its reply.
    Replied(Option<Code>),
    /// The broker answers instead.
    Failed(Failure),
    Cancelled,
}

impl Server {
    /// An error means that the front broke the protocol.
    pub(crate) fn on_request(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Call(id, call) => {
                ensure!(id > self.calls.last_id, "it used a call id twice");
                self.calls.last_id = id;
                let mut record = self.record(call.tool().name);
                record.describe(&call);
                let gate = Gate { server: &self.id, policy: &self.pool.policy, lease: &self.lease };
                if let Err(refusal) = gate.check(call.tool()) {
                    self.close(id, record, End::Failed(refusal));
                } else if self.calls.queue.len() >= QUEUED_CALLS {
                    let busy =
                        format!("{RUNNING_CALLS} calls are running and {QUEUED_CALLS} are waiting; try again later");
                    self.close(id, record, End::Failed(Code::Busy.because(busy)));
                } else {
                    self.calls.queue.push_back((id, call, record));
                }
            }
            Request::Rejected { tool, code } => {
                // The front's word is taken only for what is its to find.
                let is_disabled =
                    Tool::named(&tool).is_some_and(|tool| !tool.is_listed(&self.pool.policy.capabilities));
                let code = match code {
                    _ if is_disabled => Code::NotEnabled,
                    Code::TooLarge => code,
                    _ => Code::InvalidArguments,
                };
                let name = Tool::named(&tool).map_or("(unknown)", |tool| tool.name);
                self.record(name).close(&mut self.audit, Outcome::Failed(code));
            }
            Request::Cancel(id) => {
                let index = self.calls.queue.iter().position(|(queued, ..)| *queued == id);
                match index.and_then(|index| self.calls.queue.remove(index)) {
                    Some((.., record)) => self.close(id, record, End::Cancelled),
                    None => self.finish(id, End::Cancelled),
                }
            }
        }
        Ok(())
    }

    fn record(&mut self, tool: &'static str) -> Record {
        self.calls.count += 1;
        Record::new(self.calls.count, self.pool.policy.workspace().map(Into::into), tool)
    }

    pub(crate) fn start_queued(&mut self) {
        while self.calls.running.len() < RUNNING_CALLS
            && let Some((id, call, mut record)) = self.calls.queue.pop_front()
        {
            let (tool, deadline) = (call.tool(), Instant::now() + call.arguments().time_limit());
            match self.start_call(id, call, &mut record) {
                Ok(worker) => drop(self.calls.running.insert(id, Running { tool, record, worker, deadline })),
                Err(failure) => self.close(id, record, End::Failed(failure)),
            }
        }
    }

    fn start_call(&mut self, id: CallId, call: Call, record: &mut Record) -> Result<Worker, Failure> {
        let no_worker =
            |error: anyhow::Error| Code::IoError.because(format!("no worker could be started: {error:#}; try again"));
        // The lock may have closed while the call was queued, and then no template is to start.
        Gate { server: &self.id, policy: &self.pool.policy, lease: &self.lease }.check(call.tool())?;
        record.profile_hash = Some(self.pool.prepare(call.tool(), &mut self.children).map_err(no_worker)?);
        let briefing = match call {
            Call::WorkspaceInfo(_) => Briefing::Lock(self.lock_state().for_agent(&self.id)),
            Call::FsDelete(_) => {
                Briefing::LocalTime(jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S").to_string())
            }
            _ => Briefing::Nothing,
        };
        let gate = Gate { server: &self.id, policy: &self.pool.policy, lease: &self.lease };
        let admitted = gate.admit(call, record, &mut self.audit)?;
        let (worker, stream) = self.pool.assign(admitted, briefing, &[]).map_err(|error| no_worker(error.into()))?;
        self.front.tell(Notice::Started(id), Some(stream));
        Ok(worker)
    }

    /// Hears what the worker of call `id` has to say, if anything.
    pub(crate) fn on_report(&mut self, id: CallId) {
        let Some(running) = self.calls.running.get(&id) else { return };
        let lost = |what: &str| {
            End::Failed(Code::IoError.because(format!("the worker failed: {what}; try again, or tell the user")))
        };
        let report = match running.worker.link.recv_untrusted() {
            // A peer that died with its call unread resets the link, ahead of its last message.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => running.worker.link.recv_untrusted(),
            report => report,
        };
        let end = match report {
            // Logged, these would say that the call never reached a worker.
            Ok(Report::Done(Some(Code::Locked | Code::NotEnabled))) => lost("it broke the protocol"),
            Ok(Report::Done(code)) => End::Replied(code),
            Ok(Report::Violation(number)) => End::Failed(Code::SandboxViolation.because(format!(
                "the worker tried the system call {}, which the `{}` profile forbids, and was ended; tell the user",
                syscall_name(number),
                running.tool.profile,
            ))),
            Ok(Report::Fault(what)) => lost(&quote(clip(&what, 500))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => lost("it broke the protocol"),
            Err(_) => lost("it crashed or was killed"),
        };
        self.finish(id, end);
    }

    pub(crate) fn end_overdue(&mut self) {
        let now = Instant::now();
        let hung = Code::Timeout.because("the worker took too long and was ended; ask for less at a time");
        self.end_running(|running| running.deadline <= now, End::Failed(hung));
    }

    /// Returns once no privileged process is left.
    pub(crate) fn end_privileged(&mut self, why: Failure) {
        self.pool.end_privileged(&mut self.children);
        // One that finished just before it was ended is logged as what it was.
        let privileged = self.running_ids(|running| running.tool.needs_unlock());
        for id in privileged {
            match self.calls.running[&id].worker.link.recv_untrusted() {
                Ok(Report::Done(code)) => self.finish(id, End::Replied(code)),
                _ => self.finish(id, End::Failed(why.clone())),
            }
        }
    }

    pub(crate) fn cancel_all(&mut self) {
        self.end_running(|_| true, End::Cancelled);
        for (id, _, record) in std::mem::take(&mut self.calls.queue) {
            self.close(id, record, End::Cancelled);
        }
    }

    pub(crate) fn running_ids(&self, wanted: impl Fn(&Running) -> bool) -> Vec<CallId> {
        self.calls.running.iter().filter(|(_, running)| wanted(running)).map(|(id, _)| *id).collect()
    }

    fn end_running(&mut self, wanted: impl Fn(&Running) -> bool, end: End) {
        for id in self.running_ids(wanted) {
            self.finish(id, end.clone());
        }
    }

    fn finish(&mut self, id: CallId, end: End) {
        let Some(Running { tool, record, worker, .. }) = self.calls.running.remove(&id) else { return };
        if matches!(end, End::Replied(None)) && tool.needs_unlock() && !tool.read_only {
            self.lease.renew(lease::now());
        }
        self.close(id, record, end);
        drop(worker);
        self.pool.refill();
    }

    fn close(&mut self, id: CallId, record: Record, end: End) {
        let (outcome, failure) = match end {
            End::Replied(code) => (code.map_or(Outcome::Ok, Outcome::Failed), None),
            End::Failed(failure) => (Outcome::Failed(failure.code), Some(failure)),
            End::Cancelled => (Outcome::Cancelled, None),
        };
        record.close(&mut self.audit, outcome);
        self.front.tell(Notice::Ended(id, failure), None);
    }
}
