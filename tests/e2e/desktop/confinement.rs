//! What a desktop program can reach if it turns hostile, and that a command reaches no desktop.

use super::*;

/// Prints what it could do, and fails so that this is shown. `@DIR` is the world's folder.
const HOSTILE: &str = r#"#!/usr/bin/perl
use Socket;
sub reach { socket(my $s, AF_UNIX, $_[1] // SOCK_STREAM, 0) or return; connect($s, pack("S", AF_UNIX) . $_[0]) }
my ($bus) = $ENV{DBUS_SESSION_BUS_ADDRESS} =~ /path=([^,]*)/;
my %could = (
    own => scalar reach($ENV{DISPLAY} ? "/tmp/.X11-unix/X" . substr($ENV{DISPLAY}, 1) : $ENV{WAYLAND_DISPLAY} // $ENV{SWAYSOCK} // $bus),
    workspace => scalar open(my $a, "<", "@DIR/ws/file"),
    home => scalar open(my $b, "<", "@DIR/home/file"),
    list => scalar opendir(my $c, "@DIR/home"),
    write => scalar open(my $d, ">", "@DIR/ws/new"),
    other => scalar reach("@DIR/run/other"),
    abstract => scalar reach("\0@DIR"),
    datagram => scalar reach("@DIR/run/datagram", SOCK_DGRAM),
    bus => scalar reach("@DIR/run/bus"),
    tcp => scalar socket(my $e, AF_INET, SOCK_STREAM, 0),
);
print STDERR "could: ", join(" ", sort grep { $could{$_} } keys %could), ".";
exit 3;
"#;

fn hostile_programs_reach_only_their_socket(desktop: Desktop, calls: &[(&str, &str, Value)]) {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

    let (desktop, names) = (desktop.with_bus(), calls.iter().map(|(name, ..)| *name));
    let (world, dir) = (&desktop.world, desktop.world.dir.to_str().unwrap());
    world.sh("echo x > file; echo x > ~/file");
    let _listening = (
        UnixListener::bind(desktop.run.join("other")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(dir).unwrap()).unwrap(),
        UnixDatagram::bind(desktop.run.join("datagram")).unwrap(),
    );
    world.own(&desktop.run);
    let script = HOSTILE.replace("@DIR", dir);
    let Some(mut client) = desktop.serve_with(&names.map(|name| (name, &*script)).collect::<Vec<_>>(), "") else {
        return;
    };
    for (name, tool, arguments) in calls {
        assert_has(
            &client.call(tool, arguments.clone()).failed("io_error"),
            &format!("{name} (exit status: 3) said: could: own.;"),
        );
    }
    assert!(!world.exists("new"));
    let control = desktop.sh(&format!("../stand-ins/{} 2>&1", calls[0].0));
    assert_eq!(control, "could: abstract bus datagram home list other own tcp workspace write.");
}

#[test]
fn hostile_programs_on_x11() {
    hostile_programs_reach_only_their_socket(
        Desktop::x11("320x200"),
        &[
            ("xdotool", "mouse_click", json!({})),
            ("wmctrl", "list_windows", json!({})),
            ("maim", "screenshot_screen", json!({})),
            ("xclip", "clipboard_read", json!({})),
            ("xclip", "clipboard_write", json!({ "text": "a" })),
            ("zenity", "prompt_user", json!({ "title": "a", "message": "b" })),
            ("notify-send", "notify", json!({ "title": "a", "body": "b" })),
        ],
    );
}

#[test]
fn hostile_programs_on_sway() {
    hostile_programs_reach_only_their_socket(
        Desktop::sway("320x200"),
        &[
            ("wtype", "type_text", json!({ "text": "a" })),
            ("swaymsg", "list_windows", json!({})),
            ("grim", "screenshot_screen", json!({ "x": 0, "y": 0, "width": 1, "height": 1 })),
            ("wl-paste", "clipboard_read", json!({})),
            ("wl-copy", "clipboard_write", json!({ "text": "a" })),
        ],
    );
}

#[test]
fn a_command_reaches_neither_the_display_nor_the_bus() {
    for (desktop, program) in
        [(Desktop::x11("320x200"), "wmctrl -m"), (Desktop::sway("320x200"), "grim - >/dev/null || swaymsg nop")]
    {
        let desktop = desktop.with_bus();
        let mut client = desktop.serve();
        // It is even given the addresses and the cookie.
        desktop.sh("cp ~/.Xauthority cookie");
        let exports: String =
            desktop.variables.iter().map(|(name, value)| format!("export {name}='{value}'; ")).collect();
        let script = format!(
            "{exports} export XAUTHORITY=$PWD/cookie; ({program}) >/dev/null 2>&1 && echo reached display
             notify-send a 2>&1 | grep -q ServiceUnknown && echo reached bus; echo tried"
        );
        assert_eq!(desktop.sh(&script), "reached display\nreached bus\ntried\n");
        let answer = client.call("process_run", json!({ "cmd": script })).ok();
        assert_has(&answer, "tried");
        assert_lacks(&answer, "reached ");
    }
}

#[test]
fn what_a_program_leaves_behind_is_ended() {
    let desktop = Desktop::x11("320x200");
    let script = "#!/bin/sh\nsetsid sleep 600 &\nexec /usr/bin/xdotool \"$@\"\n";
    let Some(mut client) = desktop.serve_with(
        &[("xdotool", script), ("xclip", "#!/bin/sh\nsetsid sleep 600 &\nexec /usr/bin/xclip \"$@\"\n")],
        "",
    ) else {
        return;
    };
    let sleepers = |client: &Client| {
        let name = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        client.processes().into_iter().filter(|process| name(process.pid) == "sleep\n").collect::<Vec<_>>()
    };
    client.call("clipboard_write", json!({ "text": "a" })).ok();
    eventually("the owner's child runs", || sleepers(&client).len() == 1);
    let kept = sleepers(&client)[0];
    client.call("mouse_click", json!({})).ok();
    eventually("only a spare and its launcher are left", || {
        let template = client.role("__template input").unwrap();
        client.processes().iter().filter(|process| process.parent == template.pid.as_raw_pid()).count() == 1
            && sleepers(&client).len() == 1
    });
    assert!(is_alive(&kept));
    client.signal(Signal::KILL);
    eventually("the owner ends with the server", || !is_alive(&kept));
}

#[test]
fn a_root_below_a_system_folder_does_not_come_with_it() {
    let desktop = Desktop::bare().with_bus();
    let world = &desktop.world;
    world.write("../stand-ins/beside", "granted\n");
    world.write("../stand-ins/project/file", "withheld\n");
    world.configure(format!("workspace.{:?}.roots = ['/usr/local/bin/project']", world.ws));
    let script = "#!/bin/sh\ncat /usr/local/bin/beside /usr/local/bin/project/file >&2\n";
    let Some(mut client) = desktop.serve_with(&[("notify-send", script)], "") else { return };
    assert_has(&client.call("fs_read", json!({ "path": "/usr/local/bin/project/file" })).ok(), "withheld");
    let said = client.call("notify", json!({ "title": "a", "body": "b" })).failed("unsupported");
    assert_has(&said, "granted cat: /usr/local/bin/project/file: Permission denied");
}

#[test]
fn a_socket_that_an_agent_or_a_server_could_swap_is_ignored() {
    let desktop = Desktop::bare().with_bus();
    desktop.world.sh("ln -s ../run inner; ln -s ws ../link; ln -s run ../elsewhere");
    let notify = |way: &str| {
        let mut command = desktop.command(&desktop.world.binary);
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/{way}/bus", desktop.world.dir.display()));
        desktop.unlocked(&mut command).call("notify", json!({ "title": "a", "body": "b" })).failed("unsupported")
    };
    assert_has(&notify("elsewhere"), "no notification daemon");
    assert_has(&notify("link/inner"), "no session bus");
    desktop.world.configure(format!("[mcp.one]\ncommand = ['true']\nwrite = [{:?}]", desktop.run));
    assert_has(&notify("run"), "no session bus");
}
