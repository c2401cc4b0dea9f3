//! Windows by way of hyprctl.

use bulkhead_protocol::{Code, Failure};
use serde::Deserialize;

use super::{Change, Rect, Window, json, number};
use crate::programs::Program::Hyprctl;
use crate::{Session, words};

#[derive(Deserialize)]
struct Client {
    address: String,
    at: (i32, i32),
    size: (u32, u32),
    class: String,
    title: String,
    mapped: bool,
    hidden: bool,
    workspace: Workspace,
    #[serde(rename = "focusHistoryID")]
    focus_history: i64,
}

#[derive(Deserialize, PartialEq)]
struct Workspace {
    id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Monitor {
    x: i32,
    y: i32,
    active_workspace: Workspace,
    special_workspace: Workspace,
}

fn monitors(session: &mut Session) -> Result<Vec<Monitor>, Failure> {
    json(session, Hyprctl, words!["-j", "monitors"])
}

pub fn list(session: &mut Session) -> Result<Vec<Window>, Failure> {
    let shown: Vec<_> =
        monitors(session)?.into_iter().flat_map(|on| [on.active_workspace, on.special_workspace]).collect();
    let window = |client: Client| {
        let (((x, y), (width, height)), is_hidden) =
            ((client.at, client.size), client.hidden || !shown.contains(&client.workspace));
        Some(Window {
            id: number(&client.address)?,
            rect: Rect { x, y, width, height },
            app: client.class,
            title: client.title,
            is_focused: client.focus_history == 0 && !is_hidden,
            is_hidden,
        })
    };
    let clients: Vec<Client> = json(session, Hyprctl, words!["-j", "clients"])?;
    Ok(clients.into_iter().filter(|client| client.mapped).filter_map(window).collect())
}

pub fn change(session: &mut Session, id: u64, change: Change) -> Result<(), Failure> {
    let line = match change {
        Change::Focus => format!("focuswindow address:{id:#x}"),
        Change::Move(x, y) => format!("movewindowpixel exact {x} {y},address:{id:#x}"),
        Change::Resize(width, height) => format!("resizewindowpixel exact {width} {height},address:{id:#x}"),
    };
    dispatch(session, line)
}

pub fn outputs(session: &mut Session) -> Result<Vec<(i32, i32)>, Failure> {
    Ok(monitors(session)?.iter().map(|monitor| (monitor.x, monitor.y)).collect())
}

/// `line` is made of fixed words and numbers alone. hyprctl exits with 0 whatever the answer.
pub fn dispatch(session: &mut Session, line: String) -> Result<(), Failure> {
    let ran = session.run(Hyprctl, words!["dispatch", line], &[])?;
    if ran.output.trim_ascii() == b"ok" { Ok(()) } else { Err(ran.failure(Code::IoError, "tell the user")) }
}
