//! A relay that has been taken over cannot unlock anything.

use bulkhead_broker::zone::Grant;
use ed25519_compact::{KeyPair, Seed};
use hex::FromHex;

use crate::harness::{Value, assert_has, json};
use crate::impostor::{Impostor, Peer};
use crate::site::{Machine, Site};

/// A member whose link is now with the impostor.
fn taken_over() -> (Site, Machine, Impostor, Peer) {
    let mut site = Site::new(&[]);
    let mut machine = site.machine("one");
    site.zone("lab", &[&machine]);
    machine.stop();
    let impostor = Impostor::take_over(&mut site);
    let link = impostor.link(&mut machine);
    (site, machine, impostor, link)
}

fn challenge(link: &mut Peer) -> Value {
    link.order(json!("challenge")).unwrap()
}

fn administrators_key(site: &Site) -> KeyPair {
    let keys: Value = serde_json::from_str(&site.admin.read(site.admin.state().join("remote/zones/lab.json"))).unwrap();
    KeyPair::from_seed(Seed::new(FromHex::from_hex(keys["seed"].as_str().unwrap()).unwrap()))
}

/// Answers a fresh challenge with a grant of the test's own making.
fn offer(link: &mut Peer, machine: &Machine, key: &KeyPair, change: fn(&mut Grant)) -> Result<Value, String> {
    let (device, challenge) = (machine.id(), challenge(link));
    let (device, challenge) =
        (FromHex::from_hex(device).unwrap(), FromHex::from_hex(challenge.as_str().unwrap()).unwrap());
    let mut grant = Grant { device, challenge, minutes: 5, valid_seconds: 60, signature: [0; 64] };
    change(&mut grant);
    grant.signature = *key.sk.sign(grant.signed_bytes(), None);
    link.order(json!({ "unlock": grant }))
}

#[test]
fn a_forged_altered_misdirected_or_expired_grant_is_refused() {
    let (site, machine, impostor, mut link) = taken_over();
    let (forgers, real) = (KeyPair::from_seed(Seed::new([7; 32])), administrators_key(&site));
    assert_has(&offer(&mut link, &machine, &forgers, |_| {}).unwrap_err(), "signature");
    assert_has(&offer(&mut link, &machine, &real, |grant| grant.valid_seconds = 0).unwrap_err(), "expired");
    assert_has(&offer(&mut link, &machine, &real, |grant| grant.minutes = 61).unwrap_err(), "minutes");

    let mut longer = impostor.obtain_grant(&site, &machine.id(), challenge(&mut link));
    longer["unlock"]["minutes"] = json!(60);
    assert_has(&link.order(longer).unwrap_err(), "signature");
    // The administrator means another device, and is given this one's challenge.
    let anothers = impostor.obtain_grant(&site, "0123456789abcdef", challenge(&mut link));
    assert_has(&link.order(anothers).unwrap_err(), "another device");
    assert_eq!(machine.lock(), "locked");
    assert_eq!(machine.world.audit().iter().filter(|line| line["msg"] == "grant refused").count(), 5);

    offer(&mut link, &machine, &real, |_| {}).unwrap();
    assert_eq!(machine.lock(), "unlocked");
}

#[test]
fn a_grant_works_once_and_never_after_a_lock_or_a_restart() {
    let (site, mut machine, impostor, mut link) = taken_over();
    let id = machine.id();
    let obtain = |link: &mut Peer| impostor.obtain_grant(&site, &id, challenge(link));
    let refused = |link: &mut Peer, grant: &Value| {
        assert_has(&link.order(grant.clone()).unwrap_err(), "used, or");
        challenge(link);
        assert_has(&link.order(grant.clone()).unwrap_err(), "used, or");
    };
    let used = obtain(&mut link);
    link.order(used.clone()).unwrap();
    assert_eq!(machine.lock(), "unlocked");
    refused(&mut link, &used);

    let held_back = obtain(&mut link);
    machine.world.cli(&["lock"]).ok();
    refused(&mut link, &held_back);
    assert_eq!(machine.lock(), "locked");

    let held_back = obtain(&mut link);
    machine.stop();
    let mut link = impostor.link(&mut machine);
    refused(&mut link, &held_back);
    refused(&mut link, &used);
    assert_eq!(machine.lock(), "locked");
    let fresh = obtain(&mut link);
    link.order(fresh).unwrap();
}

#[test]
fn a_relay_that_is_taken_over_during_a_join_gets_no_key_pinned() {
    let mut site = Site::new(&[]);
    let mut machine = site.machine("one");
    site.zone("lab", &[]);
    let code = site.admin("code lab").ok();
    machine.stop();
    let impostor = Impostor::take_over(&mut site);
    let mut link = impostor.link(&mut machine);
    machine.world.cli(&["unlock"]).ok();
    for order in ["challenge", "lock"] {
        assert_has(&link.order(json!(order)).unwrap_err(), "no Zone");
    }
    assert_eq!(machine.lock(), "unlocked");

    std::thread::scope(|scope| {
        scope.spawn(|| machine.remote(&["join", &code]).ok());
        for commit in [false, true] {
            assert_eq!(impostor.answer(json!("theirs"))["device"]["join"]["commit"], commit);
        }
    });
    let real = administrators_key(&site);
    assert_eq!(machine.status()["zone"]["key"], hex::encode(*real.pk));
    offer(&mut link, &machine, &KeyPair::from_seed(Seed::new([7; 32])), |_| {}).unwrap_err();
    offer(&mut link, &machine, &real, |_| {}).unwrap();
}

#[test]
fn a_name_that_was_unlocked_before_cannot_be_moved_to_another_member() {
    let site = Site::new(&[]);
    let (one, two) = (site.machine("one"), site.machine("two"));
    site.zone("lab", &[&one, &two]);
    site.admin("unlock one").ok();
    let data = rusqlite::Connection::open(site.data("relay.db")).unwrap();
    data.execute_batch(
        "UPDATE devices SET name = 'x' WHERE name = 'one'; UPDATE devices SET name = 'one' WHERE name = 'two'",
    )
    .unwrap();
    assert_has(&site.admin("unlock one").failed(), &format!("one was {}", one.id()));
    assert_eq!(two.lock(), "locked");
    site.admin(&format!("rename {} one", two.id())).ok();
    site.admin("unlock one").ok();
    assert_eq!(two.lock(), "unlocked");
}

#[test]
fn a_name_cannot_be_moved_by_way_of_another_zone() {
    let site = Site::new(&[]);
    let (one, two) = (site.machine("one"), site.machine("two"));
    site.zone("lab", &[&one]);
    site.zone("other", &[&two]);
    let data = rusqlite::Connection::open(site.data("relay.db")).unwrap();
    let swap = || {
        let rename = |old, new| data.execute("UPDATE devices SET name = ? WHERE name = ?", [new, old]).unwrap();
        assert_eq!(rename("one", "x") + rename("two", "one") + rename("x", "two"), 3);
    };
    site.admin("unlock one").ok();
    swap();
    assert_has(&site.admin("unlock one").failed(), &format!("one was {}", one.id()));
    assert_eq!(two.lock(), "locked");
    site.admin(&format!("rename {} one", two.id())).ok();
    site.admin("unlock one").ok();
    assert_eq!(two.lock(), "unlocked");
    swap();
    assert_has(&site.admin("unlock one").failed(), &format!("one was {}", two.id()));
}

#[test]
fn a_name_is_remembered_even_if_the_relay_says_that_the_unlock_failed() {
    let mut site = Site::new(&[]);
    site.zone("lab", &[]);
    let impostor = Impostor::take_over(&mut site);
    let list = |id| impostor.answer(json!([{ "id": id, "name": "one", "zone": "lab", "online": true }]));
    std::thread::scope(|scope| {
        scope.spawn(|| site.admin("unlock one").failed());
        list("0123456789abcdef");
        impostor.answer(json!("0".repeat(32)));
        assert!(impostor.answer(json!("no confirmation"))["admin"]["order"]["order"]["unlock"].is_object());
    });
    std::thread::scope(|scope| {
        scope.spawn(|| list("fedcba9876543210"));
        assert_has(&site.admin("unlock one").failed(), "one was 0123456789abcdef");
    });
}
