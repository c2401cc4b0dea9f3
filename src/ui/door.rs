//! Turns the one-time link into a session.
//!
//! A browser sends a host's cookies to all its ports, and commands run servers on 127.0.0.1. So the
//! cookie is confined to a path that holds a second secret, the key, which the page keeps in its own
//! origin's storage. A request needs both.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bulkhead_broker::random_hex;
use subtle::ConstantTimeEq;

pub const LINK_LIFE: Duration = Duration::from_secs(10 * 60);

pub struct Door {
    /// The secret in the link.
    pub ticket: String,
    made: SystemTime,
    used: AtomicBool,
    key: String,
    cookie: String,
}

pub struct Session<'a> {
    pub key: &'a str,
    pub set_cookie: String,
}

impl Door {
    pub fn new() -> Result<Door> {
        let (ticket, key, cookie) = (random_hex(24)?, random_hex(24)?, format!("bulkhead={}", random_hex(24)?));
        Ok(Door { ticket, made: SystemTime::now(), used: false.into(), key, cookie })
    }

    pub fn redeem(&self, ticket: &str, now: SystemTime) -> Option<Session<'_>> {
        let Door { key, cookie, .. } = self;
        let opens =
            same(ticket, &self.ticket) && now < self.made + LINK_LIFE && !self.used.swap(true, Ordering::SeqCst);
        opens.then(|| Session { key, set_cookie: format!("{cookie}; Path=/api/{key}; HttpOnly; SameSite=Strict") })
    }

    /// `cookies` is the header, to which any server on this host can add.
    pub fn admits(&self, key: &str, cookies: &[u8]) -> bool {
        same(key, &self.key)
            && cookies.split(|byte| *byte == b';').any(|cookie| same(cookie.trim_ascii(), &self.cookie))
    }
}

fn same(given: impl AsRef<[u8]>, secret: &str) -> bool {
    given.as_ref().ct_eq(secret.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_expires() {
        let door = Door::new().unwrap();
        assert!(door.redeem(&door.ticket, door.made + LINK_LIFE).is_none());
        assert!(door.redeem(&door.ticket, door.made + LINK_LIFE / 2).is_some());
    }
}
