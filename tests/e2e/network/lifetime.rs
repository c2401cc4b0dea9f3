//! A proxy belongs to one command, and lives no longer than it may.

use rustix::process::Signal;

use super::*;

fn fetching(host: &str) -> Value {
    json!({ "cmd": format!("while curl -fsS http://{host}; do read go; done") })
}

#[test]
fn each_job_has_its_own_hosts_and_a_lock_ends_every_proxy() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut client = serve(&island, "*.example.org");
    let jobs = ["one.example.org", "two.example.org"].map(|host| (start(&mut client, fetching(host)), host));
    jobs.iter().for_each(|(id, _)| drop(read_until(&mut client, id, "the home page")));
    assert_lacks(&works(&mut client, "true"), "example.org");

    let proxies = client.workers("proxy");
    assert!(proxies.len() >= 2);
    world.cli(&["lock"]).ok();
    assert!(!proxies.iter().any(is_alive) && client.role("__template proxy").is_none());
    for (id, host) in jobs {
        let ended = world.audit().into_iter().find(|line| line["msg"] == "job ended" && line["meta"]["job"] == id);
        assert_eq!(ended.unwrap()["meta"]["hosts"], json!([format!("{host}:80")]));
    }
}

#[test]
fn a_reload_that_takes_a_host_away_ends_the_proxies_and_one_that_adds_a_host_does_not() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let allow = |hosts: &str| {
        world.configure(format!("network.allow = {hosts}"));
        world.cli(&["reload"]).ok();
    };
    let mut client = island.serve(&ALL, &[]);
    allow("['example.com']");
    let id = start(&mut client, fetching("example.com"));
    read_until(&mut client, &id, "the home page");

    allow("['example.com', 'a.example.org']");
    works(&mut client, "curl -fsS a.example.org");
    client.call("process_write_input", json!({ "id": id, "text": "\n" })).ok();
    read_until(&mut client, &id, "the home page");

    allow("['a.example.org']");
    assert!(client.role("__template proxy").is_none());
    assert_has(&client.call("process_jobs", json!({})).ok(), "narrowed the policy");
    refused(&mut client, "curl -fsS example.com");
}

#[test]
fn a_proxy_ends_with_its_command_and_one_that_is_killed_is_reported() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    let mut client = serve(&island, "example.com");
    (0..5).for_each(|_| drop(works(&mut client, "curl -fsS example.com")));
    eventually("only the spares are left", || client.workers("proxy").len() == 2);

    let id = start(&mut client, fetching("example.com"));
    read_until(&mut client, &id, "the home page");
    client.workers("proxy").iter().for_each(|proxy| proxy.signal(Signal::KILL).unwrap());
    client.call("process_write_input", json!({ "id": id, "text": "\n" })).ok();
    read_until(&mut client, &id, "its proxy has crashed or was killed");
    works(&mut client, "curl -fsS example.com");
}
