//! The desktop, on an X server and a bus of the benchmark's own. `bare` runs the programs that the
//! tool runs, one after another: a window tool also reads back what came of its change.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::inputs::TEXTS;
use crate::programs::{self, cache, sh};
use crate::row::{Role, Row, Sample};
use crate::target::Limit;

const LIST: &str = "wmctrl -lGx;xwininfo -root -tree";

pub fn rows() -> Vec<Row> {
    let clipboard = || sh("printf marco | xclip -selection clipboard >/dev/null 2>&1").map(drop);
    let window = |tool, mut arguments: Value, bare: &str| {
        arguments["window_id"] = json!("WINDOW");
        row(tool, arguments, bare)
    };
    vec![
        row("screenshot_screen", json!({}), "maim --hidecursor").only_succeeds(),
        window("screenshot_window", json!({}), &format!("{LIST};maim --hidecursor --window=WINDOW")).only_succeeds(),
        row("list_windows", json!({}), LIST).holds("echo benchmark"),
        row("clipboard_read", json!({}), "xclip -selection clipboard -out")
            .before(move || desktop().and_then(|_| clipboard()))
            .holds("echo marco"),
        row("clipboard_write", json!({ "text": "marco" }), "xclip -selection clipboard /etc/hostname").only_succeeds(),
        row("notify", json!({ "title": "a", "body": "b" }), "notify-send a b").only_succeeds(),
        row("mouse_move", json!({ "x": 9, "y": 9 }), "xdotool mousemove 9 9")
            .leaves("xdotool getmouselocation | grep -q '^x:9 y:9 '"),
        row("mouse_click", json!({}), "xdotool click --delay 0 1").only_succeeds(),
        row("mouse_scroll", json!({ "dy": 1 }), "xdotool click --delay 0 5").only_succeeds(),
        row("key_press", json!({ "key": "a" }), "xdotool key a").only_succeeds(),
        row("type_text", json!({ "text": "marco" }), "xdotool type --delay 4 marco").only_succeeds(),
        window("focus_window", json!({}), &format!("wmctrl -i -a WINDOW;{LIST};xdotool getactivewindow"))
            .only_succeeds(),
        window("move_window", json!({ "x": 50, "y": 60 }), &format!("wmctrl -i -r WINDOW -e 10,50,60,-1,-1;{LIST}"))
            .only_succeeds(),
        window(
            "resize_window",
            json!({ "width": 304, "height": 199 }),
            &format!("wmctrl -i -r WINDOW -e 0,-1,-1,304,199;{LIST}"),
        )
        .only_succeeds(),
        prompt(),
    ]
}

fn on_desktop(name: &str) -> Row {
    Row::new(name, &TEXTS)
        .enable("screen,notify,input")
        .before(|| desktop().map(drop))
        .target(Limit::NearPlain(1.2, Duration::from_millis(2)))
}

/// `WINDOW` stands for the terminal's id.
fn row(tool: &'static str, arguments: Value, bare: &str) -> Row {
    let bare = bare.to_owned();
    on_desktop(tool)
        .ours_with(tool, move |mcp| {
            mcp.call(tool, serde_json::from_str(&arguments.to_string().replace("WINDOW", desktop()?))?)
        })
        .alone("bare", Role::Plain, move || {
            let mut all = Sample::new(Default::default(), String::new());
            // maim takes only a decimal id.
            let window = u32::from_str_radix(desktop()?.trim_start_matches("0x"), 16)?;
            for line in bare.replace("WINDOW", &window.to_string()).split(';') {
                let (mut command, start) = (programs::line(line), Instant::now());
                // A clipboard's owner would hold a pipe open.
                if line.ends_with("/etc/hostname") {
                    ensure!(command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success(), "xclip failed");
                    return Ok(Sample::new(start.elapsed(), String::new()));
                }
                let one = programs::run(command)?;
                all = Sample::new(all.time + one.time, all.text + &one.text);
            }
            Ok(all)
        })
}

/// From the call until the dialog is on the screen. The rest is the user's time.
fn prompt() -> Row {
    fn shown(start: Instant) -> Result<Sample> {
        sh("timeout 20 sh -c 'until wmctrl -l | grep -q question; do sleep 0.005; done'")?;
        let time = start.elapsed();
        sh("while wmctrl -l | grep -q question; do wmctrl -c question || true; sleep 0.05; done")?;
        Ok(Sample::new(time, String::new()))
    }
    on_desktop("prompt_user, until it is shown")
        .ours_with("prompt_user", |mcp| {
            let start = Instant::now();
            mcp.begin("prompt_user", json!({ "title": "question", "message": "?" }))?;
            let sample = shown(start)?;
            mcp.finish(start).map(|_| sample)
        })
        .alone("bare", Role::Plain, || {
            let start = Instant::now();
            let mut dialog = programs::line("zenity --entry --title=question").stderr(Stdio::null()).spawn()?;
            let sample = shown(start)?;
            Ok(dialog.wait().map(|_| sample)?)
        })
        .only_succeeds()
}

/// Starts it once, and returns the id of its one window. Each daemon ends with the benchmark.
fn desktop() -> Result<&'static str> {
    fn start(line: &str) -> Result<impl BufRead + use<>> {
        let mut command = programs::line(&format!("setpriv --pdeathsig TERM {line}"));
        let daemon = command.current_dir(cache()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        daemon.stdout.map(BufReader::new).context("no output")
    }
    fn all() -> Result<String> {
        // If another server has that display, this one says nothing, and no row goes on.
        let server = format!("Xvfb {} -displayfd 1 -noreset -nolisten tcp -screen 0 1920x1080x24", programs::DISPLAY);
        let bus = "dbus-daemon --session --nofork --print-address --address=unix:runtime=yes";
        for line in [&server, bus] {
            ensure!(start(line)?.read_line(&mut String::new())? > 0, "`{line}` did not start");
        }
        // They die if they print to a closed pipe.
        std::mem::forget([start("openbox")?, start("dunst")?]);
        // openbox finishes starting only when some event wakes it.
        sh(
            "timeout 20 sh -c 'until xprop -root -f WAKE 8s -set WAKE 1 && wmctrl -m && notify-send ready; do sleep 0.1; done'",
        )?;
        start("xterm -T benchmark -e cat")?;
        let listed = sh("timeout 20 sh -c 'until wmctrl -l | grep benchmark; do sleep 0.1; done'")?;
        Ok(listed.split(' ').take(1).collect())
    }
    static WINDOW: OnceLock<Result<String>> = OnceLock::new();
    WINDOW.get_or_init(all).as_deref().map_err(|error| anyhow!("no desktop: {error:#}"))
}
