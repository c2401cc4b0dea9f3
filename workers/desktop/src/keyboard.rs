//! The keyboard. Text goes to its program by standard input.

use std::time::Duration;

use bulkhead_protocol::args::{KeyPress, Modifier, TypeText};
use bulkhead_protocol::limits::TYPED_CHARACTERS;
use bulkhead_protocol::{Code, Failure};

use crate::programs::{NO_YDOTOOLD, Program, TYPING};
use crate::{Session, keys, plain_text, words};

/// A program's arguments, and its input.
type Stroke = (Vec<String>, String);

pub fn type_text(session: &mut Session, args: TypeText) -> Result<String, Failure> {
    let text = plain_text("text", &args.text.0, TYPED_CHARACTERS)?;
    let count = text.chars().count();
    if count == 0 {
        return Err(Code::InvalidArguments.because("`text` is empty"));
    }
    // For a character that no key has, xdotool remaps one for a moment, and a busy window may look
    // too late. So those go as slowly as the call's time allows.
    let foreign = text.chars().filter(|c| !c.is_ascii()).count() as u64;
    let slow_ms = 150_000u64.checked_div(foreign).map(|ms| ms.min(250));
    session.patience += Duration::from_millis(10 * count as u64 + foreign * slow_ms.unwrap_or(0));
    let (first_choice, characters) = (session.pick(&TYPING)?, text.chars().collect::<Vec<_>>());
    let go_together = |a: &char, b: &char| match first_choice {
        Program::Xdotool => a.is_ascii() == b.is_ascii(),
        // Return and Tab have to be given as keys: see `wtype_key`.
        Program::Wtype => !matches!(a, '\n' | '\t'),
        _ => true,
    };
    for piece in characters.chunk_by(go_together).map(String::from_iter) {
        strike(session, |program| typing(program, &piece, slow_ms))?;
    }
    let is_unsure = first_choice == Program::Xdotool && foreign > 0;
    let advice = "; a busy window can miss those that no key has, so check, or paste from the clipboard";
    Ok(format!("typed {count} characters{}", if is_unsure { advice } else { "" }))
}

/// `slow_ms` is there if any of the whole text is not ASCII.
fn typing(program: Program, text: &str, slow_ms: Option<u64>) -> Result<Stroke, Failure> {
    Ok(match program {
        Program::Xdotool => {
            let delay = slow_ms.filter(|_| !text.is_ascii()).unwrap_or(4);
            // It takes a newline for the Linefeed key, which few programs know.
            (words!["type", "--clearmodifiers", "--delay", delay, "--file", "-"], text.replace('\n', "\r"))
        }
        Program::Wtype => match text.strip_suffix(['\n', '\t']) {
            Some(line) => {
                ([words!["-"], wtype_key(if text.ends_with('\n') { "Return" } else { "Tab" })].concat(), line.into())
            }
            None => (words!["-"], text.into()),
        },
        _ if slow_ms.is_none() => {
            (words!["type", "--key-delay", 4, "--key-hold", 4, "--escape", 0, "--file", "-"], text.into())
        }
        _ => return Err(Code::Unsupported.because("ydotool types only ASCII; use clipboard_write, and paste")),
    })
}

/// wtype makes a keymap of just the keys that it is given, and GTK 3 overlooks a keymap's last key.
/// So a key that means nothing is released after it.
fn wtype_key(keysym: &str) -> Vec<String> {
    words!["-k", keysym, "-p", "VoidSymbol"]
}

pub fn press(session: &mut Session, args: KeyPress) -> Result<String, Failure> {
    let modifiers = args.modifiers.unwrap_or_default();
    if modifiers.len() > 4 {
        return Err(Code::InvalidArguments.because("`modifiers` names one twice"));
    }
    // With a modifier, `C` means the key marked C, and not that Shift is held too.
    let key = keys::named(&if modifiers.is_empty() { args.key.0 } else { args.key.0.to_ascii_lowercase() })?;
    // What xdotool, wtype and Linux call each.
    let held = modifiers.iter().map(|modifier| match modifier {
        Modifier::Ctrl => ("ctrl", "ctrl", 29),
        Modifier::Shift => ("shift", "shift", 42),
        Modifier::Alt => ("alt", "alt", 56),
        Modifier::Super => ("super", "logo", 125),
    });
    let arguments = |program| match program {
        Program::Xdotool => {
            let names: Vec<_> = held.clone().map(|(name, ..)| name).chain([&*key.keysym]).collect();
            Ok(words!["key", "--clearmodifiers", names.join("+")])
        }
        Program::Wtype => {
            let all = |option: &'static str| held.clone().flat_map(move |(_, name, _)| words![option, name]);
            Ok(all("-M").chain(wtype_key(&key.keysym)).chain(all("-m")).collect())
        }
        _ => {
            let code = key.code.ok_or_else(|| Code::Unsupported.because("ydotool has no such key; use type_text"))?;
            let codes = held.clone().map(|(.., code)| code).chain([code]);
            let (down, up) =
                (codes.clone().map(|code| format!("{code}:1")), codes.rev().map(|code| format!("{code}:0")));
            Ok(words!["key"].into_iter().chain(down).chain(up).collect())
        }
    };
    strike(session, |program| arguments(program).map(|arguments| (arguments, String::new())))?;
    Ok("pressed".into())
}

/// Only trying shows whether a compositor has a virtual keyboard.
fn strike(session: &mut Session, stroke: impl Fn(Program) -> Result<Stroke, Failure>) -> Result<(), Failure> {
    let run = |session: &mut Session, program| {
        stroke(program).and_then(|(arguments, input)| session.run(program, arguments, input.as_bytes()))
    };
    let program = session.pick(&TYPING)?;
    let mut ran = run(session, program)?;
    if program == Program::Wtype && ran.lacks_protocol() {
        Program::Ydotool.socket(&session.desktop.sockets).ok_or_else(|| Code::Unsupported.because(NO_YDOTOOLD))?;
        ran = run(session, Program::Ydotool)?;
    }
    // xdotool skips a key that it cannot press, and exits with 0.
    if ["No such key", "skipping"].iter().any(|said| ran.errors.contains(said)) {
        return Err(ran.failure(Code::IoError, "use clipboard_write, and paste"));
    }
    ran.succeeded().map(drop)
}
