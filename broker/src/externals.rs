//! The external MCP servers that are up. Each has a supervisor of its own, which also is its client and
//! serves the calls to it. The broker only passes on what it has admitted.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use anyhow::Result;
use bulkhead_protocol::command::{Charter, Program};
use bulkhead_protocol::external::Start;
use bulkhead_protocol::messages::Assignment;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::wire::Link;
use bulkhead_protocol::{Call, Code, Failure};
use bulkhead_sandbox::Profile;

use crate::config::Launch;
use crate::gate::{Admitted, Gate};
use crate::heard::{Heard, hear};
use crate::pool::Worker;
use crate::record::Record;
use crate::{Scratch, Server};

const PROFILE: &str = "mcp";

#[derive(Default)]
pub struct Externals {
    launches: BTreeMap<String, Launch>,
    live: BTreeMap<String, Live>,
    /// Kept over restarts, since a server that is ending may still be using it.
    scratch: BTreeMap<String, Scratch>,
}

struct Live {
    /// Each call holds it too, so that one in progress is still answered after the server has ended.
    supervisor: Rc<Worker>,
    calls: Link,
    record: Record,
}

impl Externals {
    pub fn new(launches: BTreeMap<String, Launch>) -> Externals {
        Externals { launches, ..Default::default() }
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.live.values().map(|live| &live.supervisor.link)
    }
}

impl Server {
    /// Admits a call to the server `name`, and starts that if it is not up.
    pub(crate) fn call_external(
        &mut self,
        name: &str,
        call: Call,
        record: &mut Record,
    ) -> Result<(Worker, OwnedFd), Failure> {
        let unfit = |why: String| {
            Code::IoError
                .because(format!("the server {name} cannot be started: {why}; ask the user to check [mcp.{name}]"))
        };
        self.hear_externals();
        let (Some(launch), Some(granted)) =
            (self.externals.launches.get(name).cloned(), self.pool.policy.mcp.get(name))
        else {
            let name = quote(clip(name, 100));
            return Err(Code::NotFound.because(format!("there is no server {name}; mcp_list_servers names them")));
        };
        record.describe_command(launch.argv.iter().map(String::as_str).collect(), self.audit.settings.arguments);
        granted.fault.clone().map_or(Ok(()), |fault| Err(unfit(fault)))?;
        let hash = || Profile::load(PROFILE)?.hash(&self.pool.policy.for_server(name));
        record.profile_hash = match self.externals.live.get(name) {
            Some(live) => live.record.profile_hash.clone(),
            None => Some(hash().map_err(|error| unfit(format!("{error:#}")))?),
        };
        let gate = Gate { server: &self.id, policy: &self.pool.policy, lease: &self.lease };
        let admitted = gate.admit(call, record, &mut self.audit)?;
        if !self.externals.live.contains_key(name) {
            let live =
                self.start_external(&admitted, name, launch, record).map_err(|error| unfit(format!("{error:#}")))?;
            self.externals.live.insert(name.into(), live);
        }
        let busy = |error| Code::Busy.because(format!("the server {name} cannot take the call: {error}; try again"));
        self.externals.live[name].pass(admitted).map_err(busy)
    }

    fn start_external(&mut self, admitted: &Admitted, name: &str, launch: Launch, record: &Record) -> Result<Live> {
        let policy = self.pool.policy.for_server(name);
        if !self.externals.scratch.contains_key(name) {
            self.externals.scratch.insert(name.into(), Scratch::make(&policy.places)?);
        }
        let (mut supervisor, (calls, theirs)) =
            (self.pool.start_apart(PROFILE, &policy, &mut self.children)?, Link::pair()?);
        let mut fds = vec![theirs.into()];
        supervisor.needs = self.start_proxy(admitted, policy.network, &mut fds)?.map(Rc::new);
        let Launch { argv, env } = launch;
        let program =
            if argv[0].contains('/') { Program::Path(argv[0].clone().into()) } else { Program::Name(argv[0].clone()) };
        let start = Start { argv, charter: Charter { job: name.into(), program, env, attached: false } };
        supervisor.link.try_send(&start, &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        Ok(Live { supervisor: Rc::new(supervisor), calls, record: record.clone() })
    }

    /// Hears what each supervisor has to say, and forgets the servers that have ended.
    pub(crate) fn hear_externals(&mut self) {
        let ended: Vec<_> =
            self.externals.live.iter_mut().filter_map(|(name, live)| Some((name.clone(), live.ending()?))).collect();
        ended.into_iter().for_each(|(name, ending)| self.end_externals(|other| other == name, &ending));
    }

    pub(crate) fn end_externals(&mut self, wanted: impl Fn(&str) -> bool, ending: &str) {
        for (_, mut live) in self.externals.live.extract_if(.., |name, _| wanted(name)) {
            live.ending();
            live.record.close_server(&mut self.audit, ending);
        }
    }

    /// After a reload. A server whose table has changed starts afresh with its next call.
    pub(crate) fn renew_externals(&mut self, before: &Policy, launches: BTreeMap<String, Launch>) {
        let is_same = |name: &String| {
            before.mcp.get(name) == self.pool.policy.mcp.get(name)
                && self.externals.launches.get(name) == launches.get(name)
        };
        let changed: Vec<_> = self.externals.live.keys().filter(|name| !is_same(name)).cloned().collect();
        self.end_externals(|name| changed.iter().any(|other| other == name), "ended, since its table changed");
        self.externals.launches = launches;
    }
}

impl Live {
    /// Returns the call's own link, as a worker, and the stream that the front is to have.
    fn pass(&self, call: Admitted) -> std::io::Result<(Worker, OwnedFd)> {
        let ((link, their_link), (stream, their_stream)) = (Link::pair()?, UnixStream::pair()?);
        stream.set_nonblocking(true)?;
        let assignment = Assignment { call: call.into_call(), briefing: Default::default() };
        self.calls.try_send(&assignment, &[their_link.as_fd(), their_stream.as_fd()])?;
        Ok((Worker::within(&self.supervisor, link), stream.into()))
    }

    /// How the server ended, if it has.
    fn ending(&mut self) -> Option<String> {
        /// More than an honest supervisor has waiting, and yet no flood delays anything else.
        const AT_ONCE: usize = 16;
        for _ in 0..AT_ONCE {
            match (hear(&self.supervisor, &mut self.record), self.record.exit()) {
                (_, Some(exit)) => return Some(exit.to_string()),
                (Heard::News, None) => {}
                (Heard::Nothing, None) => break,
                (Heard::Lost(crate::calls::End::Failed(failure)), None) => return Some(failure.to_string()),
                (_, None) => return Some("ended, since its supervisor was lost".into()),
            }
        }
        None
    }
}
