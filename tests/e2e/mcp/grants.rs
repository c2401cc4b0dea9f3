//! A server reaches its grants, and nothing else.

use bulkhead_protocol::policy::Policy;
use bulkhead_sandbox::{Plan, Profile};

use super::*;
use crate::commands::{ALL, run, works};
use crate::proof::ceiling::under;

#[test]
fn the_real_filesystem_server_told_to_serve_everything_reaches_only_its_grants() {
    let world = World::new();
    let Some(node) = Node::installed() else { return };
    // The world's user may be unable to reach the checkout.
    let (modules, program) = (world.dir.join("node_modules"), world.install(&node.program));
    let copy = r#"cp -al "$@" 2>/dev/null || cp -aT "$@""#;
    Ran::of(std::process::Command::new("sh").args(["-c", copy, "sh"]).arg(node.file("node_modules")).arg(&modules))
        .ok();
    let script = modules.join("@modelcontextprotocol/server-filesystem/dist/index.js");
    // To make a file, it lists each folder on the way from the nearest one that it serves.
    let out = world.ws.join("out");
    world.configure(format!(
        "enable = ['mcp']\ndeny = ['docs/secret']\n[mcp.one]\ncommand = [{program:?}, {script:?}, '/', {out:?}]\n\
         read = [{modules:?}, 'docs']\nwrite = ['out']"
    ));
    let key = world.write(world.home.join(".ssh/id"), "hidden");
    let [page, secret, source, _] =
        ["docs/page", "docs/secret", "source", "out/old"].map(|name| world.write(name, "the text"));
    let mut client = world.serve_unlocked(&[]);
    assert_has(&client.call("mcp_list_tools", json!({ "server": "one" })).ok(), "\nwrite_file: ");

    assert_eq!(call(&mut client, "read_text_file", json!({ "path": page })).ok(), "the text");
    for path in [&source, &secret, &key, &world.outside.join("secret.txt"), &world.state().join("audit.log")] {
        let refusal = call(&mut client, "read_text_file", json!({ "path": path })).failed("io_error");
        ["EACCES", "[mcp.one]"].iter().for_each(|part| assert_has(&refusal, part));
        world.sh(&format!("cat {}", path.display()));
    }
    assert_has(&call(&mut client, "list_directory", json!({ "path": world.ws })).failed("io_error"), "EACCES");

    let mut write =
        |path: &str| call(&mut client, "write_file", json!({ "path": world.ws.join(path), "content": "new" }));
    for name in ["new", "old"] {
        assert_has(&write(&format!("out/{name}")).ok(), &format!("changed: {name}"));
        assert_eq!(world.read(format!("out/{name}")), "new");
        assert_eq!(last_call(&world)["meta"]["changed"], json!([name]));
    }
    for path in ["docs/page", "source", "out/.envrc"] {
        assert_has(&write(path).failed("io_error"), "refused by the sandbox:\n");
        assert!((!world.exists(path) || world.read(path) == "the text") && last_call(&world)["level"] == "warn");
    }
}

#[test]
fn by_default_it_has_nothing_of_the_workspace_or_of_the_commands() {
    let world = World::new();
    let Some(table) = table(&world, "one", "") else { return };
    world.configure(format!("exec.read = [{:?}]\nexec.env = ['HOME_PAGE']\n{table}]", world.outside));
    let file = world.write("file", "text");
    let flags = ["serve", "--enable", "write,delete,exec,mcp", "--allow-exec", "*"];
    let mut client = Client::start(world.bulkhead(&flags).env("HOME_PAGE", "x")).initialized();
    world.cli(&["unlock"]).ok();
    let said = works(&mut client, "echo a > ~/a; echo b > $TMPDIR/b; echo ~/a $TMPDIR/b");
    let secret = world.outside.join("secret.txt");
    for path in said.lines().nth(2).unwrap().split(' ').chain([file.to_str().unwrap(), secret.to_str().unwrap()]) {
        works(&mut client, &format!("cat {path}"));
        assert_has(&sh(&mut client, &format!("cat {path}")).failed("io_error"), "Permission denied");
    }
    let own = sh(&mut client, "echo token > ~/kept; echo $HOME_PAGE$PWD/kept").ok();
    assert_lacks(&run(&mut client, &format!("cat {own}")), "token");
    assert_eq!(world.read(own.trim()), "token\n");
}

#[test]
fn a_workspace_in_a_folder_that_programs_need_is_still_withheld() {
    let world = World::new();
    let Some(table) = table(&world, "one", "") else { return };
    let [inside, beside] =
        ["app/file", "other/file"].map(|name| world.write(world.home.join(".local/lib").join(name), "text"));
    world.configure(format!("enable = ['mcp']\n{table}]"));
    let mut client = world.serve_unlocked(&[inside.parent().unwrap().to_str().unwrap()]);
    sh(&mut client, &format!("cat {}", beside.display())).ok();
    sh(&mut client, &format!("cat {}", inside.display())).failed("io_error");
}

#[test]
fn a_symlink_that_an_agent_could_make_does_not_move_a_grant() {
    for key in ["", "]\nwrite = ["] {
        let world = World::new();
        let Some(table) = table(&world, "one", "") else { return };
        world.write("docs/ws-other/secret.txt", "the page");
        world.configure(format!("enable = ['mcp']\n{table}{key}'docs/ws-other']"));
        let read = format!("cat {}/docs/ws-other/secret.txt", world.ws.display());
        let (mut before, mut unstarted) = (world.serve(&[]), world.serve_unlocked(&[]));
        assert_eq!(sh(&mut before, &read).ok(), "the page");

        world.sh("rm -r docs; ln -s .. docs");
        assert_lacks(&sh(&mut unstarted, &read).failed("io_error"), World::SECRET);
        assert_has(
            &sh(&mut world.serve_unlocked(&[]), &read).failed("io_error"),
            "is a symlink where an agent can write",
        );
    }
}

#[test]
fn protect_and_unprotect_start_at_the_workspace_and_not_at_a_servers_folder() {
    let world = World::new();
    let Some(table) = table(&world, "one", "") else { return };
    world.write("ci/deploy.sh", "old");
    world.configure(format!(
        "enable = ['mcp']\nprotect = ['ci/deploy.sh']\nunprotect = ['.vscode/tasks.json', 'ci/.idea']\n\
         {table}]\nwrite = ['ci']"
    ));
    let (mut client, ci) = (world.serve_unlocked(&[]), world.ws.join("ci"));
    let mut change = |script: &str| sh(&mut client, &format!("cd {ci:?} && {script}"));
    change("echo new > other.sh").ok();
    for script in ["echo new > deploy.sh", "mv other.sh deploy.sh", "mkdir .vscode && echo > .vscode/tasks.json"] {
        assert_has(&change(script).failed("io_error"), "refused by the sandbox:\n");
    }
    assert_eq!(world.read("ci/deploy.sh"), "old");
    change("mkdir .idea").ok();
}

#[test]
fn a_folder_to_read_brings_no_denied_system_folder_with_it() {
    let world = World::new();
    let [plain, system] = ["var/plain/file", "var/log/file"].map(|name| world.write(name, ""));
    let plan = |read: &str| {
        let mut policy = Policy { denied: vec![world.ws.join("var/log")], ..Default::default() };
        policy.exec.read = vec![world.ws.join(read)];
        Plan::new(&Profile::load("command").unwrap(), &policy).unwrap()
    };
    assert!(plan("var").covers(&plain) && !plan("var").covers(&system));
    assert!(plan("var/log").covers(&system));
}

#[test]
fn no_folder_of_its_path_leads_into_a_root() {
    let world = World::new();
    let Some(()) = configure(&world, "") else { return };
    world.sh("ln -s ws ../link; ln -s /usr/bin tools");
    let path = format!("{0}/link/bin:{0}/link/tools:{0}/ws/bin:bin:/usr/bin:/bin", world.dir.display());
    let mut client = Client::start(world.bulkhead(&["serve"]).env("PATH", path)).initialized();
    world.cli(&["unlock"]).ok();
    assert_eq!(sh(&mut client, "echo $PATH").ok(), "/usr/bin:/bin\n");
}

#[test]
fn it_has_hosts_of_its_own_and_each_call_has_its_own_visits() {
    let world = World::new();
    let (Some(island), Some(())) = (Island::new(&world), configure(&world, "hosts = ['*.example.org']")) else {
        return;
    };
    let mut client = island.serve(&["--enable", "exec,mcp", ALL[2], ALL[3], "--allow-host", "example.com"], &[]);
    for host in ["a.example.org", "b.example.org"] {
        assert_eq!(
            sh(&mut client, &format!("curl -fsS {host}")).ok(),
            format!("the home page\n\nreached: {host}:80\n")
        );
        assert_eq!(last_call(&world)["meta"]["hosts"], json!([format!("{host}:80")]));
    }
    let refusal = sh(&mut client, "curl -fsS example.com").failed("io_error");
    assert_has(&refusal, "`hosts = [\"example.com\"]` under [mcp.one]");
    assert_eq!(last_call(&world)["meta"]["refused"], json!(["reach example.com:80"]));
    assert_has(
        &sh(&mut client, "curl -fsS localhost:8080").failed("io_error"),
        "`local_ports = [8080]` under [mcp.one]",
    );
    works(&mut client, "curl -fsS example.com");
    assert_has(&run(&mut client, "curl -fsS a.example.org"), "it is not an allowed host");
}

#[test]
fn profiles_show_covers_each_server() {
    let world = World::new();
    world.write("out/file", "");
    let Some(()) = configure(&world, "write = ['out']\nhosts = ['example.com']") else { return };
    process(&mut world.serve_unlocked(&[]));
    let shown: Value = serde_json::from_str(&world.cli(&["profiles", "show", "mcp.one", "--json"]).ok()).unwrap();
    assert_eq!(shown["hash"], last_call(&world)["meta"]["profile_hash"]);
    assert_eq!(shown["grants"][0]["resolved"], json!([world.ws.join("out")]));
    let text = world.cli(&["profiles", "show", "mcp.one"]).ok();
    ["external.mjs", "example.com"].iter().for_each(|part| assert_has(&text, part));
    assert_has(&world.cli(&["profiles", "list"]).ok(), "\nmcp.one ");
    let any = world.cli(&["profiles", "show", "mcp_call"]).ok();
    assert_has(&any, "mcp.one");
    assert_lacks(&any, &format!("$roots -> {}", world.ws.display()));
    assert_has(&world.cli(&["profiles", "show", "mcp.two"]).failed(), "there is no");
}

#[test]
fn the_ceiling_and_the_workspace_tables_hold_for_servers() {
    let Some(world) = World::as_root() else { return };
    let grants =
        "command = ['server']\nread = ['/srv/a', '/srv/b']\nwrite = ['/srv/c']\nhosts = ['example.com', 'example.org']";
    let own = format!("workspace.{:?}.mcp.own.command = ['own']\nworkspace.'/srv'.mcp.far.command = ['far']", world.ws);
    world.configure(format!("enable = ['mcp']\n{own}\n[mcp.one]\n{grants}"));
    let listed = |ceiling| under(&world, ceiling, "", &["call", "mcp_list_servers"]).ok();
    assert_eq!(
        listed(""),
        "one: server; reads /srv/a, /srv/b; writes /srv/c; reaches example.com, example.org\nown: own\n"
    );
    let general =
        "disable = ['write']\nexec.allow = ['server']\nexec.read = ['/srv/a']\nnetwork.allow = ['example.org']";
    assert_eq!(listed(general), "one: server; reads /srv/a; reaches example.org\n");
    let named = "[mcp.one]\ncommand = ['server']\nwrite = ['/srv']\n[mcp.own]\ncommand = ['another']";
    assert_eq!(listed(named), "one: server; reads /srv/a, /srv/b; writes /srv/c\n");
}
