//! hyprctl, ydotool and kdialog are not really tested: stand-ins show only what each would be given.

use std::os::unix::net::{UnixDatagram, UnixListener};

use super::*;

/// Like a compositor that is neither sway nor one with wlroots' protocols.
fn other_compositor() -> (Desktop, UnixListener) {
    let mut desktop = Desktop::bare();
    let display = UnixListener::bind(desktop.run.join("wayland-0")).unwrap();
    desktop.variables.push(("WAYLAND_DISPLAY", "wayland-0".into()));
    desktop.world.own(&desktop.run);
    (desktop, display)
}

/// A script that connects `$s` to `path`, and goes on with `rest`.
fn stand_in(path: &str, kind: &str, rest: &str) -> String {
    format!(
        "#!/usr/bin/perl\nuse Socket; socket($s, AF_UNIX, {kind}, 0); connect($s, pack_sockaddr_un({path})) or die;\n{rest}"
    )
}

#[test]
fn without_the_protocols_input_goes_through_ydotoold() {
    let (desktop, _display) = other_compositor();
    let lacking = |what| stand_in("$ENV{WAYLAND_DISPLAY}", "SOCK_STREAM", &format!("die \"{what}\\n\""));
    let wtype = lacking("Compositor does not support the virtual keyboard protocol");
    let grim = lacking("compositor doesn't support wlr-screencopy-unstable-v1");
    let ydotool = stand_in("$ENV{YDOTOOL_SOCKET}", "SOCK_DGRAM", r#"syswrite($s, "@ARGV|" . <STDIN>)"#);
    let Some(mut client) = desktop.serve_with(&[("wtype", &wtype), ("grim", &grim), ("ydotool", &ydotool)], "") else {
        return;
    };
    client.call("screenshot_screen", json!({})).failed("unsupported");
    assert_has(&client.call("list_windows", json!({})).failed("unsupported"), "only sway and Hyprland");
    assert_has(&client.call("type_text", json!({ "text": "a" })).failed("unsupported"), "start ydotoold");

    let daemon = UnixDatagram::bind(desktop.run.join(".ydotool_socket")).unwrap();
    daemon.set_read_timeout(Some(PATIENCE)).unwrap();
    desktop.world.own(&desktop.run);
    for (tool, arguments, expected) in [
        ("type_text", json!({ "text": "-a" }), "--escape 0 --file -|-a"),
        ("key_press", json!({ "key": "c", "modifiers": ["ctrl"] }), "key 29:1 46:1 46:0 29:0|"),
        ("mouse_move", json!({ "x": 3, "y": 4 }), "mousemove --absolute -x 3 -y 4|"),
        ("mouse_click", json!({ "button": "right" }), "click --repeat 1 0xC1|"),
        ("mouse_scroll", json!({ "dy": 2 }), "mousemove --wheel -x 0 -y -2|"),
    ] {
        client.call(tool, arguments).ok();
        let mut heard = [0; 256];
        let len = daemon.recv(&mut heard).unwrap();
        assert_has(str::from_utf8(&heard[..len]).unwrap(), expected);
    }
    assert_has(&client.call("type_text", json!({ "text": "界" })).failed("unsupported"), "only ASCII");
}

#[test]
fn hyprctl_and_kdialog_get_their_arguments() {
    let (mut desktop, _display) = other_compositor();
    desktop.world.sh("mkdir -p ../run/hypr/one");
    let _hyprland = UnixListener::bind(desktop.run.join("hypr/one/.socket.sock")).unwrap();
    desktop.variables.push(("HYPRLAND_INSTANCE_SIGNATURE", "one".into()));
    desktop.world.own(&desktop.run);
    let answers = r#"print STDOUT +{
        "-j monitors" => '[{"x":0,"y":0,"activeWorkspace":{"id":1},"specialWorkspace":{"id":0}}]',
        "-j clients" => '[{"address":"0x5a","at":[7,8],"size":[30,40],"class":"a","title":"b\nc","mapped":true,
            "hidden":false,"workspace":{"id":1},"focusHistoryID":0}]',
        "dispatch movewindowpixel exact 7 8,address:0x5a" => "ok\n",
    }->{"@ARGV"} // "Invalid dispatcher""#;
    let hyprctl = stand_in(
        r#""$ENV{XDG_RUNTIME_DIR}/hypr/$ENV{HYPRLAND_INSTANCE_SIGNATURE}/.socket.sock""#,
        "SOCK_STREAM",
        answers,
    );
    let kdialog = stand_in("$ENV{WAYLAND_DISPLAY}", "SOCK_STREAM", r#"print join("|", @ARGV)"#);
    let Some(mut client) = desktop.serve_with(&[("hyprctl", &hyprctl), ("kdialog", &kdialog)], "zenity") else {
        return;
    };
    let line = r#"0x5a 30x40 at 7,8 focused [a] "b\nc""#;
    assert_eq!(client.call("list_windows", json!({})).ok(), line);
    assert_eq!(client.call("move_window", json!({ "window_id": "0x5a", "x": 7, "y": 8 })).ok(), line);
    assert_has(&client.call("mouse_move", json!({ "x": 1, "y": 2 })).failed("io_error"), "Invalid dispatcher");
    assert_eq!(
        client.call("prompt_user", json!({ "title": "t", "message": "<i>", "default_value": "--x" })).ok(),
        "answer: --title=The AI agent asks: t|--inputbox=<qt>The AI agent asks:<br><br>&lt;i&gt;</qt>|--|--x"
    );
}
