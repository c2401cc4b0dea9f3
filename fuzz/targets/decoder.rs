//! What the broker makes of any bytes from the front or from a worker.

#![no_main]

use std::fmt::Debug;

use bulkhead_protocol::limits::{BULK_CALL_TIME, MB};
use bulkhead_protocol::messages::{Report, Request};
use bulkhead_protocol::wire::{self, Decode, Encode, FRAME_HEADER};

#[global_allocator]
static MEMORY: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// Memory is bounded whatever lengths the bytes claim, and a message has one end and one meaning.
fn decode<T: Decode<()> + Encode + Debug>(bytes: &[u8]) -> Option<T> {
    MEMORY.reset_peak_usage();
    let before = MEMORY.current_usage();
    let decoded = wire::decode_message::<T>(bytes);
    assert!(MEMORY.peak_usage() - before <= 8 * MB, "it took too much memory");
    let message = decoded.ok()?;
    assert!(wire::decode_message::<T>(&bytes[..bytes.len() - 1]).is_err(), "a cut message passed");
    assert!(wire::decode_message::<T>(&[bytes, &[0]].concat()).is_err(), "a padded message passed");
    // The broker encodes a call again for its worker, which must get what the log says.
    let mut frame = Vec::new();
    wire::write_frame(&mut frame, &message).unwrap();
    let passed_on = &frame[FRAME_HEADER..];
    assert!(passed_on.len() <= bytes.len(), "it grew on its way");
    assert_eq!(format!("{:?}", wire::decode_message::<T>(passed_on).unwrap()), format!("{message:?}"));
    Some(message)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    decode::<Report>(bytes);
    let Some(Request::Call(_, mut call)) = decode::<Request>(bytes) else { return };
    let variant = format!("{call:?}").split('(').next().unwrap().to_lowercase();
    assert_eq!(call.tool().name.replace('_', ""), variant, "it is authorized as another tool");
    assert!(call.arguments().time_limit() <= 2 * BULK_CALL_TIME, "it could hold a worker for too long");
    assert!(call.arguments_mut().contents().iter().all(|content| content.0.is_empty()), "content reached the broker");
});
