//! A command's input and output.

use super::*;

#[test]
fn a_failure_is_a_result_with_both_streams() {
    let world = World::new();
    let mut client = serve(&world);
    assert_eq!(run(&mut client, "echo out; echo err >&2; exit 3"), "exit status 3\nstdout:\nout\nstderr:\nerr\n");
    assert_eq!(run(&mut client, "kill -9 $$"), "ended by signal 9\n");
    assert_eq!(run(&mut client, r"printf 'a\231b'"), "exit status 0\nstdout:\na\u{fffd}b\n");
}

#[test]
fn cat_without_input_sees_the_end_and_not_the_protocol() {
    let world = World::new();
    let mut client = serve(&world);
    let (cat, next) =
        (client.begin("process_run", json!({ "argv": ["cat"] })), client.begin("workspace_info", json!({})));
    assert_eq!(client.finish(cat).ok(), "exit status 0\n");
    client.finish(next).ok();
}

#[test]
fn the_shells_own_devices_work() {
    let world = World::new();
    let script = "echo a > /dev/null; echo b > /dev/stdout; echo c > /dev/stderr; cat <<END\nd\nEND\n\
        bash -c 'cat <(echo e); cat <<< f'; mkfifo pipe; echo g > pipe & cat pipe; yes | head -n 1";
    assert_has(&works(&mut serve(&world), script), "stdout:\nb\nd\ne\nf\ng\ny\nstderr:\nc\n");
}

fn peak_kb(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0)
}

#[test]
fn a_flood_keeps_both_ends_in_bounded_memory_and_counts_the_gap() {
    let world = World::new();
    let mut client = serve(&world);
    let flood = "echo first; head -c 600000000 /dev/zero | tr '\\0' x; echo; echo last; touch done; read line";
    let id = start(&mut client, json!({ "cmd": flood }));
    eventually("the flood is over", || world.exists("done"));
    assert!(client.processes().iter().all(|process| peak_kb(process) < 64_000));
    let seen = read_until(&mut client, &id, "last\n");
    assert_has(&seen, "stdout:\nfirst\nxxx");
    assert_has(&seen, &format!("[... {} bytes were not kept ...]", 600_000_012 - (1 << 20)));
}

#[test]
fn a_large_input_that_is_echoed_does_not_deadlock() {
    let world = World::new();
    let mut client = serve(&world);
    let text = "0123456789abcde\n".repeat(10 << 16);
    let result = client.call("process_run", json!({ "cmd": "tee copy", "stdin": text })).ok();
    assert!(result.len() <= 40_000 && world.read("copy") == text);
    assert_has(&result, "bytes left out");
    // Nor does one that is never read.
    assert_eq!(client.call("process_run", json!({ "cmd": "true", "stdin": text })).ok(), "exit status 0\n");
}

#[test]
fn a_shortened_result_can_be_paged_without_losing_a_character() {
    let world = World::new();
    let text = format!("a{}\n", "界".repeat(50_000));
    world.write("wide", &text);
    let mut client = serve(&world);
    let result = works(&mut client, "cat wide");
    assert!(result.len() <= 40_000 && !result.contains('\u{fffd}'));
    let id = result.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    let (mut whole, mut offset) = (String::new(), Some(0));
    while let Some(at) = offset {
        let page = client.call("process_read_output", json!({ "id": id, "offset": at, "max_bytes": 20_000 })).ok();
        whole += page.lines().nth(2).unwrap();
        offset = page.split_once("offset=").map(|(_, rest)| rest.split(' ').next().unwrap().parse::<u64>().unwrap());
    }
    assert!(whole == text.trim_end());
}

#[test]
fn the_list_of_changes_is_short() {
    let world = World::new();
    world.write("old", "1");
    world.write("gone", "1");
    let mut client = serve(&world);
    let result = works(&mut client, "echo 2 > old; rm gone; touch new passing; rm passing");
    assert_has(&result, "changed: gone (removed), new (new), old\n");
    let result = works(&mut client, "mkdir build; cd build; touch $(seq 300) ../top");
    assert_has(&result, "changed: build/ (300 entries), top (new)\n");
    assert_eq!(last_call(&world)["meta"]["changed_count"], 302);
}
