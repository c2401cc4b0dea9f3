//! Real toolchains work by default, offline, without their credentials.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

fn output_of(program: &str, arguments: &[&str]) -> String {
    Ran::of(Command::new(program).args(arguments)).ok().trim_end().into()
}

/// Gives the world's user a rustup of their own, with the toolchain that runs these tests, and with
/// this project's download of `hex`.
pub fn install_rust(world: &World) -> Option<PathBuf> {
    let Ok(rustup) = Command::new("rustup").args(["show", "active-toolchain"]).output() else {
        skip("it needs rustup");
        return None;
    };
    let name = String::from_utf8(rustup.stdout).unwrap().split(' ').next().unwrap().to_owned();
    let cargo_home =
        std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    world.write(world.home.join(".rustup/settings.toml"), format!("version = \"12\"\ndefault_toolchain = {name:?}\n"));
    let script = r#"
        share() { cp -al "$@" 2>/dev/null || cp -a "$@"; }
        mkdir -p "$1/.rustup/toolchains/$2" "$1/.rustup/update-hashes" "$1/.cargo/bin"
        share "$(rustc --print sysroot)/bin" "$(rustc --print sysroot)/lib" "$1/.rustup/toolchains/$2"
        for tool in cargo rustc rustdoc; do share -L "$(command -v rustup)" "$1/.cargo/bin/$tool"; done
        cd "$3"; cp -r --parents registry/index/*/config.json registry/index/*/.cache/3/h/hex registry/cache/*/hex-0.4.* "$1/.cargo"
        ! test -e config.toml || cp config.toml "$1/.cargo""#;
    output_of("sh", &["-ec", script, "sh", world.home.to_str().unwrap(), &name, cargo_home.to_str().unwrap()]);
    world.own(&world.home.join(".cargo/registry"));
    Some(world.home.join(".cargo/bin"))
}

fn serve_with_path(world: &World, first: &Path) -> Client {
    let client =
        Client::start(world.bulkhead(&["serve"]).args(ALL).env("PATH", format!("{}:/usr/bin:/bin", first.display())));
    let client = client.initialized();
    world.cli(&["unlock"]).ok();
    client
}

#[test]
fn cargo_builds_and_tests_with_what_the_user_has_downloaded() {
    let world = World::new();
    let Some(bin) = install_rust(&world) else { return };
    let token = world.write(world.home.join(".cargo/credentials.toml"), "token = \"the-token\"");
    world.write("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n[dependencies]\nhex = \"0.4\"\n");
    world.write(
        "build.rs",
        "fn main() { std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/made\", \"\").unwrap() }",
    );
    world.write("src/main.rs", "fn main() {}\n#[test]\nfn encodes() { assert_eq!(hex::encode(\"a\"), \"61\") }");
    let listing = "find ~/.cargo ~/.rustup/settings.toml -type f -printf '%p %s %T@\\n' | sort";
    let (before, mut client) = (world.sh(listing), serve_with_path(&world, &bin));
    assert_has(&works(&mut client, "cargo build --offline; cargo test --offline"), "1 passed");
    assert_lacks(&run(&mut client, &format!("cat {} ~/.cargo/credentials.toml", token.display())), "the-token");
    // What seems to change the shared cache changes a private copy.
    works(&mut client, "for file in ~/.cargo/registry/cache/*/hex-*; do echo x >> $file; done");
    assert_eq!(world.sh(listing), before);

    let by_the_user = format!("PATH={}:$PATH cargo build --offline 2>&1", bin.display());
    assert_has(&world.sh(&by_the_user), "Compiling hex");
    assert_lacks(&works(&mut client, "cargo build --offline; target/debug/app"), "Compiling hex");
    assert_lacks(&world.sh(&by_the_user), "Compiling hex");
}

#[test]
fn npm_installs_a_package_that_ships_protected_names_and_runs_tests() {
    let world = World::new();
    let Some(node) = Node::installed() else { return };
    let prefix = node.program.ancestors().nth(2).unwrap();
    world.configure(format!("[exec]\nread = [{prefix:?}]"));
    let package =
        r#"{ "name": "dep", "version": "1.0.0", "bin": "run.js", "scripts": { "postinstall": "touch built" } }"#;
    for (name, text) in [
        ("package.json", package),
        ("run.js", "#!/usr/bin/env node\nconsole.log('ran')"),
        (".idea/x.xml", ""),
        (".claude/x.md", ""),
    ] {
        world.write(world.outside.join("package").join(name), text);
    }
    world.sh(&format!("tar -C {} -czf dep.tgz package", world.outside.display()));
    world.write("package.json", r#"{ "scripts": { "test": "dep && node test.js" } }"#);
    world.write(
        "test.js",
        "const { execSync, fork } = require('child_process'), fs = require('fs'), http = require('http');
        if (process.send) { process.send('forked'); return }
        fork(__filename).on('message', console.log);
        console.log(execSync('echo child') + '');
        const watcher = fs.watch('.', (_, name) => { console.log('saw', name); watcher.close() });
        fs.writeFileSync('watched', '');
        const server = http.createServer((_, reply) => reply.end('served')).listen(0, async () => {
            console.log(await (await fetch(`http://localhost:${server.address().port}`)).text());
            server.close(); server.closeAllConnections();
        });",
    );
    let mut client = serve_with_path(&world, &prefix.join("bin"));
    let result = works(&mut client, "npm install --offline --no-audit ./dep.tgz; npm test");
    ["ran", "forked", "child", "saw watched", "served"].iter().for_each(|line| assert_has(&result, line));
    assert!(world.exists("node_modules/dep/.idea/x.xml") && world.exists("node_modules/dep/.claude/x.md"));
}

#[test]
fn pip_installs_into_a_venv() {
    let world = World::new();
    world.write("wheel/dep.py", "print('imported')");
    world.write("wheel/dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n");
    world.write("wheel/dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    world.write("wheel/dep-1.dist-info/RECORD", "");
    let script = "(cd wheel; python3 -m zipfile -c ../dep-1-py3-none-any.whl *); python3 -m venv .venv
        .venv/bin/pip install --no-index dep-1-py3-none-any.whl; .venv/bin/python -c 'import dep'";
    assert_has(&works(&mut serve(&world), script), "imported");
}

#[test]
fn pythons_library_works() {
    let world = World::new();
    world.write(
        "all.py",
        "import asyncio, multiprocessing, os, pty, shutil, sqlite3, tempfile
from multiprocessing import shared_memory

async def talk(start, connect):
    async def answer(reader, writer):
        writer.write(b'ok')
        writer.close()
    server = await start(answer)
    reader, _ = await connect(server.sockets[0].getsockname())
    assert await reader.read() == b'ok'
    child = await asyncio.create_subprocess_exec('true')
    assert await child.wait() == 0

if __name__ == '__main__':
    asyncio.run(talk(lambda f: asyncio.start_server(f, '127.0.0.1'), lambda at: asyncio.open_connection(*at)))
    asyncio.run(talk(lambda f: asyncio.start_unix_server(f, 'socket'), asyncio.open_unix_connection))
    for method in 'fork', 'spawn', 'forkserver':
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    with multiprocessing.Manager() as manager:
        assert manager.dict(a=1)['a'] == 1
    memory = shared_memory.SharedMemory(create=True, size=8)
    again = shared_memory.SharedMemory(memory.name)
    again.buf[0] = 7
    assert memory.buf[0] == 7
    memory.unlink()
    assert pty.spawn(['sh', '-c', 'test -t 1']) == 0
    database = sqlite3.connect('data.db')
    database.executescript('pragma journal_mode=wal; create table t(x); insert into t values (1)')
    assert sqlite3.connect('data.db').execute('select x from t').fetchall() == [(1,)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(dir='.'):
        shutil.copy2('all.py', folder)
        shutil.move(folder + '/all.py', 'moved.py')
    print('all done')
",
    );
    // The pipe waits for the helper processes of multiprocessing, which end after the program does.
    assert_has(&works(&mut serve(&world), "python3 all.py 2>&1 | cat"), "all done");
}

#[test]
fn make_builds_in_parallel_with_gcc() {
    let world = World::new();
    (0..4).for_each(|n| drop(world.write(format!("f{n}.c"), format!("int f{n}(void) {{ return {n}; }}"))));
    world.write("main.c", "#include <stdio.h>\nint f3(void);\nint main(void) { printf(\"got %d\\n\", f3()); }");
    world.write("Makefile", "app: main.o lib.a\n\t$(CC) -o $@ $^\nlib.a: f0.o f1.o f2.o f3.o\n\tar rcs $@ $^\n");
    assert_has(&works(&mut serve(&world), "make -j4 CC=gcc; ./app"), "got 3");
}

#[test]
fn tar_and_cp_give_the_same_tree_as_outside() {
    let world = World::new();
    world.sh(
        "mkdir -p tree/shut; cd tree; echo x > shut/file; ln shut/file hard; ln -s ../tree/hard up; ln -s /absent out
        mkfifo fifo; chmod 751 hard; chmod 500 shut; touch -h -d 2001-02-03 * shut/*; cd ..; tar cf tree.tar tree",
    );
    works(&mut serve(&world), "mkdir untarred copied; tar -C untarred -xpf tree.tar; cp -a tree copied; ls -lR copied");
    let describe = |top| {
        world.sh(&format!("cd {top}/tree; find . -mindepth 1 -printf '%p %y %m %n %l %T@\\n' | sort; chmod 700 shut"))
    };
    let original = describe(".");
    assert_eq!([describe("untarred"), describe("copied")], [original.clone(), original]);
}

#[test]
fn go_and_java_build_and_run() {
    let world = World::new();
    world.write("go.mod", "module example.com/app\ngo 1.19\n");
    world.write("main.go", "package main\nfunc main() { println(\"from Go\") }");
    let java = "class App { public static void main(String[] a) throws Exception {
        java.io.File.createTempFile(\"app\", null); System.out.println(\"from Java\"); } }";
    world.write("App.java", java);
    let result = works(&mut serve(&world), "go build; ./app; javac App.java; java App");
    ["from Go", "from Java"].iter().for_each(|line| assert_has(&result, line));
}
