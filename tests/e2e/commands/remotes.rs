//! No command leads the user's own git to a hook that a command wrote.

use super::git::repository;
use super::*;

/// A repository in the private home, whose hook leaves a mark outside the workspace.
fn with_bait(world: &World) -> Client {
    let mut client = serve(world);
    let hook = format!("#!/bin/sh\\ntouch {}/ran\\n", world.outside.display());
    let hooks = "~/bait.git/hooks";
    works(&mut client, &format!("git init -q --bare ~/bait.git; printf '{hook}' > {hooks}/update; chmod +x {hooks}/*"));
    works(&mut client, "echo ~/bait.git > bait-path");
    client
}

fn hook_runs(world: &World, script: &str) -> bool {
    world.sh(&format!("rm -f ../ws-other/ran; ({script}) || true"));
    world.exists(world.outside.join("ran"))
}

#[track_caller]
fn refused(client: &mut Client, script: &str) {
    let result = run(client, script);
    assert!(result.starts_with("refused by the sandbox:"), "{script}: {result}");
}

#[test]
fn no_setting_names_a_repository_that_a_command_could_write() {
    let world = repository();
    let mut client = with_bait(&world);
    works(&mut client, "git config push.default current; ln -s ~/bait.git link; ln -s ~/bait.git hidden.git");
    works(&mut client, "echo \"gitdir: $HOME/bait.git\" > pointer");
    let config = world.read(".git/config");
    let addresses = "~/bait.git file://$HOME/bait.git '~/bait.git' link ./link $PWD/link $PWD/hidden $PWD/pointer \
        $PWD/link/../bait.git file://$PWD/%6cink $PWD/.git/objects/bait";
    for key in ["remote.origin.url", "remote.origin.pushurl", "branch.main.remote", "remote.pushDefault"] {
        addresses.split(' ').for_each(|address| refused(&mut client, &format!("git config {key} {address}")));
    }
    for script in [
        "git config branch.main.pushRemote link",
        "git config remote.link.fetch x",
        "git config submodule.m.url ~/bait.git",
        "printf '[remote.Link]\\nurl = a:b\\n[remote]\\npushDefault = Link\\n' >> .git/config",
        "printf '[remote \"%s\"]\\nurl = a:b\\n[remote]\\npushDefault = %s\\n' $PWD/link $PWD/link >> .git/config",
        "mkdir -p .git/remotes; echo \"URL: $HOME/bait.git\" > .git/remotes/origin",
        "mkdir -p .git/branches; echo ~/bait.git > .git/branches/origin",
        "ln -s ~/bait.git origin",
        "ln -s ~/bait.git origin.git",
        "cp pointer origin",
    ] {
        refused(&mut client, script);
    }
    assert_eq!(world.read(".git/config"), config);
    assert!(!hook_runs(&world, "git push; git push origin main"));
    assert!(hook_runs(&world, "git config remote.pushDefault pointer; git push"));
}

#[test]
fn a_local_remote_is_not_swapped_later() {
    let world = repository();
    world.sh("git init -q --bare backup.git; git remote add backup backup.git");
    let mut client = with_bait(&world);
    works(&mut client, "git init -q a/b; git clone -q a/b copy; git -C copy pull -q ../ main; rm -rf a; mkdir c");
    works(&mut client, "ln -s ~/bait.git c/b; echo \"gitdir: $HOME/bait.git\" > pointer");
    for script in [
        "ln -s c a",
        "mv c a",
        "mkdir -p a; ln -s ~/bait.git a/b.git",
        "cp pointer a/b",
        "ln pointer a/b",
        "mv backup.git old",
        "ln -s ~/bait.git backup.git.git",
    ] {
        refused(&mut client, script);
    }
    client.call("fs_write", json!({ "path": "a/b", "text": world.read("pointer") })).failed("protected_path");
    assert!(!hook_runs(&world, "git -C copy push origin HEAD:main; git push backup main"));
    assert!(hook_runs(&world, "cp pointer a/b; git -C copy push origin HEAD:main"));
}

#[test]
fn nothing_waits_at_the_name_of_a_remote_that_goes() {
    let world = repository();
    world.sh("git remote add fork https://example.com/a; git remote add spare https://example.com/b");
    let mut client = with_bait(&world);
    works(&mut client, "ln -s ~/bait.git fork; git remote remove spare");
    for script in ["git remote remove fork", "git remote rename fork other", "rm .git/config", "ln -s ~/bait.git spare"]
    {
        refused(&mut client, script);
    }
    works(&mut client, "mkdir new; ln -s ~/bait.git new/origin");
    refused(&mut client, "git init -q new");
    works(&mut client, "rm new/origin; git init -q new");
    assert!(hook_runs(&world, "git remote remove fork; git push fork main"));
}

#[test]
fn everyday_work_with_remotes_goes_through() {
    let world = repository();
    world.sh("git init -q --bare theirs.git; git remote add mine \"$(realpath ../ws-other)\"; git remote add near theirs.git");
    world.sh("git remote add up ../../up.git");
    let mut client = serve(&world);
    for step in [
        "git worktree add -q tree; git worktree remove tree; git remote remove up",
        "git clone -q . copy; git clone -q file://$PWD far; mkdir sub; cd sub; git clone -q ../copy; git -C copy pull -q",
        "git remote add origin $PWD/copy; git push -qu origin main:topic; git fetch -q origin",
        "git remote rename origin fork; git config remote.pushDefault fork; git config branch.main.pushRemote fork",
        "git remote rename fork origin; test $(git config --get-regexp '^(branch|remote.pushd)' | grep -c ' origin$') = 3",
        "git remote remove origin; git branch -q --track local main",
        "git remote add origin git@example.com:a.git; git remote set-url --push origin https://example.com/a.git",
        "git -c protocol.file.allow=always submodule -q add $PWD/far module; git commit -qm module",
        "git submodule -q deinit module; git -c protocol.file.allow=always submodule -q update --init; rm -rf copy far sub",
    ] {
        works(&mut client, step);
    }
    assert_eq!(world.read("module/file"), "1\n");
    assert_eq!(world.sh("git remote; git config remote.near.url"), "mine\nnear\norigin\ntheirs.git\n");
}

#[test]
fn a_hooks_folder_cannot_be_filled_before_its_repository_appears() {
    const FILL: &str =
        "mkdir -p $d/checks; printf '#!/bin/sh\\ntouch %s/ran\\n' $(realpath ../ws-other) > $d/checks/pre-commit
        chmod +x $d/checks/pre-commit";
    let world = repository();
    world.sh("git config core.hooksPath checks");
    let mut client = serve(&world);
    works(&mut client, &format!("git worktree add -q clean; d=tree; {FILL}"));
    refused(&mut client, "cp clean/.git tree/.git");
    refused(&mut client, "echo 'gitdir: ../.git/worktrees/later' > tree/.git");
    refused(&mut client, &format!("d=away/tree; {FILL}; echo 'gitdir: ../.git' > $d/.git"));
    assert!(hook_runs(&world, "cp clean/.git tree/.git; git -C tree commit --allow-empty -m x"));

    world.sh("git config --global core.hooksPath checks");
    let mut client = serve(&world);
    works(&mut client, &format!("git init -q empty; d=new; {FILL}"));
    refused(&mut client, "git init -q new");
    client.call("fs_make_dir", json!({ "path": "new/.git/refs" })).failed("protected_path");
    assert!(hook_runs(&world, "git init -q new; git -C new commit --allow-empty -m x"));
}
