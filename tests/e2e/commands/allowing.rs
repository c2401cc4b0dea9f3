//! Which programs start, with what environment, and what the log says of them.

use super::*;

fn argv(client: &mut Client, words: &[&str]) -> Answer {
    client.call("process_run", json!({ "argv": words }))
}

fn plant(world: &World, path: impl AsRef<std::path::Path>) -> String {
    let program = world.write(path, "#!/bin/sh\necho planted\n").to_str().unwrap().to_owned();
    world.sh(&format!("chmod +x '{program}'"));
    program
}

#[test]
fn nothing_starts_until_it_is_listed() {
    let world = World::new();
    let mut client = world.serve_unlocked(&["--enable", "exec"]);
    assert_has(&argv(&mut client, &["true"]).failed("program_not_allowed"), "`exec.allow`");
    world.configure("[exec]\nallow = [\"true\"]");
    world.cli(&["reload"]).ok();
    assert_eq!(argv(&mut client, &["true"]).ok(), "exit status 0\n");
    argv(&mut client, &["false"]).failed("program_not_allowed");
    assert_has(&client.call("process_run", json!({ "cmd": "true" })).failed("program_not_allowed"), "needs sh");
}

#[test]
fn a_name_means_the_operators_program() {
    let world = World::new();
    let (inside, other) = (plant(&world, "bin/echo"), plant(&world, world.outside.join("echo")));
    plant(&world, "echo");
    plant(&world, "bin/tool");
    world.sh(&format!("mkdir ~/links && ln -s {inside} ~/links/echo"));
    let path = format!("{}/links:{}/bin:.::/usr/bin:/bin", world.home.display(), world.ws.display());
    let mut server = world.bulkhead(&["serve", "--enable", "exec", "--allow-exec", "echo,tool"]);
    let mut client = Client::start(server.env("PATH", path)).initialized();
    world.cli(&["unlock"]).ok();
    assert_has(&argv(&mut client, &["echo", "real"]).ok(), "stdout:\nreal\n");
    for spelling in ["./echo", &inside, &other, "/bin/../bin/echo"] {
        argv(&mut client, &[spelling]).failed("program_not_allowed");
    }
    assert_has(&argv(&mut client, &["tool"]).failed("program_not_allowed"), "which an agent can change");
    for name in ["PATH", "LD_PRELOAD", "LD_AUDIT", "A=B"] {
        let call = json!({ "argv": ["echo"], "env": { name: "bin" } });
        client.call("process_run", call).failed("invalid_arguments");
    }
}

#[test]
fn a_program_in_a_root_starts_if_its_path_is_listed() {
    let world = World::new();
    plant(&world, "gradlew");
    plant(&world, "sub/gradlew");
    let mut client = world.serve_unlocked(&["--enable", "exec", "--allow-exec", "./gradlew"]);
    assert_has(&argv(&mut client, &["./gradlew"]).ok(), "planted");
    client.call("process_run", json!({ "argv": ["./gradlew"], "cwd": "sub" })).failed("program_not_allowed");
}

#[test]
fn what_cannot_start_says_why() {
    let world = World::new();
    world.write("plain", "no program");
    let mut client = serve(&world);
    assert_has(&argv(&mut client, &["no-such-program"]).failed("not_found"), "PATH");
    assert_has(&argv(&mut client, &["./plain"]).failed("io_error"), "executable");
    for wrong in [json!({}), json!({ "argv": [] }), json!({ "argv": ["true"], "cmd": "true" }), json!({ "cmd": "\0" })]
    {
        client.call("process_run", wrong).failed("invalid_arguments");
    }
    client.call("process_run", json!({ "cmd": "true", "timeout_ms": 300_001 })).failed("too_large");
    client.call("process_run", json!({ "cmd": "true", "timeout_ms": 0 })).failed("invalid_arguments");
    client.call("process_run", json!({ "cmd": "true", "cwd": world.outside })).failed("outside_workspace");
    client.call("process_run", json!({ "cmd": "true", "cwd": "absent" })).failed("not_found");
    works(&mut client, "true");
}

#[test]
fn the_environment_is_cleared_but_for_what_is_named() {
    let world = World::new();
    world.configure("[exec]\nenv = [\"PASSED\"]");
    let mut server = world.bulkhead(&["serve"]);
    server.args(ALL).envs([("PASSED", "by-config"), ("API_TOKEN", "hidden"), ("DISPLAY", ":0"), ("TZ", "UTC")]);
    let mut client = Client::start(&mut server).initialized();
    world.cli(&["unlock"]).ok();
    let call = json!({ "cmd": "env; cat /proc/*/environ", "env": { "ASKED": "by-call" } });
    let seen = client.call("process_run", call).ok();
    ["PASSED=by-config\n", "ASKED=by-call\n", "TZ=UTC\n", "TMPDIR=/"].iter().for_each(|line| assert_has(&seen, line));
    ["hidden", "DISPLAY"].iter().for_each(|word| assert_lacks(&seen, word));
    assert_lacks(&seen, &format!("HOME={}\n", world.home.display()));
    ["by-config", "by-call"].iter().for_each(|value| assert_lacks(&world.audit_text(), value));
}

#[test]
fn the_roots_are_read_only_without_both_write_and_delete() {
    let world = World::new();
    for enabled in ["exec", "exec,write", "exec,delete"] {
        let mut client = world.serve_unlocked(&["--enable", enabled, "--allow-exec", "sh"]);
        let result = run(&mut client, "echo x > new");
        assert!(result.starts_with("refused by the sandbox:\n- write new: the roots are read-only"), "{result}");
        works(&mut client, "echo x > $TMPDIR/new; echo x > ~/new");
        assert!(!world.exists("new"));
    }
    assert_has(&works(&mut serve(&world), "echo x > new"), "changed: new (new)\n");
}

#[test]
fn a_refusal_comes_first_with_the_way_forward() {
    let world = World::new();
    let mut client = serve(&world);
    let result = run(&mut client, &format!("echo x > {}/x; echo done", world.outside.display()));
    assert!(result.starts_with("refused by the sandbox:\n- write /"), "{result}");
    assert_has(&result, "$TMPDIR");
    let result = run(&mut client, &format!("cat {}/secret.txt", world.outside.display()));
    assert_has(&result, "`exec.read`");
    assert_lacks(&result, World::SECRET);
    world.configure(format!("[exec]\nread = [{:?}]", world.outside));
    world.cli(&["reload"]).ok();
    assert_has(&works(&mut client, &format!("cat {}/secret.txt", world.outside.display())), World::SECRET);
}

#[test]
fn the_log_has_the_program_and_its_effects_but_no_text() {
    let world = World::new();
    let call = json!({ "cmd": "cat > made; echo the-output; touch .envrc # the-argument", "stdin": "the-input" });
    serve(&world).call("process_run", call.clone()).ok();
    let line = last_call(&world);
    let meta = &line["meta"];
    assert_eq!(
        (&meta["program"], &meta["exit"], &line["level"]),
        (&json!("sh"), &json!({ "code": 1 }), &json!("warn"))
    );
    assert_eq!((&meta["changed"], &meta["refused"]), (&json!(["made"]), &json!(["write .envrc"])));
    assert_eq!(meta["argv_sha256"].as_str().unwrap().len(), 64);
    ["the-output", "the-argument", "the-input"].iter().for_each(|text| assert_lacks(&world.audit_text(), text));

    world.configure("[audit]\narguments = true");
    serve(&world).call("process_run", call.clone()).ok();
    assert_eq!(last_call(&world)["meta"]["argv"], json!(["sh", "-c", call["cmd"]]));
}

#[test]
fn scratch_goes_with_its_server_and_the_private_home_stays() {
    let world = World::new();
    let mut client = serve(&world);
    works(
        &mut client,
        "echo $TMPDIR > where; mkdir -p $TMPDIR/a/b; touch $TMPDIR/a/b/c; chmod 500 $TMPDIR/a/b; echo kept > ~/note",
    );
    works(&mut client, "test -e $TMPDIR/a/b/c; ln -s $PWD $TMPDIR/link; cd $TMPDIR; mkdir -p $(seq -s/ 200)");
    drop(client);
    let mut next = serve(&world);
    eventually("the scratch folder is gone", || !world.exists(world.read("where").trim()));
    assert_has(&works(&mut next, "cat ~/note"), "kept");
    assert!(!world.home.join("note").exists());
}
