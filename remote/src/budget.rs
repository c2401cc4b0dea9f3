//! Bounds the memory that messages from the network take, all together.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use bulkhead_protocol::limits::{KB, MB};

const TOTAL_BYTES: usize = 256 * MB;
/// A message up to this size always passes, so that large ones cannot starve the rest.
pub const SMALL_BYTES: usize = 64 * KB;
const JSON_VALUES: usize = 100_000;
/// serde_json parses the string under this key as JSON, whose values would go uncounted.
const HIDING_KEY: &str = "$serde_json::private::RawValue";

static HELD: AtomicUsize = AtomicUsize::new(0);

/// Bytes that count against the budget until they are dropped.
#[derive(Default)]
pub struct Counted(Vec<u8>);

impl Counted {
    fn make_room(&self, more: usize) -> Result<()> {
        let fits = self.0.len() + more <= SMALL_BYTES || HELD.load(Relaxed) + more <= TOTAL_BYTES;
        ensure!(fits, "too many large messages are on their way");
        HELD.fetch_add(more, Relaxed);
        Ok(())
    }

    pub fn new(bytes: Vec<u8>) -> Result<Counted> {
        Counted::default().make_room(bytes.len()).map(|()| Counted(bytes))
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.make_room(bytes.len()).map(|()| self.0.extend_from_slice(bytes))
    }

    /// Parsed, a value such as `0,` takes fifty times its text. So size alone is no bound.
    pub fn check_values(&self) -> Result<()> {
        let (mut values, mut in_string, mut escaped) = (0, false, false);
        // Where the last string opened and closed.
        let mut quotes = (0, 0);
        for (at, byte) in self.0.iter().enumerate() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => (in_string, quotes) = (!in_string, (quotes.1, at)),
                _ if in_string => {}
                b',' | b'[' | b'{' => values += 1,
                b':' if quotes.1 - quotes.0 > HIDING_KEY.len() => {
                    let (opened, closed) = std::mem::replace(&mut quotes, (at, at));
                    let key = serde_json::from_slice::<String>(&self.0[opened..=closed]);
                    ensure!(!key.is_ok_and(|key| key == HIDING_KEY), "a message may not have the key {HIDING_KEY}");
                }
                _ => {}
            }
            ensure!(values <= JSON_VALUES, "a message holds at most {JSON_VALUES} JSON values");
        }
        Ok(())
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0.len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_budget_refuses_large_messages_only_and_recovers() {
        let all = Counted::new(vec![0; TOTAL_BYTES]).unwrap();
        let mut small = Counted::new(vec![0; SMALL_BYTES]).unwrap();
        assert!(small.push(b"x").is_err());
        drop(all);
        small.push(b"x").unwrap();
    }
}
