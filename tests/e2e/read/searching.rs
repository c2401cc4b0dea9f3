//! `fs_search`.

use super::*;

const PROJECT: &str = r"mkdir src docs
    printf 'fn main() {\n    Run(a.b);\n    run(axb);\n}\n' >src/main.rs
    printf 'How to run\n' >docs/guide.md
    printf 'run\0binary' >program";

#[test]
fn each_argument_changes_what_matches() {
    let (_world, mut client) = after(PROJECT);
    let [guide, upper, lower] =
        ["docs/guide.md:1:How to run", "src/main.rs:2:    Run(a.b);", "src/main.rs:3:    run(axb);"];
    for (arguments, expected) in [
        (json!({ "query": "run" }), &[guide, upper, lower][..]),
        (json!({ "query": "Run" }), &[upper]),
        (json!({ "query": "run", "case_sensitive": true }), &[guide, lower]),
        (json!({ "query": "RUN", "case_sensitive": false }), &[guide, upper, lower]),
        (json!({ "query": "(a.b" }), &[upper]),
        (json!({ "query": "a.b", "regex": true }), &[upper, lower]),
        (json!({ "query": r"run\S+;$", "regex": true }), &[upper, lower]),
        (json!({ "query": "run", "path": "docs" }), &[guide]),
        (json!({ "query": "run", "path": "src/main.rs" }), &[upper, lower]),
        (json!({ "query": "run", "glob": "*.md" }), &[guide]),
        (json!({ "query": "run", "glob": "docs/" }), &[guide]),
        (json!({ "query": "run", "glob": "!src" }), &[guide]),
        (json!({ "query": "run", "glob": "src/**" }), &[upper, lower]),
        (json!({ "query": "run", "files_only": true }), &["docs/guide.md", "src/main.rs"]),
        (json!({ "query": "run", "max_results": 2 }), &[guide, upper]),
        (json!({ "query": "axb", "context_lines": 1 }), &["src/main.rs-2-    Run(a.b);", lower, "src/main.rs-4-}"]),
    ] {
        assert_eq!(client.call("fs_search", arguments.clone()).rows(), expected, "{arguments}");
    }
}

#[test]
fn a_bad_argument_is_named() {
    let (_world, mut client) = after(PROJECT);
    for (arguments, code, named) in [
        (json!({ "query": "" }), "invalid_arguments", "`query`"),
        (json!({ "query": "two\nlines" }), "invalid_arguments", "`query`"),
        (json!({ "query": "run(", "regex": true }), "invalid_arguments", "unclosed group"),
        (json!({ "query": r"(\w{500}){500}", "regex": true }), "invalid_arguments", "`query`"),
        (json!({ "query": "a", "max_results": 0 }), "invalid_arguments", "`max_results`"),
        (json!({ "query": "a", "after": "src" }), "invalid_arguments", "`after`"),
        (json!({ "query": "a", "context_lines": 1001 }), "too_large", "`context_lines`"),
        (json!({ "query": "a", "path": "gone" }), "not_found", "gone"),
    ] {
        assert_has(&client.call("fs_search", arguments).failed(code), named);
    }
}

#[test]
fn no_hit_says_what_mode_and_filter_applied() {
    let (_world, mut client) = after(PROJECT);
    let literal = client.search("run|walk").ok();
    for part in
        ["No match", "literal text `run|walk`", "regex=true", "in any case", "2 files searched", "1 skipped as binary"]
    {
        assert_has(&literal, part);
    }
    let arguments = json!({ "query": "R.N", "regex": true, "case_sensitive": true, "glob": "*.md", "path": "docs" });
    let regex = client.call("fs_search", arguments).ok();
    for part in ["in `docs`", "regex `R.N`, case-sensitive", "glob `*.md`", "1 files searched"] {
        assert_has(&regex, part);
    }
}

#[test]
fn the_order_is_that_of_the_paths_and_pages_lose_nothing() {
    let (world, mut client) = after("");
    let mut expected = String::new();
    for (folder, file) in (0..40).flat_map(|folder| (0..5).map(move |file| (folder, file))) {
        // Uneven sizes, so that threads finish out of order.
        let filler = (folder * 7 + file) % 5 * 500;
        let path = format!("d{folder:02}/f{file}");
        world.write(&path, format!("needle\n{}needle\n", "hay\n".repeat(filler)));
        expected += &format!("{path}:1:needle\n{path}:{}:needle\n", filler + 2);
    }
    for _ in 0..5 {
        let pages = client.pages("fs_search", json!({ "query": "needle" }), "after");
        assert_eq!(pages.iter().map(|page| page.lines().count()).collect::<Vec<_>>(), [200, 200]);
        assert_eq!(pages.concat(), expected);
    }
    assert_eq!(client.pages("fs_search", json!({ "query": "needle", "max_results": 77 }), "after").concat(), expected);
    assert_eq!(client.pages("fs_search", json!({ "query": "needle", "max_bytes": 999 }), "after").concat(), expected);
    let files = client.pages("fs_search", json!({ "query": "needle", "files_only": true, "max_results": 90 }), "after");
    assert_eq!(files.concat(), world.sh("ls -d */*"));
    let hay = client.call("fs_search", json!({ "query": "hay", "max_results": 100_000 }));
    assert!((39_000..=RESULT_BYTES).contains(&hay.ok().len()));
}

#[test]
fn context_is_laid_out_as_grep_does_it_on_any_page() {
    let (world, mut client) = after("seq 60 >a; seq 10 20 >b");
    let by_grep = world.sh("grep -n -C2 5 a b");
    let mut arguments = json!({ "query": "5", "context_lines": 2 });
    assert_eq!(client.call("fs_search", arguments.clone()).ok(), by_grep);
    for (limit, most) in [("max_results", 1), ("max_bytes", 110)] {
        arguments[limit] = json!(most);
        assert_eq!(
            client.pages("fs_search", arguments.clone(), "after").concat().replace("--\n", ""),
            by_grep.replace("--\n", "")
        );
    }
}

#[test]
fn a_long_line_is_cut_around_its_match_between_characters() {
    let (world, mut client) = after("");
    world.write("long", format!("{0}needle{0}\n", "界".repeat(200_000)));
    let row = client.search("needle").ok();
    assert!(row.starts_with("long:1:…界") && row.ends_with("界…\n") && row.len() < 600, "{row}");
    assert_has(&row, "界needle界");
    assert_lacks(&row, "\u{fffd}");
}

#[test]
fn a_line_cannot_forge_a_row_and_a_stray_byte_hides_nothing() {
    let (world, mut client) = after("");
    world.write("a", b"needle\x99\rb:1:forged\x1b[2J\n");
    assert_eq!(client.search("needle").ok(), "a:1:needle\u{fffd}\\rb:1:forged\\u{1b}[2J\n");
}

#[test]
fn a_loop_or_an_unreadable_folder_costs_only_a_note() {
    let (world, mut client) = after(
        "mkdir a shut; echo needle | tee a/1 shut/2 sealed z; ln -s loop loop; ln -s .. a/up; ln -s z twin
         chmod 0 shut sealed",
    );
    let found = client.search("needle");
    assert_eq!(found.rows(), ["a/1:1:needle", "z:1:needle"]);
    for note in ["a/up: a symlink loop", "loop: a symlink loop", "sealed: unreadable", "shut: unreadable"] {
        assert_has(found.notes(), &format!("[Skipped {note}"));
    }
    assert_has(client.find("1").notes(), "shut: unreadable");
    assert_has(client.call("fs_list", json!({ "path": ".", "recursive": true })).notes(), "shut: unreadable");
    assert_has(&client.read("sealed").failed("io_error"), "Permission denied");
    client.read("loop").failed("io_error");
    world.sh("chmod 700 shut");
}
