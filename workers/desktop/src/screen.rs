//! Screenshots. Each is taken in the units that the pointer moves in, whatever the display's scale.

use bulkhead_protocol::args::{ScreenshotScreen, ScreenshotWindow};
use bulkhead_protocol::{Block, Code, Failure, Reply};

use crate::programs::{Program, SCREENSHOTS};
use crate::windows::{self, Rect};
use crate::{Session, image, position, size, words};

pub fn whole(session: &mut Session, args: ScreenshotScreen) -> Result<Reply, Failure> {
    let region = match (args.x, args.y, args.width, args.height) {
        (Some(x), Some(y), Some(width), Some(height)) => {
            position(x, y).and(size(width, height))?;
            Some(Rect { x, y, width, height })
        }
        (None, None, None, None) => None,
        _ => return Err(Code::InvalidArguments.because("a region needs all of `x`, `y`, `width` and `height`")),
    };
    take(session, region, None)
}

pub fn window(session: &mut Session, args: ScreenshotWindow) -> Result<Reply, Failure> {
    session.pick(&SCREENSHOTS)?;
    let window = windows::find(session, args.window_id.as_deref())?;
    if window.is_hidden {
        return Err(Code::Unsupported.because("that window is not on the screen; call focus_window first"));
    }
    take(session, Some(window.rect), Some(window.id))
}

fn take(session: &mut Session, region: Option<Rect>, window: Option<u64>) -> Result<Reply, Failure> {
    let program = session.pick(&SCREENSHOTS)?;
    let mut arguments = match program {
        Program::Grim => words!["-t", "png", "-s", 1],
        Program::Maim => words!["--format=png", "--hidecursor"],
        _ => words!["--silent", "--overwrite"],
    };
    let origin = match (region, program, window) {
        (None, Program::Grim, _) => windows::layout_origin(session)?,
        (None, ..) => (0, 0),
        (Some(Rect { x, y, width, height }), Program::Grim, _) => {
            arguments.extend(words!["-g", format!("{x},{y} {width}x{height}")]);
            (x, y)
        }
        (Some(Rect { x, y, .. }), Program::Maim, Some(id)) => {
            arguments.push(format!("--window={id}"));
            (x, y)
        }
        (Some(region), ..) => {
            // An X screen starts at 0,0, and the programs differ in what they make of more.
            let cut = |start: i32, length: u32| length.checked_add_signed(start.min(0)).filter(|left| *left > 0);
            let (width, height) = cut(region.x, region.width)
                .zip(cut(region.y, region.height))
                .ok_or_else(|| Code::InvalidArguments.because("that region is off the screen, which starts at 0,0"))?;
            let (x, y) = (region.x.max(0), region.y.max(0));
            arguments.push(match program {
                Program::Maim => format!("--geometry={width}x{height}+{x}+{y}"),
                _ => format!("--autoselect={x},{y},{width},{height}"),
            });
            (x, y)
        }
    };
    arguments.extend(match program {
        Program::Grim => words!["-"],
        Program::Scrot => words!["/dev/stdout"],
        _ => Vec::new(),
    });
    let fitted = image::fit(&session.run(program, arguments, &[])?.succeeded()?.output)?;
    let ((x, y), (width, height), was) = (origin, fitted.is, fitted.was);
    let scale = (f64::from(was.0.max(was.1)) / f64::from(width.max(height)) * 1e4).round() / 1e4;
    let text = format!(
        "{width}x{height} image of {}x{} at {x},{y}; scale {scale}: screen x = {x} + {scale} * image x, y = {y} + {scale} * image y",
        was.0, was.1
    );
    Ok(Reply(vec![Block::Text(text), fitted.block]))
}
