//! The arguments of the `write` and `delete` tools.

use std::time::Duration;

use super::{Arguments, Content};
use crate::limits::BULK_CALL_TIME;

arguments! {
    #[derive(Clone, Copy, PartialEq)]
    pub enum WriteMode {
        Create,
        Overwrite,
        Append,
    }

    pub struct FsWrite {
        pub path: String,
        pub text: Option<Content>,
        /// Instead of text.
        pub base64: Option<Content>,
        /// Default create, which refuses an existing file.
        pub mode: Option<WriteMode>,
    }

    #[derive(Clone, Copy, PartialEq)]
    pub enum Occurrences {
        One,
        All,
    }

    pub struct Edit {
        pub find: Content,
        pub replace: Content,
        pub occurrences: Option<Occurrences>,
        pub expect_count: Option<u64>,
    }

    pub struct FsEdit {
        pub path: String,
        pub find: Option<Content>,
        pub replace: Option<Content>,
        /// Instead of find + replace; applied in order.
        pub edits: Option<Vec<Edit>>,
        /// Default one: the text must be there exactly once.
        pub occurrences: Option<Occurrences>,
        /// Fail unless there are this many matches.
        pub expect_count: Option<u64>,
        /// Fail unless the file has this digest.
        pub expect_sha256: Option<String>,
        pub dry_run: Option<bool>,
    }

    pub struct FsCopy {
        pub src: String,
        /// The full new path, not its folder.
        pub dst: String,
        pub overwrite: Option<bool>,
    }

    pub struct FsMakeDir {
        pub path: String,
    }

    pub struct FsXattrSet {
        pub path: String,
        /// Such as user.comment
        pub name: String,
        pub value_text: Option<Content>,
        pub value_b64: Option<Content>,
    }

    pub struct FsMove {
        pub src: String,
        /// The full new path, not its folder.
        pub dst: String,
        pub overwrite: Option<bool>,
    }

    pub struct FsDelete {
        pub path: String,
        /// Needed for a folder that is not empty.
        pub recursive: Option<bool>,
        /// Skip the Trash.
        pub permanent: Option<bool>,
    }
}

impl Arguments for FsWrite {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn contents(&mut self) -> Vec<&mut Content> {
        self.text.iter_mut().chain(&mut self.base64).collect()
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsEdit {
    fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }

    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn contents(&mut self) -> Vec<&mut Content> {
        let batch = self.edits.iter_mut().flatten().flat_map(|edit| [&mut edit.find, &mut edit.replace]);
        self.find.iter_mut().chain(&mut self.replace).chain(batch).collect()
    }
}

impl Arguments for FsCopy {
    fn paths(&self) -> Vec<&str> {
        vec![&self.src, &self.dst]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsMakeDir {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }
}

impl Arguments for FsXattrSet {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn contents(&mut self) -> Vec<&mut Content> {
        self.value_text.iter_mut().chain(&mut self.value_b64).collect()
    }
}

impl Arguments for FsMove {
    fn paths(&self) -> Vec<&str> {
        vec![&self.src, &self.dst]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for FsDelete {
    fn paths(&self) -> Vec<&str> {
        vec![&self.path]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}
