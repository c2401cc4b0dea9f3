//! Edits of the configuration file, and reads of the log, as the page asks for them.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::*;

fn change(workspace: Value, list: &str, item: &str, allow: bool) -> Value {
    json!({ "ask": "change", "workspace": workspace, "list": list, "item": item, "allow": allow, "confirmed": allow })
}

#[test]
fn a_change_for_one_workspace_changes_that_item_and_no_other() {
    let world = World::new();
    let defaults = "enable = ['write', 'delete'] # mine\ndisable = ['delete', 'read']\nexec.allow = ['git']\n";
    let (file, center) = (world.configure(defaults), Center::new(&world));
    let session = center.sign_in();
    let granted = |workspace| session.ask(json!({ "ask": "grants", "workspace": workspace })).ok()["effective"].take();
    for (item, allow, then) in [
        ("exec", true, json!(["write", "exec"])),
        ("read", true, json!(["read", "write", "exec"])),
        ("write", false, json!(["read", "exec"])),
        ("read", false, json!(["exec"])),
        ("delete", true, json!(["delete", "exec"])),
    ] {
        session.ask(change(json!(world.ws), "capabilities", item, allow)).ok();
        assert_eq!(granted(json!(world.ws))["capabilities"], then);
    }
    session.ask(change(json!(world.ws), "programs", "sh", true)).ok();
    assert_eq!(granted(json!(world.ws))["programs"], json!(["git", "sh"]));
    session.ask(change(json!(world.ws), "hosts", "*.example.org", true)).ok();
    assert_has(
        &session.ask(change(json!(world.ws), "hosts", "https://example.com", true)).failed(),
        "without a scheme",
    );
    assert_eq!(granted(json!(world.ws))["hosts"], json!(["*.example.org"]));
    assert_eq!(session.ask(json!({ "ask": "grants" })).ok()["most"]["hosts"], json!(["*"]));
    assert_eq!(granted(json!(world.outside)), granted(Value::Null));
    assert!(world.read(file).starts_with(defaults));
    assert_has(&world.cli(&["call", "workspace_info"]).ok(), "git, sh");
    assert_has(&world.cli(&["audit"]).ok(), "list=programs item=sh allow=true");
}

#[test]
fn a_change_that_is_unconfirmed_or_invalid_leaves_the_file_alone() {
    let world = World::new();
    let (file, center) = (world.configure("# mine\n"), Center::new(&world));
    let session = center.sign_in();
    let mut unconfirmed = change(Value::Null, "capabilities", "write", true);
    unconfirmed["confirmed"] = false.into();
    assert_has(&session.ask(unconfirmed).failed(), "not confirmed");
    assert_has(&session.ask(change(Value::Null, "capabilities", "all", true)).failed(), "unknown variant");
    assert_has(&session.ask(change(Value::Null, "programs", "git, sh", true)).failed(), "one name");
    assert_has(&session.ask(change(Value::Null, "hosts", &center.host, true)).failed(), "set aside");
    assert_eq!(world.read(&file), "# mine\n");

    world.configure("enabel = []\n");
    assert_has(&session.ask(change(Value::Null, "programs", "git", true)).failed(), "line 1");
    world.configure("");
    session.ask(change(Value::Null, "programs", "git", true)).ok();
    assert_has(&world.read(file), "git");
}

#[test]
fn the_ceiling_is_fixed() {
    let Some(world) = World::as_root() else { return };
    let file = world.configure("exec.allow = ['make']\n");
    let script = "mount -t tmpfs -o mode=755 none /etc; mkdir -m 755 /etc/bulkhead; umask 022
        printf %s \"$1\" > /etc/bulkhead/config.toml; exec \"$0\" ui --no-open";
    let mut command = world.program("unshare");
    command.args(["--mount", "--propagation", "private", "sh", "-ec", script]).arg(&world.binary);
    let center =
        Center::start(command.arg("enable = ['write']\nexec.allow = ['git']\nnetwork.allow = ['*.example.com']"));
    let session = center.sign_in();
    let most = session.ask(json!({ "ask": "grants" })).ok()["most"].take();
    assert_eq!((&most["capabilities"], &most["programs"]), (&json!(["read", "write"]), &json!(["git"])));
    assert_eq!(most["hosts"], json!(["*.example.com"]));
    for (list, above, within) in
        [("hosts", "example.org", "docs.example.com"), ("capabilities", "delete", "write"), ("programs", "sh", "git")]
    {
        assert_has(&session.ask(change(Value::Null, list, above, true)).failed(), "ceiling");
        session.ask(change(Value::Null, list, within, true)).ok();
    }
    // What the ceiling cuts off today is still the user's wish.
    assert_has(&world.read(file), "['make', \"git\"]");
}

#[test]
fn the_log_is_read_back_only_as_far_as_needed_and_followed_across_a_rotation() {
    let world = World::new();
    let line = |name: &str| {
        format!("{}\n", json!({ "timestamp": "2020-01-08T13:30:12Z", "level": "info", "msg": name, "meta": {} }))
    };
    let log = world.write(world.state().join("audit.log"), line("live") + "{\"torn\n");
    for day in 1..=6 {
        let content = if day == 1 { full_log() } else { line(&format!("day{day}")) };
        let old = world.write(log.with_added_extension(format!("2020010{day}T000000Z")), content);
        File::open(old).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(day * 86_400)).unwrap();
    }
    let center = Center::new(&world);
    let session = center.sign_in();
    let names = |batch: &Value| {
        let entries = batch["entries"].as_array().unwrap().iter();
        json!(
            entries
                .map(|line| serde_json::from_str::<Value>(line.as_str().unwrap()).unwrap()["msg"].take())
                .collect::<Vec<_>>()
        )
    };
    let newest = session.ask(json!({ "ask": "activity", "lines": 3 })).ok();
    assert_eq!((names(&newest), &newest["cut"]), (json!(["day5", "day6", "live"]), &json!(true)));
    let counts = world.read(format!("/proc/{}/io", center.process.id()));
    assert!(counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() < full_log().len(), "{counts}");
    let refusals = session.ask(json!({ "ask": "activity", "lines": 3, "denied": true })).ok();
    assert_eq!((names(&refusals), &refusals["cut"]), (json!(["call"]), &json!(false)));

    let rotate = "cd ~/.local/state/bulkhead; printf %s \"$0\" >> audit.log; mv audit.log audit.log.20200107T000000Z
        printf %s \"$1\" > audit.log";
    Ran::of(world.program("sh").args(["-ec", rotate, &line("before"), &line("after")])).ok();
    let more = json!({ "ask": "more_activity", "tail": newest["tail"] });
    assert_eq!(names(&session.ask(more.clone()).ok()), json!(["before", "after"]));
    assert_eq!(names(&session.ask(more).ok()), json!([]));
}
