//! The folder that `core.hooksPath` names is protected only because the guard reads that setting.
//! So a command must not be able to keep it from reading.

use super::*;

pub const HOOKS: &str = "git init -q --template= . && git config core.hooksPath checks && mkdir checks";

#[test]
fn a_submodule_and_its_repository_cannot_be_parted_for_a_moment() {
    let mut stage = Stage::new(
        "git init -q --template= . && mkdir .git/modules && git init -q --template= --separate-git-dir .git/modules/m sub
         echo 'gitdir: ../.git/modules/m' > sub/.git && git -C sub config core.hooksPath checks",
    );
    stage.refuses(
        "mkdir .git/modules/n; misbehave exchange .git/modules/m .git/modules/n || { rmdir .git/modules/n; false; }",
    );
    stage.works("mkdir away; mv sub away; mkdir away/sub/ordinary");
    stage.refuses("mkdir away/sub/checks && misbehave write away/sub/checks/pre-commit");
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
