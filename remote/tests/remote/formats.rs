//! Files as the first release stores them. Every later one must still take these very bytes.

use sha2::{Digest, Sha256};

use crate::harness::{World, assert_has, json};
use crate::http;
use crate::site::{Machine, Site, remote};

#[test]
fn the_first_formats_still_open() {
    let (mut site, mut machine) = (Site::planned(), Machine { agent: None, world: World::new() });
    let [key, device_url, zone_url] =
        ["the key", "device-url", "zone-url"].map(|text| hex::encode(Sha256::digest(text)));
    let id = &key[..16];
    let data = format!(
        "CREATE TABLE tokens (role TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE) STRICT;
         CREATE TABLE zones (name TEXT PRIMARY KEY, url TEXT NOT NULL UNIQUE) STRICT;
         CREATE TABLE codes (hash TEXT PRIMARY KEY, zone TEXT NOT NULL REFERENCES zones ON DELETE CASCADE,
             expires INTEGER NOT NULL) STRICT;
         CREATE TABLE tool_lists (hash TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
         CREATE TABLE devices (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, key TEXT NOT NULL UNIQUE,
             url TEXT NOT NULL UNIQUE, zone TEXT REFERENCES zones, tools TEXT REFERENCES tool_lists) STRICT;
         CREATE INDEX devices_by_tools ON devices (tools);
         INSERT INTO zones VALUES ('lab', '{zone_url}');
         INSERT INTO devices VALUES ('{id}', 'one', '{key}', '{device_url}', 'lab', NULL);
         PRAGMA user_version = 1"
    );
    rusqlite::Connection::open(site.host.write(site.data("relay.db"), "")).unwrap().execute_batch(&data).unwrap();
    site.start(&[]);

    // The first test vector of RFC 8032.
    let seed = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
    let public = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
    let store = |world: &World, name: &str, content: serde_json::Value| {
        world.write(world.state().join(name), content.to_string());
    };
    let keys = json!({ "format": 1, "zone": "lab", "seed": seed, "url": "zone-url", "names": { "one": id } });
    let mut identity = json!({ "format": 1, "relay": site.url, "ca": null, "key": "the key", "url": "device-url" });
    store(&site.admin, "remote/zones/lab.json", keys);
    store(&machine.world, "remote/device.json", identity.clone());
    store(&machine.world, "zone.json", json!({ "format": 1, "zone": "lab", "device": id, "key": public }));

    machine.start_with(remote(&machine.world, &["agent", "--enable", "write"]));
    site.admin("unlock one").ok();
    let zone = site.admin("zone url lab").ok();
    http::call(zone.trim(), "fs_write", json!({ "device": "one", "path": "a", "text": "" })).ok();
    assert_eq!(http::status(&machine.url()), 200);

    identity["format"] = json!(99);
    store(&machine.world, "remote/device.json", identity);
    assert_has(&machine.remote(&["url"]).failed(), "later release");
}
