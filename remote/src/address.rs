//! Where the relay is. No message here repeats a URL that was refused: it may hold a credential.

use std::fmt;
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::Uri;
use serde::{Deserialize, Serialize};

use crate::names::Secret;

const CONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    pub tls: bool,
    pub host: String,
    port: u16,
    /// All after `://`. It may end in the path under which a reverse proxy serves the relay.
    rest: String,
}

/// An address, and whom to trust for its certificate.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub relay: Address,
    /// In place of the system's authorities.
    pub ca: Option<PathBuf>,
}

impl TryFrom<String> for Address {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Address> {
        const FORM: &str = "the relay's URL has the form https://HOST[:PORT][/PATH]";
        let uri: Uri = text.trim().parse().ok().context(FORM)?;
        let tls = match uri.scheme_str() {
            Some("https" | "wss") => true,
            Some("http" | "ws") => false,
            _ => bail!(FORM),
        };
        let (authority, path) = (uri.authority().context(FORM)?, uri.path().trim_end_matches('/'));
        let port = authority.as_str().strip_prefix(authority.host()).context(FORM)?;
        let port = match port.strip_prefix(':') {
            Some(port) => port.parse().ok().context(FORM)?,
            None if tls => 443,
            None => 80,
        };
        ensure!(uri.query().is_none() && !authority.as_str().contains('@'), FORM);
        ensure!(
            !path.split('/').any(|part| part == "mcp"),
            "that is an MCP URL; give the relay's, which ends before /mcp"
        );
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        ensure!(tls || is_loopback, "plain http is only for a relay on loopback; use https");
        Ok(Address { tls, host, port, rest: format!("{authority}{path}") })
    }
}

impl From<Address> for String {
    fn from(address: Address) -> String {
        address.to_string()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}://{}", if self.tls { "https" } else { "http" }, self.rest)
    }
}

impl Address {
    pub fn mcp_url(&self, credential: &Secret) -> String {
        format!("{self}/mcp/{}", credential.reveal())
    }

    pub fn masked_url(&self) -> String {
        format!("{self}/mcp/********")
    }

    pub fn websocket_url(&self, route: &str) -> String {
        format!("{}://{}{route}", if self.tls { "wss" } else { "ws" }, self.rest)
    }

    /// A socket that is ready for the link process, which may not set options.
    pub fn dial(&self) -> Result<TcpStream> {
        let connect = || {
            let mut last = Err(std::io::Error::other("its name has no usable address"));
            let found = (&*self.host, self.port).to_socket_addrs()?;
            for address in found.filter(|address| self.tls || address.ip().is_loopback()) {
                last = last.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
            }
            let socket = last?;
            socket.set_nodelay(true).and_then(|()| socket.set_nonblocking(true)).map(|()| socket)
        };
        connect().with_context(|| format!("cannot reach the relay {self}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_strictly() {
        let read = |text: &str| Address::try_from(text.to_owned());
        for (text, shown, host, port) in [
            ("https://example.com/", "https://example.com", "example.com", 443),
            ("wss://example.com:8443/relay/", "https://example.com:8443/relay", "example.com", 8443),
            ("ws://[::1]:81", "http://[::1]:81", "::1", 81),
            ("http://localhost", "http://localhost", "localhost", 80),
        ] {
            let address = read(text).unwrap();
            assert_eq!((&*address.to_string(), &*address.host, address.port), (shown, host, port));
        }
        for text in [
            "example.com",
            "http://example.com",
            "http://localhost.example.com",
            "http://127.0.0.1@example.com",
            "https://example.com:99999",
            "https://example.com/mcp/hush",
            "https://example.com/?hush",
        ] {
            assert!(!read(text).err().expect(text).to_string().contains("hush"));
        }
    }
}
