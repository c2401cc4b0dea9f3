//! The templates, one for each profile in use, and the confined spares that wait for a call.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bulkhead_protocol::Tool;
use bulkhead_protocol::messages::{Assignment, Briefing, Order, Setup, WorkerId};
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::Profile;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, Mode, OFlags};
use rustix::process::Pid;

use crate::children::Children;
use crate::gate::Admitted;

/// How long a small reply takes to reach the client.
const DELIVERY: Duration = Duration::from_micros(300);

/// It ends by itself once the pool and its last worker have let go of it.
struct Template {
    pid: Pid,
    link: Link,
}

impl Template {
    fn start(profile: &Profile, policy: &Policy, roots: &[OwnedFd], children: &mut Children) -> Result<Rc<Template>> {
        let (pid, link) = children.start(&["__template", &profile.name]).context("cannot start a template")?;
        let roots: Vec<_> = roots.iter().filter(|_| profile.names_roots()).map(AsFd::as_fd).collect();
        link.send(&Setup { profile: profile.name.clone(), policy: policy.clone() }, &roots)?;
        Ok(Rc::new(Template { pid, link }))
    }
}

/// Dropping it ends the process.
pub struct Worker {
    /// `None` for a call that another worker serves.
    id: Option<WorkerId>,
    pub link: Link,
    /// It has said that nothing of its command is left.
    pub is_tidy: Cell<bool>,
    template: Rc<Template>,
    /// Another that lives at least as long, such as its proxy.
    pub needs: Option<Rc<Worker>>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let _ = self.template.link.send(&Order { end: Some((id, self.is_tidy.get())), start: None }, &[]);
        }
    }
}

impl Worker {
    /// Stands for one of the calls that `host` serves. That lives at least as long.
    pub fn within(host: &Rc<Worker>, link: Link) -> Worker {
        Worker { id: None, link, is_tidy: false.into(), template: host.template.clone(), needs: Some(host.clone()) }
    }
}

struct Line {
    template: Rc<Template>,
    /// Each with the front's end of its content stream.
    spares: VecDeque<(Worker, OwnedFd)>,
    wanted: usize,
    hash: String,
}

pub struct Pool {
    pub policy: Policy,
    /// Opened once, so that a later change of the paths changes nothing.
    roots: Vec<OwnedFd>,
    lines: HashMap<&'static str, Line>,
    /// The templates of privileged profiles, old ones that still serve a call included.
    privileged: Vec<Pid>,
    /// Workers that have replied, and when to end and replace them.
    retired: Vec<Worker>,
    pub tidy_at: Option<Instant>,
    last_worker: WorkerId,
    keeps_spares: bool,
}

impl Pool {
    pub fn new(policy: Policy, keeps_spares: bool) -> Result<Pool> {
        let roots = open_roots(&policy)?;
        Ok(Pool {
            policy,
            roots,
            lines: HashMap::new(),
            privileged: Vec::new(),
            retired: Vec::new(),
            tidy_at: None,
            last_worker: 0,
            keeps_spares,
        })
    }

    /// Ends every spare. Calls that are running keep their workers.
    pub fn change_policy(&mut self, policy: Policy) -> Result<()> {
        (self.roots, self.policy) = (open_roots(&policy)?, policy);
        self.lines.clear();
        Ok(())
    }

    /// Starts the tool's template if there is none, and returns its profile's hash.
    pub fn prepare(&mut self, tool: &Tool, children: &mut Children) -> Result<String> {
        self.prepare_profile(tool.profile, tool.needs_unlock(), children)
    }

    pub fn prepare_profile(
        &mut self,
        name: &'static str,
        is_privileged: bool,
        children: &mut Children,
    ) -> Result<String> {
        if let Some(line) = self.lines.get(name) {
            return Ok(line.hash.clone());
        }
        let profile = Profile::load(name)?;
        let template = Template::start(&profile, &self.policy, &self.roots, children)?;
        self.privileged.extend(is_privileged.then_some(template.pid));
        let (wanted, hash) = (if self.keeps_spares { profile.spares } else { 0 }, profile.hash(&self.policy)?);
        self.lines.insert(name, Line { template, spares: VecDeque::new(), wanted, hash: hash.clone() });
        drop(profile);
        bulkhead_sandbox::sys::memory::release_freed();
        Ok(hash)
    }

    /// Gives the call to a worker. Returns it, and the stream that the front is to have.
    pub fn assign(&mut self, call: Admitted, briefing: Briefing, fds: &[BorrowedFd]) -> io::Result<(Worker, OwnedFd)> {
        let (worker, stream) = self.take(call.call().tool().profile)?;
        // If it has died, the reason is on its link, where the caller looks next.
        let _ = worker.link.try_send(&Assignment { call: call.into_call(), briefing }, fds);
        Ok((worker, stream))
    }

    /// A privileged worker with a policy, and so a template, of its own.
    pub fn start_apart(&mut self, profile: &str, policy: &Policy, children: &mut Children) -> Result<Worker> {
        let template = Template::start(&Profile::load(profile)?, policy, &open_roots(policy)?, children)?;
        self.privileged.push(template.pid);
        Ok(order(&template, &mut self.last_worker)?.0)
    }

    /// A worker of a profile that has been prepared, and the other end of its content stream.
    pub fn take(&mut self, profile: &str) -> io::Result<(Worker, OwnedFd)> {
        let line = self.lines.get_mut(profile).ok_or(io::ErrorKind::NotFound)?;
        let spare = std::iter::from_fn(|| line.spares.pop_front()).find(|(spare, _)| is_waiting(spare));
        spare.map_or_else(|| order(&line.template, &mut self.last_worker), Ok)
    }

    /// Ending a process and forking the next would compete for the cores with the reply that is
    /// still on its way. So both wait a moment, unless the spares are running out.
    pub fn retire(&mut self, worker: Option<Worker>) {
        self.retired.extend(worker);
        let is_short = self.lines.values().any(|line| line.spares.len() * 2 < line.wanted.saturating_sub(1));
        self.tidy_at = Some(if is_short { Instant::now() } else { self.tidy_at.unwrap_or(Instant::now() + DELIVERY) });
    }

    /// Ends the workers that have replied, and orders the spares that are missing.
    pub fn refill(&mut self) {
        self.tidy_at = None;
        for line in self.lines.values_mut() {
            while line.spares.len() < line.wanted
                && let Ok(spare) = order(&line.template, &mut self.last_worker)
            {
                line.spares.push_back(spare);
            }
        }
        self.retired.clear();
    }

    pub fn template_ended(&mut self, pid: Pid) {
        self.lines.retain(|_, line| line.template.pid != pid);
        self.privileged.retain(|template| *template != pid);
    }

    pub fn has_privileged(&self) -> bool {
        !self.privileged.is_empty()
    }

    /// Returns once no privileged process is left.
    pub fn end_privileged(&mut self, children: &mut Children) {
        let templates = std::mem::take(&mut self.privileged);
        children.end(|pid| templates.contains(&pid));
        self.lines.retain(|_, line| !templates.contains(&line.template.pid));
    }
}

/// A spare has nothing to say, so anything on its link means that it is dead.
fn is_waiting(spare: &Worker) -> bool {
    poll(&mut [PollFd::new(&spare.link, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
}

/// The worker can be sent its call at once: it reads the link when it is confined.
fn order(template: &Rc<Template>, last: &mut WorkerId) -> io::Result<(Worker, OwnedFd)> {
    let ((link, workers_link), (stream, workers_stream)) = (Link::pair()?, UnixStream::pair()?);
    stream.set_nonblocking(true)?;
    for end in [&stream, &workers_stream] {
        // So that a large write or reply passes without its two ends taking turns.
        rustix::net::sockopt::set_socket_send_buffer_size(end, 2 << 20)?;
    }
    *last += 1;
    template.link.send(&Order { end: None, start: Some(*last) }, &[workers_link.as_fd(), workers_stream.as_fd()])?;
    Ok((
        Worker { id: Some(*last), link, is_tidy: false.into(), template: template.clone(), needs: None },
        stream.into(),
    ))
}

pub fn open_roots(policy: &Policy) -> Result<Vec<OwnedFd>> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = |path: &std::path::Path| {
        let fd = fs::open(path, flags, Mode::empty()).with_context(|| format!("cannot open the root {path:?}"))?;
        anyhow::ensure!(bulkhead_sandbox::is_at(&fd, path), "a folder on the way to {path:?} has become a symlink");
        Ok(fd)
    };
    policy.roots.iter().map(|root| open(&root.path)).collect()
}
