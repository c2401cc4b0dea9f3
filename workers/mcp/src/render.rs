//! Turns what a server says into a bounded result.

use bulkhead_protocol::external::External;
use bulkhead_protocol::limits::{MB, RESULT_BYTES};
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Block, Code, Failure, Reply};
use rmcp::model::{CallToolResult, ContentBlock, Tool};
use serde_json::{Value, json};

/// Room for our own words around the server's.
pub const FRAMING_BYTES: usize = 300;
/// What a model can be shown.
const IMAGE_KINDS: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const IMAGE_BYTES: usize = 5 * MB;
const MOST_IMAGES: usize = 8;

/// The answer of `mcp_list_servers`, from the policy alone.
pub fn servers(policy: &Policy) -> Reply {
    let line = |(name, server): (&String, &External)| {
        let list = |title, items: Vec<String>| (!items.is_empty()).then(|| format!("{title} {}", items.join(", ")));
        let ports = server.network.local_ports.iter().map(|port| format!("localhost:{port}"));
        let parts = [
            Some(quote(if server.description.is_empty() { &server.program } else { &server.description })),
            list("reads", server.read.iter().map(quote).collect()),
            list("writes", server.write.iter().map(quote).collect()),
            list("reaches", server.network.allow.iter().cloned().chain(ports).collect()),
            server.fault.as_ref().map(|fault| format!("cannot be started: {fault}")),
        ];
        format!("{name}: {}\n", parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    };
    match policy.mcp.is_empty() {
        true => String::from("no servers; the user can add one as an [mcp.NAME] table of the configuration").into(),
        false => bounded(policy.mcp.iter().map(line).collect(), RESULT_BYTES - FRAMING_BYTES, "").into(),
    }
}

/// Annotations are left out: they are the server's own claims.
pub fn tools(all: &[Tool], only: Option<&str>) -> Result<String, Failure> {
    let tools: Vec<_> = all.iter().filter(|tool| only.is_none_or(|only| tool.name == only)).collect();
    if let Some(only) = only.filter(|_| tools.is_empty()) {
        let only = quote(clip(only, 100));
        return Err(Code::NotFound.because(format!("the server has no tool {only}; leave `tool` out to list them")));
    }
    let head = |tool: &Tool, most| {
        let description = tool.description.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>();
        format!("{}: {}\n", quote(clip(&tool.name, 200)), quote(clip(&description.join(" "), most)))
    };
    let in_full = |tool: &&Tool| format!("{}  arguments: {}\n", head(tool, usize::MAX), json!(*tool.input_schema));
    let (full, room) = (tools.iter().map(in_full).collect::<String>(), RESULT_BYTES - FRAMING_BYTES);
    Ok(match tools.len() {
        0 => "no tools".into(),
        count if count == 1 || full.len() <= room => bounded(full, room, ""),
        count => {
            let heads =
                tools.iter().map(|tool| head(tool, (room / count).saturating_sub(tool.name.len() + 8).min(200)));
            bounded(heads.collect(), room, "") + "[shortened; `tool` gives one in full, with its arguments]"
        }
    })
}

/// The text, within `room`, and the images.
pub fn result(result: CallToolResult, room: usize) -> (String, Vec<Block>) {
    let (mut texts, mut images, mut image_bytes) = (Vec::new(), Vec::new(), 0);
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image)
                if IMAGE_KINDS.contains(&&image.mime_type[..])
                    && images.len() < MOST_IMAGES
                    && image_bytes + image.data.len() <= IMAGE_BYTES =>
            {
                image_bytes += image.data.len();
                images.push(Block::Image { mime: image.mime_type, base64: image.data });
            }
            other => texts.push(in_words(json!(other))),
        }
    }
    if texts.is_empty() {
        texts.extend(result.structured_content.map(|value| value.to_string()));
    }
    let text = Some(texts.join("\n")).filter(|text| !text.is_empty() || !images.is_empty());
    (
        bounded(text.unwrap_or("(no content)".into()), room, "; `max_bytes` gives more, in a new call of the tool"),
        images,
    )
}

fn in_words(block: Value) -> String {
    let inner = block.get("resource").unwrap_or(&block);
    let word = |value: &Value| value.as_str().map(|text| quote(clip(text, 500)));
    let about: Vec<_> = [&block["type"], &inner["uri"], &inner["mimeType"]].into_iter().filter_map(word).collect();
    match (inner["text"].as_str(), inner["data"].as_str().or(inner["blob"].as_str())) {
        (Some(text), _) => format!("[{}]\n{text}", about.join(" ")),
        (_, Some(base64)) => format!("[{}, {} bytes in base64, left out]", about.join(" "), base64.len()),
        _ => format!("[{}]", about.join(" ")),
    }
}

fn bounded(mut text: String, room: usize, next: &str) -> String {
    let (total, kept) = (text.len(), text.floor_char_boundary(room));
    if kept < total {
        text.truncate(kept);
        text.push_str(&format!("\n[cut after {kept} of {total} bytes{next}]\n"));
    }
    text
}
