//! The proxy, and external servers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::inputs::CONNECTED;
use crate::mcp::Mcp;
use crate::programs::{self, EVERY_CAPABILITY, Server, cache};
use crate::row::{Role, Row};
use crate::target::Limit;

const MEGABYTES: usize = 200;

/// A web server that answers anything with that many zeros. Only 127.0.0.1 goes round the proxy.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let Ok(listener) = TcpListener::bind("127.0.0.2:0") else { return String::new() };
    let host = listener.local_addr().map(|address| address.to_string()).unwrap_or_default();
    std::thread::spawn(move || {
        let megabyte = vec![0; 1 << 20];
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", MEGABYTES << 20);
            let _ = client
                .write_all(head.as_bytes())
                .and_then(|()| (0..MEGABYTES).try_for_each(|_| client.write_all(&megabyte)));
        }
    });
    host
});

pub fn rows() -> Vec<Row> {
    let tool = "list_allowed_directories";
    let external = |name: &'static str, arguments| {
        Row::new(name, &CONNECTED).enable(EVERY_CAPABILITY).setup(configure).ours(name, arguments)
    };
    let mut call = external("mcp_call", json!({ "server": "peer", "tool": tool })).peer(Server::Rust, tool, json!({}));
    // Here that server is no rival: it is the same call, made directly.
    call.contenders[1].role = Role::Plain;
    vec![
        download("by HTTP", ""),
        download("in a tunnel", " --proxytunnel"),
        call.holds("pwd").target(Limit::OverPlain(Duration::from_millis(1))),
        external("mcp_list_tools", json!({ "server": "peer" })).holds(format!("echo {tool}")),
        external("mcp_list_servers", json!({})).holds("echo peer:"),
    ]
}

fn download(how: &str, flag: &'static str) -> Row {
    let line = move || format!("curl -sS -o download -w %{{size_download}}{flag} http://{}/", *HOST);
    Row::new(format!("download {MEGABYTES} MB {how}"), &CONNECTED)
        .setup(configure)
        .before_sh("rm -f download")
        .ours_with("process_run", move |mcp| {
            let sample = mcp.call("process_run", json!({ "argv": line().split(' ').collect::<Vec<_>>() }))?;
            anyhow::ensure!(sample.text.contains(&format!("reached: {}", *HOST)), "{}", sample.text);
            Ok(sample)
        })
        .alone("direct", Role::Plain, move || programs::run(programs::line(&(line() + " --noproxy *"))))
        .holds(format!("echo {}", MEGABYTES << 20))
        .target(Limit::OfPlain(1.5))
}

/// For this workspace alone, so that no other row has a proxy.
fn configure(_: &mut Mcp) -> Result<()> {
    let (folder, root, server) = (cache().join("xdg/config/bulkhead"), CONNECTED.path(), Server::Rust.name());
    let peer = format!("{{ command = [{server:?}, {root:?}], read = ['.'] }}");
    std::fs::create_dir_all(&folder)?;
    std::fs::write(
        folder.join("config.toml"),
        format!("[workspace.{root:?}]\nnetwork.allow = [{:?}]\nmcp.peer = {peer}\n", *HOST),
    )?;
    programs::run(programs::line("bulkhead reload --all")).map(drop)
}
