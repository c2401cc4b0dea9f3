//! The conversation with the server. The client offers it nothing: no roots, no sampling, no questions.

use std::error::Error;
use std::time::Duration;

use bulkhead_exec::{Handle, Pipes};
use bulkhead_protocol::limits::{MB, MCP_LINE_BYTES};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::timeout;

/// How long a server that has stopped talking may take to end by itself, and so to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// How the server ended, once it has.
pub type Ending = watch::Receiver<Option<String>>;

pub struct Client {
    pub name: String,
    pub handle: Handle,
    ending: Ending,
    /// Once the handshake is over.
    peer: watch::Receiver<Option<Result<Peer<RoleClient>, String>>>,
}

impl Client {
    pub fn start(name: String, handle: Handle, pipes: Option<Pipes>, ending: Ending) -> Client {
        let (greeted, peer) = watch::channel(None);
        // Apart from any call, since a call can be cancelled.
        tokio::task::spawn_local(async move {
            let Some(pipes) = pipes else { return };
            match greet(pipes).await {
                Ok(service) => {
                    greeted.send_replace(Some(Ok(service.peer().clone())));
                    let _ = service.waiting().await;
                }
                Err(error) => drop(greeted.send_replace(Some(Err(error.to_string())))),
            }
        });
        Client { name, handle, ending, peer }
    }

    /// Makes a request. A server that takes too long over it, or breaks off, is ended.
    pub async fn ask<T>(
        &self,
        limit_ms: u64,
        request: impl AsyncFnOnce(Peer<RoleClient>) -> Result<T, ServiceError>,
    ) -> Result<T, Failure> {
        let name = &self.name;
        let exchange = async {
            let greeted = self.peer.clone().wait_for(Option::is_some).await.ok().and_then(|peer| peer.clone());
            match greeted {
                Some(Ok(peer)) => Ok(request(peer).await),
                Some(Err(why)) => Err(format!("did not start as an MCP server ({})", quote(clip(&why, 300)))),
                None => Err("did not start".into()),
            }
        };
        let (code, what, patience) = match timeout(Duration::from_millis(limit_ms), exchange).await {
            Ok(Ok(Ok(answer))) => return Ok(answer),
            Ok(Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)))) => {
                (Code::IoError, "broke off".into(), LAST_WORDS)
            }
            Ok(Ok(Err(error))) => return Err(self.explain(error)),
            Ok(Err(what)) => (Code::IoError, what, LAST_WORDS),
            Err(_) => (Code::Timeout, format!("gave no answer in {limit_ms} ms, and was ended"), Duration::ZERO),
        };
        let how = self.end(patience).await;
        Err(code.because(format!("the server {name} {what}; the next call starts it again\n{}", how.trim_end())))
    }

    async fn end(&self, mut patience: Duration) -> String {
        let mut ending = self.ending.clone();
        loop {
            if let Ok(how) = timeout(patience, ending.wait_for(Option::is_some)).await {
                return how.ok().and_then(|how| how.clone()).unwrap_or_default();
            }
            self.handle.kill();
            patience = LAST_WORDS;
        }
    }

    /// The server is still fit for the next call.
    fn explain(&self, error: ServiceError) -> Failure {
        let (code, what, next) = match error {
            ServiceError::McpError(error) if error.code == ErrorCode::INVALID_PARAMS => {
                (Code::InvalidArguments, format!("says: {}", error.message), "see mcp_list_tools")
            }
            ServiceError::McpError(error) => (Code::IoError, format!("says: {}", error.message), "see mcp_list_tools"),
            ServiceError::ResponseTooLarge { .. } => {
                (Code::TooLarge, format!("answered with over {} MB", MCP_LINE_BYTES / MB), "ask for less")
            }
            error => (Code::IoError, format!("gave an answer that cannot be used: {error}"), "tell the user"),
        };
        code.because(format!("the server {} {}; {next}", self.name, clip(&what, 2000)))
    }
}

async fn greet(pipes: Pipes) -> Result<RunningService<RoleClient, ()>, Box<dyn Error>> {
    let transport = || {
        let output = pipe::Receiver::from_owned_fd(pipes.output.try_clone()?)?;
        let input = pipe::Sender::from_owned_fd(pipes.input.try_clone()?)?;
        std::io::Result::Ok(AsyncRwTransport::new_client(output, input).with_max_line_length(MCP_LINE_BYTES))
    };
    // `initialize` first, since older servers end at any other first request.
    match serve_client_with_lifecycle((), transport()?, ClientLifecycleMode::Initialize).await {
        Err(ClientInitializeError::JsonRpcError(refusal)) => {
            let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
            Ok(serve_client_with_lifecycle((), transport()?, discover).await.map_err(|_| refusal)?)
        }
        greeted => Ok(greeted?),
    }
}
