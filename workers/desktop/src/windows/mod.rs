//! Windows. An id is parsed as a number before it goes anywhere, so no text reaches a compositor.

pub mod hyprland;
pub mod sway;
mod x11;

use std::fmt;
use std::time::{Duration, Instant};

use bulkhead_protocol::limits::RESULT_BYTES;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::programs::{Program, WINDOWS};
use crate::{Session, position, size};

/// How long a window gets to do as it was asked.
const SETTLING: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: u32,
    pub height: u32,
}

#[derive(Default)]
pub struct Window {
    pub id: u64,
    /// Its content, without its frame.
    pub rect: Rect,
    app: String,
    title: String,
    is_focused: bool,
    pub is_hidden: bool,
}

#[derive(Clone, Copy)]
pub enum Change {
    Focus,
    Move(i32, i32),
    Resize(u32, u32),
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Rect { x, y, width, height } = self.rect;
        let state = if self.is_focused {
            " focused"
        } else if self.is_hidden {
            " hidden"
        } else {
            ""
        };
        let (app, title) = (quote(clip(&self.app, 100)), quote(clip(&self.title, 300)));
        write!(out, "{:#x} {width}x{height} at {x},{y}{state} [{app}] {title}", self.id)
    }
}

/// On X11 the focus takes a program of its own.
fn list(session: &mut Session, with_focus: bool) -> Result<Vec<Window>, Failure> {
    match session.pick(&WINDOWS)? {
        Program::Swaymsg => sway::list(session),
        Program::Hyprctl => hyprland::list(session),
        _ => x11::list(session, with_focus),
    }
}

pub fn show(session: &mut Session) -> Result<String, Failure> {
    let (windows, mut text) = (list(session, false)?, String::new());
    for (shown, window) in windows.iter().enumerate() {
        if text.len() > RESULT_BYTES - 3000 {
            text += &format!("[{} more are left out]\n", windows.len() - shown);
            break;
        }
        text += &format!("{window}\n");
    }
    Ok(if windows.is_empty() { "no windows".into() } else { (text + x11::caveat(session)).trim_end().into() })
}

/// With no id, the focused one.
pub fn find(session: &mut Session, id: Option<&str>) -> Result<Window, Failure> {
    let id = id.map(parse_id).transpose()?;
    let is_it = |window: &Window| id.map_or(window.is_focused, |id| window.id == id);
    list(session, id.is_none())?.into_iter().find(is_it).ok_or_else(|| not_found(id))
}

/// A window manager may refuse or adjust a change without a word, so the result is read back.
pub fn change(session: &mut Session, id: &str, change: Change) -> Result<String, Failure> {
    let id = parse_id(id)?;
    match change {
        Change::Focus => {}
        Change::Move(x, y) => position(x, y)?,
        Change::Resize(width, height) => size(width, height)?,
    }
    let asked = match session.pick(&WINDOWS)? {
        Program::Swaymsg => sway::change(session, id, change),
        Program::Hyprctl => hyprland::change(session, id, change),
        _ => x11::change(session, id, change),
    };
    let (start, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        let windows = list(session, matches!(change, Change::Focus))?;
        let window = windows.into_iter().find(|window| window.id == id).ok_or_else(|| not_found(Some(id)))?;
        asked.clone()?;
        let is_done = match change {
            Change::Focus => window.is_focused,
            // An X window may have a thin border of its own, which is what gets placed.
            Change::Move(x, y) => (0..=1).any(|border| (window.rect.x, window.rect.y) == (x + border, y + border)),
            Change::Resize(width, height) => (window.rect.width, window.rect.height) == (width, height),
        };
        match change {
            _ if is_done => return Ok(window.to_string()),
            _ if start.elapsed() < SETTLING => std::thread::sleep(pause),
            Change::Focus => {
                return Err(Code::IoError.because("the window did not take the focus; click on it instead"));
            }
            _ => {
                let why = "it may be tiled or maximized, or have limits or steps of its own";
                return Ok(format!("not as asked ({why}): {window}\n{}", x11::caveat(session)).trim_end().into());
            }
        }
        pause *= 2;
    }
}

/// The top left corner of all of a compositor's outputs, where a whole screenshot starts.
pub fn layout_origin(session: &mut Session) -> Result<(i32, i32), Failure> {
    let corners = match session.pick(&WINDOWS) {
        Ok(Program::Swaymsg) => sway::outputs(session)?,
        Ok(Program::Hyprctl) => hyprland::outputs(session)?,
        _ => Vec::new(),
    };
    Ok(corners.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))).unwrap_or_default())
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

fn parse_id(text: &str) -> Result<u64, Failure> {
    number(text).filter(|id| *id != 0).ok_or_else(|| {
        Code::InvalidArguments
            .because(format!("{} is not a window's id; list_windows gives them", quote(clip(text, 40))))
    })
}

fn not_found(id: Option<u64>) -> Failure {
    let what = id.map_or("no window has the focus".into(), |id| format!("there is no window {id:#x}"));
    Code::NotFound.because(format!("{what}; see list_windows"))
}

fn json<T: DeserializeOwned>(session: &mut Session, program: Program, arguments: Vec<String>) -> Result<T, Failure> {
    serde_json::from_str(&session.output(program, arguments)?).map_err(|error| {
        let error = quote(clip(&error.to_string(), 200));
        Code::IoError.because(format!("the answer of {} cannot be read: {error}; tell the user", program.name()))
    })
}
