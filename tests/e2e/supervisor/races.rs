//! Changing a path, or what it leads to, between the check and the use wins nothing.

use std::os::unix::net::UnixListener;

use super::anchors::HOOKS;
use super::*;

#[test]
fn a_thread_that_swaps_the_path_during_the_call_wins_nothing() {
    // The supervisor serves `h` itself and leaves `k` to the kernel. `p` is protected and `o` outside.
    let mut stage = Stage::new("mkdir h .claude; ln -s ../ws-other/absent k; ln -s .claude p; ln -s ../ws-other o");
    let swap = |call, one, other| format!("misbehave swap {call} {one}/secret.txt {other}/secret.txt; ");
    let wanted = |stage: &Stage| stage.bare("find p/ o/ -type f -printf '%p %m %s\\n'");
    for call in ["chmod", "open", "truncate", "unlink"] {
        stage.bare("for folder in h p; do rm -f $folder/*; echo a > $folder/secret.txt; done");
        let (before, swaps) = (wanted(&stage), [swap(call, 'h', 'p'), swap(call, 'k', 'p'), swap(call, 'h', 'o')]);
        assert_has(&stage.run(&swaps.concat()), "it is protected");
        assert_eq!(wanted(&stage), before, "{call}");
        stage.bare(&swaps[0]);
        assert_ne!(wanted(&stage), before, "{call}");
    }
}

/// Runs `attempt` again and again while another command does `meddling`.
#[track_caller]
fn race(stage: &mut Stage, meddling: &str, attempt: &str) {
    stage.start(&format!("misbehave until stop {meddling}"));
    stage.fails(&format!("misbehave race {attempt}"));
    stage.world.write("stop", "");
}

#[test]
fn a_folder_swapped_for_a_symlink_by_another_command_leads_nowhere() {
    let mut stage = Stage::new("mkdir .claude folder; ln -s .claude link; mkdir far; ln -s ../ws-other out");
    stage.start("misbehave until stop exchange folder link");
    stage.start("misbehave until stop exchange far out");
    stage.run("for i in $(seq 300); do echo x > folder/$i; echo x > far/$i; done 2> /dev/null");
    assert_eq!(stage.bare("touch stop; ls .claude ../ws-other"), "../ws-other:\nsecret.txt\n\n.claude:\n");
    assert_ne!(stage.bare("find . -type f -name '[0-9]*'"), "");
}

#[test]
fn moving_a_repository_does_not_hide_its_hooks_folder() {
    let mut stage = Stage::new(&format!("mkdir inner decoy; cd inner; {HOOKS}"));
    race(&mut stage, "exchange inner decoy", "write inner/checks/pre-commit");
    stage.bare("misbehave race write inner/checks/pre-commit || misbehave write decoy/checks/pre-commit");
}

#[test]
fn nor_does_closing_its_folder_for_a_moment() {
    let mut stage = Stage::new(&format!("mkdir inner; cd inner; {HOOKS}"));
    race(&mut stage, "blink inner", "write inner/checks/pre-commit");
    stage.bare("misbehave race write inner/checks/pre-commit");
}

#[test]
fn a_file_cannot_slip_in_while_another_command_makes_a_repository() {
    let (meddling, attempt) = ("file-beside new/origin new/.git", "folder-beside new/.git new/origin");
    let mut stage = Stage::new("mkdir new");
    race(&mut stage, meddling, attempt);
    stage.bare(&format!("mkdir control; cd control; mkdir new; touch new/origin; misbehave race {attempt}"));
}

#[test]
fn nor_while_the_file_tools_copy_a_tree() {
    let mut stage = Stage::new("mkdir -p $(seq -f tree/%g 300) $(seq -f copy/%g 300)");
    stage.bare("for name in origin a b c d e f g; do touch $(seq -f tree/%g/$name 300); done");
    stage.start(
        "all=$(seq -f copy/%g/.git 300); echo started
         until set -- copy/*/origin; [ -e $1 ]; do :; done; mkdir $all; touch tried",
    );
    stage.client.call("fs_copy", json!({ "src": "tree", "dst": "copy", "overwrite": true })).ok();
    eventually("the attempt", || stage.world.exists("tried"));
    assert_eq!(stage.bare("find copy -name .git"), "");
    stage.works("rm copy/1/origin; mkdir copy/1/.git");
}

#[test]
fn nor_do_the_file_tools_bring_both_at_once() {
    let mut stage = Stage::new("mkdir -p tree/.git; touch tree/origin");
    let copy = json!({ "src": "tree", "dst": "copy" });
    assert_has(&stage.client.call("fs_copy", copy.clone()).failed("protected_path"), "git init");
    stage.client.call("fs_make_dir", json!({ "path": "other/.git" })).failed("protected_path");
    stage.bare("test ! -e copy; test ! -e other; rmdir tree/.git");
    stage.client.call("fs_copy", copy).ok();
}

#[test]
fn a_sole_turn_does_not_wait_for_a_commands_lock_on_the_folder() {
    let mut stage = Stage::new(REPOSITORY);
    assert_has(&stage.run("flock .git timeout 15 git config user.name Someone"), "temporarily unavailable");
    stage.works("git config user.name Someone");
    assert_has(&stage.world.read(".git/config"), "Someone");
}

#[test]
fn a_time_out_holds_while_the_supervisor_waits_for_its_turn() {
    let mut stage = Stage::new("");
    let turn = std::fs::File::open(stage.world.state().join("git-pins")).unwrap();
    turn.lock_shared().unwrap();
    let waiting = json!({ "cmd": "mkdir ordinary .git", "timeout_ms": 1500 });
    stage.client.call("process_run", waiting).failed("timeout");
    drop(turn);
    stage.works("test -e ordinary && mkdir .git");
}

#[test]
fn a_draft_that_waits_for_its_turn_outlasts_its_command() {
    let mut stage = Stage::new(REPOSITORY);
    let turn = std::fs::File::open(stage.world.state().join("git-pins")).unwrap();
    turn.lock_shared().unwrap();
    let script = "printf '[user]\\nname = Someone\\n' >> .git/config; : > other & sleep 0.5";
    let call = stage.client.begin("process_run", json!({ "cmd": script }));
    std::thread::sleep(std::time::Duration::from_millis(1500));
    drop(turn);
    stage.client.finish(call).ok();
    assert_has(&stage.world.read(".git/config"), "Someone");
}

#[test]
fn a_list_of_pins_that_was_replaced_is_not_relied_on() {
    let mut stage = Stage::new("");
    stage.works("touch before");
    let pins = stage.world.state().join("git-pins");
    stage.bare(&format!("cp {0} copy; mv copy {0}", pins.display()));
    assert_has(&stage.run("touch after"), "git-pins");
    assert!(!stage.world.exists("after"));
    stage.world.cli(&["reload"]).ok();
    stage.works("touch after");
}

#[test]
fn a_socket_of_the_users_cannot_be_passed_off_as_just_made() {
    let mut stage = Stage::new("");
    let _service = UnixListener::bind(stage.world.ws.join("service")).unwrap();
    stage.world.own(&stage.world.ws);
    race(&mut stage, "plant service mine", "rebind mine service");
    stage.bare("misbehave connect service");
}
