//! `bulkhead reload`.

use super::*;

#[test]
fn a_good_file_takes_effect_and_the_client_hears_of_it() {
    let world = World::new();
    world.write("secret", "x");
    let mut client = world.serve(&[]);
    get(&mut client, "secret").ok();
    eventually("spares are waiting", || !client.workers("read").is_empty());
    let spares = client.workers("read");

    world.configure("enable = ['write']\ndeny = ['secret']");
    world.cli(&["reload"]).ok();
    client.receive(|message| message["method"] == "notifications/tools/list_changed");
    assert!(client.tools().contains(&"fs_write".into()));
    get(&mut client, "secret").failed("denied_path");
    put(&mut client, "file").failed("locked");
    eventually("no spare outlives it", || !spares.iter().any(is_alive));
    assert_eq!(events(&world, "reloaded")[0]["policy"]["deny"], json!(["secret"]));
}

#[test]
fn a_bad_file_keeps_the_old_policy() {
    let world = World::new();
    world.write("secret", "x");
    world.configure("enable = ['write']\ndeny = ['secret']");
    let mut client = world.serve_unlocked(&[]);
    for (toml, says) in [("\nenabel = ['delete']", "line 2"), ("deny = [", "line 1"), ("deny = ['.']", "is denied")] {
        world.configure(toml);
        let error = world.cli(&["reload"]).failed();
        assert_has(&error, "the old policy stays");
        assert_has(&error, says);
        get(&mut client, "secret").failed("denied_path");
        put(&mut client, "file").ok();
    }
    assert_eq!(events(&world, "reload refused").len(), 3);
    assert_eq!(client.unread, [] as [Value; 0]);
}

#[test]
fn narrowing_ends_a_change_in_flight_and_widening_does_not() {
    for (toml, left) in [("enable = ['write', 'delete']", "new"), ("enable = ['write']\nprotect = ['held']", "old")] {
        let world = World::new();
        world.configure("enable = ['write']");
        let mut client = world.serve_unlocked(&[]);
        let (id, folder) = begin_held_write(&world, &mut client);
        world.configure(toml);
        world.cli(&["reload"]).ok();
        drop(folder);
        assert_eq!(client.finish(id).is_error(), left == "old");
        assert_eq!(world.read("held/file"), left);
    }
}

#[test]
fn a_lock_reaches_a_call_from_before_a_reload() {
    let world = World::new();
    let mut client = world.serve_unlocked(WRITE);
    let (id, folder) = begin_held_write(&world, &mut client);
    world.cli(&["reload"]).ok();
    world.cli(&["lock"]).ok();
    assert!(client.role("__template write").is_none());
    drop(folder);
    client.finish(id).failed("locked");
}

#[test]
fn a_root_that_now_leads_elsewhere_is_not_followed() {
    let world = World::new();
    world.sh("mkdir real; ln -s real link");
    let mut client = world.serve(&["link"]);
    world.sh("ln -sfn ../ws-other link");
    assert_has(&world.cli(&["reload"]).failed(), "no longer the same folder");
    get(&mut client, "secret.txt").failed("not_found");
}

#[test]
fn the_binarys_path_stays_protected_after_an_upgrade() {
    let world = World::new();
    world.sh(&format!("cp {} bulkhead", world.binary.display()));
    let mut client = Client::start(world.program(world.ws.join("bulkhead")).arg("serve").args(WRITE)).initialized();
    world.sh("rm bulkhead; echo newer > bulkhead");
    world.cli(&["reload"]).ok();
    world.cli(&["unlock"]).ok();
    put(&mut client, "bulkhead").failed("protected_path");
    put(&mut client, "other").ok();
}

#[test]
fn a_working_directory_that_was_made_again_is_served_again() {
    for roots in [&[][..], &["."]] {
        let world = World::new();
        let mut client = world.serve(roots);
        world.sh("cd ..; rmdir ws; mkdir ws; echo new > ws/file");
        get(&mut client, "file").failed("not_found");
        world.cli(&["reload"]).ok();
        assert_has(&get(&mut client, "file").ok(), "new");
    }
}
