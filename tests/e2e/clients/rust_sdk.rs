//! rmcp's client, with a handshake and without one.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rmcp::model::{CallToolRequestParams, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};

use super::{repository, tour};
use crate::harness::*;

async fn take_the_tour(revision: ProtocolVersion, lifecycle: ClientLifecycleMode) {
    let world = repository();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let (stdin, stdout) = (OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
    let mut server = world.bulkhead(&["serve"]).stdin(stdin).stdout(stdout).spawn().unwrap();
    ours.set_nonblocking(true).unwrap();
    let transport = tokio::net::UnixStream::from_std(ours).unwrap().into_split();

    let story = async {
        let config = ClientConfig::default().with_protocol_version(revision.clone());
        let client = config.serve_with_lifecycle(transport, lifecycle).await.unwrap();
        assert_eq!(client.peer_info().unwrap().protocol_version, revision);
        let tools = client.list_all_tools().await.unwrap();
        for (tool, arguments, check) in tour(&world) {
            assert!(tools.iter().any(|listed| listed.name == tool), "{tool} is not listed");
            let call = CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments).unwrap());
            check(&world, Answer(json!(client.call_tool(call).await.unwrap())));
        }
        client.cancel().await.unwrap();
    };
    tokio::time::timeout(PATIENCE, story).await.unwrap();
    eventually("the server exits", || server.try_wait().unwrap().is_some());
    assert!(server.wait().unwrap().success());
}

#[tokio::test]
async fn searches_and_reads_after_initialize() {
    take_the_tour(ProtocolVersion::V_2025_11_25, ClientLifecycleMode::Initialize).await;
}

#[tokio::test]
async fn searches_and_reads_under_revision_2026() {
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    take_the_tour(ProtocolVersion::V_2026_07_28, lifecycle).await;
}
