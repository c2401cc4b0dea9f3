//! The front's side of a call: the arguments go to the broker, the content to the worker that the
//! broker chose, and the reply comes back from that worker.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bulkhead_async_link::AsyncLink;
use bulkhead_protocol::limits::{KB, MESSAGE_BYTES, REPLY_BYTES};
use bulkhead_protocol::messages::{CallId, Notice, Request};
use bulkhead_protocol::wire::{self, FRAME_HEADER};
use bulkhead_protocol::{Call, Capability, Code, Failure, Reply};
use bulkhead_sandbox::sys::memory::into_text;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::sync::{oneshot, watch};

use crate::output::Output;

pub struct Broker {
    link: AsyncLink,
    /// Held while a call is sent, so that ids arrive in order.
    last_id: tokio::sync::Mutex<CallId>,
    waiting: Mutex<HashMap<CallId, Waiting>>,
    pub enabled: watch::Sender<Vec<Capability>>,
    output: Output,
}

struct Waiting {
    started: Option<oneshot::Sender<OwnedFd>>,
    ended: oneshot::Sender<Option<Failure>>,
}

impl Broker {
    pub fn new(link: AsyncLink, enabled: Vec<Capability>, output: Output) -> Arc<Broker> {
        let enabled = watch::Sender::new(enabled);
        Arc::new(Broker { link, last_id: Default::default(), waiting: Default::default(), enabled, output })
    }

    /// Routes the broker's notices, until it is gone.
    pub async fn listen(&self) {
        while let Ok((notice, mut fds)) = self.link.recv::<Notice>().await {
            match notice {
                Notice::Hello(enabled) | Notice::Enabled(enabled) => drop(self.enabled.send_replace(enabled)),
                Notice::Started(id) => {
                    let started = self.waiting().get_mut(&id).and_then(|call| call.started.take());
                    started.zip(fds.pop()).map(|(started, stream)| started.send(stream));
                }
                Notice::Ended(id, failure) => drop(self.waiting().remove(&id).map(|call| call.ended.send(failure))),
            }
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<CallId, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send(&self, request: &Request) {
        // If the broker is gone, `listen` ends the front.
        let _ = self.link.send(request).await;
    }

    /// Has a call that never came about written to the audit log.
    pub async fn rejected(&self, tool: &str, code: Code) {
        self.send(&Request::Rejected { tool: bulkhead_protocol::text::clip(tool, 100), code }).await
    }

    /// Makes the call. If `cancelled` resolves first, its worker is ended.
    pub async fn call(&self, mut call: Call, cancelled: impl Future<Output = ()>) -> Result<Reply, Failure> {
        let tool = call.tool();
        // The id and the request's own tag take the rest.
        if !wire::encoded_len(&call).is_ok_and(|len| len <= MESSAGE_BYTES - KB) {
            self.rejected(tool.name, Code::TooLarge).await;
            let limit = MESSAGE_BYTES / KB - 1;
            return Err(
                Code::TooLarge.because(format!("arguments other than content are limited to {limit} KB; send less"))
            );
        }
        let contents =
            call.arguments_mut().contents().into_iter().map(|content| std::mem::take(&mut content.0)).collect();
        let ((started, stream), (ended, end)) = (oneshot::channel(), oneshot::channel());
        let id = {
            let mut id = self.last_id.lock().await;
            *id += 1;
            self.waiting().insert(*id, Waiting { started: Some(started), ended });
            self.send(&Request::Call(*id, call)).await;
            *id
        };
        let outcome = async {
            let reply = async { self.exchange(stream.await.ok()?, contents).await.ok() };
            match reply.await {
                // A read need not wait for its audit line. A change does, so that its caller finds
                // the log and the lease up to date.
                Some(reply) if !tool.needs_unlock() => reply,
                reply => match end.await {
                    Ok(Some(failure)) => Err(failure),
                    _ => reply.unwrap_or_else(|| Err(Code::IoError.because("the worker gave no reply; try again"))),
                },
            }
        };
        tokio::select! {
            result = outcome => result,
            () = cancelled => {
                self.send(&Request::Cancel(id)).await;
                Err(Code::IoError.because("the call was cancelled"))
            }
        }
    }

    /// Fails as soon as the worker is gone.
    async fn exchange(&self, stream: OwnedFd, contents: Vec<String>) -> io::Result<Result<Reply, Failure>> {
        let mut stream = BufWriter::new(UnixStream::from_std(stream.into())?);
        for content in contents {
            stream.write_all(&wire::frame_header(content.len())?).await?;
            stream.write_all(content.as_bytes()).await?;
        }
        stream.flush().await?;
        let mut stream = BufReader::new(stream.into_inner());
        let mut header = [0; FRAME_HEADER];
        stream.read_exact(&mut header).await?;
        self.output.has_room().await;
        let len = wire::frame_len(header, REPLY_BYTES)?;
        let (mut body, mut rest) = (Vec::with_capacity(len), stream.take(len as u64));
        while body.len() < len && rest.read_buf(&mut body).await? > 0 {}
        match wire::decode_frame::<Result<Reply<Vec<u8>>, Failure>>(&body)? {
            Ok(reply) => reply.try_map(into_text).map(Ok),
            Err(failure) => Ok(Err(failure)),
        }
    }
}
