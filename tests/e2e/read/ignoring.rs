//! Ignore files, which `fs_find` and `fs_search` honour by default.

use super::*;

#[test]
fn what_is_hidden_is_what_git_hides() {
    let (world, mut client) = after(
        r#"git init -q .
        mkdir -p target src/target src/gen/keep docs/a/b build
        for file in target/a src/target/a src/a.log src/keep.log src/gen/a src/gen/keep/a docs/a/b/c.tmp c.tmp \
            build/a src/build local '#hash' 'spaced ' .env.example; do echo needle >"$file"; done
        printf '%s\n' '# a comment' /target '*.log' 'docs/**/*.tmp' build/ '!build/a' '\#hash' 'spaced\ ' '[' >.gitignore
        printf '%s\n' '!keep.log' 'gen/*' '!gen/keep' >src/.gitignore
        echo local >>.git/info/exclude"#,
    );
    let by_git = world.sh("git grep -l --untracked needle");
    assert_eq!(by_git.lines().count(), 6);
    assert_eq!(client.call("fs_search", json!({ "query": "needle", "files_only": true })).ok(), by_git);
    let found = client.find("*");
    let files: Vec<_> = found.rows().into_iter().filter(|row| !row.ends_with('/')).collect();
    assert_eq!(files, world.sh("git ls-files --others --exclude-standard").lines().collect::<Vec<_>>());

    // The rules of the folders above still hold, but a path that is named is searched.
    let mut search = |path| client.call("fs_search", json!({ "query": "needle", "files_only": true, "path": path }));
    assert_eq!(search("src/gen").rows(), ["src/gen/keep/a"]);
    assert_eq!(search("target").rows(), ["target/a"]);
    assert_eq!(search("src/a.log").rows(), ["src/a.log"]);
}

#[test]
fn include_ignored_adds_them_and_no_hit_says_so() {
    let (_world, mut client) = after("mkdir out .git; echo out >.gitignore; echo needle | tee out/a.txt .git/b.txt");
    for answer in [client.search("needle"), client.find("*.txt")] {
        assert_has(&answer.ok(), "hid 1 files or folders (include_ignored=true adds them)");
    }
    assert_eq!(
        client.call("fs_search", json!({ "query": "needle", "include_ignored": true })).ok(),
        "out/a.txt:1:needle\n"
    );
    assert_eq!(client.call("fs_find", json!({ "pattern": "*.txt", "include_ignored": true })).ok(), "out/a.txt\n");
    assert_has(&client.call("fs_list", json!({ "path": ".", "recursive": true })).ok(), "out/a.txt");
}

#[test]
fn an_ignore_file_works_however_it_was_saved() {
    let (world, mut client) = after("touch a.x b.x c.x");
    for bytes in [
        b"\xef\xbb\xbfa.x\r\nb.x\r\n".to_vec(),
        b"# caf\xe9\na.x  \nb.x".to_vec(),
        utf_16("a.x\r\nb.x\r\n", u16::to_le_bytes),
    ] {
        world.write(".gitignore", bytes);
        assert_eq!(client.find("*.x").rows(), ["c.x"]);
    }
}

#[test]
fn a_nested_repository_has_its_own_rules_and_dot_ignore_beats_git() {
    let (world, mut client) = after("mkdir -p inner/.git; touch a.x b.x inner/c.x; echo '*.x' >.gitignore");
    assert_eq!(client.find("*.x").rows(), ["inner/c.x"]);
    world.write(".ignore", "!b.x\ninner\n");
    assert_eq!(client.find("*.x").rows(), ["b.x"]);
}
