//! MCP on the wire: revisions, schemas, concurrency, and input that is not what it should be.

use crate::harness::*;

fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

#[test]
fn each_handshake_revision_is_served() {
    let world = World::new();
    for (asked, agreed) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
        ("1999-01-01", "2025-11-25"),
    ] {
        let mut client = Client::start(&mut world.bulkhead(&["serve"]));
        // Claude Code probes first, and falls back.
        client.request("server/discover", modern(json!({})));
        let server = client.initialize(asked);
        assert_eq!(server["protocolVersion"], agreed);
        assert_eq!(server["serverInfo"]["name"], "bulkhead");
        assert!((100..500).contains(&server["instructions"].as_str().unwrap().len()));
        assert_has(&client.call("workspace_info", json!({})).ok(), world.ws.to_str().unwrap());
    }
}

#[test]
fn revision_2026_needs_no_handshake_and_hears_of_a_reload() {
    let world = World::new();
    let mut client = Client::start(&mut world.bulkhead(&["serve"]));
    let found = client.request("server/discover", modern(json!({})));
    assert!(found["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")), "{found}");
    let waited = client.request("tools/call", modern(json!({ "name": "wait_ms", "arguments": { "ms": 1 } })));
    assert_eq!(waited["result"]["resultType"], "complete");
    assert_eq!(waited["result"]["content"][0]["text"], "waited 1 ms");

    client.send("subscriptions/listen", modern(json!({ "notifications": { "toolsListChanged": true } })));
    client.receive(|message| message["method"] == "notifications/subscriptions/acknowledged");
    world.configure("enable = ['write']");
    world.cli(&["reload"]).ok();
    client.receive(|message| message["method"] == "notifications/tools/list_changed");
    assert_has(&client.request("tools/list", modern(json!({}))).to_string(), "fs_write");
}

#[test]
fn schemas_are_flat_and_tools_are_annotated() {
    let world = World::new();
    let listed = world
        .serve(&["--enable", "write,delete,exec,background,host-processes,screen,notify,input,mcp"])
        .request("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    assert_eq!(tools.len(), bulkhead_protocol::TOOLS.len());
    for tool in tools {
        let schema = tool["inputSchema"].to_string();
        for unwanted in ["$ref", "$defs", "anyOf", "oneOf", "allOf", "\"format\"", "null", "\"type\":["] {
            assert_lacks(&schema, unwanted);
        }
        assert_eq!(tool["inputSchema"]["type"], "object");
        assert!(tool["annotations"]["readOnlyHint"].is_boolean());
    }
    let tool = |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap();
    assert_eq!(tool("fs_read")["annotations"]["readOnlyHint"], true);
    assert_eq!(tool("fs_read")["inputSchema"]["required"], json!(["path"]));
    assert_eq!(tool("fs_read")["inputSchema"]["properties"]["as"]["enum"], json!(["text", "base64"]));
    assert_eq!(tool("fs_delete")["annotations"]["destructiveHint"], true);
}

#[test]
fn bad_json_gets_an_error_and_the_server_lives() {
    let world = World::new();
    let mut client = Client::start(&mut world.bulkhead(&["serve"]));
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let call = |arguments: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"fs_read","arguments":{arguments}}},"id":"x"}}"#
        )
    };
    let cases: [(Vec<u8>, i64, Value); 11] = [
        (b"{not json".into(), -32700, Value::Null),
        (b"\xff\xfe\x00".into(), -32700, Value::Null),
        (br#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"#.into(), -32700, json!(7)),
        (b"42".into(), -32600, Value::Null),
        (deep.clone().into(), -32600, Value::Null),
        (br#"{"id":8,"method":"ping"}"#.into(), -32600, json!(8)),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), -32600, Value::Null),
        (call(&format!(r#"{{"path":{deep}}}"#)).into(), -32602, json!("x")),
        (call(r#"{"path":"\ud800"}"#).into(), -32602, json!("x")),
        (call("[]").into(), -32602, json!("x")),
        (format!(r#"{{"jsonrpc":"2.0","id":9,"method":"ping","params":{{"a":{deep}}}}}"#).into(), -32602, json!(9)),
    ];
    // Both before the handshake and after it.
    for round in 0..2 {
        for (line, code, id) in &cases {
            client.send_line(line);
            let error = client.receive(|_| true);
            assert_eq!((&error["error"]["code"], &error["id"]), (&json!(code), id), "{error}");
        }
        client.send_line("\r\n{\"jsonrpc\":\"2.0\",\"id\":99,\"result\":{}}\r");
        if round == 0 {
            client.initialize("2025-11-25");
        }
    }
    assert_eq!(client.request("no/such", json!({}))["error"]["code"], -32601);
    assert_has(
        client.request("tools/call", json!({ "name": "unlock" }))["error"]["message"].as_str().unwrap(),
        "`unlock`",
    );
    client.call("wait_ms", json!({ "ms": 0 })).ok();
    assert_eq!(client.unread, [] as [Value; 0]);
}

/// A sound call takes a parser of its own. A stray member sends the same call to the other one.
#[test]
fn odd_json_is_read_alike_by_both_parsers() {
    let world = World::new();
    let mut client = world.serve(&[]);
    let nested = |open: &str, close: &str, depth| format!("{}0{}", open.repeat(depth), close.repeat(depth));
    let words = r#"1 1.0 1e0 -0 01 1. +1 1e999 18446744073709551616 NaN tru null [1,] {"a":1,} "\u0000" "\ud800"
        "\udc00\ud800" "\ud83d\ude00" "\x" "\u12" 1,"ms":2"#;
    let mut values: Vec<Vec<u8>> = words.split_whitespace().map(Into::into).collect();
    values.extend([b"\"\t\"".into(), b"\"\xff\"".into(), b"\"\xed\xa0\x80\"".into(), b"1\0".into()]);
    for depth in [100, 200, 250, 300_000] {
        values.extend([nested("[", "]", depth), nested(r#"{"a":"#, "}", depth)].map(String::into_bytes));
    }
    for (before, after) in [
        (r#""name":"wait_ms","arguments":{"ms":"#, "}"),
        (r#""name":"fs_stat","arguments":{"path":"#, "}"),
        (r#""name":"wait_ms","arguments":{"ms":0},"_meta":{"a":"#, "}"),
        (r#""name":"wait_ms","arguments":{"ms":0},"unknown":"#, ""),
        (r#""name":"#, ""),
    ] {
        for value in &values {
            let [quick, careful] = ["", r#""stray":0,"#].map(|stray| {
                let head = format!(r#"{{"jsonrpc":"2.0","id":"x",{stray}"method":"tools/call","params":{{{before}"#);
                client.send_line([head.as_bytes(), value, after.as_bytes(), b"}}"].concat());
                let answer = client.receive(|_| true);
                (answer["result"]["isError"] == false).then(|| answer["result"].clone())
            });
            // The quick one allows 255 levels, and the other 128.
            if !(256..2000).contains(&value.len()) || careful.is_some() {
                assert_eq!(quick, careful, "{before}{:.40}", String::from_utf8_lossy(value));
            }
        }
    }
    // serde_json parses the string under this key as JSON. That must not be a way round its limit on depth.
    let hide = |json: String| {
        let text = json.replace('\\', r"\u005c").replace('"', r"\u0022");
        nested("[", "]", 100).replace('0', &format!(r#"{{"$serde_json::private::RawValue":"{text}"}}"#))
    };
    let ms = (0..300).fold("0".into(), |json, _| hide(json));
    let params = format!(r#"{{"name":"wait_ms","arguments":{{"ms":{ms}}}}}"#);
    client.send_line(format!(r#"{{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{params}}}"#));
    assert!(client.receive(|_| true)["error"].is_object());
    client.call("wait_ms", json!({ "ms": 0 })).ok();
}

#[test]
fn a_line_over_the_limit_is_refused_by_its_id() {
    let world = World::new();
    let mut client = world.serve(&[]);
    let padded = |bytes: usize| {
        let (head, tail) =
            (r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"workspace_info""#, r#"},"id":500}"#);
        [head, &" ".repeat(bytes - head.len() - tail.len()), tail].concat()
    };
    for bytes in [(128 << 20) + 1, 140 << 20] {
        client.send_line(padded(bytes));
        assert_has(client.receive(|message| message["id"] == 500)["error"]["message"].as_str().unwrap(), "128 MB");
    }
    client.send_line(padded(20 << 20));
    client.finish(500).ok();
}

#[test]
fn wrong_arguments_are_named() {
    let world = World::new();
    let mut client = world.serve(&[]);
    for (tool, arguments, named) in [
        ("fs_read", json!({}), "`path`"),
        ("fs_read", json!({ "path": 3 }), "`path`"),
        ("fs_read", json!({ "path": "a", "lines": 3 }), "`lines`"),
        ("fs_read", json!({ "path": "a", "as": "hex" }), "`as`"),
        ("fs_read", json!({ "path": "a", "max_bytes": -1 }), "`max_bytes`"),
        ("fs_read_many", json!({ "paths": ["a", 1] }), "`paths[1]`"),
        ("wait_ms", json!({ "ms": "9".repeat(100_000) }), "`ms`"),
    ] {
        let error = client.call(tool, arguments).failed("invalid_arguments");
        assert_has(&error, named);
        assert!(error.len() < 600, "{error}");
    }
    client.call("fs_read", json!({ "path": "a".repeat(200_000) })).failed("too_large");
    client.call("wait_ms", json!({ "ms": 0 })).ok();
}

#[test]
fn calls_run_side_by_side_then_queue_then_are_refused() {
    let world = World::new();
    let mut client = world.serve(&[]);
    let running = || {
        serde_json::from_str::<Value>(&world.cli(&["status", "--json"]).ok()).unwrap()["servers"][0]["running_calls"]
            .clone()
    };
    let slow: Vec<_> = (0..64).map(|_| client.begin("wait_ms", json!({ "ms": 60_000 }))).collect();
    eventually("64 calls run at once", || running() == 64);
    let queued: Vec<_> = (0..513).map(|_| client.begin("wait_ms", json!({ "ms": 0 }))).collect();
    let refused = client.receive(|_| true);
    Answer(refused["result"].clone()).failed("busy");
    assert_eq!(running(), 64);

    client.cancel(slow[0]);
    for id in queued.into_iter().filter(|id| refused["id"] != *id) {
        client.finish(id).ok();
    }
    assert_eq!(client.unread, [] as [Value; 0], "a cancelled call gets no answer");
}

#[test]
fn a_long_call_reports_progress_and_cancelling_ends_its_worker() {
    let world = World::new();
    let mut client = world.serve(&[]);
    let id = client.send(
        "tools/call",
        json!({ "name": "wait_ms", "arguments": { "ms": 60_000 }, "_meta": { "progressToken": "p" } }),
    );
    let [first, second] =
        [(); 2].map(|()| client.receive(|message| message["method"] == "notifications/progress")["params"].take());
    assert_eq!(first["progressToken"], "p");
    assert!(second["progress"].as_f64() > first["progress"].as_f64());

    let [worker] = client.workers("idle")[..] else { panic!("one worker") };
    client.cancel(id);
    eventually("the worker is gone", || !is_alive(&worker));
    assert_eq!(world.audit().last().unwrap()["meta"]["outcome"], "cancelled");
}

#[test]
fn requests_can_come_from_a_file_and_go_to_one() {
    let world = World::new();
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": modern(json!({})) });
    world.write("in.json", request.to_string());
    world.sh(&format!("{} serve < in.json > out.json", world.binary.display()));
    assert_has(&world.read("out.json"), "fs_search");
}
