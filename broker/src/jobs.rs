//! The commands that run or have run. The broker keeps each one's spool and input only in order to
//! lend them: it never reads the one or writes the other.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use bulkhead_protocol::args::CommandLine;
use bulkhead_protocol::command::{Charter, Exit, JobStatus, write_ending};
use bulkhead_protocol::limits::{ENDED_JOBS, RUNNING_JOBS, TERMINATE_GRACE};
use bulkhead_protocol::messages::{Briefing, JobOrder};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Call, Capability, Code, Failure};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::pipe::{PipeFlags, pipe_with};

use crate::gate::Admitted;
use crate::heard::{Heard, hear};
use crate::pool::Worker;
use crate::record::Record;
use crate::{Server, programs};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(u64);

impl std::fmt::Display for JobId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "job{}", self.0)
    }
}

#[derive(Default)]
pub struct Jobs {
    last: JobId,
    table: BTreeMap<JobId, Job>,
    /// The operator's own streams, for `bulkhead run`.
    pub attached: Option<[OwnedFd; 3]>,
    pub last_exit: Option<Exit>,
}

pub struct Job {
    pub id: JobId,
    /// Its command line, for `process_jobs`.
    title: String,
    spool: File,
    input: Option<OwnedFd>,
    is_background: bool,
    /// Once its `process_start` has been answered, and until it ends.
    live: Option<Live>,
    ending: Option<String>,
}

struct Live {
    worker: Worker,
    record: Record,
    /// Set by `process_terminate`, for a supervisor that does not obey.
    deadline: Option<Instant>,
}

/// What a worker gets beside its call.
#[derive(Default)]
pub struct Provision {
    pub briefing: Briefing,
    pub fds: Vec<OwnedFd>,
    /// The job that the call starts.
    pub job: Option<Job>,
}

fn failed(error: impl Into<io::Error>) -> Failure {
    Failure::io("set up", "the job", error)
}

impl Jobs {
    pub fn workers(&self) -> impl Iterator<Item = (JobId, &Worker)> {
        self.table.iter().filter_map(|(id, job)| Some((*id, &job.live.as_ref()?.worker)))
    }

    pub fn deadlines(&self) -> impl Iterator<Item = (JobId, Instant)> {
        self.table.iter().filter_map(|(id, job)| Some((*id, job.live.as_ref()?.deadline?)))
    }

    pub fn list(&self) -> Vec<JobStatus> {
        let listed = self.table.values().filter(|job| job.is_background || job.ending.is_some());
        listed
            .map(|job| JobStatus { id: job.id.to_string(), ending: job.ending.clone(), command: job.title.clone() })
            .collect()
    }

    pub fn add(&mut self, job: Job) -> JobId {
        self.table.entry(job.id).or_insert(job).id
    }

    fn named(&mut self, wanted: &str) -> Result<&mut Job, Failure> {
        self.table.iter_mut().find(|(id, _)| id.to_string() == wanted).map(|(_, job)| job).ok_or_else(|| {
            let id = quote(clip(wanted, 40));
            Code::NotFound
                .because(format!("there is no job {id}; of those that have ended, the last {ENDED_JOBS} are kept"))
        })
    }

    /// What follows from a call on a job, once it has been admitted.
    pub fn apply(&mut self, admitted: &Admitted) {
        let call = admitted.call();
        let Some(job) = call.arguments().job().and_then(|id| self.named(id).ok()) else { return };
        match (call, &mut job.live) {
            (Call::ProcessWriteInput(args), _) if args.close_after == Some(true) => job.input = None,
            (Call::ProcessTerminate(_), Some(live)) => {
                let _ = live.worker.link.try_send(&JobOrder::Terminate, &[]);
                live.deadline.get_or_insert(Instant::now() + 2 * TERMINATE_GRACE);
            }
            _ => {}
        }
    }

    /// The call that started the job is over. Returns the worker, unless it goes on in the background.
    pub fn answered(&mut self, id: JobId, is_ok: bool, worker: Worker, record: &Record) -> Option<Worker> {
        if let Some(job) = self.table.get_mut(&id).filter(|job| job.is_background && is_ok) {
            job.live = Some(Live { worker, record: record.clone(), deadline: None });
            return None;
        }
        self.last_exit = record.exit();
        let kept = record.command.as_ref().filter(|command| command.keep);
        self.close(id, kept.and_then(|command| command.exit).map(|exit| exit.to_string()));
        Some(worker)
    }

    /// With no ending, nothing of it is worth keeping.
    fn close(&mut self, id: JobId, ending: Option<String>) {
        match (self.table.get_mut(&id), ending) {
            (Some(job), Some(ending)) => {
                let _ = write_ending(&job.spool, &ending);
                (job.ending, job.input) = (Some(ending), None);
            }
            _ => drop(self.table.remove(&id)),
        }
        // The one that has just ended stays, though it may be the oldest.
        let others: Vec<_> =
            self.table.iter().filter(|(other, job)| job.ending.is_some() && **other != id).map(|(id, _)| *id).collect();
        if others.len() >= ENDED_JOBS {
            self.table.remove(&others[0]);
        }
    }
}

impl Server {
    /// Works out what the call's worker needs. It changes nothing, since the call is not admitted yet.
    pub(crate) fn provide(&mut self, call: &Call) -> Result<Provision, Failure> {
        if call.tool().capability.is_some_and(Capability::uses_desktop) {
            return self.desk.provide(call.tool(), &self.pool.policy);
        }
        if let Some(line) = call.arguments().command() {
            return self.charter(line, matches!(call, Call::ProcessStart(_)));
        }
        let lent = match (call, call.arguments().job()) {
            (Call::ProcessWriteInput(_), Some(id)) => {
                let closed =
                    || Code::InvalidArguments.because(format!("the input of {id} is closed; see process_read_output"));
                Some(self.jobs.named(id)?.input.as_ref().ok_or_else(closed)?.try_clone())
            }
            (_, Some(id)) => Some(self.jobs.named(id)?.spool.try_clone().map(OwnedFd::from)),
            (_, None) => None,
        };
        let briefing = match call {
            Call::WorkspaceInfo(_) => Briefing::Lock(self.lock_state().for_agent(&self.id)),
            Call::ProcessJobs(_) => Briefing::Jobs(self.jobs.list()),
            Call::FsDelete(_) => {
                Briefing::LocalTime(jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S").to_string())
            }
            _ => Briefing::Nothing,
        };
        Ok(Provision { briefing, fds: lent.transpose().map_err(failed)?.into_iter().collect(), job: None })
    }

    fn charter(&mut self, line: CommandLine, is_background: bool) -> Result<Provision, Failure> {
        let (policy, jobs) = (&self.pool.policy, &mut self.jobs);
        let program = programs::allowed(policy, line)?;
        if is_background
            && jobs.table.values().filter(|job| job.is_background && job.ending.is_none()).count() >= RUNNING_JOBS
        {
            return Err(Code::Busy.because(format!("{RUNNING_JOBS} jobs are running; end one with process_terminate")));
        }
        let spool = File::from(memfd_create("spool", MemfdFlags::CLOEXEC).map_err(failed)?);
        let mut fds = vec![spool.try_clone().map_err(failed)?.into()];
        let mut input = None;
        if is_background {
            let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC).map_err(failed)?;
            rustix::io::ioctl_fionbio(&ours, true).map_err(failed)?;
            fds.push(theirs);
            input = Some(ours);
        }
        let attached = jobs.attached.take();
        jobs.last.0 += 1;
        let env = policy.exec.env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
        let charter = Charter { job: jobs.last.to_string(), program, env, attached: attached.is_some() };
        fds.extend(attached.into_iter().flatten());
        let title = quote(clip(&line.words()?.join(" "), 120));
        let job = Job { id: jobs.last, title, spool, input, is_background, live: None, ending: None };
        Ok(Provision { briefing: Briefing::Command(charter), fds, job: Some(job) })
    }

    pub(crate) fn on_job_report(&mut self, id: JobId) {
        let Some(live) = self.jobs.table.get_mut(&id).and_then(|job| job.live.as_mut()) else { return };
        match (hear(&live.worker, &mut live.record), live.record.exit()) {
            (_, Some(exit)) if live.deadline.is_some() => self.end_job(id, &format!("terminated; {exit}")),
            (_, Some(exit)) => self.end_job(id, &exit.to_string()),
            (Heard::Nothing | Heard::News, None) => {}
            (Heard::Done(_) | Heard::Lost(_) | Heard::Connect(_), None) => {
                self.end_job(id, "ended, since its supervisor was lost")
            }
        }
    }

    pub(crate) fn end_overdue_jobs(&mut self, now: Instant) {
        let overdue: Vec<_> = self.jobs.deadlines().filter(|(_, at)| *at <= now).collect();
        overdue.into_iter().for_each(|(id, _)| self.end_job(id, "terminated"));
    }

    fn end_job(&mut self, id: JobId, ending: &str) {
        if let Some(Live { record, .. }) = self.jobs.table.get_mut(&id).and_then(|job| job.live.take()) {
            record.close_job(&mut self.audit, ending);
            self.jobs.close(id, Some(ending.into()));
        }
    }

    pub(crate) fn end_jobs(&mut self, ending: &str) {
        let live: Vec<_> = self.jobs.workers().map(|(id, _)| id).collect();
        live.into_iter().for_each(|id| self.end_job(id, ending));
        self.end_externals(|_| true, ending);
    }
}
