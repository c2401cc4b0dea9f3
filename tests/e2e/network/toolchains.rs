//! Real package managers fetch through the proxy, and are told which host to allow.

use super::*;
use crate::commands::toolchains::install_rust;

const TRUST: &str =
    "for name in GIT_SSL_CAINFO npm_config_cafile PIP_CERT CARGO_HTTP_CAINFO; do export $name=$PWD/ca.pem; done";

/// Runs `script` where `host` is not allowed, and then where it is.
#[track_caller]
fn fetches_from(island: &Island, host: &str, path: &str, script: &str) -> String {
    let (script, path) = (format!("{TRUST}\n{script}"), format!("{path}:/usr/local/bin:/usr/bin:/bin"));
    let serve = |hosts| island.serve(&[&ALL[..], &["--allow-host", hosts]].concat(), &[("PATH", &path)]);
    assert_has(&refused(&mut serve("example.com"), &script), &format!("`allow = [\"{host}\"]`"));
    let result = works(&mut serve(host), &script);
    assert_has(&result, &format!("reached: {host}:443\n"));
    result
}

#[test]
fn git_clones_over_https() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    world.sh("cd ../island; git init -q source; cd source; echo cloned > file; git add file
        git -c user.name=Test -c user.email=test@example.com commit -qm start
        git clone -q --bare . ../www/app.git; git -C ../www/app.git update-server-info");
    fetches_from(&island, "git.example.org", "/usr/bin", "git clone -q https://git.example.org/app.git");
    assert_eq!(world.read("app/file"), "cloned\n");
}

#[test]
fn npm_installs() {
    let world = World::new();
    let (Some(island), Some(node)) = (Island::new(&world), Node::installed()) else { return };
    let prefix = node.program.ancestors().nth(2).unwrap();
    world.configure(format!("[exec]\nread = [{prefix:?}]"));
    let package =
        json!({ "name": "dep", "version": "1.0.0", "dist": { "tarball": "https://npm.example.org/dep.tgz" } });
    world.write(island.www("package/package.json"), package.to_string());
    let listing = json!({ "name": "dep", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": package } });
    world.write(island.www("dep"), listing.to_string());
    world.sh("cd ../island/www; tar -czf dep.tgz package");
    world.write("package.json", "{}");
    let script = "npm install --no-audit --fetch-retries 0 --registry https://npm.example.org dep";
    fetches_from(&island, "npm.example.org", prefix.join("bin").to_str().unwrap(), script);
    assert!(world.exists("node_modules/dep/package.json"));
}

#[test]
fn pip_installs() {
    let world = World::new();
    let Some(island) = Island::new(&world) else { return };
    for (name, text) in [
        ("wheel/dep.py", "print('imported')"),
        ("wheel/dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n"),
        ("wheel/dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("wheel/dep-1.dist-info/RECORD", ""),
        ("simple/dep/index.html", "<!DOCTYPE html><a href='/dep-1-py3-none-any.whl'>dep</a>"),
    ] {
        world.write(island.www(name), text);
    }
    world.sh("python3 -m venv .venv; cd ../island/www/wheel; python3 -m zipfile -c ../dep-1-py3-none-any.whl *");
    let script =
        ".venv/bin/pip install --retries 0 -i https://py.example.org/simple dep && .venv/bin/python -c 'import dep'";
    assert_has(&fetches_from(&island, "py.example.org", "/usr/bin", script), "imported");
}

#[test]
fn cargo_fetches() {
    let world = World::new();
    let (Some(island), Some(bin)) = (Island::new(&world), install_rust(&world)) else { return };
    world.write(island.www("dep-1.0.0/Cargo.toml"), "[package]\nname = \"dep\"\nversion = \"1.0.0\"\n");
    world.write(island.www("dep-1.0.0/src/lib.rs"), "");
    let sum = world.sh("cd ../island/www; tar -czf dep.crate dep-1.0.0; sha256sum dep.crate");
    let entry = json!({ "name": "dep", "vers": "1.0.0", "deps": [], "cksum": sum[..64], "features": {} });
    world.write(island.www("3/d/dep"), entry.to_string());
    world.write(island.www("config.json"), r#"{ "dl": "https://rust.example.org/{crate}.crate" }"#);
    world.write(
        "Cargo.toml",
        "[package]\nname = \"app\"\n[dependencies]\ndep = { version = \"1\", registry = \"own\" }\n",
    );
    world.write("src/lib.rs", "");
    let script = "CARGO_NET_RETRY=0 CARGO_REGISTRIES_OWN_INDEX=sparse+https://rust.example.org/ cargo fetch";
    assert_has(&fetches_from(&island, "rust.example.org", bin.to_str().unwrap(), script), "Downloaded dep v1.0.0");
}
