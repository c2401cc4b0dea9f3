//! The only module that encodes or decodes. Every length is checked before it is allocated.
//!
//! A [`Link`] carries small messages and descriptors. Bulk content goes in frames on a stream.

use std::cell::RefCell;
use std::io::{self, BufWriter, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use bincode::config::{self, Config};
pub use bincode::{Decode, Encode};
use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, RecvFlags, ReturnFlags, SendFlags, SocketFlags, SocketType};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

use crate::limits::{MESSAGE_BYTES, REQUEST_LINE_BYTES};

/// The most descriptors in one message.
pub const MAX_FDS: usize = 64;

// The decoder counts the memory that it claims, and a short string costs more there than on the wire.
const MESSAGE: usize = 32 * MESSAGE_BYTES;
const FRAME: usize = 2 * REQUEST_LINE_BYTES;

fn format<const LIMIT: usize>() -> impl Config {
    config::standard().with_limit::<LIMIT>()
}

fn invalid(error: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error.to_string())
}

fn decode_whole<T: Decode<()>>(bytes: &[u8], format: impl Config) -> io::Result<T> {
    match bincode::decode_from_slice(bytes, format).map_err(invalid)? {
        (value, used) if used == bytes.len() => Ok(value),
        _ => Err(invalid("bytes after the end of a message")),
    }
}

pub fn decode_message<T: Decode<()>>(bytes: &[u8]) -> io::Result<T> {
    decode_whole(bytes, format::<MESSAGE>())
}

pub fn encoded_len(value: &impl Encode) -> io::Result<usize> {
    let mut size = bincode::enc::write::SizeWriter::default();
    bincode::encode_into_writer(value, &mut size, config::standard()).map_err(invalid)?;
    Ok(size.bytes_written)
}

/// One end of a connected seqpacket socket: each message arrives whole or not at all.
#[derive(Debug)]
pub struct Link(OwnedFd);

impl Link {
    pub fn pair() -> io::Result<(Link, Link)> {
        let (a, b) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Link(a), Link(b)))
    }

    pub fn send(&self, message: &impl Encode, fds: &[BorrowedFd]) -> io::Result<()> {
        self.send_flagged(message, fds, SendFlags::empty())
    }

    /// Fails with `WouldBlock` instead of waiting for the peer.
    pub fn try_send(&self, message: &impl Encode, fds: &[BorrowedFd]) -> io::Result<()> {
        self.send_flagged(message, fds, SendFlags::DONTWAIT)
    }

    fn send_flagged(&self, message: &impl Encode, fds: &[BorrowedFd], flags: SendFlags) -> io::Result<()> {
        let bytes = bincode::encode_to_vec(message, config::standard()).map_err(invalid)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if bytes.len() > MESSAGE_BYTES || !(fds.is_empty() || control.push(SendAncillaryMessage::ScmRights(fds))) {
            return Err(invalid("a message is too large to send"));
        }
        retry_on_intr(|| net::sendmsg(self, &[IoSlice::new(&bytes)], &mut control, flags | SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// The next message and its descriptors. The end of the link is `UnexpectedEof`.
    pub fn recv<T: Decode<()>>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.recv_flagged(RecvFlags::empty(), true)
    }

    /// Fails with `WouldBlock` instead of waiting for the peer.
    pub fn try_recv<T: Decode<()>>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.recv_flagged(RecvFlags::DONTWAIT, true)
    }

    /// For a peer that is not trusted: never waits, and a descriptor is an error.
    pub fn recv_untrusted<T: Decode<()>>(&self) -> io::Result<T> {
        Ok(self.recv_flagged(RecvFlags::DONTWAIT, false)?.0)
    }

    fn recv_flagged<T: Decode<()>>(&self, flags: RecvFlags, take_fds: bool) -> io::Result<(T, Vec<OwnedFd>)> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; MESSAGE_BYTES]));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = RecvAncillaryBuffer::new(if take_fds { &mut space } else { &mut [] });
        BUFFER.with_borrow_mut(|buffer| {
            let flags = flags | RecvFlags::CMSG_CLOEXEC;
            let got = retry_on_intr(|| net::recvmsg(self, &mut [IoSliceMut::new(buffer)], &mut control, flags))?;
            let mut fds = Vec::new();
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(passed) = message {
                    fds.extend(passed);
                }
            }
            if got.flags.intersects(ReturnFlags::TRUNC | ReturnFlags::CTRUNC) {
                return Err(invalid("a message is too large, or carries descriptors that it may not"));
            }
            if got.bytes == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok((decode_message(&buffer[..got.bytes])?, fds))
        })
    }

    /// Sends a small message without allocating, so that a signal handler can call it.
    pub fn send_last_words(&self, message: impl Encode) {
        let mut bytes = [0; 32];
        if let Ok(len) = bincode::encode_into_slice(message, &mut bytes, config::standard()) {
            let _ = rustix::io::write(self, &bytes[..len]);
        }
    }
}

impl From<OwnedFd> for Link {
    fn from(fd: OwnedFd) -> Self {
        Link(fd)
    }
}

impl From<Link> for OwnedFd {
    fn from(link: Link) -> Self {
        link.0
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Link {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A frame is its length in this many little-endian bytes, and then the encoded value.
/// Each content field of a call is a frame of bare text, so that it need not be copied to be sent.
pub const FRAME_HEADER: usize = 4;

pub fn frame_header(len: usize) -> io::Result<[u8; FRAME_HEADER]> {
    Ok(u32::try_from(len).map_err(invalid)?.to_le_bytes())
}

pub fn write_frame(stream: impl Write, value: &impl Encode) -> io::Result<()> {
    let len = encoded_len(value)?;
    let mut stream = BufWriter::with_capacity((FRAME_HEADER + len).min(MESSAGE_BYTES), stream);
    stream.write_all(&frame_header(len)?)?;
    bincode::encode_into_std_write(value, &mut stream, config::standard()).map_err(invalid)?;
    stream.flush()
}

pub fn frame_len(header: [u8; FRAME_HEADER], limit: usize) -> io::Result<usize> {
    Some(u32::from_le_bytes(header) as usize).filter(|len| *len <= limit).ok_or_else(|| invalid("a frame is too large"))
}

pub fn decode_frame<T: Decode<()>>(body: &[u8]) -> io::Result<T> {
    decode_whole(body, format::<FRAME>())
}

/// Decodes straight from the stream, so that a large value is in memory only once.
pub fn read_frame<T: Decode<()>>(mut stream: impl Read) -> io::Result<T> {
    let mut header = [0; FRAME_HEADER];
    stream.read_exact(&mut header)?;
    let body = stream.take(frame_len(header, REQUEST_LINE_BYTES)? as u64);
    bincode::decode_from_std_read(&mut io::BufReader::new(body), format::<FRAME>()).map_err(invalid)
}
