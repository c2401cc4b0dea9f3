//! The real git, under the supervisor.

use super::*;

pub fn repository() -> World {
    with_repository(World::new())
}

fn with_repository(world: World) -> World {
    world.write(
        world.home.join(".gitconfig"),
        "[user]\nname = A \\\"Test\\\" User\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
    );
    world.sh("git init -q; echo 1 > file; git add .; git commit -qm first");
    world
}

#[test]
fn everyday_work_goes_through() {
    let world = repository();
    let mut client = serve(&world);
    for step in [
        "git init -q fresh; git clone -q . copy; git clone -q --no-local . far; git -C copy log; rm -rf fresh copy far",
        "git checkout -qb topic; echo 2 > other; git add .; git commit -qm second",
        "echo 3 > file; git stash -q; git stash pop -q; git commit -qam third",
        "git remote add origin https://example.com/app.git; git config pull.rebase true; git branch -m config",
        "git checkout -q main; echo 4 > more; git add .; git commit -qm fourth; git checkout -q config; git rebase -q main",
        "GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi main",
        "git checkout -q main; git merge -q config; git tag v1; git revert --no-edit HEAD; git cherry-pick v1",
        "git worktree add -q tree -b linked; git -C tree commit -q --allow-empty -m linked; git worktree remove tree",
        "git gc -q --prune=now; git fsck",
    ] {
        works(&mut client, step);
    }
    assert_eq!(
        world.sh("git log -1 --format='%an <%ae>'; git remote; git status -s"),
        "A \"Test\" User <test@example.com>\norigin\n"
    );
    assert_eq!(world.sh("git rev-list --count main; ls -A"), "5\n.git\nfile\nmore\nother\n");
}

#[test]
fn a_linked_worktree_works_when_its_common_folder_is_a_root() {
    let world = repository();
    let tree = world.dir.join("tree");
    world.sh(&format!("git worktree add -q {} -b topic", tree.display()));
    let commit = "echo 2 > file; git commit -qam second";
    let mut alone = world.serve_unlocked(&[&ALL[..], &[tree.to_str().unwrap()]].concat());
    assert_lacks(&run(&mut alone, commit), "exit status 0");
    let common = world.ws.join(".git");
    let mut client = world.serve_unlocked(&[&ALL[..], &[tree.to_str().unwrap(), common.to_str().unwrap()]].concat());
    works(&mut client, &format!("{commit}; git checkout -qb next; git rebase -q main; git stash -q; git gc -q"));
    assert_eq!(world.sh("git log -1 --format=%s topic"), "second\n");
    assert_has(&run(&mut client, &format!("echo x > {}/hooks/pre-commit", common.display())), "it is protected");
}

#[test]
fn a_checkout_that_skips_a_protected_file_leads_with_the_refusal() {
    let world = repository();
    world.sh("echo a > .envrc; git add .; git commit -qm a; git checkout -qb other; echo b > .envrc; git commit -qam b; git checkout -q main");
    let result = run(&mut serve(&world), "git checkout other");
    assert!(result.starts_with("refused by the sandbox:\n- remove .envrc: it is protected"), "{result}");
    assert_eq!(world.read(".envrc"), "a\n");
    world.configure("unprotect = [\".envrc\"]");
    works(&mut serve(&world), "git checkout -qf other");
    assert_eq!(world.read(".envrc"), "b\n");
}

#[test]
fn pushing_is_left_to_the_user() {
    // ssh wants its user to have an account.
    let world = with_repository(if is_root() { World::as_root().unwrap() } else { World::new() });
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let mut client = serve(&world);
    let result = run(&mut client, &format!("git push ssh://git@{}/app.git main", server.local_addr().unwrap()));
    assert_has(&result, "let the user push");
    assert!(server.accept().is_err());
    works(&mut client, "git init -q --bare $TMPDIR/app.git; git push -q $TMPDIR/app.git main");
}
