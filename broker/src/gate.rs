//! The decision. Only [`admit`] makes the value that starting a worker needs.

use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{Call, Code, Failure, Tool};

use crate::audit::{Audit, Level};
use crate::lease::{self, Lease};
use crate::record::Record;

/// A call that is enabled, that the lease covers, and that is in the log if it is privileged.
pub struct Admitted(Call);

impl Admitted {
    pub fn into_call(self) -> Call {
        self.0
    }

    pub fn call(&self) -> &Call {
        &self.0
    }
}

pub struct Gate<'a> {
    pub server: &'a str,
    pub policy: &'a Policy,
    pub lease: &'a Lease,
}

impl Gate<'_> {
    /// Whether the tool could be called now. It grants nothing.
    pub fn check(&self, tool: &Tool) -> Result<(), Failure> {
        if !tool.is_listed(&self.policy.capabilities) {
            return Err(tool.not_enabled());
        }
        if tool.needs_unlock() && !self.lease.is_unlocked(lease::now()) {
            return Err(locked(self.server, &format!("{} needs an unlocked server", tool.name)));
        }
        Ok(())
    }

    pub fn admit(&self, call: Call, record: &Record, audit: &mut Audit) -> Result<Admitted, Failure> {
        self.check(call.tool())?;
        if call.tool().needs_unlock() {
            audit.write(Level::Info, "call started", record).map_err(|error| {
                Code::IoError
                    .because(format!("nothing was done, since the audit log cannot be written: {error}; tell the user"))
            })?;
        }
        Ok(Admitted(call))
    }
}

pub fn locked(server: &str, what: &str) -> Failure {
    Code::Locked.because(format!("{what}; ask the user to run `bulkhead unlock --server {server}` in a terminal"))
}
