//! The `read` tools, `workspace_info` and `wait_ms`.

mod boundary;
mod details;
mod ignoring;
mod listing;
mod names;
mod paging;
mod races;
mod reading;
mod searching;

use crate::harness::*;

const MB: usize = 1 << 20;
/// The most in one result, by default.
const RESULT_BYTES: usize = 40_000;

/// A world that `script` has set up, and its server, which stays locked.
fn after(script: &str) -> (World, Client) {
    let world = World::new();
    world.sh(script);
    let client = world.serve(&[]);
    (world, client)
}

/// Short forms of the calls.
trait Looks {
    fn read(&mut self, path: &str) -> Answer;
    fn list(&mut self, path: &str) -> Answer;
    fn find(&mut self, pattern: &str) -> Answer;
    fn search(&mut self, query: &str) -> Answer;
    /// The content of each page, for as long as a note gives a value for `cursor`.
    fn pages(&mut self, tool: &str, arguments: Value, cursor: &str) -> Vec<String>;
}

impl Looks for Client {
    fn read(&mut self, path: &str) -> Answer {
        self.call("fs_read", json!({ "path": path }))
    }
    fn list(&mut self, path: &str) -> Answer {
        self.call("fs_list", json!({ "path": path }))
    }
    fn find(&mut self, pattern: &str) -> Answer {
        self.call("fs_find", json!({ "pattern": pattern }))
    }
    fn search(&mut self, query: &str) -> Answer {
        self.call("fs_search", json!({ "query": query }))
    }
    fn pages(&mut self, tool: &str, mut arguments: Value, cursor: &str) -> Vec<String> {
        let mut pages = Vec::new();
        loop {
            let answer = self.call(tool, arguments.clone());
            assert!(answer.ok().len() <= RESULT_BYTES, "a result of {} bytes", answer.text().len());
            pages.push(answer.content().to_owned());
            let Some((_, next)) = answer.notes().split_once(&format!(" {cursor}=")) else { return pages };
            let next: Value = serde_json::from_str(next.trim_end_matches([']', '.'])).unwrap();
            assert_ne!(arguments[cursor], next, "the pages do not advance");
            arguments[cursor] = next;
        }
    }
}

/// The two blocks of a result that succeeded.
trait Parts {
    fn content(&self) -> &str;
    fn notes(&self) -> &str;
    fn rows(&self) -> Vec<&str> {
        self.content().lines().collect()
    }
}

impl Parts for Answer {
    #[track_caller]
    fn content(&self) -> &str {
        self.ok();
        self.0["content"][0]["text"].as_str().unwrap()
    }
    fn notes(&self) -> &str {
        self.0["content"][1]["text"].as_str().unwrap_or_default()
    }
}

/// `text` as UTF-16, with a byte-order mark.
fn utf_16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(order).collect()
}
