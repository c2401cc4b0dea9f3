//! The rules of `network.allow`, and what is said to and by a proxy. Every name, in a rule or in a
//! request, is parsed by the `url` crate and compared only afterwards.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use bincode::{Decode, Encode};
use url::Host;

use crate::limits::CONTROL_CENTER_PORTS;
use crate::policy::Network;

/// What a rule without a port allows.
pub const WEB_PORTS: [u16; 2] = [80, 443];

/// A host in its one spelling, and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    host: Host,
    pub port: u16,
}

impl Destination {
    /// An IPv6 address is in brackets.
    pub fn new(host: &str, port: u16) -> Option<Destination> {
        Some(Destination { host: parse_host(host)?, port })
    }

    pub fn name(&self) -> Option<&str> {
        if let Host::Domain(name) = &self.host { Some(name) } else { None }
    }

    pub fn ip(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(ip) => Some(ip.into()),
            Host::Ipv6(ip) => Some(ip.into()),
        }
    }

    /// As a URL has it, where the scheme stands for the port `implied`.
    pub fn authority(&self, implied: &[u16]) -> String {
        if implied.contains(&self.port) { self.host.to_string() } else { self.to_string() }
    }

    /// The rule that allows it.
    pub fn rule(&self) -> String {
        self.authority(&WEB_PORTS)
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Destination {
        Destination { host: host_of(address.ip()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

fn host_of(ip: IpAddr) -> Host {
    match ip.to_canonical() {
        IpAddr::V4(ip) => Host::Ipv4(ip),
        IpAddr::V6(ip) => Host::Ipv6(ip),
    }
}

fn parse_host(text: &str) -> Option<Host> {
    // A URL may hold more in its host than DNS can, such as quotes, commas and stars.
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
    };
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            (name.len() <= 253 && name.split('.').all(is_label)).then(|| Host::Domain(name.into()))
        }
        Host::Ipv6(ip) => Some(host_of(ip.into())),
        ip => Some(ip),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    host: Host,
    /// It stands for the names below `host`, and not for `host` itself.
    below: bool,
    ports: Vec<u16>,
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Rule, Self::Err> {
        if let Ok(ip) = text.parse() {
            return Ok(Rule { host: host_of(ip), below: false, ports: WEB_PORTS.into() });
        }
        if text.contains('/') {
            return Err("a rule is a host without a scheme, a path or a mask, as in \"example.com\"");
        }
        if !text.is_ascii() {
            return Err("write an international name in its xn-- form");
        }
        let (host, ports) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            None => (text, WEB_PORTS.into()),
            Some((host, port)) => match port.parse() {
                Ok(port) if CONTROL_CENTER_PORTS.contains(&port) => {
                    return Err("that port is set aside for the Control Center");
                }
                Ok(port @ 1..) => (host, vec![port]),
                _ => return Err("a port is a number from 1 to 65535"),
            },
        };
        let (below, host) = host.strip_prefix("*.").map_or((false, host), |suffix| (true, suffix));
        let host = parse_host(host).filter(|host| !below || matches!(host, Host::Domain(_)));
        let host = host.ok_or("a rule is a host, `*.suffix` or an IP address, with or without `:port`")?;
        Ok(Rule { host, below, ports })
    }
}

impl Rule {
    pub fn allows(&self, destination: &Destination) -> bool {
        self.ports.contains(&destination.port) && self.names(&destination.host)
    }

    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Rule) -> bool {
        let hosts = if other.below {
            self.below && (self.host == other.host || self.names(&other.host))
        } else {
            self.names(&other.host)
        };
        hosts && other.ports.iter().all(|port| self.ports.contains(port))
    }

    fn names(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (Host::Domain(suffix), Host::Domain(name)) if self.below => {
                name.strip_suffix(suffix).is_some_and(|start| start.ends_with('.'))
            }
            (own, host) => own == host,
        }
    }
}

impl Network {
    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        self.allow.iter().filter_map(|rule| rule.parse().ok())
    }

    /// The way forward after a refusal, with the line of configuration that has these rules.
    pub fn how_to_allow(&self, rules: &[String]) -> String {
        let key = if self.server.is_some() { "hosts" } else { "allow" };
        format!("the user can add it with `{key} = {rules:?}` under {}, and run `bulkhead reload`", self.table())
    }

    /// The table of the configuration that it comes from.
    pub fn table(&self) -> String {
        self.server.as_ref().map_or("[network]".into(), |name| format!("[mcp.{name}]"))
    }
}

/// Broker to proxy. It carries the link to the supervisor, `/etc/hosts` and `/etc/resolv.conf`.
#[derive(Encode, Decode)]
pub struct Permit {
    pub network: Network,
    pub upstream: Upstream,
}

/// The operator's own proxy variables. They may hold a password, so no template has them.
#[derive(Default, Encode, Decode)]
pub struct Upstream {
    pub http: String,
    pub https: String,
    pub all: String,
    pub no: String,
}

/// Supervisor to proxy. It carries a connection that the command has made.
#[derive(Encode, Decode)]
pub enum Handover {
    Connection,
}

/// Proxy to supervisor, before the command hears of it.
#[derive(Debug, Encode, Decode)]
pub enum Visit {
    Reached(String),
    /// It is allowed, and has not answered. A later word on the same host replaces this one.
    Failed {
        host: String,
        why: String,
    },
    Refused {
        host: String,
        why: String,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, host: &str, port: u16) -> bool {
        Destination::new(host, port).is_some_and(|destination| rule.parse::<Rule>().unwrap().allows(&destination))
    }

    #[test]
    fn a_rule_allows_its_host_in_any_spelling_and_nothing_near_it() {
        for (rule, host, port, allowed) in [
            ("example.com", "example.com", 443, true),
            ("example.com", "EXAMPLE.com.", 80, true),
            ("Example.COM.", "ex%61mple.com", 80, true),
            ("example.com", "example.com", 22, false),
            ("example.com", "www.example.com", 443, false),
            ("example.com", "example.com.example.net", 443, false),
            ("example.com:8443", "example.com", 443, false),
            ("*.example.org:8443", "a.b.example.org", 8443, true),
            ("*.example.org", "example.org", 443, false),
            ("*.example.org", ".example.org", 443, false),
            ("*.example.org", "notexample.org", 443, false),
            ("*.example.org", "example.net\0.example.org", 443, false),
            ("*.example.org", "example.net#.example.org", 443, false),
            ("*.example.org", "a\"b.example.org", 443, false),
            ("xn--bcher-kva.example", "xn--bcher-kva.example", 443, true),
            ("192.0.2.1", "0xc0.0.513", 80, true),
            ("192.0.2.1", "[::ffff:192.0.2.1]", 80, true),
            ("2001:db8::1", "[2001:DB8:0::1]", 443, true),
            ("[2001:db8::1]", "[2001:db8::1]", 443, true),
            ("[2001:db8::1]:8080", "[2001:db8::1]", 8080, true),
        ] {
            assert_eq!(allows(rule, host, port), allowed, "{rule} {host} {port}");
        }
    }

    #[test]
    fn what_is_no_rule_is_an_error() {
        let bad = "* *. *.* a.*.example.com *example.com https://example.com 10.0.0.0/8 example.com: example.com:0 \
                   example.com:65536 example.com:61740 user@example.com a..example.com *.192.0.2.1 a,b bücher.example";
        for text in bad.split(' ').chain(["", " example.com"]) {
            assert!(text.parse::<Rule>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_rule_covers_only_narrower_ones() {
        let covers = |wide: &str, narrow: &str| wide.parse::<Rule>().unwrap().covers(&narrow.parse().unwrap());
        assert!(covers("*.example.org", "*.example.org") && covers("*.example.org", "*.a.example.org:443"));
        assert!(covers("*.example.org", "a.example.org") && !covers("*.example.org", "example.org"));
        assert!(!covers("example.org", "*.example.org") && !covers("example.org:443", "example.org"));
    }
}
