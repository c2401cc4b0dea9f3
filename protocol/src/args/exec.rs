//! The arguments of the `exec`, `background` and `host-processes` tools.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Arguments, Content, after_waiting};
use crate::limits::{RUN_MAX_MS, RUN_MS, WAIT_MS};
use crate::{Code, Failure};

/// The two tools that start a command differ in little, and a flat schema cannot share fields.
macro_rules! command_arguments {
    ($name:ident { $($own:tt)* }) => {
        arguments! {
            pub struct $name {
                /// Program and arguments; no shell.
                pub argv: Option<Vec<String>>,
                /// Instead of argv: a line for sh -c.
                pub cmd: Option<String>,
                pub cwd: Option<String>,
                pub stdin: Option<Content>,
                pub env: Option<BTreeMap<String, String>>,
                $($own)*
            }
        }

        impl Arguments for $name {
            fn paths(&self) -> Vec<&str> {
                self.cwd.iter().map(String::as_str).collect()
            }

            fn contents(&mut self) -> Vec<&mut Content> {
                self.stdin.iter_mut().collect()
            }

            fn time_limit(&self) -> Duration {
                after_waiting(self.timeout_ms.unwrap_or(RUN_MS), RUN_MAX_MS)
            }

            fn command(&self) -> Option<CommandLine<'_>> {
                Some(CommandLine { argv: self.argv.as_deref(), cmd: self.cmd.as_deref(), cwd: self.cwd.as_deref(), env: self.env.as_ref() })
            }
        }
    };
}

command_arguments!(ProcessRun {
    /// Default 30000, at most 300000.
    pub timeout_ms: Option<u64>,
});

command_arguments!(ProcessStart {
    /// Default none.
    pub timeout_ms: Option<u64>,
    /// Give it a terminal, for a REPL.
    pub pty: Option<bool>,
});

#[derive(Clone, Copy)]
pub struct CommandLine<'a> {
    argv: Option<&'a [String]>,
    cmd: Option<&'a str>,
    pub cwd: Option<&'a str>,
    pub env: Option<&'a BTreeMap<String, String>>,
}

impl<'a> CommandLine<'a> {
    pub fn of(argv: &'a [String]) -> CommandLine<'a> {
        CommandLine { argv: Some(argv), cmd: None, cwd: None, env: None }
    }

    /// The program and its arguments; never empty.
    pub fn words(&self) -> Result<Vec<&'a str>, Failure> {
        let words = match (self.argv, self.cmd) {
            (Some(argv @ [_, ..]), None) => argv.iter().map(String::as_str).collect(),
            (None, Some(cmd)) => vec!["sh", "-c", cmd],
            _ => return Err(Code::InvalidArguments.because("give either `argv`, with the program first, or `cmd`")),
        };
        if words[0].is_empty() || words.iter().any(|word| word.contains('\0')) {
            return Err(
                Code::InvalidArguments.because("`argv` or `cmd` holds a NUL, or no program; use `stdin` for such data")
            );
        }
        Ok(words)
    }

    pub fn uses_shell(&self) -> bool {
        self.cmd.is_some()
    }
}

arguments! {
    #[derive(Clone, Copy, PartialEq)]
    pub enum Stream {
        Stdout,
        Stderr,
    }

    pub struct ProcessReadOutput {
        pub id: String,
        /// Default both.
        pub stream: Option<Stream>,
        /// First byte of the stream (default stdout), instead of what is new.
        pub offset: Option<u64>,
        /// Default 40000.
        pub max_bytes: Option<u64>,
        /// Wait this long for new output or the end; at most 60000.
        pub wait_ms: Option<u64>,
    }

    pub struct ProcessWriteInput {
        pub id: String,
        /// Sent as it is; end a line with \n.
        pub text: Content,
        pub close_after: Option<bool>,
    }

    pub struct ProcessTerminate {
        pub id: String,
    }

    pub struct ProcessJobs {}

    pub struct ProcessList {
        /// Only those whose command line holds this text.
        pub filter: Option<String>,
    }

    pub struct ProcessKill {
        pub pid: i64,
        /// Such as TERM (the default), KILL or INT.
        pub signal: Option<String>,
    }
}

impl Arguments for ProcessReadOutput {
    fn time_limit(&self) -> Duration {
        after_waiting(self.wait_ms.unwrap_or(0), WAIT_MS)
    }

    fn job(&self) -> Option<&str> {
        Some(&self.id)
    }
}

impl Arguments for ProcessWriteInput {
    fn contents(&mut self) -> Vec<&mut Content> {
        vec![&mut self.text]
    }

    fn job(&self) -> Option<&str> {
        Some(&self.id)
    }
}

impl Arguments for ProcessTerminate {
    fn job(&self) -> Option<&str> {
        Some(&self.id)
    }
}

impl Arguments for ProcessJobs {}

impl Arguments for ProcessList {}

impl Arguments for ProcessKill {}
