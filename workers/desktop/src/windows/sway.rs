//! Windows by way of swaymsg.

use bulkhead_protocol::Failure;
use serde::Deserialize;

use super::{Change, Rect, Window, json, not_found};
use crate::programs::Program::Swaymsg;
use crate::{Session, words};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    id: u64,
    name: Option<String>,
    app_id: Option<String>,
    window_properties: Properties,
    /// Only a window has it.
    visible: Option<bool>,
    focused: bool,
    /// Only an output has it.
    active: bool,
    /// With the borders, and without the title bar.
    rect: Rect,
    /// The content, within that.
    window_rect: Rect,
    deco_rect: Rect,
    nodes: Vec<Node>,
    floating_nodes: Vec<Node>,
}

#[derive(Default, Deserialize)]
struct Properties {
    class: Option<String>,
}

fn nodes(session: &mut Session) -> Result<Vec<Node>, Failure> {
    let (mut todo, mut found) = (vec![json::<Node>(session, Swaymsg, words!["-r", "-t", "get_tree"])?], Vec::new());
    while let Some(mut node) = todo.pop() {
        todo.extend(node.nodes.drain(..).chain(node.floating_nodes.drain(..)).rev());
        found.extend(node.visible.is_some().then_some(node));
    }
    Ok(found)
}

pub fn list(session: &mut Session) -> Result<Vec<Window>, Failure> {
    let window = |node: Node| Window {
        id: node.id,
        rect: Rect {
            x: node.rect.x.saturating_add(node.window_rect.x),
            y: node.rect.y.saturating_add(node.window_rect.y),
            ..node.window_rect
        },
        app: node.app_id.or(node.window_properties.class).unwrap_or_default(),
        title: node.name.unwrap_or_default(),
        is_focused: node.focused,
        is_hidden: node.visible == Some(false),
    };
    Ok(nodes(session)?.into_iter().map(window).collect())
}

pub fn change(session: &mut Session, id: u64, change: Change) -> Result<(), Failure> {
    // sway places and sizes the frame.
    let mut frame = || {
        let node = nodes(session)?.into_iter().find(|node| node.id == id).ok_or_else(|| not_found(Some(id)))?;
        let (inner, outer, bar) = (node.window_rect, node.rect, i64::from(node.deco_rect.height));
        let around = |outer: u32, inner: u32| i64::from(outer) - i64::from(inner);
        let (wider, taller) = (around(outer.width, inner.width), around(outer.height, inner.height) + bar);
        Ok::<_, Failure>((i64::from(inner.x), i64::from(inner.y) + bar, wider, taller))
    };
    let what = match change {
        Change::Focus => "focus".into(),
        Change::Move(x, y) => {
            let (left, top, ..) = frame()?;
            format!("move absolute position {} {}", i64::from(x) - left, i64::from(y) - top)
        }
        Change::Resize(width, height) => {
            let (.., wider, taller) = frame()?;
            format!("resize set width {} px height {} px", i64::from(width) + wider, i64::from(height) + taller)
        }
    };
    command(session, format!("[con_id={id}] {what}"))
}

pub fn outputs(session: &mut Session) -> Result<Vec<(i32, i32)>, Failure> {
    let outputs: Vec<Node> = json(session, Swaymsg, words!["-r", "-t", "get_outputs"])?;
    Ok(outputs.iter().filter(|output| output.active).map(|output| (output.rect.x, output.rect.y)).collect())
}

/// `line` is made of fixed words and numbers alone.
pub fn command(session: &mut Session, line: String) -> Result<(), Failure> {
    session.output(Swaymsg, words!["--", line]).map(drop)
}
