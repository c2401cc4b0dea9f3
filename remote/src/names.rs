//! Names, ids and credentials. Each is checked where it is made, so any of them is safe to print.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $fits:expr, $rule:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let fits: fn(&str) -> bool = $fits;
                if fits(&text) { Ok($name(text)) } else { Err($rule) }
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(&self.0)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(place)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|rule: &str| FromSqlError::Other(rule.into()))
            }
        }
    };
}

const ID_DIGITS: usize = 16;
const NAME_BYTES: usize = 64;

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')
}

checked_text! {
    /// Of a device or a Zone. It can be a file name, and cannot pass for an id.
    Name,
    |text| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.len() <= NAME_BYTES
            && text.chars().all(is_name_part)
            && !is_hex(text, ID_DIGITS)
    },
    "a name has up to 64 ASCII letters, digits, `.`, `-` and `_`, starts with a letter or digit, and is not an id"
}

checked_text! {
    /// It follows from the device's key, so a relay cannot give two devices the same one.
    DeviceId, |text| is_hex(text, ID_DIGITS), "a device's id is 16 hexadecimal digits"
}

checked_text! {
    /// All that the relay keeps of a credential. Those are random, so no slow hash is needed.
    Hash, |text| is_hex(text, 64), "a hash is 64 hexadecimal digits"
}

impl Name {
    /// The nearest name to a host name.
    pub fn like(text: &str) -> Name {
        let near: String = text.chars().filter(|c| is_name_part(*c)).take(NAME_BYTES).collect();
        near.try_into().unwrap_or_else(|_| Name("device".into()))
    }

    /// For a device whose name is taken.
    pub fn with_suffix(&self, id: &DeviceId) -> Name {
        Name(format!("{:.57}-{:.6}", self, id))
    }
}

impl Hash {
    pub fn of(text: &str) -> Hash {
        Hash(hex::encode(Sha256::digest(text)))
    }

    pub fn device_id(&self) -> DeviceId {
        DeviceId(self.0[..ID_DIGITS].into())
    }
}

/// A credential. It has neither `Debug` nor `Display`, so it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn random() -> Result<Secret> {
        bulkhead_broker::random_hex(32).map(Secret)
    }

    /// A token as a file or a variable holds it.
    pub fn token(text: &str) -> Result<Secret> {
        let token = text.trim_start_matches('\u{feff}').trim();
        let fits = (32..=256).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic());
        fits.then(|| Secret(token.into())).context("a token is one word of 32 to 256 ASCII characters")
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> Hash {
        Hash::of(&self.0)
    }
}

/// It goes from the administrator to the device's owner, past the relay. So the key that the device
/// pins is never one that the relay chose.
pub struct JoinCode {
    pub secret: Secret,
    pub key: [u8; 32],
}

impl JoinCode {
    pub fn new(key: [u8; 32]) -> Result<JoinCode> {
        Ok(JoinCode { secret: Secret(bulkhead_broker::random_hex(16)?), key })
    }

    /// The relay knows the hash of the whole code, so a slip in either part is refused.
    pub fn whole(&self) -> Secret {
        Secret(format!("zone1-{}-{}", self.secret.0, hex::encode(self.key)))
    }

    pub fn parse(text: &str) -> Result<JoinCode> {
        let parts = || {
            let (secret, key) = text.trim().strip_prefix("zone1-")?.split_once('-')?;
            let key = hex::decode(key).ok()?.try_into().ok()?;
            is_hex(secret, 32).then(|| JoinCode { secret: Secret(secret.into()), key })
        };
        parts().context("that is not a whole join code; one starts with `zone1-` and has 103 characters")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_name_gives_a_name_that_can_take_a_suffix() {
        let id = Hash::of("key").device_id();
        for (host, name) in [("web-1.lan", "web-1.lan"), ("a b\n", "ab"), ("", "device"), ("..", "device")] {
            assert_eq!(Name::like(host).as_ref(), name);
        }
        assert_eq!(Name::like(id.as_ref()).as_ref(), "device");
        let longest = Name::like(&"x".repeat(99)).with_suffix(&id);
        assert_eq!((longest.0.len(), longest.0.parse()), (NAME_BYTES, Ok(longest.clone())));
    }
}
