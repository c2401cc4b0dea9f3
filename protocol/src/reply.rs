//! A successful call's result. It goes from the worker to the front, past the broker.

use bincode::{Decode, Encode};

use crate::Code;

/// Text and its bytes are encoded alike, so the front can check them in its own, faster way.
#[derive(Debug, Default, Encode, Decode)]
pub struct Reply<T = String>(pub Vec<Block<T>>);

#[derive(Debug, Encode, Decode)]
pub enum Block<T = String> {
    Text(T),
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

impl<T> Reply<T> {
    pub fn try_map<E>(self, to_text: impl Fn(T) -> Result<String, E>) -> Result<Reply, E> {
        let block = |block| match block {
            Block::Text(text) => to_text(text).map(Block::Text),
            Block::Image { mime, base64 } => Ok(Block::Image { mime, base64 }),
            Block::Refused(code, text) => Ok(Block::Refused(code, text)),
        };
        self.0.into_iter().map(block).collect::<Result<_, _>>().map(Reply)
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Reply(vec![Block::Text(text)])
    }
}
