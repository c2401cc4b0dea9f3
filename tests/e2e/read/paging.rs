//! Files that do not fit in one result.

use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[test]
fn pages_hold_whole_characters_and_lose_nothing() {
    let (world, mut client) = after("");
    let text = "a界🚢é\n界界\r\n🚢🚢b";
    let marked = format!("\u{feff}{text}").into_bytes();
    for bytes in [text.into(), marked, utf_16(text, u16::to_le_bytes), utf_16(text, u16::to_be_bytes)] {
        world.write("a", bytes);
        for max_bytes in [1, 2, 3, 5, 7] {
            assert_eq!(
                client.pages("fs_read", json!({ "path": "a", "max_bytes": max_bytes }), "offset").concat(),
                text
            );
        }
    }
}

#[test]
fn a_caller_that_counts_offsets_itself_loses_nothing_either() {
    let (world, mut client) = after("");
    let text = "界".repeat(20);
    world.write("a", &text);
    let page = |offset| client.call("fs_read", json!({ "path": "a", "offset": offset, "max_bytes": 7 }));
    assert_eq!((0..60).step_by(7).map(page).map(|page| page.content().to_owned()).collect::<String>(), text);
}

#[test]
fn default_pages_fit_a_result_whatever_decoding_adds() {
    let (world, mut client) = after("seq 20000 >lines");
    let (lines, chinese) = (world.read("lines"), "界".repeat(30_000));
    for cursor in ["offset", "start_line"] {
        let first = if cursor == "offset" { 0 } else { 1 };
        let pages = client.pages("fs_read", json!({ "path": "lines", cursor: first }), cursor);
        assert!(pages.len() == 3 && pages.iter().all(|page| page.ends_with('\n')));
        assert!(pages.concat() == lines);
    }
    for (bytes, text) in [
        (chinese.clone().into_bytes(), chinese.clone()),
        (utf_16(&chinese, u16::to_le_bytes), chinese.clone()),
        (vec![0xe9; 30_000], "\u{fffd}".repeat(30_000)),
    ] {
        world.write("a", &bytes);
        assert!(client.pages("fs_read", json!({ "path": "a", "sha256": false }), "offset").concat() == text);
        let pages = client.pages("fs_read", json!({ "path": "a", "as": "base64" }), "offset");
        assert!(pages.iter().flat_map(|page| BASE64_STANDARD.decode(page).unwrap()).eq(bytes));
    }
}

#[test]
fn a_huge_log_and_a_huge_line_take_bounded_memory() {
    let world = World::new();
    // Text, a hole, and text again.
    for (name, size) in [("log", 5 << 30), ("line", 500 << 20)] {
        let path = world.write(name, format!("needle first\n{}", "x".repeat(100_000)));
        let file = std::fs::File::options().write(true).open(path).unwrap();
        file.write_all_at(b"\nlast but one\nlast\n", size).unwrap();
    }
    let mut limited = world.program("prlimit");
    let mut client = Client::start(limited.arg("--data=200000000").arg(&world.binary).arg("serve")).initialized();

    assert_eq!(client.call("fs_read", json!({ "path": "log", "start_line": -2 })).ok(), "last but one\nlast\n");
    assert_eq!(client.call("fs_read", json!({ "path": "log", "offset": -5 })).ok(), "last\n");
    assert_eq!(client.call("fs_read", json!({ "path": "line", "start_line": 4 })).ok(), "last\n");
    let cut = client.call("fs_read", json!({ "path": "line", "start_line": 2, "end_line": 2 }));
    assert!(cut.ok().len() <= RESULT_BYTES && cut.content().starts_with("xxx"));
    assert_has(cut.notes(), "Line 2 is cut");

    let found = client.search("needle");
    assert_eq!(found.rows(), ["line:1:needle first", "log:1:needle first"]);
    assert_has(found.notes(), "Skipped line: the part from a line of over 32 MB on");
}
