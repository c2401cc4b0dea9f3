//! A successful call's result. It goes from the worker to the front, past the broker.

use bincode::{Decode, Encode};

use crate::Code;

#[derive(Debug, Default, Encode, Decode)]
pub struct Reply(pub Vec<Block>);

#[derive(Debug, Encode, Decode)]
pub enum Block {
    Text(String),
    Image {
        mime: String,
        base64: String,
    },
    /// Text that stands for a part of the call which was refused.
    Refused(Code, String),
}

impl Reply {
    /// The first refusal in it, for the audit log.
    pub fn refusal(&self) -> Option<Code> {
        self.0.iter().find_map(|block| if let Block::Refused(code, _) = block { Some(*code) } else { None })
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Reply(vec![Block::Text(text)])
    }
}
