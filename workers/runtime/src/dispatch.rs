//! Hands a call to the code of its tool.

use std::os::fd::OwnedFd;

use bulkhead_protocol::messages::Assignment;
use bulkhead_protocol::{Call, Capability, Code, Failure, Reply};

use crate::{Context, info};

pub fn dispatch(
    context: &Context,
    Assignment { call, briefing }: Assignment,
    mut lent: Vec<OwnedFd>,
) -> Result<Reply, Failure> {
    let boundary = &context.boundary;
    match call {
        Call::WorkspaceInfo(_) => Ok(info::workspace(boundary.policy(), &briefing)),
        Call::WaitMs(args) => info::wait(args),
        _ => match call.tool().capability {
            Some(Capability::Read) | None => bulkhead_read::serve(boundary, call),
            Some(Capability::Write | Capability::Delete) => bulkhead_write::serve(boundary, call, &briefing),
            Some(Capability::Exec | Capability::Background) => bulkhead_exec::jobs::serve(call, briefing, lent.pop()),
            Some(Capability::Mcp) => Ok(bulkhead_mcp::servers(boundary.policy())),
            Some(Capability::HostProcesses) => bulkhead_processes::serve(boundary.policy(), call),
            Some(Capability::Screen | Capability::Notify | Capability::Input) => {
                Err(Code::IoError.because("the call came without its desktop"))
            }
        },
    }
}
