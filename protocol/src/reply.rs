//! A successful call's result. It goes from the worker to the front, past the broker.

use bincode::{Decode, Encode};

#[derive(Debug, Default, Encode, Decode)]
pub struct Reply(pub Vec<Block>);

#[derive(Debug, Encode, Decode)]
pub enum Block {
    Text(String),
    Image { mime: String, base64: String },
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Reply(vec![Block::Text(text)])
    }
}
