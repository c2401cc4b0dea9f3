use bulkhead_paths::Boundary;
use bulkhead_protocol::{Call, Code, Failure, Reply};

pub fn serve(_: &Boundary, call: Call) -> Result<Reply, Failure> {
    Err(Code::Unsupported.because(format!("{} is not built yet", call.tool().name)))
}
