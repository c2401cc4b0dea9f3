//! `fs_edit`.

use std::fs;

use super::*;
use crate::harness::{Value, assert_has, assert_lacks};

#[test]
fn only_the_matched_text_changes() {
    let (world, mut client) = after("");
    let cases: &[(&[u8], &str, &str, &[u8])] = &[
        (b"a b", "b", r"$& $$ \1", br"a $& $$ \1"),
        (b"a\r\nb\n", "b", "c", b"a\r\nc\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\nc\r\n", "\nb", "", b"a\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\n", "b\n", "", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nc\ne\nf", b"a\r\nb\nc\r\ne\nf\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\rb\r", "a\nb", "x\ny", b"x\ry\r"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"\x99 a, no last newline", "a,", "b,", b"\x99 b, no last newline"),
        (b"\xc3\xa9 \x99 a", "a", "é", b"\xc3\xa9 \x99 \xc3\xa9"),
        (b"\xff\xfea\0\r\0\n\0b\0", "a\nb", "界\nc", b"\xff\xfe\x4c\x75\r\0\n\0c\0"),
        (b"\xfe\xff\0a", "a", "😀", b"\xfe\xff\xd8\x3d\xde\x00"),
    ];
    for (old, find, replace, new) in cases {
        let path = world.write("file", old);
        client.edit("file", find, replace).ok();
        assert_eq!(fs::read(path).unwrap().escape_ascii().to_string(), new.escape_ascii().to_string());
    }
}

#[test]
fn an_odd_file_stays_as_it_is_and_the_error_names_the_cause() {
    let (world, mut client) = after("");
    let cases: &[(&[u8], &str, &str, &str, &str)] = &[
        (b"caf\xe9 a", " a", " é", "unsupported", "not UTF-8"),
        (b"caf\xe9", "café", "tea", "no_match", "not UTF-8"),
        (b"\xff\xfea\0\0\xd8", "a", "b", "unsupported", "UTF-16"),
        (b"one\ntwo \nthree\n", "one\ntwo\nthree", "", "no_match", "line 2, which ends in white space"),
        (b"one\0 two three", "one two", "", "no_match", "one\\u{0} two"),
        (b"", "a", "b", "no_match", "empty"),
        (b"a\0b\0", "ab", "c", "no_match", "UTF-16"),
        (b"a\0b\0", "a", "cd", "unsupported", "UTF-16"),
    ];
    for (old, find, replace, code, cause) in cases {
        let path = world.write("file", old);
        assert_has(&client.edit("file", find, replace).failed(code), cause);
        assert_eq!(fs::read(path).unwrap(), *old);
    }
}

#[test]
fn a_miss_says_where_to_look() {
    let (world, mut client) = after("");
    let text = "fn main() {\n\tlet total = 1;\n\tprint(total);\n\tprint(total);\n}\naaa\n";
    world.write("file", text);
    assert_has(&client.edit("file", "let totals = 2;", "").failed("no_match"), "line 2:\n\tlet total = 1;");
    assert_has(&client.edit("file", "fn main() {\n    let total = 1;", "").failed("no_match"), "line 2:");
    assert_has(&client.edit("file", "print(total)", "").failed("ambiguous"), "lines 3, 4");
    client.edit("file", "aa", "b").failed("ambiguous");
    client.edit("file", "", "x").failed("invalid_arguments");
    client.edit("absent", "a", "b").failed("not_found");
    client.call("fs_edit", json!({ "path": "file", "find": "main" })).failed("invalid_arguments");
    client.call("fs_edit", json!({ "path": "file", "edits": [] })).failed("invalid_arguments");
    assert_eq!(world.read("file"), text);
}

#[test]
fn a_batch_applies_in_order_and_wholly_or_not_at_all() {
    let (world, mut client) = after("printf 'a b b\\n' > file");
    let mut batch = |last: Value| {
        let edits = json!([{ "find": "a", "replace": "b" }, last]);
        client.call("fs_edit", json!({ "path": "file", "edits": edits }))
    };
    assert_has(&batch(json!({ "find": "a", "replace": "c" })).failed("no_match"), "edit 2 of 2");
    batch(json!({ "find": "b", "replace": "c", "expect_count": 2 })).failed("ambiguous");
    batch(json!({ "find": "b", "replace": "c", "expect_count": 4 })).failed("no_match");
    assert_eq!(world.read("file"), "a b b\n");
    assert_has(&batch(json!({ "find": "b", "replace": "c", "expect_count": 3 })).ok(), "4 replacements");
    assert_eq!(world.read("file"), "c c c\n");
}

#[test]
fn a_dry_run_shows_the_diff_and_the_digest_that_guards_the_edit() {
    let (world, mut client) = after("seq 20 > file");
    let digest = || world.sh("sha256sum file")[..64].to_owned();
    let mut edit = |key: &str, value: Value| {
        client.call("fs_edit", json!({ "path": "file", "find": "10\n", "replace": "ten\nmore\n", key: value }))
    };
    let (old, diff) = (digest(), "\n@@ -8,5 +8,6 @@\n 8\n 9\n-10\n+ten\n+more\n 11\n 12");
    assert_eq!(edit("dry_run", true.into()).ok(), format!("would edit file: 1 replacement\nsha256 now: {old}{diff}"));
    edit("expect_sha256", "0".repeat(64).into()).failed("no_match");
    edit("expect_sha256", "abc".into()).failed("invalid_arguments");
    assert_eq!(digest(), old);
    let result = edit("expect_sha256", old.to_uppercase().into()).ok();
    assert_eq!(result, format!("edited file: 1 replacement\nsha256 now: {}{diff}", digest()));
}

#[test]
fn results_stay_short() {
    let (world, mut client) = after("seq 300000 > lines");
    let all = |find, replace: &str| json!({ "path": "lines", "find": find, "replace": replace, "occurrences": "all" });
    assert!(client.edit("lines", "1", "x").failed("ambiguous").len() < 1000);
    client.call("fs_edit", all("\n", &"x".repeat(1000))).failed("too_large");
    let result = client.call("fs_edit", all("00\n", "00;\n")).ok();
    assert_has(&result, "3000 replacements\n@@ -98,5 +98,5 @@\n 98\n 99\n-100\n+100;");
    assert!(result.len() < 12_000 && result.contains("cut"));

    world.write("line", format!("{0}needle\u{1b}{0}", "界".repeat(100_000)));
    let result = client.edit("line", "needle", "thread").ok();
    assert!(result.len() < 1000);
    assert_has(&result, "界thread\\u{1b}界");
    assert_lacks(&result, "\u{fffd}");
}

#[test]
fn edits_from_two_servers_at_once_all_land() {
    let (world, first) = after("seq -f '<%g>' 0 39 > file; : > log");
    let mut clients = [first, start(&world)];
    let mut calls = Vec::new();
    for n in 0..40 {
        let client = &mut clients[n % 2];
        let edit = json!({ "path": "file", "find": format!("<{n}>"), "replace": "done" });
        let append = json!({ "path": "new/log", "text": format!("{n}\n"), "mode": "append" });
        calls.extend([client.begin("fs_edit", edit), client.begin("fs_write", append)].map(|id| (n % 2, id)));
    }
    for (client, id) in calls {
        clients[client].finish(id).ok();
    }
    assert_eq!(world.read("file"), "done\n".repeat(40));
    assert_eq!(world.sh("sort -n new/log"), world.sh("seq 0 39"));
}

#[test]
fn a_symlink_stays_and_other_hard_links_keep_the_old_content() {
    let (world, mut client) = after("echo a > target; ln -s target link; ln -s $PWD/link absolute");
    client.edit("absolute", "a", "b").ok();
    assert_eq!(world.sh("readlink link; cat target"), "target\nb\n");
    world.sh("ln ../ws-other/secret.txt one; ln one two; ln one three");
    for answer in [client.edit("one", "secret", "x"), client.append("two", "x"), client.put("three", "x")] {
        assert_has(&answer.ok(), "kept the old content");
    }
    assert_eq!(world.sh("cat one three"), "the outside xx");
    assert_eq!(world.read(world.outside.join("secret.txt")), World::SECRET);
}
