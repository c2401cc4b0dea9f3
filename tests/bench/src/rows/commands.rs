//! Commands, background jobs and the host's processes.

use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::sizes;
use crate::inputs::{CRATE, HUGE, Input, REPOSITORY, TEXTS};
use crate::mcp::Mcp;
use crate::programs::{self, EVERY_CAPABILITY, Sandbox};
use crate::row::{Role, Row, Sample};
use crate::target::Limit::Of;

const BARE: &str = "bare";

pub fn rows() -> Vec<Row> {
    let nothing = |what, input| {
        sandboxed(run(what, input, "true"), "true")
            .only_succeeds()
            .target(Of("bubblewrap", 0.5))
            .goal(Of("bubblewrap", 0.3))
    };
    let work = |what, input, line| sandboxed(run(what, input, line), line);
    let all_files = "test $(find out -name .git -prune -o -type f -print | wc -l) = $(find plain -type f | wc -l)";
    let mut rows = vec![
        nothing("true", &TEXTS),
        nothing("true in 300,000 files", &HUGE),
        work("git status", &REPOSITORY, "git -C git status --short --branch")
            .holds("git -C git branch --show-current")
            .target(Of(BARE, 1.05))
            .goal(Of(BARE, 1.0)),
        work("git clone", &REPOSITORY, "git clone -q git out")
            .before_sh("rm -rf out")
            .leaves(all_files)
            .target(Of(BARE, 1.5))
            .goal(Of(BARE, 1.0)),
        work("untar 7,000 files", &REPOSITORY, "tar -xf tree.tar --no-same-owner -C out")
            .before_sh("rm -rf out; mkdir out")
            .leaves(all_files)
            .target(Of(BARE, 3.0))
            .goal(Of(BARE, 2.0)),
        work("cargo test", &CRATE, "cargo test -q --offline --test test_version")
            .before_sh("touch src/lib.rs")
            .holds(r#"echo "ok. $(grep -c '#\[test]' tests/test_version.rs) passed""#)
            .target(Of(BARE, 1.05))
            .goal(Of(BARE, 1.0)),
    ];
    rows = rows.into_iter().map(Row::headline).collect();
    let output = |kb| {
        let last_lines = format!("tail -n 5 {kb}.txt");
        run(&format!("with {} of output", super::size(kb)), &TEXTS, &format!("cat {kb}.txt")).holds(last_lines)
    };
    rows.extend(sizes(output(4), output(1024), output(10240), 10.0));

    let cli = Row::new("bulkhead run true", &TEXTS)
        .ours_cli("run --enable=write,delete,exec --allow-exec=true -- true", |_| {});
    rows.push(sandboxed(cli.plain(BARE, "true"), "true").only_succeeds());
    rows.extend(jobs());
    rows.extend(host());
    rows
}

fn run(what: &str, input: &'static Input, line: &str) -> Row {
    let arguments = json!({ "argv": line.split(' ').collect::<Vec<_>>(), "timeout_ms": 120_000 });
    Row::new(format!("process_run {what}"), input)
        .ours_with("process_run", move |mcp| {
            // To Bulkhead a command that fails is a result. The others' exit status is checked as they end.
            let sample = mcp.call("process_run", arguments.clone())?;
            ensure!(sample.text.lines().any(|line| line.starts_with("exit") && line.contains(" 0")), "{}", sample.text);
            Ok(sample)
        })
        .plain(BARE, line)
}

fn sandboxed(row: Row, line: &'static str) -> Row {
    let add = |row: Row, sandbox: Sandbox| {
        row.alone(sandbox.name(), Role::Peer, move || programs::run(sandbox.around(line)?))
    };
    Sandbox::ALL.into_iter().fold(row, add)
}

/// Times one call, given the id and the start of a `cat` that runs around it.
fn job(tool: &'static str, time: fn(&mut Mcp, &str, Sample) -> Result<Sample>) -> Row {
    Row::new(tool, &TEXTS).enable(EVERY_CAPABILITY).ours_with(tool, move |mcp| {
        let started = mcp.call("process_start", json!({ "argv": ["cat"] }))?;
        let id = started.text.strip_prefix("id: ").and_then(|rest| rest.split_whitespace().next());
        let id = id.with_context(|| format!("no id in {:?}", started.text))?.to_owned();
        let sample = time(mcp, &id, started)?;
        if tool != "process_terminate" {
            mcp.call("process_terminate", json!({ "id": id }))?;
        }
        Ok(sample)
    })
}

fn jobs() -> [Row; 5] {
    fn say(mcp: &mut Mcp, id: &str) -> Result<Sample> {
        mcp.call("process_write_input", json!({ "id": id, "text": "marco polo\n" }))
    }
    fn hear(mcp: &mut Mcp, id: &str) -> Result<Sample> {
        mcp.call("process_read_output", json!({ "id": id, "offset": 0, "wait_ms": 5000 }))
    }
    let heard = "echo marco polo";
    [
        job("process_start", |_, _, started| Ok(started)).holds("echo id:"),
        job("process_write_input", |mcp, id, _| {
            let said = say(mcp, id)?;
            Ok(Sample { text: hear(mcp, id)?.text, ..said })
        })
        .holds(heard),
        job("process_read_output", |mcp, id, _| say(mcp, id).and_then(|_| hear(mcp, id))).holds(heard),
        job("process_jobs", |mcp, _, _| mcp.call("process_jobs", json!({}))).holds("echo cat"),
        job("process_terminate", |mcp, id, _| {
            let ended = mcp.call("process_terminate", json!({ "id": id }))?;
            ensure!(say(mcp, id).is_err(), "the job still takes input");
            Ok(ended)
        })
        .only_succeeds(),
    ]
}

fn host() -> [Row; 2] {
    let list = Row::new("process_list", &TEXTS)
        .enable(EVERY_CAPABILITY)
        .ours("process_list", json!({}))
        .plain("ps", "ps -e -o pid,user,args")
        .holds("echo $PPID");
    let kill = Row::new("process_kill, until the process is gone", &TEXTS)
        .enable(EVERY_CAPABILITY)
        .ours_with("process_kill", |mcp| {
            let mut child = programs::line("sleep 5").spawn()?;
            let start = Instant::now();
            let answer = mcp.call("process_kill", json!({ "pid": child.id() }));
            let ended_by = child.wait()?.signal();
            Ok(Sample { time: start.elapsed(), text: format!("signal {}", ended_by.unwrap_or(0)), ..answer? })
        })
        .holds("echo signal 15");
    [list, kill]
}
