//! The two tools that touch nothing.

use std::time::Duration;

use bulkhead_protocol::args::WaitMs;
use bulkhead_protocol::limits::WAIT_MS;
use bulkhead_protocol::messages::Briefing;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::quote;
use bulkhead_protocol::{Code, Failure, Reply};

pub(crate) fn workspace(policy: &Policy, briefing: &Briefing) -> Reply {
    let list = |items: Vec<String>, none: &str| if items.is_empty() { none.into() } else { items.join(", ") };
    let roots = policy.roots.iter().map(|root| quote(&root.path)).collect();
    let mut lines = vec![
        format!("roots: {}", list(roots, "none; the user names one with `bulkhead serve ROOT`")),
        format!("capabilities: {}", list(policy.capabilities.iter().map(ToString::to_string).collect(), "none")),
        format!("allowed programs: {}", list(policy.exec.allow.iter().map(quote).collect(), "none")),
    ];
    if policy.runs_commands() {
        lines.push(format!("allowed hosts: {}", list(policy.network.allow.clone(), "none")));
    }
    if let Briefing::Lock(state) = briefing {
        lines.push(format!("lock: {state}"));
    }
    lines.join("\n").into()
}

pub(crate) fn wait(WaitMs { ms }: WaitMs) -> Result<Reply, Failure> {
    if ms > WAIT_MS {
        return Err(Code::TooLarge.because(format!("`ms` is {ms}, over the limit of {WAIT_MS}; wait in several calls")));
    }
    std::thread::sleep(Duration::from_millis(ms));
    Ok(format!("waited {ms} ms").into())
}
