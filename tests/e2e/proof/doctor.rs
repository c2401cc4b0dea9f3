//! `bulkhead doctor`, and what a kernel that lacks a layer gets.

use rustix::io::Errno;

use super::*;

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    items(&report["checks"]).iter().find(|check| check["name"] == name).unwrap()
}

#[test]
fn a_sound_machine_passes_and_nothing_is_made() {
    let world = World::new();
    let report = parse(&world.cli(&["doctor", "--json"]).ok());
    assert_eq!(report["landlock_abi"], bulkhead_sandbox::landlock_abi().unwrap());
    assert_eq!(check(&report, "root")["found"], json!(world.ws));
    assert_has(&world.cli(&["doctor"]).ok(), "No other process is signalled");
    assert_eq!(std::fs::read_dir(&world.home).unwrap().count(), 0);
}

#[test]
fn the_signal_scope_is_tried_and_not_taken_from_the_number() {
    let world = World::new();
    let kept_by = |ran: Ran| {
        let report = parse(&ran.out);
        let promise = items(&report["promises"]).iter().find(|row| row["promise"] == "No other process is signalled");
        promise.unwrap()["kept_by"].clone()
    };
    let has_scope = bulkhead_sandbox::landlock_abi().unwrap() >= 6;
    assert_eq!(kept_by(world.cli(&["doctor", "--json"])), if has_scope { "seccomp and Landlock" } else { "seccomp" });
    assert_eq!(kept_by(without(&world, "landlock_restrict_self", 0, &["doctor", "--json"])), "seccomp");
}

#[test]
fn a_kernel_without_landlock_gets_a_plain_refusal() {
    let world = World::new();
    for (errno, fix) in [(Errno::NOSYS, "CONFIG_SECURITY_LANDLOCK"), (Errno::OPNOTSUPP, "`lsm=`")] {
        let run = |arguments: &[&str]| without(&world, "landlock_create_ruleset", errno.raw_os_error(), arguments);
        for arguments in [&["serve"][..], &["call", "workspace_info"], &["selftest"]] {
            let ran = run(arguments);
            assert_eq!(ran.out, "");
            let refusal = ran.failed();
            assert!(refusal.starts_with("bulkhead: Bulkhead runs nothing unconfined") && refusal.lines().count() == 1);
            assert_has(&refusal, fix);
        }
        let ran = run(&["doctor", "--json"]);
        assert_eq!(ran.code, Some(1));
        assert_has(check(&parse(&ran.out), "Landlock")["fix"].as_str().unwrap(), fix);
    }
}

#[test]
fn a_kernel_without_seccomp_runs_no_call() {
    let world = World::new();
    let run = |arguments: &[&str]| without(&world, "seccomp", Errno::NOSYS.raw_os_error(), arguments);
    assert_has(&run(&["call", "workspace_info"]).failed(), "cannot install a seccomp filter");
    let ran = run(&["doctor"]);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.out, "FAIL seccomp filters");
    assert_has(&ran.out, "FAIL seccomp listener");
}

#[test]
fn a_bad_configuration_is_a_shortfall() {
    let world = World::new();
    world.configure("\nenabel = []");
    let ran = world.cli(&["doctor"]);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.out, "FAIL configuration");
    assert_has(&ran.out, "line 2");
}

#[test]
fn root_is_told_of_a_workspace_that_another_user_owns() {
    let Some(world) = World::as_root() else { return };
    world.cli(&["doctor"]).ok();
    std::os::unix::fs::chown(&world.ws, Some(61_235), Some(61_235)).unwrap();
    let ran = world.cli(&["doctor"]);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.out, "belongs to uid 61235");
}
