//! Real MCP clients, each searching and reading the same git repository.

mod claude_code;
mod rust_sdk;
mod typescript_sdk;

use crate::harness::*;

/// A repository of real sources, with an ignored build folder.
fn repository() -> World {
    let world = World::new();
    world.write("src/lease.rs", include_str!("../../../broker/src/lease.rs"));
    world.write("LICENSE", include_str!("../../../LICENSE-APACHE"));
    world.write("docs/überblick.md", NOTE);
    world.write("target/copy.md", NOTE);
    world.write(".gitignore", "/target\n");
    world.sh("git init -q . && git add . && git -c user.name=test -c user.email=test@example.com commit -qm Start");
    world
}

const NOTE: &str = "# Notes\n\nThe \"Bulkhead\" 隔壁 holds\tunder C:\\load 🚢\n";

/// A call, and what must hold of its answer.
type Step = (&'static str, Value, fn(&World, Answer));

fn tour(world: &World) -> Vec<Step> {
    vec![
        ("workspace_info", json!({}), |world, answer| assert_has(&answer.ok(), world.ws.to_str().unwrap())),
        ("fs_search", json!({ "query": "隔壁" }), |_, answer| {
            assert_has(&answer.ok(), &format!("docs/überblick.md:3:{}", NOTE.lines().last().unwrap()));
            assert_lacks(&answer.ok(), "target/");
        }),
        ("fs_search", json!({ "query": "Licensor" }), |world, answer| {
            let by_git = world.sh("git grep -n Licensor");
            assert!(by_git.lines().count() > 5);
            by_git.lines().for_each(|hit| assert_has(&answer.ok(), hit));
        }),
        ("fs_find", json!({ "pattern": "*.rs" }), |_, answer| assert_has(&answer.ok(), "src/lease.rs")),
        ("fs_list", json!({ "path": "docs" }), |_, answer| assert_has(&answer.ok(), "überblick.md")),
        ("fs_read", json!({ "path": "src/lease.rs" }), |world, answer| {
            assert_has(&answer.ok(), world.read("src/lease.rs").trim_end());
        }),
        ("fs_read", json!({ "path": "docs/überblick.md" }), |_, answer| assert_has(&answer.ok(), NOTE.trim_end())),
        ("fs_read", json!({ "path": world.outside.join("secret.txt") }), |_, answer| {
            assert_lacks(&answer.failed("outside_workspace"), World::SECRET);
        }),
    ]
}
