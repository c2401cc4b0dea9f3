//! The tools behind a URL: one device's, or those of a Zone's members with a `device` argument.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bulkhead_protocol::limits::RESULT_BYTES;
use bulkhead_protocol::text::{clip, quote};
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData, Implementation};
use rmcp::model::{JsonObject, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, RequestId};
use rmcp::model::{ServerCapabilities, ServerConfig, Tool, ToolAnnotations, object};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Reach, Relay};
use crate::messages::Up;
use crate::names::{DeviceId, Hash, Name};

const LIST_DEVICES: &str = "list_devices";
const INSTRUCTIONS: &str = "Files and commands on remote Linux machines, each sandboxed to its workspace. \
    Relative paths start at the first root; workspace_info lists the roots and what is allowed. \
    An error reads `code: what happened; what to do next`. Only the user can lift `locked`, `offline`, `denied_path` \
    or `protected_path`: tell them, and do not work round it.";

/// How a client's cancellation names a call.
#[derive(Clone, PartialEq)]
pub struct CallName {
    pub reach: Reach,
    pub client: Hash,
    pub id: RequestId,
}

/// It serves one request.
#[derive(Clone)]
pub struct Tools {
    pub relay: Arc<Relay>,
    pub reach: Reach,
    pub client: Option<Hash>,
    /// Fires when the URL is rotated or revoked.
    pub ended: CancellationToken,
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("bulkhead", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    /// From what the devices last said, so that a client which lists once misses no sleeping one.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.relay.store().tools(&self.reach);
        let tools = tools.map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
        Ok(ListToolsResult::with_all_items(match self.reach {
            Reach::Device(_) => tools,
            Reach::Zone(_) => for_a_zone(tools),
        }))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let failed = |why: String| Ok(CallToolResult::error(vec![ContentBlock::text(why)]));
        let result = tokio::select! {
            biased;
            () = self.ended.cancelled() => {
                failed("unauthorized: this URL was rotated or revoked, which ended the call; ask the user for the new one".into())
            }
            () = self.cancelled(&context) => failed("cancelled: the client ended this call".into()),
            outcome = self.call(request, &context) => outcome.unwrap_or_else(|error| failed(format!("{error:#}"))),
        };
        result.map(Into::into)
    }
}

impl Tools {
    /// Resolves when the client hangs up, or says that it no longer wants the result.
    async fn cancelled(&self, context: &RequestContext<RoleServer>) {
        let name =
            self.client.clone().map(|client| CallName { reach: self.reach.clone(), client, id: context.id.clone() });
        let mut cancellations = self.relay.cancellations.subscribe();
        let named = async { while !cancellations.recv().await.is_ok_and(|named| Some(named) == name) {} };
        context.ct.run_until_cancelled(named).await;
    }

    /// The inner error is the device's own.
    async fn call(
        &self,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<Result<CallToolResult, ErrorData>> {
        let (tool, mut arguments) = (request.name.into_owned(), request.arguments.unwrap_or_default());
        let device = match &self.reach {
            Reach::Device(device) => device.clone(),
            Reach::Zone(zone) if tool == LIST_DEVICES => {
                return Ok(Ok(CallToolResult::success(vec![ContentBlock::text(self.list_devices(zone, &arguments)?)])));
            }
            Reach::Zone(zone) => self.member(zone, arguments.remove("device"))?,
        };
        let token = context.meta.get_progress_token();
        let mut call = self.relay.links.call(&device, tool, arguments, token.is_some())?;
        loop {
            match (call.next().await?, &token) {
                (Up::Reply { outcome: Err(error), .. }, _) => return Ok(Err(error)),
                (Up::Reply { outcome: Ok(result), .. }, _) => {
                    return serde_json::from_value(result)
                        .map(Ok)
                        .context("io_error: the device's result is not valid MCP");
                }
                (Up::Progress { progress, message, .. }, Some(token)) => {
                    let mut progress = ProgressNotificationParam::new(token.clone(), progress);
                    progress.message = message;
                    let _ = context.peer.notify_progress(progress).await;
                }
                _ => {}
            }
        }
    }

    /// A device of another Zone is answered like one that does not exist.
    fn member(&self, zone: &Name, wanted: Option<Value>) -> Result<DeviceId> {
        let Some(Value::String(wanted)) = wanted else {
            bail!("invalid_arguments: `device` must name the machine to use; see {LIST_DEVICES}");
        };
        let found = self.relay.store().member(zone, &wanted)?;
        found.with_context(|| {
            format!("not_found: this Zone has no device {}; see {LIST_DEVICES}", quote(clip(&wanted, 100)))
        })
    }

    fn list_devices(&self, zone: &Name, arguments: &JsonObject) -> Result<String> {
        let filter = arguments.get("filter").and_then(Value::as_str).unwrap_or_default();
        let mut devices = self.relay.devices(Some(zone))?;
        devices.retain(|device| device.name.as_ref().contains(filter));
        let mut text = String::new();
        for (shown, device) in devices.iter().enumerate() {
            if text.len() > RESULT_BYTES - 200 {
                return Ok(format!("{text}[{} more; narrow the list with `filter`]", devices.len() - shown));
            }
            text += &format!("{} {}\n", device.name, if device.online { "online" } else { "offline" });
        }
        Ok(if text.is_empty() { "no devices".into() } else { text })
    }
}

/// Of tools with one name, the first counts.
fn for_a_zone(members_tools: Vec<Tool>) -> Vec<Tool> {
    let filter = json!({ "type": "string", "description": "Only names that contain this" });
    let schema = object(json!({ "type": "object", "properties": { "filter": filter } }));
    let list = Tool::new(LIST_DEVICES, "List this Zone's machines, and whether each is online.", schema);
    let mut tools = vec![list.annotate(ToolAnnotations::new().read_only(true).open_world(false))];
    let mut names = std::collections::HashSet::from([LIST_DEVICES.into()]);
    for mut tool in members_tools.into_iter().filter(|tool| names.insert(tool.name.clone())) {
        let schema = Arc::make_mut(&mut tool.input_schema);
        if let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) {
            properties.insert("device".into(), json!({ "type": "string", "description": "A name from list_devices" }));
        }
        if let Value::Array(required) = schema.entry("required").or_insert(json!([])) {
            required.push("device".into());
        }
        tools.push(tool);
    }
    tools
}
