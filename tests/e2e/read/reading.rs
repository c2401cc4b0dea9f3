//! `fs_read` and `fs_read_many`.

use std::os::unix::net::UnixListener;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

#[test]
fn text_comes_back_as_it_is_however_it_was_saved() {
    let (world, mut client) = after("");
    let text = "naïve 界 🚢\r\n\t\"quoted\" \\\nno last line end";
    let saved = [
        text.as_bytes().to_vec(),
        format!("\u{feff}{text}").into_bytes(),
        utf_16(text, u16::to_le_bytes),
        utf_16(text, u16::to_be_bytes),
    ];
    for bytes in saved {
        world.write("a.txt", bytes);
        assert_eq!(client.read("a.txt").ok(), text);
        assert_eq!(client.call("fs_read", json!({ "path": "a.txt", "start_line": -1 })).ok(), "no last line end");
        assert_eq!(client.call("fs_read", json!({ "path": "a.txt", "end_line": 1 })).ok(), "naïve 界 🚢\r\n");
        assert_eq!(client.call("fs_read_many", json!({ "paths": ["a.txt"] })).ok(), format!("==> a.txt <==\n{text}"));
        assert_eq!(
            client.call("fs_search", json!({ "query": "^naïve.*🚢$", "regex": true })).ok(),
            "a.txt:1:naïve 界 🚢\n"
        );
    }
    world.write("empty", "");
    assert_eq!(client.read("empty").ok(), "");
}

#[test]
fn lines_may_end_in_a_carriage_return_alone() {
    let (world, mut client) = after("");
    let text = format!("{}one\rtwo\rthree\r", "filler\r".repeat(50_000));
    for bytes in [utf_16(&text, u16::to_le_bytes), text.into_bytes()] {
        world.write("mac.csv", bytes);
        assert_eq!(client.call("fs_read", json!({ "path": "mac.csv", "start_line": 50_002 })).ok(), "two\rthree\r");
        assert_eq!(client.call("fs_read", json!({ "path": "mac.csv", "start_line": -1 })).ok(), "three\r");
        assert_eq!(client.call("fs_search", json!({ "query": "^two$", "regex": true })).ok(), "mac.csv:50002:two\n");
    }
    // A progress bar is a part of one line.
    world.write("mac.csv", format!("{}\ndone\n", "50%\r".repeat(5000)));
    assert_eq!(client.call("fs_read", json!({ "path": "mac.csv", "start_line": 2 })).ok(), "done\n");
    assert_eq!(client.search("done").ok(), "mac.csv:2:done\n");
}

#[test]
fn a_stray_byte_gets_a_note_and_a_binary_the_way_to_base64() {
    let (world, mut client) = after("");
    world.write("stray.txt", b"Acme\x99 anvils\n");
    let stray = client.read("stray.txt");
    assert_eq!(stray.content(), "Acme\u{fffd} anvils\n");
    assert_has(stray.notes(), "not UTF-8");

    let bytes: Vec<u8> = (0..=255).collect();
    world.write("program", &bytes);
    let note = client.read("program").ok();
    assert_has(&note, "binary");
    assert_has(&note, "as=base64");
    assert_eq!(
        client.call("fs_read", json!({ "path": "program", "as": "base64" })).ok(),
        BASE64_STANDARD.encode(&bytes)
    );
    let part = client.call("fs_read", json!({ "path": "program", "as": "base64", "offset": 10, "max_bytes": 5 }));
    assert_eq!(part.content(), BASE64_STANDARD.encode(&bytes[10..15]));
    assert_has(part.notes(), "offset=15");
}

#[test]
fn an_image_is_known_by_its_bytes_and_comes_back_as_one() {
    let (world, mut client) = after("");
    for (bytes, mime) in [
        (PNG, "image/png"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "image/jpeg"),
        (b"GIF89a\x01\0\x01\0", "image/gif"),
        (b"RIFF\x1a\0\0\0WEBPVP8L", "image/webp"),
    ] {
        world.write("picture", bytes);
        let image = json!([{ "type": "image", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime }]);
        assert_eq!(client.read("picture").0["content"], image);
        assert_eq!(
            client.call("fs_read", json!({ "path": "picture", "as": "base64" })).ok(),
            BASE64_STANDARD.encode(bytes)
        );
    }
    world.write("notes.gif", "GIF89a is a format\n");
    assert_eq!(client.read("notes.gif").ok(), "GIF89a is a format\n");
    world.write("huge.png", [PNG, &vec![0; 10 * MB]].concat());
    assert_has(&client.read("huge.png").failed("too_large"), "as=base64");
}

#[test]
fn lines_and_offsets_choose_a_part() {
    let (_world, mut client) = after(r"printf 'one\ntwo\nthree\nfour\n' >a");
    let mut read = |mut arguments: Value| {
        arguments["path"] = json!("a");
        client.call("fs_read", arguments)
    };
    for (arguments, expected) in [
        (json!({ "start_line": 2, "end_line": 3 }), "two\nthree\n"),
        (json!({ "start_line": 3 }), "three\nfour\n"),
        (json!({ "end_line": 1, "as": "text" }), "one\n"),
        (json!({ "start_line": 4, "end_line": u64::MAX }), "four\n"),
        (json!({ "start_line": -2 }), "three\nfour\n"),
        (json!({ "start_line": i64::MIN }), "one\ntwo\nthree\nfour\n"),
        (json!({ "start_line": 5 }), "[There is no line 5: the file has 4 lines.]"),
        (json!({ "offset": 4, "max_bytes": 3 }), "two"),
        (json!({ "offset": -5 }), "four\n"),
        (json!({ "offset": i64::MIN, "max_bytes": 3 }), "one"),
        (json!({ "offset": 19 }), "[Nothing lies at byte 19: the file has 19 bytes.]"),
    ] {
        assert_eq!(read(arguments.clone()).content(), expected, "{arguments}");
    }
    for (arguments, named) in [
        (json!({ "start_line": 0 }), "start_line"),
        (json!({ "start_line": 3, "end_line": 2 }), "end_line"),
        (json!({ "start_line": -3, "end_line": 2 }), "end_line"),
        (json!({ "start_line": 2, "offset": 2 }), "offset"),
        (json!({ "start_line": 2, "as": "base64" }), "base64"),
        (json!({ "max_bytes": 0 }), "max_bytes"),
        (json!({ "as": "hex" }), "as"),
    ] {
        assert_has(&read(arguments).failed("invalid_arguments"), named);
    }
}

#[test]
fn the_digest_is_of_the_whole_file() {
    let (world, mut client) = after("seq 60000 >a");
    let answer = client.call("fs_read", json!({ "path": "a", "end_line": 1, "sha256": true }));
    assert_eq!(answer.content(), "1\n");
    assert_has(answer.notes(), &world.sh("sha256sum a")[..64]);
}

#[test]
fn a_read_gives_up_to_ten_megabytes() {
    let (world, mut client) = after("");
    let text = "0123456789abcde\n".repeat(10 * MB / 16 + 1);
    world.write("big", &text);
    let most = client.call("fs_read", json!({ "path": "big", "max_bytes": 10 * MB }));
    assert!(most.content() == &text[..10 * MB]);
    assert_has(most.notes(), &format!("offset={}", 10 * MB));
    client.call("fs_read", json!({ "path": "big", "max_bytes": 10 * MB + 1 })).failed("too_large");
    client.call("fs_read_many", json!({ "paths": ["big"], "max_bytes": 10 * MB + 1 })).failed("too_large");
}

#[test]
fn what_is_no_regular_file_gets_an_error_and_no_hang() {
    let (world, mut client) = after("mkfifo fifo; mkdir folder; echo needle >plain");
    let _socket = UnixListener::bind(world.ws.join("socket")).unwrap();
    let mut kinds = vec!["fifo", "socket"];
    // Only root can make one, and not in every container. It is the number of /dev/zero.
    if Ran::of(std::process::Command::new("mknod").arg(world.ws.join("device")).args(["c", "1", "5"])).code == Some(0) {
        kinds.push("device");
    }
    for kind in kinds {
        client.read(kind).failed("unsupported");
        client.call("fs_read_many", json!({ "paths": [kind] })).failed("unsupported");
        client.call("fs_search", json!({ "query": "needle", "path": kind })).failed("unsupported");
        client.call("fs_xattr_get", json!({ "path": kind, "name": "user.a" })).failed("unsupported");
        assert_has(&client.call("fs_stat", json!({ "path": kind })).ok(), &format!("type: {kind}\n"));
        assert_has(&client.list(".").ok(), &format!("{kind}\t({kind})\n"));
    }
    assert_has(&client.read("folder").failed("invalid_arguments"), "fs_list");
    client.read("plain/").failed("not_found");
    world.sh("mkfifo .gitignore");
    assert_eq!(client.search("needle").ok(), "plain:1:needle\n");
}

#[test]
fn many_files_come_in_order_and_one_failure_spoils_no_other() {
    let (world, mut client) = after("echo first >a; echo second >b");
    world.write("c.png", PNG);
    let answer = client.call("fs_read_many", json!({ "paths": ["b", "gone", "a", "c.png"] }));
    answer.ok();
    let block = |index: usize| answer.0["content"][index]["text"].as_str().unwrap();
    assert_eq!([block(0), block(2)], ["==> b <==\nsecond\n", "==> a <==\nfirst\n"]);
    assert_has(block(1), "==> gone <==\n[not_found: ");
    assert_has(block(3), "image");

    let nothing = client.call("fs_read_many", json!({ "paths": ["gone", "lost"] })).failed("not_found");
    assert_has(&nothing, "gone does not exist");
    assert_has(&nothing, "lost does not exist");
    client.call("fs_read_many", json!({ "paths": [] })).failed("invalid_arguments");
}

#[test]
fn up_to_fifty_files_share_one_budget() {
    let (world, mut client) = after("seq 30000 >long; seq 1000 >short");
    let both = client.call("fs_read_many", json!({ "paths": ["long", "short"] })).ok();
    assert!((39_000..=RESULT_BYTES).contains(&both.len()), "{}", both.len());
    assert!(both.ends_with(&world.read("short")));
    assert_has(&both, "call fs_read with offset=");
    let whole = client.call("fs_read_many", json!({ "paths": ["long", "short"], "max_bytes": MB })).ok();
    assert!(whole.contains(&world.read("long")));

    let fifty = client.call("fs_read_many", json!({ "paths": vec!["long"; 50] })).ok();
    assert!(fifty.len() <= RESULT_BYTES);
    assert_eq!(fifty.matches("==> long <==\n1\n2\n").count(), 50);
    client.call("fs_read_many", json!({ "paths": vec!["short"; 51] })).failed("too_large");
}
