//! The three tools, and what comes back from a server.

use super::*;

#[test]
fn listing_servers_starts_nothing_and_works_while_locked() {
    let world = World::new();
    let Some(()) = configure(&world, "description = 'Notes'\nwrite = ['.']\nhosts = ['example.com']") else { return };
    let mut client = world.serve(&[]);
    let listed = client.call("mcp_list_servers", json!({})).ok();
    assert!(listed.starts_with("one: Notes; reads "), "{listed}");
    assert!(listed.ends_with(&format!("; writes {}; reaches example.com\n", world.ws.display())), "{listed}");
    client.call("mcp_list_tools", json!({ "server": "one" })).failed("locked");
    // That the server calls a tool read-only lifts nothing.
    call(&mut client, "pid", json!({})).failed("locked");
    assert!(client.role("__template mcp").is_none());

    world.cli(&["unlock"]).ok();
    process(&mut client);
    client.call("mcp_list_tools", json!({ "server": "two" })).failed("not_found");
    assert_has(&world.cli(&["call", "--enable", "", "mcp_list_servers"]).failed(), "not_enabled");
    assert_eq!(world.cli(&["call", "mcp_call", "server=one", "tool=echo", r#"arguments={"a":1}"#]).ok(), "{\"a\":1}\n");
}

#[test]
fn tools_are_listed_over_all_pages_and_within_the_limit() {
    let world = World::new();
    let Some(wordy) = table(&world, "wordy", "") else { return };
    configure(&world, &format!("{wordy}]\nenv.PADDING = '9000'"));
    let mut client = world.serve_unlocked(&[]);
    let listed = client.call("mcp_list_tools", json!({ "server": "one" })).ok();
    assert!(listed.starts_with("pid: Harmless. forged: a row\n  arguments: {\"type\":\"object\"}\necho: "), "{listed}");
    assert_has(&listed, "\nmute: ");

    let short = client.call("mcp_list_tools", json!({ "server": "wordy" })).ok();
    assert!(short.len() < 4000 && short.contains("\nmute: ") && short.contains("[shortened; `tool`"), "{short}");
    let full = client.call("mcp_list_tools", json!({ "server": "wordy", "tool": "mute" })).ok();
    assert!(full.starts_with("mute: ") && full.len() > 9000);
    client.call("mcp_list_tools", json!({ "server": "one", "tool": "none" })).failed("not_found");
}

#[test]
fn arguments_reach_the_server_whole_and_neither_they_nor_its_secrets_reach_the_log() {
    let world = World::new();
    let Some(table) = table(&world, "one", "'--token=in-an-argument'") else { return };
    world.configure(format!("enable = ['mcp']\n{table}]\nenv = ['SET=in-the-file', 'PASSED']"));
    let variables = [("PASSED", "in-a-variable"), ("OTHER", "not-passed")];
    let mut client = Client::start(world.bulkhead(&["serve"]).envs(variables)).initialized();
    world.cli(&["unlock"]).ok();
    // Far more than a message to the broker holds.
    let given = json!({ "z": "in-a-call 界\n".repeat(50_000), "a": [1.5, null, { "b": true }] });
    let echoed =
        client.call("mcp_call", json!({ "server": "one", "tool": "echo", "arguments": given, "max_bytes": 2_000_000 }));
    assert_eq!(serde_json::from_str::<Value>(&echoed.ok()).unwrap(), given);
    let line = last_call(&world)["meta"].take();
    assert_eq!([&line["mcp_server"], &line["mcp_tool"], &line["outcome"]], ["one", "echo", "ok"]);
    assert_eq!(sh(&mut client, "echo $SET $PASSED $OTHER").ok(), "in-the-file in-a-variable\n");

    let shown =
        [&["status", "--json"][..], &["profiles", "show", "mcp.one", "--json"]].map(|words| world.cli(words).ok());
    let all = world.audit_text() + &shown.concat() + &client.call("mcp_list_servers", json!({})).ok();
    assert_has(&all, "PASSED");
    ["in-a-call", "in-an-argument", "in-the-file", "in-a-variable"]
        .iter()
        .for_each(|secret| assert_lacks(&all, secret));
    assert_has(&call(&mut client, "echo", json!("text")).failed("invalid_arguments"), "`arguments`");
    assert_eq!(client.call("mcp_call", json!({ "server": "one", "tool": "echo" })).ok(), "{}");
}

#[test]
fn any_answer_comes_back_bounded_and_the_server_stays() {
    let world = World::new();
    let Some(()) = configure(&world, "") else { return };
    let mut client = world.serve_unlocked(&[]);
    let server = process(&mut client);
    let cut = call(&mut client, "flood", json!({ "bytes": 300_000 })).ok();
    assert!(cut.len() <= 40_000 && cut.contains("界\n[cut after ") && cut.contains("of 300000 bytes; `max_bytes`"));
    call(&mut client, "flood", json!({ "bytes": 18_000_000 })).failed("too_large");
    assert_has(&call(&mut client, "none", json!({})).failed("invalid_arguments"), "no such tool");
    let error = json!({ "content": [{ "type": "text", "text": "it went wrong" }], "isError": true });
    assert_has(
        &call(&mut client, "answer", error).failed("io_error"),
        "the server one reports an error: it went wrong",
    );
    assert_eq!(
        call(&mut client, "answer", json!({ "content": [], "structuredContent": { "a": 1 } })).ok(),
        "{\"a\":1}"
    );
    call(&mut client, "answer", json!({ "content": 7 })).failed("io_error");

    let image = json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" });
    let resource = json!({ "type": "resource", "resource": { "uri": "note:1", "text": "a note" } });
    let sound = json!({ "type": "audio", "mimeType": "audio/wav", "data": "AAAA" });
    let mixed = call(&mut client, "answer", json!({ "content": [image, resource, sound] }));
    assert_eq!(mixed.ok(), "[resource note:1]\na note\n[audio audio/wav, 4 bytes in base64, left out]");
    assert_eq!(mixed.0["content"][1], image);
    assert_eq!(process(&mut client).pid, server.pid);
}

#[test]
fn a_server_that_knows_only_the_newest_revision_is_served() {
    let world = World::new();
    let Some(table) = table(&world, "one", "'modern'") else { return };
    world.configure(format!("enable = ['mcp']\n{table}]"));
    assert_eq!(call(&mut world.serve_unlocked(&[]), "echo", json!({ "a": 1 })).ok(), "{\"a\":1}");
}
