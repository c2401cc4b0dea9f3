//! The `write` and `delete` tools. Each row changes only `out` and `moved` in its input.

use std::fs::{self, File};
use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{size, sizes};
use crate::inputs::{REPOSITORY, TEXTS};
use crate::programs::Server::{Node, Rust};
use crate::row::{Role, Row, Sample};
use crate::target::Limit::{Megabytes, Of, OfFastestPeer};

const BARE: &str = "write+sync+rename";
const FIND: &str = "@first@";
const REPLACE: &str = "@later@";

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    rows.extend(sizes(
        write(4).headline().target(Of(BARE, 1.5)),
        write(1024).headline().target(OfFastestPeer(0.5)),
        write(10240),
        10.0,
    ));
    rows.push(write(51200).headline().target(Megabytes(250)));
    rows.extend(sizes(edit(4).headline().target(Of(BARE, 1.5)), edit(1024), edit(10240), 10.0));
    for tree_row in [copy, relocate, delete] {
        let [small, big, bigger] =
            [("one file", "plain/kernel/fork.c"), ("600 entries", "plain/kernel"), ("7,000 entries", "plain")]
                .map(|(what, path)| tree_row(what, path));
        rows.extend(sizes(small, big, bigger, 12.0));
    }
    rows.extend([trash(), make_dir(), xattr()]);
    rows
}

fn changed(kb: u32) -> Result<String> {
    Ok(fs::read_to_string(format!("{kb}.txt"))?.replacen(FIND, REPLACE, 1))
}

/// A row that turns `out.txt` from the text of that size into its changed form.
fn replacing(tool: &str, kb: u32) -> Row {
    Row::new(format!("{tool} {}", size(kb)), &TEXTS)
        .before(move || {
            fs::copy(format!("{kb}.txt"), "out.txt")?;
            // Or the next contender that syncs would pay for this copy.
            Ok(File::open("out.txt")?.sync_all()?)
        })
        .check(move |_| {
            ensure!(fs::read_to_string("out.txt")? == changed(kb)?, "the file is not as it should be");
            Ok(())
        })
}

/// The least that replaces a file atomically and durably.
fn bare(kb: u32) -> Result<Sample> {
    let text = changed(kb)?;
    let start = Instant::now();
    let mut file = File::create("out.new")?;
    file.write_all(text.as_bytes())?;
    file.sync_data()?;
    fs::rename("out.new", "out.txt")?;
    Ok(Sample::new(start.elapsed(), String::new()))
}

fn write(kb: u32) -> Row {
    let mut row = replacing("fs_write", kb).ours_with("fs_write", move |mcp| {
        mcp.call("fs_write", json!({ "path": "out.txt", "text": changed(kb)?, "mode": "overwrite" }))
    });
    // The peers do not take a request of 10 MB.
    for peer in [Rust, Node].into_iter().filter(|_| kb < 10240) {
        row =
            row.served(peer, move |mcp| mcp.call("write_file", json!({ "path": "out.txt", "content": changed(kb)? })));
    }
    row.alone(BARE, Role::Plain, move || bare(kb))
}

fn edit(kb: u32) -> Row {
    replacing("fs_edit", kb)
        .ours("fs_edit", json!({ "path": "out.txt", "find": FIND, "replace": REPLACE }))
        .peers("edit_file", json!({ "path": "out.txt", "edits": [{ "oldText": FIND, "newText": REPLACE }] }))
        .alone(BARE, Role::Plain, move || bare(kb))
}

fn copy(what: &str, path: &str) -> Row {
    Row::new(format!("fs_copy {what}"), &REPOSITORY)
        .before_sh("rm -rf out; sync -f .")
        .ours("fs_copy", json!({ "src": path, "dst": "out" }))
        .plain("cp -r", format!("cp -r {path} out"))
        .leaves(format!("diff -rq --no-dereference {path} out"))
}

fn relocate(what: &str, path: &str) -> Row {
    Row::new(format!("fs_move {what}"), &REPOSITORY)
        .before_sh(format!("rm -rf out moved; cp -al {path} out"))
        .ours("fs_move", json!({ "src": "out", "dst": "moved" }))
        .peers("move_file", json!({ "source": "out", "destination": "moved" }))
        .plain("mv", "mv out moved")
        .leaves(format!("test ! -e out; test $(find moved | wc -l) = $(find {path} | wc -l); rm -r moved"))
}

fn delete(what: &str, path: &str) -> Row {
    Row::new(format!("fs_delete {what}"), &REPOSITORY)
        .before_sh(format!("rm -rf out; cp -r {path} out"))
        .ours("fs_delete", json!({ "path": "out", "recursive": true, "permanent": true }))
        .plain("rm -r", "rm -r out")
        .leaves("test ! -e out")
}

fn trash() -> Row {
    Row::new("fs_delete 600 entries to the Trash", &REPOSITORY)
        .before_sh("rm -rf out; cp -r plain/kernel out")
        .ours("fs_delete", json!({ "path": "out", "recursive": true }))
        .leaves(r#"test ! -e out; cd "$XDG_DATA_HOME/Trash"; test -e files/*/fork.c; rm -r files/* info/*"#)
}

fn make_dir() -> Row {
    Row::new("fs_make_dir", &TEXTS)
        .before_sh("rm -rf out")
        .ours("fs_make_dir", json!({ "path": "out" }))
        .peers("create_directory", json!({ "path": "out" }))
        .plain("mkdir", "mkdir out")
        .leaves("test -d out")
}

fn xattr() -> Row {
    Row::new("fs_xattr_set", &TEXTS)
        .before_sh("rm -rf out; touch out")
        .ours("fs_xattr_set", json!({ "path": "out", "name": "user.note", "value_text": "remember" }))
        .plain("setfattr", "setfattr -n user.note -v remember out")
        .leaves("getfattr -n user.note out | grep remember")
}
