//! The system's ceiling, in a mount namespace of the test's own with an `/etc` of its own.

use super::*;

/// `then` runs once the ceiling is in place.
pub fn under(world: &World, ceiling: &str, then: &str, arguments: &[&str]) -> Ran {
    let script = format!(
        "mount -t tmpfs -o mode=755 none /etc; mkdir -m 755 /etc/bulkhead; cd /etc/bulkhead
         printf %s \"$0\" > config.toml; chmod 644 config.toml; {then}
         cd \"$OLDPWD\"; exec \"$@\""
    );
    let mut command = world.program("unshare");
    command.args(["--mount", "--propagation", "private", "sh", "-ec", &script, ceiling]);
    Ran::of(command.arg(&world.binary).args(arguments))
}

#[test]
fn nothing_raises_the_ceiling() {
    let Some(world) = World::as_root() else { return };
    world.configure("enable = ['write']\nunprotect = ['deploy']");
    world.write("secrets/key", "hidden");
    let call = |ceiling, arguments: &[&str]| under(&world, ceiling, "", &[&["call"], arguments].concat());

    let make = ["fs_make_dir", "path=new"];
    assert_has(&call("enable = []", &make).failed(), "not_enabled: ");
    assert_has(&call("disable = ['write']", &["--enable", "write", make[0], make[1]]).failed(), "not_enabled: ");
    assert!(!world.exists("new"));
    call("enable = ['write', 'delete']", &make).ok();
    assert_has(&call("enable = ['write', 'delete']", &["fs_delete", "path=new"]).failed(), "not_enabled: ");

    assert_has(&call("deny = ['secrets']", &["fs_make_dir", "path=secrets/new"]).failed(), "denied_path: ");
    assert_has(&call("protect = ['deploy']", &["fs_make_dir", "path=deploy"]).failed(), "protected_path: ");
    call("", &["fs_make_dir", "path=deploy"]).ok();

    let programs = call("exec.allow = ['git']", &["--allow-exec", "*", "workspace_info"]).ok();
    assert_has(&programs, "allowed programs: git\n");
    assert_has(&under(&world, "", "", &["doctor"]).ok(), " ceiling           /etc/bulkhead/config.toml\n");
}

#[test]
fn a_ceiling_that_is_broken_or_not_roots_alone_stops_the_server() {
    let Some(world) = World::as_root() else { return };
    let call = |ceiling, then| under(&world, ceiling, then, &["call", "workspace_info"]);
    call("", "").ok();
    for loosen in ["chown 61235 config.toml", "chmod g+w config.toml", "chmod o+w ."] {
        assert_has(&call("", loosen).failed(), "must belong to root");
    }
    assert_has(&call("enabel = []", "").failed(), "/etc/bulkhead/config.toml");
}
