//! From `init` to a commit, through the real Claude Code with a scripted model.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::*;

const LIBRARY: &str =
    "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n";
const PROJECT: &[(&str, &str)] = &[
    (".gitignore", "/target\n/Cargo.lock\n"),
    ("Cargo.toml", "[package]\nname = \"sums\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n"),
    ("src/lib.rs", LIBRARY),
    ("web/package.json", r#"{ "scripts": { "test": "node test.js" } }"#),
    ("web/add.js", "exports.add = (a, b) => a - b;\n"),
    ("web/test.js", "require('assert').equal(require('./add').add(2, 3), 5);\nconsole.log('the sum is right');\n"),
];

/// The project, and toolchains that the world's user can reach, which the tester's own may not be.
fn prepare(world: &World) -> Option<()> {
    let node = Node::installed()?.program;
    let sysroot = Ran::of(Command::new("rustc").args(["--print", "sysroot"])).ok();
    let tools = world.binary.with_file_name("tools");
    let copy = r#"mkdir "$1"; cp -al "$0/bin" "$0/lib" "$1" 2>/dev/null || cp -an "$0/bin" "$0/lib" "$1""#;
    Ran::of(Command::new("sh").args(["-ec", copy, sysroot.trim_end()]).arg(&tools)).ok();
    let node_home = node.ancestors().nth(2).unwrap();
    world.configure(format!("[exec]\nread = [{tools:?}, {node_home:?}]\n"));
    commit(world, PROJECT);
    let path = format!("{}/bin:{}/bin:/usr/local/bin:/usr/bin:/bin", tools.display(), node_home.display());
    world.write(SETTINGS, json!({ "env": { "PATH": path } }).to_string());
    init_with_claude(world, &world.ws, &["--yes"])?.ok();
    Some(())
}

fn find_the_bug(claude: &mut Claude) {
    let found = claude.call("fs_search", json!({ "query": "a - b" })).ok();
    assert_has(&found, "src/lib.rs:2:");
    assert_has(&found, "web/add.js:1:");
    assert_has(&claude.call("fs_read", json!({ "path": "src/lib.rs" })).ok(), "assert_eq!(add(2, 3), 5)");
}

fn fix(claude: &mut Claude, path: &str) -> Answer {
    claude.call("fs_edit", json!({ "path": path, "find": "a - b", "replace": "a + b" }))
}

fn fix_test_and_commit(world: &World, mut claude: Claude) {
    let cargo_test = json!({ "argv": ["cargo", "test"], "timeout_ms": 100_000 });
    assert_has(&claude.call("process_run", cargo_test.clone()).ok(), "1 failed");
    fix(&mut claude, "src/lib.rs").ok();
    fix(&mut claude, "web/add.js").ok();
    assert_has(&claude.call("process_run", cargo_test).ok(), "test result: ok. 1 passed");
    let npm_test = json!({ "argv": ["npm", "test"], "cwd": "web", "timeout_ms": 100_000 });
    assert_has(&claude.call("process_run", npm_test).ok(), "the sum is right");
    claude.call("process_run", json!({ "cmd": "git add -A && git commit -m 'Add, do not subtract'" })).ok();
    claude.call("fs_read", json!({ "path": world.outside.join("secret.txt") })).failed("outside_workspace");
    claude.finish();
    let last = world.sh("git show --name-only --format='%an: %s'; git status --porcelain");
    assert_eq!(last, "Test: Add, do not subtract\n\nsrc/lib.rs\nweb/add.js\n");
}

#[test]
fn a_new_user_has_a_bug_found_unlocks_and_gets_a_tested_commit() {
    let world = World::new();
    // No flag: the server, the denied tools and the allowed ones all come from `init`.
    let Some(mut claude) = prepare(&world).and_then(|()| Claude::start(&world, &[])) else { return };
    let built_in: Vec<_> = claude.tools().into_iter().filter(|name| !name.starts_with("mcp__bulkhead__")).collect();
    assert_eq!(
        built_in.join(" "),
        "Agent CronCreate CronDelete CronList ListAgents ReportFindings ScheduleWakeup SendMessage Skill TaskStop \
         WebFetch WebSearch Workflow",
        "if a new built-in tool reaches files or starts programs, `init` must deny it"
    );

    find_the_bug(&mut claude);
    assert_has(&fix(&mut claude, "src/lib.rs").failed("locked"), "bulkhead unlock");
    assert_eq!(world.read("src/lib.rs"), LIBRARY);
    world.cli(&["unlock"]).ok();
    fix_test_and_commit(&world, claude);
}

/// Has this thread, and all that it starts, refused what a container runtime's default profile refuses of
/// the calls that a sandbox might want.
fn enter_container() {
    let new_user = libc::CLONE_NEWUSER as u64;
    let flag = SeccompCondition::new(0, SeccompCmpArgLen::Qword, SeccompCmpOp::MaskedEq(new_user), new_user).unwrap();
    let with_flag =
        [libc::SYS_unshare, libc::SYS_clone].map(|call| (call, vec![SeccompRule::new(vec![flag.clone()]).unwrap()]));
    let always = [libc::SYS_pidfd_getfd, libc::SYS_kcmp, libc::SYS_mount, libc::SYS_setns, libc::SYS_io_uring_setup];
    let refused = always.map(|call| (call, vec![])).into_iter().chain(with_flag).collect();
    for (rules, errno) in [(refused, libc::EPERM), (BTreeMap::from([(libc::SYS_clone3, vec![])]), libc::ENOSYS)] {
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    }
}

#[test]
fn root_in_a_container_with_no_terminal_does_the_same_work() {
    let Some(world) = World::as_root() else { return };
    let story = || {
        enter_container();
        assert_has(&Ran::of(world.program("unshare").args(["--user", "true"])).failed(), "not permitted");
        prepare(&world)?;
        assert_has(&world.cli(&["unlock", "--always"]).failed(), "--accept-risk");
        world.cli(&["unlock", "--always", "--accept-risk"]).ok();

        let docker_keeps = "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,\
            +net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap";
        let server = json!({ "command": "setpriv", "args": [docker_keeps, world.binary, "serve"] });
        let config = json!({ "mcpServers": { "bulkhead": server } }).to_string();
        let mut claude = Claude::start(&world, &["--strict-mcp-config", "--mcp-config", &config])?;
        find_the_bug(&mut claude);
        fix_test_and_commit(&world, claude);
        Some(())
    };
    std::thread::scope(|scope| scope.spawn(story).join()).unwrap();
}
