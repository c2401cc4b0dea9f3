//! The guard, through the tools: what runs code unasked cannot be changed.

use super::boundary::{ways_to_remove, ways_to_write};
use super::*;

const NAMES: &str = "
    .husky/pre-commit .mcp.json .claude/settings.json .codex/config.toml .cursor/mcp.json .vscode/tasks.json
    .idea/workspace.xml .envrc .gitconfig .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases
    .zshenv .zprofile .zshrc .zlogin .zlogout .kshrc .cshrc .tcshrc .login .xprofile .xinitrc .xsessionrc
    .pam_environment .bulkhead-tmp-x
";
const GIT_NAMES: &str = "
    HEAD .git/hooks/pre-commit .git/config .git/config.worktree .git/commondir .git/rebase-merge/git-rebase-todo
    .git/rebase-merge/strategy .git/sequencer/opts .git/worktrees/w/commondir .git/worktrees/refs/commondir
    .git/modules/m/config .git/modules/m/hooks/post-checkout .git/modules/objects/config
    .git/modules/lib/objects/config .git/modules/lib/lfs/hooks/post-checkout linked/.git
";

/// Checks that no tool changes any of `refused`, and that each of `allowed` can be written and deleted.
#[track_caller]
fn check(world: &World, client: &mut Client, refused: &str, allowed: &str) {
    world.write("plain", "x");
    let before = snapshot(&world.ws);
    for path in refused.split_whitespace() {
        let mut answers = Vec::from(ways_to_write(client, path));
        answers.extend(ways_to_remove(client, path).into_iter().take(if world.exists(path) { 4 } else { 1 }));
        for answer in answers {
            assert!(answer.text().starts_with("protected_path: "), "{path}: {}", answer.text());
        }
    }
    assert_eq!(snapshot(&world.ws), before);
    for path in allowed.split_whitespace() {
        client.put(path, "x").ok();
        client.erase(path).ok();
    }
}

fn below(folder: &str, names: &str) -> String {
    names.split_whitespace().map(|name| format!("{folder}/{name} ")).collect()
}

#[test]
fn each_protected_name_is_refused_absent_present_and_nested() {
    let (world, mut client) = after("mkdir -p ok/.git");
    let all = format!("{NAMES} {GIT_NAMES}");
    let allowed = ".gitignore .envrc.example claude/x .git/hooks/a.sample .git/HEAD .git/refs/heads/config hooks/x config \
                   .git/modules/m/refs/heads/hooks .VSCODE/tasks.json head";
    check(&world, &mut client, &all, &below("ok", allowed));
    for path in all.split_whitespace() {
        world.write(format!("a/b/{path}"), "x");
    }
    check(&world, &mut client, &below("a/b", &all), "a/b/file");
    for folder in [".claude", "new/.vscode/deep", ".git/hooks/pre-commit.d"] {
        client.call("fs_make_dir", json!({ "path": folder })).failed("protected_path");
    }
    assert!(!world.exists("new"));
}

#[test]
fn packages_may_ship_such_names_but_not_gits() {
    let (world, mut client) = after("");
    let shipped = ".claude/settings.json .idea/x .envrc";
    for package in ["node_modules/pkg", "venv/lib/site-packages/pkg"] {
        check(&world, &mut client, &below(package, GIT_NAMES), &below(package, shipped));
    }
    check(&world, &mut client, ".claude/node_modules/x", "");
}

#[test]
fn a_symlink_leads_neither_into_a_protected_path_nor_out_of_one() {
    let (world, mut client) = after(
        "git init -q; mkdir -p .claude tools settings sub; touch env tools/hook other
         ln -s .claude door; ln -s env .envrc; ln -s settings .vscode; ln -s ../../tools/hook .git/hooks/pre-push
         ln -s ../other sub/.mcp.json; ln -s .mcp.json dangling",
    );
    let refused = "door/settings.json .envrc env .vscode/tasks.json settings/tasks.json tools/hook sub/.mcp.json";
    check(&world, &mut client, refused, "tools/other");
    client.put("dangling", "x").failed("protected_path");
    client.rename("tools", "elsewhere").failed("protected_path");
    client.erase("door").ok();
}

#[test]
fn no_rename_or_copy_brings_a_protected_name_about() {
    let (world, mut client) = after(
        "git init -q; mkdir -p stage/hooks app/.vscode links; touch stage/hooks/pre-commit stage/config app/.vscode/x
         ln -s ../stage links/hooks",
    );
    let before = snapshot(&world.ws);
    for (src, dst) in [
        ("stage", ".claude"),
        ("stage", "new/.git"),
        ("stage", ".git/modules/m"),
        ("stage/hooks", ".git/modules/m/hooks"),
        ("links", ".git/modules/m"),
        ("app", "node_modules/app/HEAD/.git/hooks"),
    ] {
        client.copy(src, dst).failed("protected_path");
        client.rename(src, dst).failed("protected_path");
    }
    client.copy("app", "app2").failed("protected_path");
    for (src, dst) in
        [(".git", "git"), (".git/hooks", "hooks"), ("app/.vscode", "app/code"), ("app", "node_modules/app")]
    {
        client.rename(src, dst).failed("protected_path");
    }
    assert_eq!(snapshot(&world.ws), before);
    client.copy("app/.vscode", "app/code").ok();
    // The protected folder keeps its name and its content, and is as protected as before.
    client.rename("app", "renamed").ok();
    check(&world, &mut client, "renamed/.vscode/x", "renamed/x");
}

#[test]
fn what_git_is_told_to_run_or_include_is_protected_from_that_moment() {
    let world = World::new();
    world.sh("git config --global core.hooksPath global-hooks; git init -q; git init -q nested; mkdir -p tools/hooks");
    let mut client = start(&world);
    check(&world, &mut client, "global-hooks/x nested/global-hooks/x", "tools/hooks/x shared.conf");
    world.sh("git config core.hooksPath tools/hooks; git config include.path ../shared.conf
              git config -f shared.conf includeIf.onbranch:x.path deeper.conf; git -C nested config core.hooksPath mine
              git -c core.hooksPath= -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a
              git worktree add -q linked");
    let refused = "tools/hooks/x shared.conf deeper.conf nested/mine/x linked/tools/hooks/x linked/.git";
    check(&world, &mut client, refused, "tools/x mine/x nested/x linked/x");
    client.rename("tools", "other").failed("protected_path");
}

#[test]
fn no_repository_can_be_put_together_among_a_submodules_references() {
    let (world, mut client) = after("mkdir .git");
    // A submodule named `a/refs/b` has its repository here, where `config` passes for a branch.
    let inside = "refs/heads/main commondir";
    check(&world, &mut client, &below(".git/modules/a/refs/b", inside), ".git/modules/a/refs/b/config");
    // Below `modules` these would be a repository's own files.
    client.put(".git/other/refs/b/config", "[core]\nfsmonitor = program").ok();
    fs::remove_dir_all(world.ws.join(".git/modules")).unwrap();
    client.rename(".git/other", ".git/modules").failed("protected_path");
    client.rename(".git/other", ".git/info").failed("protected_path");
    client.rename(".git/other", ".git/another").failed("protected_path");
    // As `git gc` does.
    client.put(".git/info/refs_new", "").ok();
    client.rename(".git/info/refs_new", ".git/info/refs").ok();
}

#[test]
fn a_bare_repository_is_known_by_its_content() {
    let (world, mut client) = after("git init -q --bare store; git -C store config core.hooksPath mine");
    let refused = "store/HEAD store/config store/hooks/update store/commondir store/mine/update";
    check(&world, &mut client, refused, "store/description store/refs/heads/config");
}

#[test]
fn the_operator_adds_and_lifts_rules() {
    let world = World::new();
    world.configure(
        r#"protect = ["deploy/**", "*.pem", "ci/*/run.sh"]
                       unprotect = [".vscode/settings.json"]"#,
    );
    world.sh("mkdir -p stage ci/a; touch stage/run.sh");
    let mut client = start(&world);
    let refused = "deploy/x deploy/a/b key.pem a/b/key.pem ci/a/run.sh .vscode/tasks.json sub/.vscode/settings.json";
    check(&world, &mut client, refused, "sub/deploy/x key.pem.txt ci/a/other.sh .vscode/settings.json");
    for dst in ["deploy", "ci/b"] {
        client.rename("stage", dst).failed("protected_path");
        client.copy("stage", dst).failed("protected_path");
    }
    client.rename("stage", "elsewhere").ok();
}

#[test]
fn the_running_binary_is_protected() {
    let mut world = World::new();
    world.sh(&format!("mkdir bin; cp '{}' bin/server", world.binary.display()));
    world.binary = world.ws.join("bin/server");
    world.write("plain", "x");
    let mut client = start(&world);
    let answers = ways_to_write(&mut client, "bin/server").into_iter().chain(ways_to_remove(&mut client, "bin/server"));
    answers
        .chain([client.rename("bin", "old"), client.erase("bin")])
        .for_each(|answer| drop(answer.failed("protected_path")));
    client.put("bin/other", "x").ok();
}
