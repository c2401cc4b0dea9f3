//! The same stories on a real X server and a real sway.

use super::*;

macro_rules! on_both {
    ($($story:ident)*) => {$(
        mod $story {
            #[test]
            fn on_x11() {
                super::$story(super::Desktop::x11("2400x800"))
            }

            #[test]
            fn on_sway() {
                super::$story(super::Desktop::sway("2400x800"))
            }
        }
    )*};
}

on_both!(typing_arrives windows_obey_and_are_seen the_clipboard_outlives_the_call a_notification_arrives a_dialog_is_answered);

fn typing_arrives(mut desktop: Desktop) {
    let mut client = desktop.serve();
    let id = desktop.terminal(&mut client, "typed");
    client.call("focus_window", json!({ "window_id": id })).ok();
    client.call("type_text", json!({ "text": "--help $(x) \\n Grüße 界\r\n" })).ok();
    client.call("key_press", json!({ "key": "A", "modifiers": ["ctrl"] })).ok();
    for key in ["-", "+", "Q", "enter", "Up"] {
        client.call("key_press", json!({ "key": key })).ok();
    }
    eventually("the last key arrives", || desktop.world.read("typed").ends_with("\x1b[A"));
    assert_eq!(desktop.world.read("typed"), "--help $(x) \\n Grüße 界\r\x01-+Q\r\x1b[A");
    assert_has(&desktop.world.audit_text(), "type_text");
    assert_lacks(&desktop.world.audit_text(), "Grüße");
}

fn windows_obey_and_are_seen(mut desktop: Desktop) {
    let mut client = desktop.serve();
    assert_eq!(client.call("list_windows", json!({})).ok(), "no windows");
    let id = desktop.terminal(&mut client, "first");
    // A size that xterm's steps allow.
    let resize = json!({ "window_id": id, "width": 304, "height": 199 });
    eventually("it is resized", || {
        client.call("resize_window", resize.clone()).ok().starts_with(&format!("{id} 304x199 "))
    });
    let place = json!({ "window_id": id, "x": 100, "y": 150 });
    eventually("it is moved", || {
        client.call("move_window", place.clone()).ok().starts_with(&format!("{id} 304x199 at 100,150"))
    });

    // The corner of the content lies exactly where it is said to.
    let corner = json!({ "x": 394, "y": 339, "width": 20, "height": 20 });
    eventually("it is drawn", || Picture::of(&client.call("screenshot_screen", corner.clone())).at(9, 9) == RED);
    let region = Picture::of(&client.call("screenshot_screen", corner));
    assert!(region.size == (20, 20) && region.at(10, 9) != RED && region.at(9, 10) != RED);
    let answer = client.call("screenshot_screen", json!({}));
    assert_has(&answer.ok(), "1920x640 image of 2400x800 at 0,0; scale 1.25");
    let whole = Picture::of(&answer);
    assert!(whole.size == (1920, 640) && whole.at(320, 270) == RED && whole.at(340, 270) != RED);
    let answer = client.call("screenshot_window", json!({}));
    assert_has(&answer.ok(), "304x199 image of 304x199 at 100,150; scale 1:");
    assert_eq!(Picture::of(&answer).at(300, 195), RED);

    let second = desktop.terminal(&mut client, "second");
    assert_has(&client.call("focus_window", json!({ "window_id": second })).ok(), " focused ");
    client.call("mouse_move", json!({ "x": 104, "y": 155 })).ok();
    client.call("mouse_click", json!({})).ok();
    eventually("the click takes the focus", || client.call("screenshot_window", json!({})).ok().contains("at 100,150"));
    client.call("mouse_scroll", json!({ "dy": 2 })).ok();
    // A headless sway has no pointer device, so it tells no window of a button.
    if desktop.is_x11() {
        let reports = "\x1b[<0;1;1M\x1b[<0;1;1m\x1b[<65;1;1M\x1b[<65;1;1M";
        eventually("the terminal hears of both", || desktop.world.read("first") == reports);
    }
    for tool in ["focus_window", "screenshot_window"] {
        client.call(tool, json!({ "window_id": "0x7654321" })).failed("not_found");
        client.call(tool, json!({ "window_id": "1] exit" })).failed("invalid_arguments");
    }
}

fn the_clipboard_outlives_the_call(desktop: Desktop) {
    let mut client = desktop.serve();
    let paste = || desktop.sh(if desktop.is_x11() { "xclip -o -selection clipboard" } else { "wl-paste -n" });
    assert_has(&client.call("clipboard_read", json!({})).ok(), "holds no text");
    let long = "界".repeat(500_000);
    for text in [&long, "-n Grüße\n\n"] {
        client.call("clipboard_write", json!({ "text": text })).ok();
        eventually("it can be pasted", || paste() == text);
        assert!(paste() == text, "and again");
        let read = client.call("clipboard_read", json!({})).ok();
        assert!(read == text || read.ends_with("界\n[1500000 bytes in all; continue with offset=39900]"));
    }
    assert_lacks(&desktop.world.audit_text(), "Grüße");

    let shot = client.call("screenshot_screen", json!({ "x": 0, "y": 0, "width": 30, "height": 20 }));
    let png = &shot.0["content"][1]["data"];
    client.call("clipboard_write", json!({ "image_png_b64": png })).ok();
    eventually("the image comes back", || client.call("clipboard_read", json!({})).0["content"][1]["data"] == *png);

    client.call("clipboard_write", json!({ "text": "last" })).ok();
    eventually("one owner and one spare are left", || client.workers("clipboard").len() == 2);
    eventually("it can be pasted", || paste() == "last");
    desktop.bulkhead(&["lock"]).ok();
    assert_eq!(paste(), "");
    client.call("clipboard_read", json!({})).failed("locked");
}

fn a_notification_arrives(desktop: Desktop) {
    let mut desktop = desktop.with_bus();
    let mut client = desktop.serve();
    let note = json!({ "title": "--version", "body": "<b>a</b> & \\n 界", "urgency": "critical" });
    assert_has(&client.call("notify", note.clone()).failed("unsupported"), "no notification daemon");
    desktop.start("stdbuf -oL dunst -print > ../shown");
    eventually("dunst takes it", || !client.call("notify", note.clone()).is_error());
    eventually("dunst shows it", || desktop.world.read("../shown").contains('}'));
    for part in ["summary: '--version'", "body: '&lt;b&gt;a&lt;/b&gt; &amp; \\n 界'", "CRITICAL", "AI agent"] {
        assert_has(&desktop.world.read("../shown"), part);
    }
}

fn a_dialog_is_answered(desktop: Desktop) {
    let mut client = desktop.serve();
    for (title, default, key, expected) in [
        ("--one", "-é_", "Return", "answer: -é_"),
        ("two", "", "Return", "answered with empty text"),
        ("three", "x", "Escape", "cancelled: the user gave no answer"),
    ] {
        let call =
            client.begin("prompt_user", json!({ "title": title, "message": "<b>Name?", "default_value": default }));
        let id = window(&mut client, &format!("The AI agent asks: {title}"));
        eventually("the dialog closes", || {
            let is_gone = client.call("focus_window", json!({ "window_id": id })).text().starts_with("not_found");
            client.call("key_press", json!({ "key": key })).ok();
            is_gone
        });
        assert_eq!(client.finish(call).ok(), expected);
    }
    client.call("prompt_user", json!({ "title": "late", "message": "?", "timeout_ms": 500 })).failed("timeout");
    eventually("nothing of it is left", || {
        client
            .processes()
            .iter()
            .all(|process| fs::read_to_string(format!("/proc/{}/comm", process.pid)).unwrap_or_default() != "zenity\n")
    });
}

#[test]
fn the_second_choices_work_and_what_is_missing_is_named() {
    let mut desktop = Desktop::x11("800x600");
    let Some(mut client) = desktop.serve_with(&[], "maim xclip xdotool xwininfo zenity kdialog") else { return };
    desktop.terminal(&mut client, "red");
    assert_has(&client.call("list_windows", json!({})).ok(), "x11-utils");
    let middle = json!({ "x": 390, "y": 290, "width": 20, "height": 10 });
    assert_eq!(Picture::of(&client.call("screenshot_screen", middle.clone())).size, (20, 10));
    eventually("it is drawn", || Picture::of(&client.call("screenshot_screen", middle.clone())).at(5, 5) == RED);
    client.call("clipboard_write", json!({ "text": "Grüße" })).ok();
    eventually("it comes back", || client.call("clipboard_read", json!({})).ok() == "Grüße");
    assert_has(&client.call("mouse_click", json!({})).failed("helper_missing"), "the package xdotool");
    let asked = client.call("prompt_user", json!({ "title": "a", "message": "b" }));
    assert_has(&asked.failed("helper_missing"), "the package zenity");
    assert_has(&desktop.bulkhead(&["doctor"]).ok(), "screenshots       maim");

    // Without its cookie the display refuses, and that is neither an empty clipboard nor Cancel.
    fs::remove_file(desktop.world.home.join(".Xauthority")).unwrap();
    let mut client = desktop.serve();
    client.call("clipboard_read", json!({})).failed("unsupported");
    client.call("prompt_user", json!({ "title": "a", "message": "b" })).failed("unsupported");
}

#[test]
fn with_no_display_each_tool_says_so_and_bad_arguments_are_refused_first() {
    let desktop = Desktop::bare();
    let mut client = desktop.serve();
    for (tool, good, bad) in [
        ("screenshot_screen", json!({}), json!({ "x": 1 })),
        ("mouse_move", json!({ "x": 1, "y": -1 }), json!({ "x": 70_000, "y": 1 })),
        ("mouse_click", json!({ "count": 2 }), json!({ "count": 0 })),
        ("mouse_scroll", json!({ "dx": -1 }), json!({})),
        ("key_press", json!({ "key": "F12" }), json!({ "key": "exec" })),
        ("type_text", json!({ "text": "界".repeat(10_000) }), json!({ "text": "a\0b" })),
        ("clipboard_write", json!({ "text": "" }), json!({ "image_png_b64": "AAAA" })),
        (
            "resize_window",
            json!({ "window_id": "1", "width": 1, "height": 1 }),
            json!({ "window_id": "1", "width": 0, "height": 1 }),
        ),
        ("notify", json!({ "title": "a", "body": "" }), json!({ "title": " ", "body": "" })),
        (
            "prompt_user",
            json!({ "title": "a", "message": "" }),
            json!({ "title": "a", "message": "", "timeout_ms": 0 }),
        ),
    ] {
        assert_has(&client.call(tool, good).failed("unsupported"), "desktop session");
        client.call(tool, bad).failed("invalid_arguments");
    }
    client.call("type_text", json!({ "text": "a".repeat(10_001) })).failed("too_large");
    let ran = desktop.bulkhead(&["doctor", "--enable", "input"]);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.out, "FAIL keyboard");
    assert_has(
        &desktop.bulkhead(&["profiles", "show", "type_text"]).ok(),
        "\nWarning: The `input` capability can type",
    );
}
