//! The arguments of the `read` tools.

use std::time::Duration;

use super::{Arguments, after_waiting};
use crate::limits::{BULK_CALL_TIME, WAIT_MS};

arguments! {
    #[derive(Clone, Copy, PartialEq)]
    pub enum ReadAs {
        Text,
        Base64,
    }

    pub struct FsRead {
        pub path: String,
        pub r#as: Option<ReadAs>,
        /// First byte; negative counts from the end.
        pub offset: Option<i64>,
        /// Default 40000, at most 10 MB.
        pub max_bytes: Option<u64>,
        /// First line, from 1; negative counts from the end.
        pub start_line: Option<i64>,
        /// Last line, inclusive.
        pub end_line: Option<u64>,
        /// Add the whole file's digest, for fs_edit's expect_sha256.
        pub sha256: Option<bool>,
    }

    pub struct FsReadMany {
        pub paths: Vec<String>,
        /// For all files together. Default 40000, at most 10 MB.
        pub max_bytes: Option<u64>,
    }

    pub struct FsList {
        pub path: String,
        pub recursive: Option<bool>,
        /// Levels to list; implies recursive.
        pub depth: Option<u32>,
        /// Only entries that match, such as *.rs
        pub glob: Option<String>,
        /// At most 5000.
        pub max_entries: Option<u64>,
        /// Default 40000.
        pub max_bytes: Option<u64>,
        /// Where to go on, as a cut result gives it.
        pub after: Option<String>,
    }

    pub struct FsFind {
        /// A glob such as *.rs or src/**/mod.rs, or a part of a name.
        pub pattern: String,
        /// Folder to search; default the first root.
        pub path: Option<String>,
        pub include_ignored: Option<bool>,
        /// Default 40000.
        pub max_bytes: Option<u64>,
        /// Where to go on, as a cut result gives it.
        pub after: Option<String>,
    }

    pub struct FsSearch {
        /// Literal text, unless regex is true.
        pub query: String,
        /// File or folder; default the first root.
        pub path: Option<String>,
        pub regex: Option<bool>,
        /// Default: only if the query has a capital letter.
        pub case_sensitive: Option<bool>,
        /// Only files that match, such as *.rs; a leading ! excludes.
        pub glob: Option<String>,
        pub context_lines: Option<u32>,
        /// Answer with paths only.
        pub files_only: Option<bool>,
        pub include_ignored: Option<bool>,
        /// Default 200.
        pub max_results: Option<u64>,
        /// Default 40000.
        pub max_bytes: Option<u64>,
        /// Where to go on, as a cut result gives it.
        pub after: Option<String>,
    }

    pub struct FsStat {
        pub path: String,
    }

    pub struct FsWatchOnce {
        pub path: String,
        /// Default 30000, at most 60000.
        pub timeout_ms: Option<u64>,
    }

    pub struct FsXattrGet {
        pub path: String,
        /// Such as user.comment
        pub name: String,
        /// Default 40000.
        pub max_bytes: Option<u64>,
    }
}

impl Arguments for FsRead {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsReadMany {
    fn paths(&self) -> Vec<&str> {
        self.paths.iter().map(String::as_str).collect()
    }
}

impl Arguments for FsList {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsFind {
    fn paths(&self) -> Vec<&str> {
        vec![self.path.as_deref().unwrap_or(".")]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsSearch {
    fn paths(&self) -> Vec<&str> {
        vec![self.path.as_deref().unwrap_or(".")]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsStat {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }
}

impl FsWatchOnce {
    pub fn timeout_ms(&self) -> u64 {
        self.timeout_ms.unwrap_or(30_000)
    }
}

impl Arguments for FsWatchOnce {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn time_limit(&self) -> Duration {
        after_waiting(self.timeout_ms(), WAIT_MS)
    }
}

impl Arguments for FsXattrGet {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }
}
