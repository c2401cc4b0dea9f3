//! A forked process faults on each page of code and data that it first touches, which takes longer
//! than a small call. So a spare goes through the motions while it waits. It changes nothing.

use std::hint::black_box;

use bulkhead_paths::{Follow, Guard};
use bulkhead_protocol::args::FsStat;
use bulkhead_protocol::messages::Assignment;
use bulkhead_protocol::{Call, Failure, wire};

use crate::Context;

pub fn rehearse(Context { boundary, profile, .. }: &Context) {
    let mut frame = Vec::new();
    let assignment = Assignment { call: Call::FsStat(FsStat { path: ".".into() }), briefing: Default::default() };
    let _ = wire::write_frame(&mut frame, &assignment);
    let _ = black_box(wire::decode_message::<Assignment>(&frame[wire::FRAME_HEADER..]).map(|sent| sent.call.tool()));
    if profile.names_roots()
        && let Ok(root) = boundary.resolve(".", Follow::Yes)
    {
        let _ = black_box(root.open_file(&boundary.show(root.path())));
        if profile.syscalls.iter().any(|group| group == "guard") {
            black_box(Guard::new(boundary).map(|guard| guard.ordinary(&root)).is_ok());
        }
    }
    let _ = wire::write_frame(&mut frame, &Ok::<_, Failure>(bulkhead_read::rehearse()));
}
