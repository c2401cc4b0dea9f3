//! The MCP methods.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Block, Capability, Code, Failure, Reply, TOOLS, Tool};
use rmcp::model::{self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData};
use rmcp::model::{Implementation, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam};
use rmcp::model::{ServerCapabilities, ServerConfig, SubscriptionFilter, ToolAnnotations};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};

use crate::broker::Broker;

const INSTRUCTIONS: &str = "Files and commands on the user's Linux machine, sandboxed to the workspace. \
    Relative paths start at the first root; workspace_info lists the roots and what is allowed. \
    An error reads `code: what happened; what to do next`. Only the user can lift `locked`, `denied_path` or \
    `protected_path`: tell them, and do not work round it.";

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

pub struct Handler(pub Arc<Broker>);

/// The tools that a client is shown.
pub fn tool_list(enabled: &[Capability]) -> Vec<model::Tool> {
    let describe = |tool: &Tool| {
        let mut hints = ToolAnnotations::new().read_only(tool.read_only).open_world(tool.profile == "mcp");
        hints.destructive_hint = (!tool.read_only).then_some(tool.destructive);
        model::Tool::new(tool.name, tool.description, (tool.schema)()).annotate(hints)
    };
    TOOLS.iter().filter(|tool| tool.is_listed(enabled)).map(describe).collect()
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("bulkhead", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tool_list(&self.0.enabled.borrow())))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = Tool::named(&request.name) else {
            self.0.rejected(&request.name, Code::NotFound).await;
            let name = quote(clip(&request.name, 100));
            return Err(ErrorData::invalid_params(format!("there is no tool `{name}`; see tools/list"), None));
        };
        let result = match (tool.parse)(request.arguments.unwrap_or_default()) {
            Ok(call) => self.0.call(call, report_until_cancelled(&context)).await,
            Err(mut failure) => {
                if !tool.is_listed(&self.0.enabled.borrow()) {
                    failure = tool.not_enabled();
                }
                self.0.rejected(tool.name, failure.code).await;
                Err(failure)
            }
        };
        Ok(to_mcp(result).into())
    }

    /// Tells a client that began with `initialize` of each change to the tool list.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.0.enabled.subscribe();
        while changes.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// The same, for a client of revision 2026-07-28.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.0.enabled.subscribe();
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                _ = changes.changed() => drop(context.sink().notify_tool_list_changed().await),
            }
        }
    }
}

/// Sends progress, if the client asked for it, and resolves when the client cancels.
async fn report_until_cancelled(context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else { return context.ct.cancelled().await };
    let mut seconds = 0.0;
    while tokio::time::timeout(PROGRESS_EVERY, context.ct.cancelled()).await.is_err() {
        seconds += PROGRESS_EVERY.as_secs_f64();
        let progress =
            ProgressNotificationParam::new(token.clone(), seconds).with_message(format!("running for {seconds} s"));
        let _ = context.peer.notify_progress(progress).await;
    }
}

fn to_mcp(result: Result<Reply, Failure>) -> CallToolResult {
    let block = |block| match block {
        Block::Text(text) | Block::Refused(_, text) => ContentBlock::text(text),
        Block::Image { mime, base64 } => ContentBlock::image(base64, mime),
    };
    match result {
        Ok(Reply(blocks)) => CallToolResult::success(blocks.into_iter().map(block).collect()),
        Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.to_string())]),
    }
}
