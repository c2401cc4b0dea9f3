//! Writes whole lines to the client, in order, and tells others when it has fallen behind.

use std::time::Duration;

use bulkhead_protocol::limits::MB;
use serde::Serialize;
use tokio::sync::{mpsc, watch};

use crate::stream::Stream;

/// With more than this unwritten, no further request or reply is read.
const BACKLOG_BYTES: usize = 64 * MB;
const KEEP_FREED: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Output {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    backlog: watch::Sender<usize>,
}

impl Output {
    /// The future does the writing, and ends when the client no longer reads.
    pub fn new(stream: Stream) -> (Output, impl Future<Output = ()>) {
        let (lines, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let backlog = watch::Sender::new(0);
        let output = Output { lines, backlog: backlog.clone() };
        (output, async move {
            while let Some(line) = queue.recv().await
                && stream.write_all(&line).await.is_ok()
            {
                backlog.send_modify(|bytes| *bytes -= line.len());
            }
        })
    }

    pub fn send(&self, message: &impl Serialize) -> std::io::Result<()> {
        let mut line = sonic_rs::to_vec(message)?;
        line.push(b'\n');
        self.backlog.send_modify(|bytes| *bytes += line.len());
        self.lines.send(line).map_err(|_| std::io::ErrorKind::BrokenPipe.into())
    }

    /// Gives back, a while after each reply, the memory that large calls have freed. It never ends.
    pub async fn release_memory(&self) {
        let mut replies = self.backlog.subscribe();
        while replies.changed().await.is_ok() {
            tokio::time::sleep(KEEP_FREED).await;
            bulkhead_sandbox::sys::memory::release_freed();
        }
    }

    pub async fn has_room(&self) {
        self.below(BACKLOG_BYTES).await
    }

    pub async fn drained(&self) {
        self.below(1).await
    }

    async fn below(&self, limit: usize) {
        let _ = self.backlog.subscribe().wait_for(|bytes| *bytes < limit).await;
    }
}
