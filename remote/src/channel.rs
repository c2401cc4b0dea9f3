//! JSON messages over a WebSocket, for both ends. Neither trusts the other.
//!
//! A message is cut into chunks, and ends with the first short one. So an idle link keeps only
//! small buffers, and a long transfer does not look like silence.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_protocol::limits::KB;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Bytes, Message};

use crate::budget::Counted;

const CHUNK: usize = 16 * KB;
const PING_EVERY: Duration = Duration::from_secs(15);
pub const SILENCE: Duration = Duration::from_secs(45);
const QUEUED_MESSAGES: usize = 512;

/// A connection, with or without TLS.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type Socket = WebSocketStream<Box<dyn Io>>;

pub fn config() -> Option<WebSocketConfig> {
    let sizes = WebSocketConfig::default().max_message_size(Some(CHUNK)).max_frame_size(Some(CHUNK));
    Some(sizes.read_buffer_size(4 * KB).write_buffer_size(0).max_write_buffer_size(4 * CHUNK))
}

pub fn split(socket: Socket) -> (Reader, Writer) {
    let (sink, stream) = socket.split();
    (Reader(stream), Writer(sink))
}

pub struct Reader(SplitStream<Socket>);

impl Reader {
    pub async fn receive<T: DeserializeOwned>(&mut self, limit: usize) -> Result<T> {
        let mut message = Counted::default();
        loop {
            let chunk = match timeout(SILENCE, self.0.next()).await.ok().context("the other end fell silent")? {
                Some(Ok(Message::Binary(chunk))) => chunk,
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                _ => bail!("the connection ended"),
            };
            ensure!(message.as_ref().len() + chunk.len() <= limit, "a message is too large");
            message.push(&chunk)?;
            if chunk.len() < CHUNK {
                message.check_values()?;
                // The parser's own words would quote the message.
                let parsed = serde_json::from_slice(message.as_ref()).ok();
                return parsed.context("a message was not understood; the other end may be of another version");
            }
        }
    }
}

pub struct Writer(SplitSink<Socket, Message>);

impl Writer {
    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_bytes(Counted::new(serde_json::to_vec(message)?)?).await
    }

    async fn send_bytes(&mut self, message: Counted) -> Result<()> {
        let mut rest = Bytes::from_owner(message);
        while rest.len() >= CHUNK {
            self.put(Message::Binary(rest.split_to(CHUNK))).await?;
        }
        self.put(Message::Binary(rest)).await
    }

    async fn put(&mut self, message: Message) -> Result<()> {
        let sent = timeout(SILENCE, self.0.send(message)).await.ok().context("the other end stopped reading")?;
        sent.ok().context("the connection ended")
    }

    /// The future does the writing, and keeps an idle link alive. What it has not sent dies with it.
    pub fn queued(mut self) -> (Outbox, impl Future<Output = Result<Infallible>>) {
        let (outbox, mut queue) = mpsc::channel(QUEUED_MESSAGES);
        (Outbox(outbox), async move {
            loop {
                match timeout(PING_EVERY, queue.recv()).await {
                    Ok(message) => self.send_bytes(message.context("the link was closed")?).await?,
                    Err(_) => self.put(Message::Ping(Bytes::new())).await?,
                }
            }
        })
    }
}

pub struct Outbox(mpsc::Sender<Counted>);

impl Outbox {
    /// It never waits.
    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        self.0.try_send(Counted::new(serde_json::to_vec(message)?)?).ok().context("the link is not keeping up")
    }

    pub fn is_empty(&self) -> bool {
        self.0.capacity() == QUEUED_MESSAGES
    }
}
