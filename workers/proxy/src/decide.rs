//! The decision. [`Proxy::open`] is the only way to a connection, and it goes to the very address
//! that was checked.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bulkhead_async_link::AsyncLink;
use bulkhead_protocol::hosts::{Destination, Permit, Rule, Visit};
use bulkhead_protocol::limits::{CONTROL_CENTER_PORTS, HOSTS};
use bulkhead_protocol::policy::Network;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::address::is_public;
use crate::dial;
use crate::resolve::Resolver;

/// Behind the operator's proxy there is often no DNS at all, and then the name is left to that proxy.
const GLANCE: Duration = Duration::from_secs(1);

pub struct Proxy {
    pub supervisor: AsyncLink,
    network: Network,
    rules: Vec<Rule>,
    resolver: Resolver,
    /// `None` if the operator's variables cannot be understood. Going round their proxy is no answer to that.
    upstream: Option<Matcher>,
    tried: RefCell<HashSet<Destination>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Request,
    Tunnel,
}

pub struct Way {
    pub stream: TcpStream,
    /// Set if the stream leads to the operator's proxy, which then wants whole URLs and this login.
    pub upstream: Option<Option<HeaderValue>>,
}

/// Why there is no connection, ready to show.
pub enum Stop {
    Refused(String),
    Failed(String),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::Failed(error.to_string())
    }
}

impl Proxy {
    pub fn new(Permit { network, upstream }: Permit, resolver: Resolver, supervisor: AsyncLink) -> Proxy {
        let matcher = Matcher::builder().http(upstream.http).https(upstream.https).all(upstream.all).no(upstream.no);
        let (rules, upstream) = (network.rules().collect(), matcher.build_strict().ok());
        Proxy { supervisor, network, rules, resolver, upstream, tried: Default::default() }
    }

    pub async fn open(&self, to: &Destination, purpose: Purpose) -> Result<Way, Stop> {
        let way = self.connect(to, purpose).await;
        match &way {
            Ok(_) => self.supervisor.send(&Visit::Reached(to.to_string())).await?,
            Err(stop) => self.note(to, stop).await,
        }
        way
    }

    pub async fn note(&self, host: impl ToString, stop: &Stop) {
        let visit = match stop {
            Stop::Refused(why) => Visit::Refused { host: host.to_string(), why: why.clone() },
            Stop::Failed(why) => Visit::Failed { host: host.to_string(), why: why.clone() },
        };
        let _ = self.supervisor.send(&visit).await;
    }

    fn lists(&self, destination: &Destination) -> bool {
        self.rules.iter().any(|rule| rule.allows(destination))
    }

    async fn connect(&self, to: &Destination, purpose: Purpose) -> Result<Way, Stop> {
        // Before any lookup, since a name is itself a message to whoever answers for it.
        self.admit(to)?;
        // The command may end before the outcome is known, and the log must have the name even then.
        self.note(to, &Stop::Failed("no connection was made".into())).await;
        let Some(upstream) = self.upstream_for(to, purpose)? else {
            let addresses = self.checked(to, self.resolver.addresses(to).await?)?;
            return Ok(Way { stream: dial::any(&addresses).await?, upstream: None });
        };
        match timeout(GLANCE, self.resolver.addresses(to)).await {
            // That proxy may choose any of them.
            Ok(Ok(addresses)) => addresses.into_iter().try_for_each(|one| self.checked(to, vec![one]).map(drop))?,
            Ok(Err(_)) => {}
            Err(_) => self.resolver.give_up_on(to),
        }
        let stream = dial::upstream(&self.resolver, &upstream).await?;
        Ok(match purpose {
            Purpose::Request => Way { stream, upstream: Some(upstream.basic_auth().cloned()) },
            Purpose::Tunnel => Way { stream: dial::through(stream, &upstream, to).await?, upstream: None },
        })
    }

    fn admit(&self, to: &Destination) -> Result<(), Stop> {
        let mut tried = self.tried.borrow_mut();
        let why = if CONTROL_CENTER_PORTS.contains(&to.port) {
            "that port is set aside for the user; use another".into()
        } else if !self.lists(to) {
            format!("it is not an allowed host; {}", self.network.how_to_allow(&[to.rule()]))
        } else if tried.len() >= HOSTS && !tried.contains(to) {
            format!("one command reaches at most {HOSTS} hosts; split the work")
        } else {
            tried.insert(to.clone());
            return Ok(());
        };
        Err(Stop::Refused(why))
    }

    /// Those of the addresses that may be connected to.
    fn checked(&self, to: &Destination, addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Stop> {
        let (allowed, near): (Vec<_>, Vec<_>) =
            addresses.into_iter().partition(|address| is_public(address.ip()) || self.lists(&(*address).into()));
        match near.first().filter(|_| allowed.is_empty()) {
            None => Ok(allowed),
            Some(address) => Err(Stop::Refused(format!(
                "it resolves to {}, which is on this machine or a private network and must be listed too; {}",
                address.ip(),
                self.network.how_to_allow(&[to.rule(), Destination::from(*address).rule()]),
            ))),
        }
    }

    fn upstream_for(&self, to: &Destination, purpose: Purpose) -> Result<Option<Intercept>, Stop> {
        let unusable =
            || Stop::Failed("the user's proxy variables must have the form http://HOST:PORT; tell the user".into());
        let scheme = if purpose == Purpose::Tunnel { "https" } else { "http" };
        let uri = format!("{scheme}://{to}").parse().map_err(io::Error::other)?;
        match self.upstream.as_ref().ok_or_else(unusable)?.intercept(&uri) {
            // To another machine's proxy, loopback would be that machine.
            _ if to.ip().is_some_and(|ip| ip.is_loopback()) => Ok(None),
            Some(upstream) if upstream.uri().scheme_str() != Some("http") => Err(unusable()),
            upstream => Ok(upstream),
        }
    }
}
