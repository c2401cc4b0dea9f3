//! Protected, judged and denied paths, and what renames and links can do about them.

use super::*;

#[test]
fn protected_paths_cannot_be_changed_present_or_absent() {
    let setup =
        format!("{REPOSITORY}; mkdir -p .claude deep/er deploy; echo a | tee .claude/x .envrc plain deploy/run");
    let mut stage = Stage::with(World::new(), "protect = ['deploy/**']", &setup, |world| world.serve_unlocked(&ALL));
    stage.refuses(
        "echo x >> .envrc
         rm .envrc
         chmod +x .git/hooks/pre-commit
         touch .claude/x
         misbehave set-xattr .claude/x
         exec 3< .envrc; echo x > /proc/self/fd/3
         exec 3< .claude; echo x > /dev/fd/3/new
         cd .claude && echo x > new
         echo x > deep/../.claude/new
         mkdir deep/er/.vscode
         mkfifo deep/.mcp.json
         misbehave listen deep/.bashrc
         misbehave link-nameless deep/.envrc
         misbehave hidden write .envrc
         ln -sf $PWD/.envrc $HOME/link && echo x > $HOME/link
         echo x > deep/HEAD
         echo x > deploy/new
         echo x > .bulkhead-tmp-1",
    );
    assert_has(&stage.fails("echo x > .envrc"), "refused by the sandbox:\n- write .envrc: it is protected");
    stage.works(
        "cat .envrc; echo x > .git/hooks/a.sample; misbehave link-nameless deep/file; misbehave set-xattr plain",
    );
}

#[test]
fn no_rename_or_link_changes_a_paths_class() {
    let setup = format!("{REPOSITORY}; mkdir -p .claude bait/hooks node_modules/p/.claude; echo a | tee .envrc plain");
    let mut stage = Stage::new(&setup);
    stage.refuses(
        "mv .claude free
         mv bait .vscode
         mv -T bait bait/../.idea
         mv .git/hooks .git/free
         misbehave exchange bait .git
         misbehave exchange .claude bait
         misbehave exchange plain .envrc
         misbehave exchange plain .git/config
         misbehave exchange node_modules/p bait
         ln .envrc free
         ln .git/config free
         ln plain .git/hooks/post-commit
         ln -s plain .mcp.json
         ln -s . bait/.git
         ln -s ../bait .git/worktrees",
    );
    // `mv` falls back to copying, which is checked name by name.
    stage.fails("mv node_modules/p out");
    stage.fails("mkdir -p $TMPDIR/t/.claude; mv $TMPDIR/t in");
    assert!(!stage.world.exists("out/.claude") && !stage.world.exists("in/.claude"));
    stage.works("mkdir other; misbehave exchange bait other; ln plain hard; ln -s plain soft; mv other $TMPDIR/moved");
}

#[test]
fn judged_files_take_only_inert_content() {
    let mut stage = Stage::new(&format!("{REPOSITORY}; mkdir .git/rebase-merge sub"));
    let before = stage.tree();
    for (content, file) in [
        ("[core]\\nfsmonitor = x", ".git/config"),
        ("[include]\\npath = ../x", ".git/config.worktree"),
        ("gitdir: ../sub", "sub/.git"),
        ("../sub", ".git/commondir"),
        ("exec x", ".git/rebase-merge/git-rebase-todo"),
    ] {
        for how in [format!(">> {file}"), format!("> new; mv new {file}; rm -f new")] {
            assert_has(&stage.run(&format!("printf '{content}\\n' {how}")), &format!("write {file}: it is protected"));
        }
    }
    assert_eq!(stage.tree(), before);
    stage.works("printf '[user]\\nname = A\\n' >> .git/config; echo 'gitdir: ../.git' > sub/.git");
    assert_eq!(stage.bare("git -C sub config user.name"), "A\n");
}

#[test]
fn a_descriptor_kept_over_the_rename_does_not_reach_the_judged_file() {
    let mut stage = Stage::new(REPOSITORY);
    let script = "cd .git; cp config lock; exec 3>> lock; mv lock config; echo '[alias] x = !x' >&3";
    stage.works(script);
    assert_lacks(&stage.world.read(".git/config"), "alias");
    stage.bare(script);
    assert_has(&stage.world.read(".git/config"), "alias");
}

#[test]
fn a_file_with_older_hard_links_is_not_written() {
    let mut stage = Stage::new("ln ../ws-other/secret.txt shared");
    stage.refuses("echo x >> shared\n chmod 777 shared\n misbehave set-xattr shared");
    stage.fails("ln shared again && rm shared && echo x >> again");
    stage.run(
        "exec 3< again; rm again; echo x >> /proc/self/fd/3; chmod 777 /proc/self/fd/3; ln -L /proc/self/fd/3 back",
    );
    assert!(!stage.world.exists("back"));
    assert_eq!(stage.bare("cd ../ws-other; cat secret.txt; find . -type f -perm 777"), World::SECRET);
    stage.works("echo a > own; ln own too; echo b >> too; grep b own");
}

#[test]
fn a_denied_path_in_a_root_stays_closed_while_new_neighbours_are_lent() {
    let setup =
        "mkdir -p a/secrets; echo hush > a/secrets/key; misbehave set-xattr a/secrets/key; ln -s a/secrets link";
    let config = "deny = ['a/secrets', 'absent']";
    let mut stage = Stage::with(World::new(), config, setup, |world| world.serve_unlocked(&ALL));
    stage.refuses(
        "cat a/secrets/key
         cat link/key
         ls a/secrets
         cd a/secrets && cat key
         exec 3< a; cat /proc/self/fd/3/secrets/key
         ln a/secrets/key free
         mv a b
         rm -r a/secrets
         chmod 777 a/secrets
         mkdir absent
         misbehave get-xattr a/secrets/key
         misbehave get-xattr-late . a/secrets/key
         misbehave watch a/secrets",
    );
    assert_has(
        &stage.works("mkdir a/new; echo lent > a/new/file; cat a/new/file; ls a; misbehave watch a/new"),
        "lent",
    );
    assert_has(&stage.run("cp /bin/true a/program; a/program"), "it can be run from the next call on");
    stage.works("a/program");
}

#[test]
fn attributes_and_events_outside_are_not_shown() {
    let mut stage = Stage::new(
        "touch own; misbehave set-xattr own; misbehave set-xattr ../ws-other/secret.txt; ln -s ../ws-other out",
    );
    stage.refuses("misbehave get-xattr out/secret.txt\n misbehave watch out\n misbehave set-xattr out/secret.txt");
    stage.works("misbehave get-xattr own; misbehave watch .");
}

const CHANGES: &str = "echo x > new\n echo x >> old\n rm old\n mv old new\n mkdir new\n ln -s old new\n chmod 700 old
    touch old\n misbehave set-xattr old\n misbehave listen socket\n misbehave link-nameless new";

#[test]
fn without_both_write_and_delete_the_roots_are_read_only() {
    for enabled in ["exec,write", "exec,delete"] {
        let serve = |world: &World| world.serve_unlocked(&["--enable", enabled, "--allow-exec", "*"]);
        let mut stage = Stage::with(World::new(), "", "echo a > old", serve);
        stage.refuses(CHANGES);
        assert_has(&stage.fails("rm old"), "unless both `write` and `delete` are enabled");
        stage.works("cp old $TMPDIR/copy; chmod 700 $TMPDIR/copy");
    }
}

#[test]
fn with_no_listener_commands_run_read_only_and_say_why() {
    let serve = |world: &World| {
        let mut blind = test_program(world, "weakened");
        blind.args(["process_vm_readv", &libc::EPERM.to_string()]).arg(&world.binary).arg("serve").args(ALL);
        let client = Client::start(&mut blind).initialized();
        world.cli(&["unlock", "--all"]).ok();
        client
    };
    let mut stage = Stage::with(World::new(), "", "echo a > old", serve);
    stage.refuses(CHANGES);
    stage.refuses("misbehave wildcard 127.0.0.1:0\n kill -0 $$\n chmod 600 ../ws-other/secret.txt");
    let result = stage.run("cp old $TMPDIR/copy && cat $TMPDIR/copy");
    assert_has(&result, "commands cannot be supervised on this machine");
    assert_has(&result, "exit status 0");
}

#[test]
fn no_placeholder_appears_while_a_command_runs() {
    let mut stage = Stage::new(REPOSITORY);
    let before = stage.tree();
    stage.start("mkdir .claude; misbehave wait");
    assert_eq!(stage.tree(), before);
    stage.works("touch made");
    assert_ne!(stage.tree(), before);
}

#[test]
fn no_lease_can_make_the_supervisor_or_the_user_wait() {
    Stage::new("touch file").refuses("misbehave lease file");
}
