//! The pointer.

use bulkhead_protocol::args::{Button, MouseClick, MouseMove, MouseScroll};
use bulkhead_protocol::{Code, Failure};

use crate::programs::{CLICKING, POINTING, Program};
use crate::windows::{hyprland, sway};
use crate::{Session, position, within, words};

pub fn move_to(session: &mut Session, MouseMove { x, y }: MouseMove) -> Result<String, Failure> {
    position(x, y)?;
    match session.pick(&POINTING)? {
        Program::Swaymsg => sway::command(session, format!("seat - cursor set {x} {y}"))?,
        Program::Hyprctl => hyprland::dispatch(session, format!("movecursor {x} {y}"))?,
        Program::Ydotool => {
            session.output(Program::Ydotool, words!["mousemove", "--absolute", "-x", x, "-y", y])?;
            return Ok(format!("moved toward {x},{y}; pointer acceleration, if it is on, has taken it further"));
        }
        xdotool => {
            let found = session.output(xdotool, words!["mousemove", "--", x, y, "getmouselocation"])?;
            let mut numbers = found.split([' ', ':']).filter_map(|word| word.parse::<i32>().ok());
            if let Some((at_x, at_y)) = numbers.next().zip(numbers.next()).filter(|at| *at != (x, y)) {
                return Ok(format!("the pointer stopped at {at_x},{at_y}, short of {x},{y}"));
            }
        }
    }
    Ok(format!("moved to {x},{y}"))
}

pub fn click(session: &mut Session, args: MouseClick) -> Result<String, Failure> {
    let count = within("count", args.count.unwrap_or(1), 1, 10)?;
    let (name, number, code) = match args.button.unwrap_or(Button::Left) {
        Button::Left => ("left", 1, "0xC0"),
        Button::Middle => ("middle", 2, "0xC2"),
        Button::Right => ("right", 3, "0xC1"),
    };
    match session.pick(&CLICKING)? {
        Program::Ydotool => session.output(Program::Ydotool, words!["click", "--repeat", count, code]).map(drop),
        program => press(session, program, number, count),
    }?;
    Ok(format!("clicked {name}{}", if count > 1 { format!(" {count} times") } else { String::new() }))
}

pub fn scroll(session: &mut Session, args: MouseScroll) -> Result<String, Failure> {
    let (dx, dy) = (within("dx", args.dx.unwrap_or(0), -100, 100)?, within("dy", args.dy.unwrap_or(0), -100, 100)?);
    if (dx, dy) == (0, 0) {
        return Err(Code::InvalidArguments.because("give `dx` or `dy`, in notches of the wheel"));
    }
    match session.pick(&CLICKING)? {
        Program::Ydotool => {
            drop(session.output(Program::Ydotool, words!["mousemove", "--wheel", "-x", dx, "-y", -dy])?)
        }
        // The wheel is buttons 4 to 7: up, down, left and right.
        program => {
            for (notches, back) in [(dy, 4), (dx, 6)].into_iter().filter(|(notches, _)| *notches != 0) {
                press(session, program, back + u32::from(notches > 0), notches.unsigned_abs())?;
            }
        }
    }
    Ok(format!("scrolled {dx},{dy}"))
}

fn press(session: &mut Session, program: Program, button: u32, count: u32) -> Result<(), Failure> {
    if program == Program::Xdotool {
        return session.output(program, words!["click", "--repeat", count, "--delay", 0, button]).map(drop);
    }
    // To sway, a notch is a press alone.
    let acts = if button > 3 { &["press"][..] } else { &["press", "release"] };
    let once = acts.iter().map(|act| format!("seat - cursor {act} button{button}"));
    sway::command(session, once.cycle().take(acts.len() * count as usize).collect::<Vec<_>>().join("; "))
}
