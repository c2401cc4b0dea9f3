//! The folder that `core.hooksPath` names is protected only because the guard reads that setting.
//! So a command must not be able to keep it from reading.

use super::*;

pub const HOOKS: &str = "git init -q --template= . && git config core.hooksPath checks && mkdir checks";

const SUBMODULE: &str = "git init -q --template= . && mkdir .git/modules
    git init -q --template= --separate-git-dir .git/modules/m sub
    echo 'gitdir: ../.git/modules/m' > sub/.git && git -C sub config core.hooksPath checks";

#[test]
fn a_submodule_and_its_repository_cannot_be_parted_for_a_moment() {
    let mut stage = Stage::new(SUBMODULE);
    stage.refuses(
        "mv .git/modules/m .git/modules/n
         ln -s m .git/modules/n
         mkdir sub/checks",
    );
    stage.works("ln -s testing .git/modules/probe; mkdir away; mv sub away; mkdir away/sub/ordinary");
    stage.refuses("mv .git/modules/probe .git/modules/n\nmkdir away/sub/checks");
}

#[test]
fn nor_by_way_of_a_worktree_of_it() {
    let mut stage = Stage::new(SUBMODULE);
    stage.works(
        "w=.git/modules/m/worktrees/w; mkdir -p $w away; echo ../.. > $w/commondir; echo gitdir: ../$w > sub/.git
         mv sub away; mkdir away/sub/ordinary",
    );
    stage.refuses("mkdir away/sub/checks");
}

#[test]
fn a_work_tree_cannot_take_its_hooks_folder_elsewhere() {
    let (mut stage, moving) =
        (Stage::new(SUBMODULE), "git config -f .git/modules/m/config core.worktree ../../.. || false");
    stage.refuses(moving);
    stage.bare("git -C sub config --unset core.hooksPath");
    stage.works(moving);
}

#[test]
fn a_push_finds_no_hook_of_a_commands_in_the_git_folder() {
    let mut stage = Stage::new(SUBMODULE);
    stage.bare("git config core.hooksPath ../beside; mkdir .git/checks .git/modules/m/checks");
    stage.refuses("touch .git/checks/pre-receive\ntouch .git/modules/m/checks/update\nmkdir beside");
    stage.works("git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a; git branch update");
    stage.works("git worktree add -q --detach update");
}

#[test]
fn a_configuration_that_only_git_can_parse_protects_its_whole_repository() {
    let mut stage = Stage::new(HOOKS);
    stage.works("touch ordinary");
    stage.bare("printf '[a]\\n\\rk=1\\n' >> .git/config; git config core.hooksPath");
    stage.refuses("touch checks/pre-commit");
}

#[test]
fn the_configuration_cannot_be_made_unreadable() {
    let mut stage = Stage::new(HOOKS);
    for (hide, path) in [("chmod 0", ".git/config"), ("chmod 0", ".git"), ("misbehave blind-by-acl", ".git/config")] {
        stage.fails(&format!("{hide} {path}; misbehave write checks/pre-commit"));
        stage.works("git config core.hooksPath; misbehave write ordinary");
    }
    stage.works("chmod -R go-rwx .git; chmod 0 ordinary; cp -a .git/config copy");
}

#[test]
fn a_repository_whose_configuration_cannot_be_read_is_left_alone() {
    let mut stage = Stage::new(&format!("mkdir inner; cd inner; {HOOKS}; chmod 0 .git/config"));
    stage.fails("misbehave write inner/checks/pre-commit");
    stage.works("misbehave write ordinary");
}

#[test]
fn a_supervisor_that_is_short_of_descriptors_still_protects() {
    let serve = |world: &World| {
        let mut limited = world.program("sh");
        limited.args(["-c", "ulimit -n 200; exec \"$@\"", "sh"]).arg(&world.binary).arg("serve").args(ALL);
        let client = Client::start(&mut limited).initialized();
        world.cli(&["unlock", "--all"]).ok();
        client
    };
    let mut stage = Stage::with(World::new(), "", HOOKS, serve);
    stage.refuses("misbehave starved write checks/pre-commit");
}
