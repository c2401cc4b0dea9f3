//! A call's way through the broker: the queue, the gate, a worker, and one record at the end.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::AsFd;
use std::time::Instant;

use anyhow::{Result, ensure};
use bulkhead_protocol::limits::{QUEUED_CALLS, RUNNING_CALLS};
use bulkhead_protocol::messages::{CallId, Notice, Request};
use bulkhead_protocol::{Call, Code, Failure, Tool};

use crate::gate::Gate;
use crate::heard::{Heard, hear, hear_last};
use crate::jobs::{JobId, Provision};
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
    /// Whether its success renews the lease.
    renews: bool,
    record: Record,
    pub worker: Worker,
    /// The job that it starts.
    job: Option<JobId>,
    /// None for `bulkhead run`, which the operator ends.
    pub deadline: Option<Instant>,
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
                record.describe(&call, self.audit.settings.arguments);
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
            let deadline = self.jobs.attached.is_none().then(|| Instant::now() + call.arguments().time_limit());
            let tool = call.tool();
            let renews = tool.needs_unlock() && !tool.read_only && !call.arguments().is_dry_run();
            match self.start_call(id, call, &mut record) {
                Ok((worker, job)) => {
                    drop(self.calls.running.insert(id, Running { tool, renews, record, worker, job, deadline }))
                }
                Err(failure) => self.close(id, record, End::Failed(failure)),
            }
        }
    }

    fn start_call(&mut self, id: CallId, call: Call, record: &mut Record) -> Result<(Worker, Option<JobId>), Failure> {
        let no_worker =
            |error: anyhow::Error| Code::IoError.because(format!("no worker could be started: {error:#}; try again"));
        // The lock may have closed while the call was queued, and then no template is to start.
        Gate { server: &self.id, policy: &self.pool.policy, lease: &self.lease }.check(call.tool())?;
        if let Some(name) = call.arguments().server().map(String::from) {
            let (worker, stream) = self.call_external(&name, call, record)?;
            self.front.tell(Notice::Started(id), Some(stream));
            return Ok((worker, None));
        }
        let Provision { briefing, mut fds, job } = self.provide(&call)?;
        record.profile_hash = Some(self.pool.prepare(call.tool(), &mut self.children).map_err(no_worker)?);
        record.job = job.as_ref().map(|job| job.id.to_string()).or(record.job.take());
        let gate = Gate { server: &self.id, policy: &self.pool.policy, lease: &self.lease };
        let admitted = gate.admit(call, record, &mut self.audit)?;
        self.jobs.apply(&admitted);
        let proxy = match job {
            Some(_) => self.start_proxy(&admitted, self.pool.policy.network.clone(), &mut fds).map_err(no_worker)?,
            None => None,
        };
        let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
        let (mut worker, stream) =
            self.pool.assign(admitted, briefing, &fds).map_err(|error| no_worker(error.into()))?;
        worker.needs = proxy.map(Into::into);
        self.front.tell(Notice::Started(id), Some(stream));
        Ok((worker, job.map(|job| self.jobs.add(job))))
    }

    /// Hears what the worker of call `id` has to say, if anything.
    pub(crate) fn on_report(&mut self, id: CallId) {
        match self.calls.running.get_mut(&id).map(|running| hear(&running.worker, &mut running.record)) {
            Some(Heard::Done(code)) => self.finish(id, End::Replied(code)),
            Some(Heard::Lost(end)) => self.finish(id, end),
            Some(Heard::Connect(socket)) => {
                let Running { tool, worker, .. } = &self.calls.running[&id];
                self.desk.connect(tool, worker, socket, &self.pool.policy)
            }
            Some(Heard::Nothing | Heard::News) | None => {}
        }
    }

    pub(crate) fn end_overdue(&mut self) {
        let now = Instant::now();
        let hung = Code::Timeout.because("the worker took too long and was ended; ask for less at a time");
        self.end_running(|running| running.deadline.is_some_and(|at| at <= now), End::Failed(hung));
        self.end_overdue_jobs(now);
        if self.pool.tidy_at.is_some_and(|at| at <= now) {
            self.pool.refill();
        }
    }

    /// Returns once no privileged process is left. `why` is for the calls, and `ending` for the jobs.
    pub(crate) fn end_privileged(&mut self, why: Failure, ending: &str) {
        self.pool.end_privileged(&mut self.children);
        for id in self.running_ids(|running| running.tool.needs_unlock()) {
            // One that finished just before it was ended is logged as what it was.
            match self.calls.running.get_mut(&id).map(|running| hear_last(&running.worker, &mut running.record)) {
                Some(Heard::Done(code)) => self.finish(id, End::Replied(code)),
                _ => self.finish(id, End::Failed(why.clone())),
            }
        }
        // A change that was waiting must not start under the next lease.
        let queue = std::mem::take(&mut self.calls.queue).into_iter();
        let (waiting, reads): (VecDeque<_>, _) = queue.partition(|(_, call, _)| call.tool().needs_unlock());
        self.calls.queue = reads;
        for (id, _, record) in waiting {
            self.close(id, record, End::Failed(why.clone()));
        }
        self.end_jobs(ending);
    }

    /// After an idle expiry, the calls that were running may finish. Nothing else stays.
    pub(crate) fn wind_down(&mut self) {
        if self.pool.has_privileged() && !self.lease.is_unlocked(lease::now()) {
            if self.running_ids(|running| running.tool.needs_unlock()).is_empty() {
                self.pool.end_privileged(&mut self.children);
            }
            self.end_jobs("ended by a lock, since the lease ran out");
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
        let Some(Running { tool, renews, record, worker, job, .. }) = self.calls.running.remove(&id) else { return };
        if matches!(end, End::Replied(None)) && renews {
            self.lease.renew(lease::now());
        }
        let finished = match job {
            Some(job) => self.jobs.answered(job, matches!(end, End::Replied(None)), worker, &record),
            None if matches!(end, End::Replied(None)) => self.desk.succeeded(tool, worker),
            None => Some(worker),
        };
        // One that has not replied is ended here and now.
        self.pool.retire(finished.filter(|_| matches!(end, End::Replied(_))));
        self.close(id, record, end);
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
