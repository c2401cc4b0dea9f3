//! One line of the log: whether it is wanted, and how it is shown.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use bulkhead_protocol::text::is_disruptive;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Map, Value};

/// How every line starts. Inside a string its quotes would be escaped, so it cannot be forged.
const START: &str = r#"{"timestamp":""#;

/// Left to `--json`.
const UNSHOWN: [&str; 5] = ["seq", "call", "profile", "profile_hash", "policy"];

#[derive(Deserialize)]
pub struct Entry<'a> {
    #[serde(skip)]
    line: &'a str,
    timestamp: Timestamp,
    #[serde(borrow)]
    level: Cow<'a, str>,
    #[serde(borrow)]
    msg: Cow<'a, str>,
    meta: Subject,
}

#[derive(Deserialize)]
struct Subject {
    root: Option<PathBuf>,
    tool: Option<String>,
}

#[derive(Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub workspace: Option<PathBuf>,
    pub tools: Vec<String>,
    pub denied: bool,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Entry<'a>> {
        let line = str::from_utf8(line).ok()?;
        Some(Entry { line, ..serde_json::from_str(line).ok()? })
    }

    /// The whole line that another server appended to a torn one.
    pub fn salvage(torn: &'a [u8]) -> Option<Entry<'a>> {
        Entry::parse(&torn[torn.windows(START.len()).rposition(|part| part == START.as_bytes())?..])
    }

    pub fn is_warning(&self) -> bool {
        self.level == "warn"
    }

    pub fn passes(&self, filter: &Filter) -> bool {
        let is_in = |folder: &Path| self.meta.root.as_ref().is_some_and(|root| root.starts_with(folder));
        filter.since.is_none_or(|since| self.timestamp >= since)
            && filter.until.is_none_or(|until| self.timestamp <= until)
            && filter.workspace.as_deref().is_none_or(is_in)
            && (filter.tools.is_empty() || self.meta.tool.as_ref().is_some_and(|tool| filter.tools.contains(tool)))
            && (!filter.denied || self.is_warning())
    }

    pub fn json(&self) -> Cow<'a, str> {
        tame(self.line)
    }

    pub fn text(&self, zone: &TimeZone) -> String {
        #[derive(Default, Deserialize)]
        struct Line {
            meta: Map<String, Value>,
        }
        let Line { mut meta } = serde_json::from_str(self.line).unwrap_or_default();
        meta.retain(|key, value| !value.is_null() && !UNSHOWN.contains(&key.as_str()));
        let mut take = |key| meta.shift_remove(key);
        let time = self.timestamp.to_zoned_datetime(zone.clone());
        let mut text = format!("{} {:8} ", time.strftime("%F %T %Z"), take("server").as_ref().map_or("-".into(), word));
        match (take("tool"), take("outcome")) {
            (Some(tool), Some(outcome)) => text += &format!("{} {}", word(&tool), word(&outcome)),
            (Some(tool), None) => text += &format!("{} {}", word(&tool), tame(self.msg.trim_start_matches("call "))),
            _ => text += &tame(&self.msg),
        }
        for path in take("paths").iter().filter_map(Value::as_array).flatten() {
            let _ = write!(text, " {}", word(path));
        }
        for (key, value) in &meta {
            let _ = write!(text, " {}={}", tame(key), word(value));
        }
        text
    }
}

/// Bare if it cannot be taken for more than one field, and otherwise JSON.
fn word(value: &Value) -> String {
    let is_plain = |c: char| !(c.is_whitespace() || is_disruptive(c) || matches!(c, '"' | '='));
    match value.as_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.into(),
        _ => tame(&value.to_string()).into(),
    }
}

/// JSON leaves some characters bare that steer a terminal. Escaped, they mean the same.
fn tame(text: &str) -> Cow<'_, str> {
    // With no early end, the compiler checks many bytes at once.
    let is_printable_ascii = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_printable_ascii || !text.contains(is_disruptive) {
        return text.into();
    }
    text.chars().map(|c| if is_disruptive(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect()
}
