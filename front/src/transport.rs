//! Joins the input and the output into rmcp's transport.

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use serde_json::json;
use tokio::sync::oneshot;

use crate::input::Input;
use crate::message;
use crate::output::Output;

pub struct Lines {
    input: Input,
    output: Output,
    /// Dropped when the input ends.
    reading: Option<oneshot::Sender<()>>,
}

impl Lines {
    /// The receiver resolves when the input has ended.
    pub fn new(input: Input, output: Output) -> (Lines, oneshot::Receiver<()>) {
        let (reading, ended) = oneshot::channel();
        (Lines { input, output, reading: Some(reading) }, ended)
    }
}

impl rmcp::transport::Transport<RoleServer> for Lines {
    type Error = std::io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        std::future::ready(self.output.send(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            self.output.has_room().await;
            match self.input.next(message::parse).await {
                Some(Ok(Some(message))) => return Some(message),
                Some(Ok(None)) => {}
                Some(Err((id, error))) => {
                    self.output.send(&json!({ "jsonrpc": "2.0", "id": id, "error": error })).ok()?
                }
                None => {
                    self.reading = None;
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
