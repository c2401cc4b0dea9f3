//! The official TypeScript SDK's client, which checks each message against its schemas.

use std::process::Command;

use super::{repository, tour};
use crate::harness::*;

#[test]
fn searches_and_reads_with_all_calls_at_once() {
    let Some(node) = Node::installed() else { return };
    let world = repository();
    let steps = tour(&world);
    let calls: Value = steps.iter().map(|(tool, arguments, _)| json!([tool, arguments])).collect();

    let mut command = Command::new(&node.program);
    command.current_dir(&world.ws).env_clear().env("HOME", &world.home).env("PATH", "/usr/bin:/bin");
    command.arg(node.file("sdk.js")).arg(calls.to_string());
    if is_root() {
        let [uid, gid] = Node::ids(&world);
        command.args(["setpriv", "--reuid", &uid, "--regid", &gid, "--clear-groups"]);
    }
    let seen: Value = serde_json::from_str(&Ran::of(command.arg(&world.binary).arg("serve")).ok()).unwrap();

    assert_eq!(seen["server"]["name"], "bulkhead");
    assert_eq!(seen["errors"], json!([]));
    for (index, (tool, _, check)) in steps.into_iter().enumerate() {
        assert!(seen["tools"].as_array().unwrap().iter().any(|listed| listed["name"] == tool), "{tool} is not listed");
        check(&world, Answer(seen["results"][index].clone()));
    }
}
