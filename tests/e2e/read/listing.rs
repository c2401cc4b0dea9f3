//! `fs_list` and `fs_find`.

use super::*;

const TREE: &str = "mkdir -p src/deep/er docs empty .git/objects
    touch .hidden README.md src/main.rs src/deep/mod.rs src/deep/er/Leaf.rs src.rs 'docs/[id].md' docs/Über.md
    ln -s src link";

#[test]
fn a_listing_goes_as_deep_as_it_is_asked() {
    let (world, mut client) = after(TREE);
    let top = [".git/", ".hidden", "README.md", "docs/", "empty/", "link\t(symlink)", "src/", "src.rs"];
    assert_eq!(client.list(".").rows(), top);
    assert_eq!(client.list(world.ws.to_str().unwrap()).rows(), top);
    assert_eq!(client.list("link").rows(), ["src/deep/", "src/main.rs"]);
    assert_eq!(client.list(".git").rows(), [".git/objects/"]);
    assert_eq!(client.list("empty").ok(), "[No entries in `empty`.]");

    let mut list = |arguments| client.call("fs_list", arguments);
    let two_levels = ["src/deep/", "src/deep/er/", "src/deep/mod.rs", "src/main.rs"];
    assert_eq!(list(json!({ "path": "src", "depth": 2 })).rows(), two_levels);
    assert_eq!(list(json!({ "path": "src", "depth": 2, "recursive": true })).rows(), two_levels);
    let all = list(json!({ "path": ".", "recursive": true }));
    let by_find = world.sh("find . -mindepth 1 -not -path './.git/*'");
    assert_eq!(all.rows().len(), by_find.lines().count());
    assert!(all.rows().contains(&"src/deep/er/Leaf.rs"));

    assert_has(&list(json!({ "path": "src", "depth": 0 })).failed("invalid_arguments"), "depth");
    assert_has(&list(json!({ "path": "src.rs" })).failed("invalid_arguments"), "fs_read");
    list(json!({ "path": "gone" })).failed("not_found");
}

#[test]
fn a_glob_narrows_a_listing() {
    let (_world, mut client) = after(TREE);
    let mut list = |glob: &str, recursive: Option<bool>| {
        client.call("fs_list", json!({ "path": "src", "glob": glob, "recursive": recursive }))
    };
    let all = ["src/deep/er/Leaf.rs", "src/deep/mod.rs", "src/main.rs"];
    assert_eq!(list("*.rs", None).rows(), ["src/main.rs"]);
    assert_eq!(list("*.rs", Some(true)).rows(), all);
    assert_eq!(list("**/*.rs", None).rows(), all);
    assert_eq!(list("deep/*.rs", None).rows(), ["src/deep/mod.rs"]);
    assert_eq!(list("*/", Some(true)).rows(), ["src/deep/", "src/deep/er/"]);
    assert_eq!(list("!deep", Some(true)).rows(), ["src/main.rs"]);
    assert_eq!(
        list("*.py", None).ok(),
        "[No entries in `src` for glob `*.py` on whole names, case-sensitive, to depth 1.]"
    );
    assert_has(&list("[a", None).failed("invalid_arguments"), "glob");
}

#[test]
fn a_listing_stops_at_five_thousand_entries_and_can_go_on() {
    let (world, mut client) = after("seq -w 5001 | xargs touch");
    let pages = client.pages("fs_list", json!({ "path": "." }), "after");
    assert_eq!(pages.iter().map(|page| page.lines().count()).collect::<Vec<_>>(), [5000, 1]);
    assert!(pages.concat() == world.sh("seq -w 5001"));

    let few = client.call("fs_list", json!({ "path": ".", "max_entries": 2 }));
    assert_eq!(few.rows(), ["0001", "0002"]);
    assert_has(few.notes(), r#"after="0002""#);
    client.call("fs_list", json!({ "path": ".", "max_entries": 5001 })).failed("too_large");
    client.call("fs_list", json!({ "path": ".", "max_entries": 0 })).failed("invalid_arguments");
}

#[test]
fn pages_of_a_tree_add_up_to_the_whole() {
    let (_world, mut client) = after(TREE);
    for (tool, mut arguments) in
        [("fs_list", json!({ "path": ".", "recursive": true })), ("fs_find", json!({ "pattern": "*" }))]
    {
        let whole = client.call(tool, arguments.clone()).ok();
        arguments["max_bytes"] = json!(1);
        let pages = client.pages(tool, arguments, "after");
        assert_eq!((pages.len(), pages.concat()), (whole.lines().count(), whole));
    }
}

#[test]
fn find_takes_a_glob_or_a_part_of_a_name() {
    let (world, mut client) = after(TREE);
    let absolute = format!("{}/src/*.rs", world.ws.display());
    for (pattern, expected) in [
        ("*.rs", &["src/deep/er/Leaf.rs", "src/deep/mod.rs", "src/main.rs", "src.rs"][..]),
        ("src/*.rs", &["src/main.rs"]),
        ("./src/*.rs", &["src/main.rs"]),
        (&absolute, &["src/main.rs"]),
        ("src/**/mod.rs", &["src/deep/mod.rs"]),
        ("{main,mod}.r?", &["src/deep/mod.rs", "src/main.rs"]),
        ("leaf", &["src/deep/er/Leaf.rs"]),
        ("über", &["docs/Über.md"]),
        ("deep/mod", &["src/deep/mod.rs"]),
        ("src/", &["src/"]),
        ("[id].md", &["docs/[id].md"]),
        ("hidden", &[".hidden"]),
    ] {
        assert_eq!(client.find(pattern).rows(), expected, "{pattern}");
    }
    assert_eq!(
        client.call("fs_find", json!({ "pattern": "*.rs", "path": "src/deep/er" })).rows(),
        ["src/deep/er/Leaf.rs"]
    );
    client.find("").failed("invalid_arguments");
}

#[test]
fn find_without_a_hit_says_how_it_looked() {
    let (_world, mut client) = after(TREE);
    assert_has(&client.find("*.RS").ok(), "No match in `.` for glob `*.RS` on whole names, case-sensitive");
    assert_has(&client.find("LEAF").ok(), "`LEAF` as a part of a name, case-sensitive");
    assert_has(&client.find("objects").ok(), "`objects` as a part of a name, in any case");
}

#[test]
fn a_tree_that_is_too_deep_gets_a_note() {
    let (_world, mut client) =
        after(r#"deep=$(printf 'd/%.0s' $(seq 510)); mkdir -p $deep; touch ${deep}x.txt top.txt"#);
    let found = client.find("*.txt");
    assert_eq!(found.rows(), ["top.txt"]);
    assert_has(found.notes(), "500 levels down");
    let below = client.call("fs_find", json!({ "pattern": "*.txt", "path": "d/".repeat(500) }));
    assert_eq!(below.rows(), ["d/".repeat(510) + "x.txt"]);
}
