use std::fs::{self, File};

use bulkhead_protocol::policy::{Places, Policy, Root};

use super::*;
use crate::Boundary;

/// Checks each content of the file at `path`, in a root that has a `.git` folder and a symlink `link`.
#[track_caller]
fn check(path: &str, old: &str, accepted: &[&str], refused: &[&str]) {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap().join("modules");
    fs::create_dir_all(root.join(".git/modules/m")).unwrap();
    std::os::unix::fs::symlink("..", root.join("link")).unwrap();
    let places = Places { git_pins: dir.path().join("pins"), ..Default::default() };
    File::create(&places.git_pins).unwrap();
    let policy =
        Policy { roots: vec![Root { path: root.clone(), spelled: root.clone() }], places, ..Default::default() };
    let boundary = Boundary::new(policy, vec![File::open(&root).unwrap().into()]);
    let (guard, place) = (Guard::new(&boundary).unwrap(), boundary.resolve(path, Follow::No).unwrap());
    guard.take_turn(crate::Turn::Sole).unwrap();
    let kind = guard.file(&place).unwrap().unwrap();
    let is_accepted = |new: &&str| {
        guard.judge(&place, kind, old.as_bytes(), new.replace("ROOT", root.to_str().unwrap()).as_bytes()).is_ok()
    };
    let wrong = accepted.iter().filter(|new| !is_accepted(new)).chain(refused.iter().filter(|new| is_accepted(new)));
    assert_eq!(wrong.collect::<Vec<_>>(), [] as [&&str; 0]);
}

#[test]
fn only_listed_keys_pass_however_they_are_spelled() {
    let accepted = [
        "",
        "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare\n",
        "\u{feff}[User]\r\n\tName = \"A ; B\" # [core] pager = x\r\n",
        "[branch \"a/b\"]\nremote = .\nmerge = refs/heads/a/b\n[submodule \"m\"]\nupdate = rebase",
    ];
    let refused = [
        "[core]\nfsmonitor = x",
        "[CORE] HooksPath=x",
        "[core]\nfsmonitor",
        "[user][core]pager=x",
        "[core \"x\"]\nbare = true",
        "[include]\npath = x",
        "[includeIf \"gitdir:/\"]\npath = x",
        "[alias]\nst = !x",
        "[filter.a]\nclean = x",
        "[remote \"o\"]\nuploadpack = x",
        "[submodule \"m\"]\nupdate = !x",
        "[new]\nkey = 1",
        "[user]\nname = a\\\n[core]\n",
        "[user]\nname = a\r[core]pager=x",
        "[user]\nname = a\0",
        "[core",
        "hooksPath = x",
    ];
    check(".git/config", "", &accepted, &refused);
}

#[test]
fn no_address_or_name_of_a_remote_is_an_option_or_a_helper() {
    let accepted =
        ["origin", "https://example.com/a::b", "git@example.com:a", "ssh://[::1]/a", "ROOT/.git/../b", "file://ROOT/."];
    let refused = ["ext::sh", "helper::a", "::a", "helper://a", "--upload-pack=x", "-oProxyCommand=x"];
    for form in [
        "[remote \"o\"]\nurl = @@",
        "[remote \"origin\"]\npushurl = \"@@\"",
        "[submodule \"m\"]\nurl = @@",
        "[branch \"b\"]\nremote = @@",
        "[remote]\npushDefault = @@",
        // To get a missing object, git runs `git fetch NAME`.
        "[remote \"@@\"]\npromisor = true",
        "[extensions]\npartialClone = @@",
    ] {
        let [accepted, refused] = [accepted, refused].map(|all| all.map(|address| form.replace("@@", address)));
        check(".git/config", "", &accepted.each_ref().map(String::as_str), &refused.each_ref().map(String::as_str));
    }
}

#[test]
fn a_new_local_address_leads_straight_to_a_folder_in_a_root() {
    let url = |address: &str| format!("[remote \"o\"]\nurl = {address}");
    let accepted = ["../users", ".", "ROOT", "ROOT/a/", "ROOT/.git", "ROOT/.git/modules/m", "ROOT/50%"].map(url);
    let refused = "/ /tmp a a/b:c ~/a file://host/a file://ROOT/%61 ROOT/a@[b]/c ROOT/link ROOT/link/../a ROOT/.. \
        /tmp/..ROOT ROOT/.git/refs/a ROOT/.git/hooks ";
    let refused: Vec<_> = refused.split(' ').map(url).collect();
    let refused: Vec<_> = refused.iter().map(String::as_str).collect();
    check(".git/config", &url("../users"), &accepted.each_ref().map(String::as_str), &refused);
}

#[test]
fn what_the_user_set_stays_as_it_is() {
    let old = "[core]\npager = a\npager = b\n";
    let refused = ["", "[core]\npager = b\npager = a\n", "[core]\npager = a\n", "[core]\npager = a\npager = c\n"];
    check(".git/config", old, &[old, "[user]\nname = x\n[core]\nbare = false\npager = a\nPAGER = \"b\""], &refused);
}

#[test]
fn only_a_submodule_names_its_work_tree_and_only_a_plain_folder() {
    let refused =
        ["../../../..", "../../hooks", "../../../link", "../../../.claude", "../../../a/../link", "/tmp", "~"];
    let refused = refused.map(|path| format!("[core]\nworktree = {path}"));
    check(".git/modules/m/config", "", &["[core]\nworktree = ../../../m"], &refused.each_ref().map(String::as_str));
    check(".git/config", "", &[], &["[core]\nworktree = ../m"]);
}

#[test]
fn a_pointer_leads_straight_into_a_git_folder() {
    let accepted = ["gitdir: ../.git/modules/m\n", "gitdir: ROOT/.git/worktrees/w\n"];
    let refused = [
        "../.git",
        "gitdir: ../plain",
        "gitdir: ../.git/refs/x",
        "gitdir: ../.git/hooks",
        "gitdir: ../other/.git",
        "gitdir: ../../.git",
        "gitdir: ROOT/link/modules/.git",
        "gitdir: ../.git/a/../../plain",
        "gitdir: ../.git\n/../plain",
    ];
    check("m/.git", "", &accepted, &refused);
    check(".git/worktrees/w/commondir", "", &["../..\n"], &["../../..\n", "/tmp"]);
}

#[test]
fn a_rebase_runs_no_program() {
    let accepted = ["pick 1a exec x\n# exec x\n\n; x\nfixup -C 2b\r\nbreak"];
    check(".git/rebase-merge/git-rebase-todo", "", &accepted, &["exec x", "pick 1a\n\t x y", "\rexec x", "new x"]);
    check(".git/rebase-merge/strategy", "", &["ort\n"], &["mine", "ort\nmine"]);
    check(".git/sequencer/opts", "", &["[options]\nstrategy = ours"], &["[options]\nstrategy = mine"]);
}
