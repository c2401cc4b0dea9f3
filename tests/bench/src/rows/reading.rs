//! The `read` tools.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{large, size, sizes};
use crate::inputs::{FLAT, Input, LINUX, LOG, NODE_MODULES, REPOSITORY, TEXTS};
use crate::programs::Server::{Node, Rust};
use crate::programs::sh;
use crate::row::Row;
use crate::target::Limit::{Of, OfFastestPeer};

/// Lifts the cap on a result, which the peers do not have.
const ALL: u32 = 10 << 20;

pub fn rows() -> Vec<Row> {
    let read_kb = |kb| read(&size(kb), &format!("{kb}.txt"));
    let mut rows = vec![
        read("4 KB, back to back", "4.txt")
            .back_to_back()
            .headline()
            .target(OfFastestPeer(3.0))
            .goal(OfFastestPeer(1.5)),
    ];
    rows.extend(sizes(
        read("4 KB, 5 ms apart", "4.txt").headline().target(OfFastestPeer(1.0)),
        read_kb(1024).headline().target(OfFastestPeer(0.75)),
        read_kb(10240),
        10.0,
    ));
    rows.extend([large(read("Chinese prose", "chinese.txt")), log_end(), large(log_middle())]);
    rows.extend(sizes(read_many(5, 4), read_many(50, 20), read_many(50, 200), 10.0));

    rows.extend(sizes(
        list("60 entries", "kernel/bpf"),
        list("600 entries", "kernel").headline().target(OfFastestPeer(0.5)),
        list("4,800 entries", "arch/arm"),
        8.0,
    ));
    rows.push(large(list_flat()));

    // The Node server takes many seconds over the biggest trees.
    let with_node = |row: Row, path: &str, glob: &str| {
        row.peer(Node, "search_files", json!({ "path": path, "pattern": format!("**/{glob}") }))
    };
    rows.extend(sizes(
        with_node(find("600 files", &REPOSITORY, "git/kernel", "*lock*.c", "lock"), "git/kernel", "*lock*.c"),
        with_node(find("7,000 files", &REPOSITORY, "git", "*inode*.c", "inode"), "git", "*inode*.c")
            .headline()
            .target(OfFastestPeer(0.5)),
        find("the kernel source", &LINUX, ".", "*inode*.c", "inode"),
        11.0,
    ));
    rows.push(large(find("node_modules", &NODE_MODULES, "node_modules", "*util*.js", "util")));
    rows.push(large(find("a folder of 100,000", &FLAT, ".", "*7777*", "7777")));

    let query = "spin_lock_nested";
    rows.extend(sizes(
        search("1 MB", &REPOSITORY, "git/kernel/sched", query),
        search("70 MB", &REPOSITORY, "git", query).headline().target(Of("rg", 1.25)).goal(Of("rg", 1.0)),
        search("the kernel's drivers", &LINUX, "drivers", query),
        11.0,
    ));
    rows.push(large(search("node_modules", &NODE_MODULES, "node_modules", "ECONNRESET")));
    rows.push(large(search_file("Chinese prose", &TEXTS, "chinese.txt", "明月")));
    rows.push(large(search_file("a 1 GB log", &LOG, "app.log", "PANIC")));

    rows.extend([stat(), watch(), xattr()]);
    rows
}

fn read(what: &str, path: &str) -> Row {
    Row::new(format!("fs_read {what}"), &TEXTS)
        .ours("fs_read", json!({ "path": path, "max_bytes": ALL }))
        .peers("read_text_file", json!({ "path": path }))
        .plain("cat", format!("cat {path}"))
        .holds(format!("cat {path}"))
}

/// The Node server counts the nothing after the last line end as a line. The Rust one takes seconds.
fn log_end() -> Row {
    Row::new("fs_read the end of a 1 GB log", &LOG)
        .ours("fs_read", json!({ "path": "app.log", "start_line": -100 }))
        .peer(Node, "read_text_file", json!({ "path": "app.log", "tail": 101 }))
        .plain("tail", "tail -n 100 app.log")
        .holds("tail -n 100 app.log")
}

fn log_middle() -> Row {
    let sed = "sed -n 5000001,5000100p;5000100q app.log";
    Row::new("fs_read the middle of a 1 GB log", &LOG)
        .ours("fs_read", json!({ "path": "app.log", "start_line": 5_000_001, "end_line": 5_000_100 }))
        .peer(Rust, "read_file_lines", json!({ "path": "app.log", "offset": 5_000_000, "limit": 100 }))
        .plain("sed", sed)
        .holds("head -n 5000100 app.log | tail -n 100")
}

fn read_many(files: u32, kb: u32) -> Row {
    let paths: Vec<_> = (1..=files).map(|file| format!("{kb}/{file}.txt")).collect();
    let cat = format!("cat {}", paths.join(" "));
    Row::new(format!("fs_read_many {files} files of {}", size(kb)), &TEXTS)
        .ours("fs_read_many", json!({ "paths": paths, "max_bytes": ALL }))
        .peer(Rust, "read_multiple_text_files", json!({ "paths": paths }))
        .peer(Node, "read_multiple_files", json!({ "paths": paths }))
        .plain("cat", &cat)
        .counts("return", format!("{cat} | grep return"))
        .holds(format!("cat {kb}/{files}.txt"))
}

fn list(what: &str, path: &str) -> Row {
    Row::new(format!("fs_list {what}, recursive"), &LINUX)
        .ours("fs_list", json!({ "path": path, "recursive": true, "max_entries": 5000, "max_bytes": ALL }))
        .peers("directory_tree", json!({ "path": path }))
        .plain("find", format!("find {path}"))
        .counts(".c", format!("find {path} -name '*.c*'"))
}

/// Bulkhead sorts them all but returns only the first 5,000; the others return them all.
fn list_flat() -> Row {
    Row::new("fs_list a folder of 100,000", &FLAT)
        .ours("fs_list", json!({ "path": ".", "max_entries": 5000, "max_bytes": ALL }))
        .peers("list_directory", json!({ "path": "." }))
        .plain("ls", "ls")
        .counts("photo-004", "ls photo-004*")
}

/// Only the repository is read with its ignore rules, as a project would be. The peers know of none.
fn ignoring(input: &Input) -> (bool, &'static str) {
    if std::ptr::eq(input, &REPOSITORY) { (false, "rg --no-config") } else { (true, "rg --no-config -uu") }
}

fn find(what: &str, input: &'static Input, path: &str, glob: &str, mark: &'static str) -> Row {
    let (include_ignored, rg) = ignoring(input);
    Row::new(format!("fs_find in {what}"), input)
        .ours("fs_find", json!({ "pattern": glob, "path": path, "include_ignored": include_ignored }))
        .peer(Rust, "search_files", json!({ "path": path, "pattern": glob }))
        .plain("rg --files", format!("{rg} --files --iglob {glob} {path}"))
        .plain("find", format!("find {path} -iname {glob}"))
        .counts(mark, format!("find {path} -iname '{glob}' | grep {mark}"))
}

fn search_file(what: &str, input: &'static Input, path: &str, query: &'static str) -> Row {
    let (include_ignored, rg) = ignoring(input);
    let arguments = json!({
        "query": query, "path": path, "case_sensitive": true, "include_ignored": include_ignored,
        "max_results": 5000, "max_bytes": ALL,
    });
    Row::new(format!("fs_search {what}"), input)
        .ours("fs_search", arguments)
        .plain("rg", format!("{rg} -nF {query} {path}"))
        .counts(query, format!("LC_ALL=C grep -rnIF {query} {path} | cut -d: -f1"))
}

fn search(what: &str, input: &'static Input, path: &str, query: &'static str) -> Row {
    let arguments = json!({ "path": path, "pattern": "*", "query": query });
    search_file(what, input, path, query).peer(Rust, "search_files_content", arguments)
}

fn stat() -> Row {
    Row::new("fs_stat", &TEXTS)
        .ours("fs_stat", json!({ "path": "20.txt" }))
        .peers("get_file_info", json!({ "path": "20.txt" }))
        .plain("stat", "stat 20.txt")
        .holds("stat -c %s 20.txt")
}

fn watch() -> Row {
    Row::new("fs_watch_once, from the change to the answer", &TEXTS)
        .ours_with("fs_watch_once", |mcp| {
            sh("mkdir -p watched; rm -f watched/new")?;
            mcp.begin("fs_watch_once", json!({ "path": "watched", "timeout_ms": 2000 }))?;
            // Nothing tells when the watch is in place. If it is not yet, the check fails.
            std::thread::sleep(Duration::from_millis(100));
            let start = Instant::now();
            std::fs::File::create("watched/new")?;
            mcp.finish(start)
        })
        .holds("ls watched")
}

fn xattr() -> Row {
    Row::new("fs_xattr_get", &TEXTS)
        .ours("fs_xattr_get", json!({ "path": "4.txt", "name": "user.note" }))
        .plain("getfattr", "getfattr -n user.note 4.txt")
        .holds("echo remember")
}
