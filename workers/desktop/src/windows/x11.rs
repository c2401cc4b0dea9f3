//! Windows by way of wmctrl, under any window manager that follows EWMH.

use std::collections::HashMap;

use bulkhead_protocol::{Code, Failure};

use super::{Change, Rect, Window, number};
use crate::programs::Program::{Wmctrl, Xdotool, Xwininfo};
use crate::{Session, words};

pub fn list(session: &mut Session, with_focus: bool) -> Result<Vec<Window>, Failure> {
    let ran = session.run(Wmctrl, words!["-lGx"], &[])?;
    if ran.errors.contains("Cannot get client list") {
        // It says so of an empty list too.
        return match session.run(Wmctrl, words!["-m"], &[])?.status.success() {
            true => Ok(Vec::new()),
            false => Err(Code::Unsupported.because("this display has no window manager; use screenshot_screen")),
        };
    }
    let mut windows: Vec<_> = String::from_utf8_lossy(&ran.succeeded()?.output).lines().filter_map(window).collect();
    // wmctrl counts a window's offset in its frame twice, as xdotool does.
    if session.has(Xwininfo) {
        let tree = session.run(Xwininfo, words!["-root", "-tree"], &[])?.output;
        let corners: HashMap<_, _> = String::from_utf8_lossy(&tree).lines().filter_map(corner).collect();
        for Window { id, rect, .. } in &mut windows {
            (rect.x, rect.y) = corners.get(id).copied().unwrap_or((rect.x, rect.y));
        }
    }
    if with_focus {
        let active = session.run(Xdotool, words!["getactivewindow"], &[])?.output;
        let active = number(String::from_utf8_lossy(&active).trim());
        windows.iter_mut().for_each(|window| window.is_focused = Some(window.id) == active);
    }
    Ok(windows)
}

pub fn caveat(session: &Session) -> &'static str {
    match session.has(Wmctrl) && !session.has(Xwininfo) {
        true => "[Positions may be off by a window's frame; the user can install the package x11-utils.]",
        false => "",
    }
}

pub fn change(session: &mut Session, id: u64, change: Change) -> Result<(), Failure> {
    // Gravity 10 places the content and not the frame. To wmctrl, -1 means "as it is".
    let place = |at: i32| if at == -1 { 0 } else { at };
    let id = format!("{id:#x}");
    let arguments = match change {
        Change::Focus => words!["-i", "-a", id],
        Change::Move(x, y) => words!["-i", "-r", id, "-e", format!("10,{},{},-1,-1", place(x), place(y))],
        Change::Resize(width, height) => words!["-i", "-r", id, "-e", format!("0,-1,-1,{width},{height}")],
    };
    session.output(Wmctrl, arguments).map(drop)
}

/// `ID DESKTOP X Y WIDTH HEIGHT CLASS HOST TITLE`
fn window(mut line: &str) -> Option<Window> {
    let mut field = || {
        let (field, rest) = line.trim_start().split_once(' ')?;
        line = rest;
        Some(field)
    };
    let (id, _desktop) = (number(field()?)?, field()?);
    let (x, y, width, height) =
        (field()?.parse().ok()?, field()?.parse().ok()?, field()?.parse().ok()?, field()?.parse().ok()?);
    // A class may hold single spaces, and is followed by at least two.
    let (app, rest) = line.trim_start().split_once("  ")?;
    let title = rest.trim_start().split_once(' ').map_or("", |(_host, title)| title);
    Some(Window { id, rect: Rect { x, y, width, height }, app: app.into(), title: title.into(), ..Default::default() })
}

/// `ID "TITLE": (CLASS)  WIDTHxHEIGHT+X+Y  +X+Y`, of which the last is on the screen.
fn corner(line: &str) -> Option<(u64, (i32, i32))> {
    let mut fields = line.split_whitespace();
    let (id, (x, y)) = (number(fields.next()?)?, fields.next_back()?.strip_prefix('+')?.split_once('+')?);
    Some((id, (x.parse().ok()?, y.parse().ok()?)))
}
