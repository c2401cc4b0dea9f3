//! The one table of tools. Schemas, authorization, audit records and the reference page all
//! follow from it.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::args::{self, Arguments};
use crate::text::{clip, quote};
use crate::{Code, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Read,
    Write,
    Delete,
    Exec,
    Background,
    HostProcesses,
    Screen,
    Notify,
    Input,
    Mcp,
}

impl Capability {
    pub fn uses_desktop(self) -> bool {
        matches!(self, Capability::Screen | Capability::Notify | Capability::Input)
    }

    pub fn runs_commands(self) -> bool {
        matches!(self, Capability::Exec | Capability::Background)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Capability {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// `None` for a tool that is always there.
    pub capability: Option<Capability>,
    pub profile: &'static str,
    pub read_only: bool,
    /// Whether it can overwrite or remove what was there.
    pub destructive: bool,
    pub schema: fn() -> Map<String, Value>,
    pub parse: fn(Map<String, Value>) -> Result<Call, Failure>,
}

impl Tool {
    pub fn named(name: &str) -> Option<&'static Tool> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    pub fn is_listed(&self, enabled: &[Capability]) -> bool {
        self.capability.is_none_or(|capability| enabled.contains(&capability))
    }

    pub fn not_enabled(&self) -> Failure {
        let (name, capability) =
            (self.name, self.capability.map(|capability| capability.to_string()).unwrap_or_default());
        Code::NotEnabled.because(format!(
            "{name} needs the `{capability}` capability, which is off; the user can add it to `enable` in the \
             configuration and run `bulkhead reload`, or pass `--enable {capability}`"
        ))
    }

    pub fn needs_unlock(&self) -> bool {
        // Under the idle profile, a tool can only say what the policy is.
        !matches!(self.capability, None | Some(Capability::Read)) && self.profile != "idle"
    }
}

#[derive(PartialEq)]
enum Effect {
    Reads,
    Adds,
    Changes,
}

macro_rules! tools {
    ($($name:literal $args:ident, $($capability:ident)?, $profile:literal, $effect:ident, $description:literal;)*) => {
        /// A call with its typed arguments.
        #[derive(Debug, Encode, Decode)]
        pub enum Call { $($args(args::$args),)* }

        enum Row { $($args,)* }

        pub static TOOLS: &[Tool] = &[$(Tool {
            name: $name,
            description: $description,
            capability: [$(Capability::$capability)?].first().copied(),
            profile: $profile,
            read_only: matches!(Effect::$effect, Effect::Reads),
            destructive: matches!(Effect::$effect, Effect::Changes),
            schema: schema::<args::$args>,
            parse: |given| parse(given).map(Call::$args),
        },)*];

        impl Call {
            pub fn tool(&self) -> &'static Tool {
                &TOOLS[match self { $(Call::$args(_) => Row::$args,)* } as usize]
            }

            pub fn arguments(&self) -> &dyn Arguments {
                match self { $(Call::$args(args) => args,)* }
            }

            pub fn arguments_mut(&mut self) -> &mut dyn Arguments {
                match self { $(Call::$args(args) => args,)* }
            }
        }
    };
}

// Name and arguments, capability, profile, effect, description.
tools! {
    "workspace_info" WorkspaceInfo, , "idle", Reads,
        "The roots, the enabled capabilities, the lock state and the allowed programs.";
    "wait_ms" WaitMs, , "idle", Reads,
        "Wait for a while.";

    "fs_read" FsRead, Read, "read", Reads,
        "Read a file. Images come back as images. A long file comes in pages.";
    "fs_read_many" FsReadMany, Read, "read", Reads,
        "Read up to 50 text files at once. One that fails does not stop the others.";
    "fs_list" FsList, Read, "list", Reads,
        "List a folder, sorted by name. Folders end in /.";
    "fs_find" FsFind, Read, "search", Reads,
        "Find files and folders by name. Honours .gitignore.";
    "fs_search" FsSearch, Read, "search", Reads,
        "Search file contents; answers path:line:text. Honours .gitignore and skips binary files.";
    "fs_stat" FsStat, Read, "stat", Reads,
        "The type, size, mode, owner and times of a path.";
    "fs_watch_once" FsWatchOnce, Read, "watch", Reads,
        "Wait until a file, or an entry of a folder, changes.";
    "fs_xattr_get" FsXattrGet, Read, "read", Reads,
        "Read an extended attribute.";

    "fs_write" FsWrite, Write, "write", Changes,
        "Write a file atomically, making its parent folders.";
    "fs_edit" FsEdit, Write, "write", Changes,
        "Replace exact text in a file: find + replace, or a batch of edits applied wholly or not at all. Answers with a diff.";
    "fs_copy" FsCopy, Write, "copy", Changes,
        "Copy a file or a folder tree.";
    "fs_make_dir" FsMakeDir, Write, "make-dir", Adds,
        "Make a folder and its parents.";
    "fs_xattr_set" FsXattrSet, Write, "xattr", Changes,
        "Set an extended attribute in the user namespace.";

    "fs_move" FsMove, Delete, "move", Changes,
        "Move or rename a file or a folder tree.";
    "fs_delete" FsDelete, Delete, "delete", Changes,
        "Move a file or folder to the Trash, or delete it for good.";

    "process_run" ProcessRun, Exec, "exec", Changes,
        "Run a command in the sandbox and wait for it. It can write the roots and $TMPDIR, and listen on loopback.";
    "process_read_output" ProcessReadOutput, Exec, "jobs", Reads,
        "Read a job's state and its output; by default what is new since the last read.";

    "process_start" ProcessStart, Background, "exec", Changes,
        "Start a command in the background, such as a server, a long build or a REPL. Answers with its id.";
    "process_write_input" ProcessWriteInput, Background, "jobs", Changes,
        "Send text to a job's standard input.";
    "process_terminate" ProcessTerminate, Background, "jobs", Changes,
        "End a job and all that it started.";
    "process_jobs" ProcessJobs, Background, "jobs", Reads,
        "List the jobs, running and ended.";

    "process_list" ProcessList, HostProcesses, "processes", Reads,
        "List this machine's processes.";
    "process_kill" ProcessKill, HostProcesses, "kill", Changes,
        "Signal one of the user's processes outside the sandbox.";

    "screenshot_screen" ScreenshotScreen, Screen, "screen", Reads,
        "A picture of the screen or a region, with its scale.";
    "screenshot_window" ScreenshotWindow, Screen, "screen", Reads,
        "A picture of one window, with its place and scale.";
    "list_windows" ListWindows, Screen, "screen", Reads,
        "List the windows: id, size, place, program, title.";
    "clipboard_read" ClipboardRead, Screen, "screen", Reads,
        "The clipboard's text or image.";

    "notify" Notify, Notify, "notify", Adds,
        "Show a desktop notification.";
    "prompt_user" PromptUser, Notify, "prompt", Adds,
        "Ask the user for a line of text in a dialog.";

    "mouse_move" MouseMove, Input, "input", Changes,
        "Move the pointer to a place on the screen.";
    "mouse_click" MouseClick, Input, "input", Changes,
        "Click where the pointer is.";
    "mouse_scroll" MouseScroll, Input, "input", Changes,
        "Scroll where the pointer is.";
    "key_press" KeyPress, Input, "input", Changes,
        "Press a key in the focused window.";
    "type_text" TypeText, Input, "input", Changes,
        "Type into the focused window.";
    "clipboard_write" ClipboardWrite, Input, "clipboard", Changes,
        "Put text or a PNG image on the clipboard.";
    "focus_window" FocusWindow, Input, "input", Adds,
        "Raise and focus a window.";
    "move_window" MoveWindow, Input, "input", Adds,
        "Move a window.";
    "resize_window" ResizeWindow, Input, "input", Adds,
        "Resize a window.";

    "mcp_list_servers" McpListServers, Mcp, "idle", Reads,
        "List the external MCP servers, and what each may reach.";
    "mcp_list_tools" McpListTools, Mcp, "mcp", Reads,
        "List an external server's tools and their arguments.";
    "mcp_call" McpCall, Mcp, "mcp", Changes,
        "Call a tool of an external server, which runs in a sandbox of its own. Give it absolute paths.";
}

fn parse<T: DeserializeOwned>(given: Map<String, Value>) -> Result<T, Failure> {
    serde_path_to_error::deserialize(Value::Object(given)).map_err(|error| {
        let argument = match error.path().iter().next() {
            Some(_) => format!("`{}`: ", quote(clip(&error.path().to_string(), 100))),
            None => String::new(),
        };
        // serde repeats the value, which may be huge, before it says what it expected.
        let cause = error.inner().to_string();
        let cause = match cause.rsplit_once(", expected ") {
            Some((found, expected)) => format!("{}, expected {}", clip(found, 100), clip(expected, 300)),
            None => clip(&cause, 400),
        };
        Code::InvalidArguments.because(format!("{argument}{}; see the tool's schema", quote(cause)))
    })
}

/// A flat schema, as clients want it: no references, unions, formats or nulls.
fn schema<T: JsonSchema>() -> Map<String, Value> {
    let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let flatten = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        schema.retain(|key, value| match key.as_str() {
            "title" | "format" => false,
            "default" => !matches!(value, Value::Null | Value::Bool(false)),
            "minimum" => *value != 0,
            _ => true,
        });
        if let Some(Value::Array(types)) = schema.get("type") {
            let not_null = types[0].clone();
            schema.insert("type".into(), not_null);
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
    });
    let mut schema = settings.with_transform(flatten).into_generator().into_root_schema_for::<T>();
    let schema = schema.ensure_object();
    schema.entry("properties").or_insert_with(|| Map::new().into());
    std::mem::take(schema)
}
