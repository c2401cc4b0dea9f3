//! Hands a call to the code of its tool.

use bulkhead_protocol::messages::Assignment;
use bulkhead_protocol::{Call, Capability, Failure, Reply};

use crate::{Context, info};

pub fn dispatch(context: &Context, Assignment { call, briefing }: Assignment) -> Result<Reply, Failure> {
    let boundary = &context.boundary;
    match call {
        Call::WorkspaceInfo(_) => Ok(info::workspace(boundary.policy(), &briefing)),
        Call::WaitMs(args) => info::wait(args),
        _ if call.tool().capability == Some(Capability::Read) => bulkhead_read::serve(boundary, call),
        _ => bulkhead_write::serve(boundary, call, &briefing),
    }
}
