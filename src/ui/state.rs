//! What each server says at this moment. Nothing is remembered, so nothing stale can be shown.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bulkhead_broker::control::{self, Command, Handle};
use bulkhead_broker::{Dirs, always};
use serde_json::{Value, json};

/// One server that hangs must not freeze the view of the others.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn now(dirs: &Dirs) -> Value {
    let ask = |handle: Handle| {
        let ((sender, answer), id, dirs) = (mpsc::channel(), handle.id.clone(), dirs.clone());
        std::thread::spawn(move || sender.send(handle.send(&dirs, Command::Status)).is_ok());
        (id, answer)
    };
    let asked: Vec<_> = control::servers(dirs).into_iter().map(ask).collect();
    let deadline = Instant::now() + PATIENCE;
    let (mut servers, mut silent) = (Vec::new(), Vec::new());
    for (id, answer) in asked {
        match answer.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Ok(status)) => servers.push(status),
            Ok(Err(error)) => silent.push(json!({ "id": id, "why": error.root_cause().to_string() })),
            Err(_) => silent.push(json!({ "id": id, "why": "it is suspended, or very busy" })),
        }
    }
    servers.sort_by(|a, b| a.policy.workspace().cmp(&b.policy.workspace()));
    json!({ "servers": servers, "silent": silent, "always": always::list(dirs), "home": dirs.home.to_str() })
}
