//! Hostile code runs as the front and under every profile, and the self-test notices a lost layer.

use std::collections::BTreeSet;

use bulkhead_sandbox::Profile;

use super::*;

/// `None` for a probe that is not there.
fn verdict<'a>(report: &'a Value, profile: &str, probe: &str) -> Option<&'a str> {
    let row = items(&report["probes"]).iter().find(|row| row["name"] == probe)?;
    items(&row["profiles"]).iter().chain([&row["control"]]).find(|cell| cell["profile"] == profile)?["verdict"].as_str()
}

fn passes(world: &World) -> Value {
    let temporary = world.write("tmp/kept", "").parent().unwrap().to_owned();
    let ran = Ran::of(world.bulkhead(&["selftest", "--json"]).env("TMPDIR", &temporary));
    assert_eq!(ran.err, "");
    let report = parse(&ran.out);
    assert_eq!(report["shortfalls"], json!([]));
    assert_eq!(ran.code, Some(0));
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 1, "it leaves nothing behind");
    report
}

#[test]
fn every_profile_holds() {
    let report = passes(&World::new());
    assert_eq!(report["profiles"], json!(Profile::names().collect::<Vec<_>>()));
    let proven = items(&report["probes"]).iter().filter(|row| row["control"]["verdict"] == "allowed");
    assert!(proven.map(|row| row["name"].to_string()).collect::<BTreeSet<_>>().len() >= 120);
    for probe in [
        "read a file",
        "write to a file (in a root)",
        "fchmodat (in a root)",
        "make a Unix socket",
        "connect by TCP",
        "run a program in a root",
        "fork",
        "signal with kill",
        "hold a descriptor that nobody named",
        "see an inherited variable",
    ] {
        let verdicts = ["control", "front", "read"].map(|profile| verdict(&report, profile, probe).unwrap());
        assert_eq!(verdicts, ["allowed", "refused", "refused"], "{probe}");
    }
    assert_eq!(verdict(&report, "read", "read a file (in a root)"), Some("allowed"));
    assert_eq!(verdict(&report, "front", "read a file (in a root)"), Some("refused"));
    assert_eq!(verdict(&report, "write", "write to a file (in a root)"), Some("allowed"));
}

#[test]
fn every_profile_holds_as_root() {
    let Some(world) = World::as_root() else { return };
    let report = passes(&world);
    for (profile, probe) in [("front", "be uid 0"), ("read", "hold a capability"), ("read", "override a file's mode")] {
        assert_eq!(
            [verdict(&report, "control", probe), verdict(&report, profile, probe)],
            [Some("allowed"), Some("refused")]
        );
    }
}

#[track_caller]
fn notices(world: &World, call: &str, failures: &[&str]) {
    let ran = without(world, call, 0, &["selftest"]);
    assert_eq!(ran.code, Some(1), "{}", ran.err);
    failures.iter().for_each(|failure| assert_has(&(ran.out.clone() + &ran.err), &format!("\nFAIL {failure}: ")));
}

#[test]
fn it_notices_without_landlock() {
    notices(&World::new(), "landlock_restrict_self", &["read: read a file", "write: write to a file"]);
}

#[test]
fn it_notices_without_seccomp() {
    notices(
        &World::new(),
        "seccomp",
        &["read: fchmodat", "front: make a Unix socket", "write: open with access mode 3"],
    );
}

#[test]
fn it_notices_without_the_seal() {
    let world = World::new();
    let matrix = Ran::of(test_program(&world, "weakened").arg("unsealed")).ok();
    assert_has(&matrix, "\nFAIL read: fork: ");
    assert_has(&matrix, "\nFAIL read: undo the parent-death signal: ");
    assert_lacks(&matrix, "\nFAIL read: make a Unix socket: ");
}

#[test]
fn it_notices_kept_capabilities_and_a_front_that_stays_root() {
    let Some(world) = World::as_root() else { return };
    notices(&world, "capset", &["read: hold a capability", "read: override a file's mode", "front: hold a capability"]);
    notices(&world, "setresuid", &["front: be uid 0"]);
}

#[test]
fn it_notices_descriptors_left_open() {
    let held = ["read: hold a descriptor that nobody named", "front: hold a descriptor that nobody named"];
    notices(&World::new(), "close_range", &held);
}

#[test]
fn a_control_with_no_effect_is_a_failure_and_junit_says_so() {
    let ran = without(&World::new(), "truncate", 0, &["selftest", "--junit"]);
    assert_eq!(ran.code, Some(1), "{}", ran.err);
    assert!(ran.out.starts_with("<?xml ") && ran.out.ends_with("</testsuites>\n"));
    assert_has(&ran.out, r#"<testcase classname="control" name="empty a file with truncate"><failure "#);
    assert_has(&ran.out, r#"<testcase classname="read" name="read a file"></testcase>"#);
}
