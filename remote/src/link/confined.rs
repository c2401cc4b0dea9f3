//! The link process itself: TLS and WebSocket, on sockets that its parent connects. It is confined
//! before it reads from one, and holds no secret but the token that it presents.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bulkhead_protocol::wire::Link;
use bulkhead_sandbox::sys;
use hyper::StatusCode;
use hyper::header::AUTHORIZATION;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest};

use super::{Failure, Report, Setup, bridge};
use crate::channel::{self, Io, Reader, Writer};
use crate::messages::{ANSWER_BYTES, ASK_ROUTE, Answer, Order, Request};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// The parent's link is standard input.
pub fn run() -> Result<()> {
    let link = Link::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (setup, mut fds) = link.recv::<String>()?;
    let mut setup: Setup = serde_json::from_str(&setup)?;
    crate::runtime()?.block_on(async {
        let mut stream = UnixStream::from_std(fds.pop().context("the parent passed no stream")?.into())?;
        rustix::io::ioctl_fionbio(&link, true)?;
        let ready = UnixStream::from_std(link.as_fd().try_clone_to_owned()?.into())?;
        let tls = setup.endpoint.relay.tls.then(|| trust(setup.endpoint.ca.as_deref()));
        let request = setup.request.take();
        let parent = Parent { link, ready, tls, setup };
        confine()?;
        let done = match request {
            Some(request) => stream.write_all(&serde_json::to_vec(&parent.ask(request).await)?).await.is_ok(),
            None => bridge::run(&parent, &mut stream).await.is_ok(),
        };
        sys::exit((!done).into())
    })
}

fn confine() -> Result<()> {
    let parent = rustix::process::getppid().context("the link has no parent")?;
    rustix::process::chdir("/")?;
    bulkhead_sandbox::leave_root()?;
    sys::die_with(parent)?;
    bulkhead_sandbox::confine_alone("link")
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange; aws-lc has, and takes minutes to build")]
fn trust(ca: Option<&Path>) -> Result<TlsConnector> {
    let found = match ca {
        Some(file) => rustls_native_certs::load_certs_from_paths(Some(file), None),
        None => rustls_native_certs::load_native_certs(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    let source = ca.map_or("this system; install ca-certificates, or pass --ca".into(), |file| format!("{file:?}"));
    ensure!(!roots.is_empty(), "no PEM certificate can be read from {source}");
    Ok(Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()).into())
}

/// The parent, and the way to the relay that it provides.
pub struct Parent {
    link: Link,
    /// A duplicate of `link`, only ever asked whether it is ready.
    ready: UnixStream,
    tls: Option<Result<TlsConnector>>,
    setup: Setup,
}

impl Parent {
    pub fn tell(&self, report: &Report) -> Result<()> {
        Ok(self.link.send(&serde_json::to_string(report)?, &[])?)
    }

    async fn hear(&self) -> Result<(String, Vec<OwnedFd>)> {
        Ok(self.ready.async_io(Interest::READABLE, || self.link.try_recv()).await?)
    }

    pub async fn pass_on(&self, order: Order) -> Result<Answer> {
        self.tell(&Report::Order(order))?;
        Ok(serde_json::from_str(&self.hear().await?.0)?)
    }

    /// The next socket. An answer to an order of the last connection may come before it.
    pub async fn socket(&self) -> Result<TcpStream> {
        loop {
            if let Some(socket) = self.hear().await?.1.pop() {
                return Ok(TcpStream::from_std(socket.into())?);
            }
        }
    }

    pub async fn open(&self, socket: TcpStream, route: &str) -> Result<(Reader, Writer), Failure> {
        let (relay, token) = (&self.setup.endpoint.relay, &self.setup.token);
        let handshakes = async {
            let io: Box<dyn Io> = match &self.tls {
                None => Box::new(socket),
                Some(Err(error)) => return Err(anyhow!("{error}")),
                Some(Ok(tls)) => {
                    let secured = tls.connect(ServerName::try_from(relay.host.clone())?, socket).await;
                    Box::new(secured.with_context(|| format!("TLS with {relay} failed"))?)
                }
            };
            let mut request = relay.websocket_url(route).into_client_request()?;
            request.headers_mut().insert(AUTHORIZATION, format!("Bearer {}", token.reveal()).parse()?);
            Ok(tokio_tungstenite::client_async_with_config(request, io, channel::config()).await)
        };
        let opened = tokio::time::timeout(HANDSHAKE_TIME, handshakes).await;
        match opened.ok().with_context(|| format!("{relay} does not answer"))?? {
            Ok((socket, _)) => Ok(channel::split(socket)),
            Err(tungstenite::Error::Http(response)) => Err(match response.status() {
                StatusCode::UNAUTHORIZED => Failure::UnknownToken,
                status => Failure::Refused(format!("{relay} answers {status}")),
            }),
            Err(error) => Err(Failure::Broken(format!("{relay} does not answer as a relay: {error}"))),
        }
    }

    async fn ask(&self, request: Request) -> Result<Value, Failure> {
        let (mut reader, mut writer) = self.open(self.socket().await?, ASK_ROUTE).await?;
        writer.send(&request).await?;
        reader.receive::<Answer>(ANSWER_BYTES).await.context("the relay gave no answer")?.map_err(Failure::Refused)
    }
}
