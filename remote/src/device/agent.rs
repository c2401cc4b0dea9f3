//! The agent: it starts `bulkhead serve` and the link process, and joins them. It holds the control
//! token, so it never reads from the network, and does for the link only what `Report` lists.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{self, Child};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_broker::control::{self, Command, Handle};
use bulkhead_broker::{Dirs, zone};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::status::{self, State};
use super::{Identity, UNKNOWN, be_the_only_agent, note};
use crate::address::{Address, Endpoint};
use crate::link::{self, Failure, Report};
use crate::messages::{Order, Request};
use crate::names::{Name, Secret};
use crate::{admin, stored};

const TOKEN_VARIABLE: &str = "BULKHEAD_REGISTRATION_TOKEN";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A link that held this long starts the back-off afresh.
const STEADY: Duration = Duration::from_secs(10);

/// Dial out to a relay, and serve this machine through it
///
/// The first start registers, with the relay's token in BULKHEAD_REGISTRATION_TOKEN.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bulkhead-remote agent --relay https://relay.example.com ~/code/app --enable write")]
pub struct Agent {
    /// The relay; needed only to register
    #[arg(long, env = "BULKHEAD_RELAY", value_name = "URL", hide_env_values = true)]
    relay: Option<String>,
    /// Trust the authorities in this PEM file for the relay, in place of the system's; it is remembered
    #[arg(long, env = "BULKHEAD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name to register under [default: the host name]
    #[arg(long)]
    name: Option<Name>,
    /// The folders that clients may use [default: the working directory]
    #[arg(value_name = "ROOT")]
    roots: Vec<PathBuf>,
    /// As for `bulkhead serve`
    #[arg(long, value_name = "CAP,...", help_heading = "Policy")]
    enable: Vec<OsString>,
    /// As for `bulkhead serve`
    #[arg(long, value_name = "NAME,...", help_heading = "Policy")]
    allow_exec: Vec<OsString>,
    /// As for `bulkhead serve`
    #[arg(long, value_name = "HOST,...", help_heading = "Policy")]
    allow_host: Vec<OsString>,
    /// As for `bulkhead serve`
    #[arg(long, value_name = "FILE", help_heading = "Policy")]
    config: Option<OsString>,
}

impl Agent {
    pub fn run(self, dirs: &Dirs) -> Result<()> {
        let _only = be_the_only_agent(dirs)?;
        let mut state = State::load(dirs);
        let identity = self.identity(dirs, &mut state)?;
        let (mut server, stream) = self.start_server()?;
        let link = link::Process::start(&identity.endpoint, &identity.key, None, stream)?;
        (state.agent, state.since) = (status::mark(rustix::process::getpid()), Some(Timestamp::now()));
        let mut running = Running { dirs, relay: &identity.endpoint.relay, link, state, pause: None, online_at: None };
        let server_ended = running.serve(&server);
        State { name: running.state.name.take(), ..State::default() }.save(dirs);
        // The server's input closes with the link process.
        drop(running);
        let status = server.wait()?;
        ensure!(status.success(), "`bulkhead serve` failed ({status})");
        ensure!(server_ended?, "the link process failed");
        Ok(())
    }

    fn identity(&self, dirs: &Dirs, state: &mut State) -> Result<Identity> {
        let _turn = stored::take_turn(dirs)?;
        let relay = self.relay.clone().map(Address::try_from).transpose()?;
        let ca = self.ca.as_ref().map(std::path::absolute).transpose()?;
        if let Some(mut identity) = stored::read::<Identity>(&Identity::file(dirs))? {
            let known = &identity.endpoint.relay;
            // Its key must go to no other host.
            let is_same = relay.is_none_or(|relay| relay == *known);
            ensure!(is_same, "this machine is registered with {known}; `bulkhead-remote unregister` first");
            if ca.is_some() && ca != identity.endpoint.ca {
                identity.endpoint.ca = ca;
                stored::write(&Identity::file(dirs), &identity)?;
            }
            return Ok(identity);
        }
        let endpoint = Endpoint { relay: relay.context("this machine is not registered yet; pass --relay URL")?, ca };
        let token = std::env::var(TOKEN_VARIABLE).ok();
        let token =
            token.with_context(|| format!("to register, set {TOKEN_VARIABLE} to the relay's registration.token"))?;
        let identity = Identity { endpoint, key: Secret::random()?, url: Secret::random()? };
        let host = || Name::like(&std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());
        let name = self.name.clone().unwrap_or_else(host);
        let request = Request::Register { key: identity.key.hash(), url: identity.url.hash(), name };
        let (token, unknown) = (Secret::token(&token).context(TOKEN_VARIABLE)?, "the registration token is wrong");
        state.name = Some(link::ask(&identity.endpoint, &token, unknown, request)?);
        stored::write(&Identity::file(dirs), &identity)?;
        note(dirs, "remote registered", json!({ "relay": identity.endpoint.relay, "device": identity.id() }));
        Ok(identity)
    }

    fn start_server(&self) -> Result<(Child, UnixStream)> {
        // Not from PATH, which may lead into a workspace.
        let program = std::env::current_exe()?.with_file_name("bulkhead");
        let mut command = process::Command::new(&program);
        command.arg("serve").env_remove(TOKEN_VARIABLE).env_remove(admin::TOKEN_VARIABLE);
        for (flag, values) in [
            ("--enable=", &self.enable[..]),
            ("--allow-exec=", &self.allow_exec),
            ("--allow-host=", &self.allow_host),
            ("--config=", self.config.as_slice()),
        ] {
            command.args(values.iter().map(|value| OsString::from_iter([flag.as_ref(), value.as_os_str()])));
        }
        let (ours, theirs) = UnixStream::pair()?;
        command.arg("--").args(&self.roots).stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let server =
            command.spawn().with_context(|| format!("cannot start {program:?}; install it beside this program"))?;
        Ok((server, ours))
    }
}

struct Running<'a> {
    dirs: &'a Dirs,
    relay: &'a Address,
    link: link::Process,
    state: State,
    /// Before the next attempt. It is kept here, so that the link cannot dial at will.
    pause: Option<Duration>,
    online_at: Option<Instant>,
}

impl Running<'_> {
    /// Whether it was the server that ended first.
    fn serve(&mut self, server: &Child) -> Result<bool> {
        let mut handle = None;
        while let Some(report) = self.link.report() {
            // The link's first report follows the server's first answer, so its socket is there.
            let server = match &handle {
                Some(handle) => handle,
                None => handle.insert(self.find(server)?),
            };
            match report {
                Report::Dial(Some(Failure::UnknownToken)) => bail!(UNKNOWN),
                Report::Dial(failure) => self.dial(failure.map(|failure| failure.to_string()))?,
                Report::Online(name) => {
                    tracing::info!("online as {name} at {}", self.relay.masked_url());
                    self.online_at.get_or_insert_with(Instant::now);
                    self.state.name = Some(name);
                    self.show(true, None);
                }
                Report::Order(order) => {
                    self.link.answer(&self.obey(server, order).map_err(|error| format!("{error:#}")))?;
                }
            }
        }
        Ok(self.link.ended_in_order())
    }

    fn find(&mut self, server: &Child) -> Result<Handle> {
        let is_ours = |handle: &Handle| handle.send(self.dirs, Command::Status).is_ok_and(|it| it.pid == server.id());
        let handle = control::servers(self.dirs).into_iter().find(is_ours);
        let handle = handle.context("the server does not answer; both programs must be of the same release")?;
        self.state.server = Some(handle.id.clone());
        Ok(handle)
    }

    fn show(&mut self, connected: bool, error: Option<String>) {
        if let Some(error) = error.as_ref().filter(|_| error != self.state.error) {
            tracing::warn!("{error}; trying again");
        }
        if connected != self.state.connected {
            self.state.since = Some(Timestamp::now());
        }
        (self.state.connected, self.state.error) = (connected, error);
        self.state.save(self.dirs);
    }

    /// Returns once the link has a socket, or has ended.
    fn dial(&mut self, mut failure: Option<String>) -> Result<()> {
        if self.online_at.take().is_some_and(|at| at.elapsed() >= STEADY) {
            self.pause = Some(FIRST_PAUSE);
        }
        loop {
            self.show(false, failure);
            // Spread out, so that a relay which restarts is not met by all its devices at once.
            let share = 0.5 + f64::from(Timestamp::now().subsec_microsecond() % 1000) / 2000.0;
            if self.link.stirs(Some(self.pause.unwrap_or_default().mul_f64(share)))? {
                return Ok(());
            }
            self.pause = Some(self.pause.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(2 * pause)));
            match self.relay.dial() {
                Ok(socket) => {
                    // If the link has just ended, the next read says so.
                    let _ = self.link.give(socket);
                    return Ok(());
                }
                Err(error) => failure = Some(format!("{error:#}")),
            }
        }
    }

    /// Orders reach only the server that the agent started, and the broker judges a grant itself.
    fn obey(&self, server: &Handle, order: Order) -> Result<Value> {
        ensure!(zone::is_member(self.dirs), "the device has joined no Zone");
        match order {
            Order::Challenge => Ok(json!(server.send(self.dirs, Command::Challenge)?.challenge.map(hex::encode))),
            Order::Unlock(grant) => server.send(self.dirs, Command::Grant(grant)).map(|_| Value::Null),
            Order::Lock => {
                note(self.dirs, "remote lock", json!({ "target": server.id }));
                server.send(self.dirs, Command::Lock).map(|_| Value::Null)
            }
        }
    }
}
