//! The desktop tools. A closed list of programs does the work, and none of them is trusted: each
//! runs with no root and no home folder, and is handed the one connection that it needs.

mod answers;
mod clipboard;
mod cookie;
mod dialogs;
mod image;
mod keyboard;
mod keys;
mod launcher;
mod pointer;
pub mod programs;
mod screen;
mod session;
mod windows;

use std::fs::File;
use std::os::fd::OwnedFd;

use anyhow::Result;
use bulkhead_protocol::desktop::Desktop;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::{Call, Code, Failure, Reply};
use bulkhead_sandbox::{CommandFilters, Profile, Ruleset};

pub use session::Session;
use windows::Change;

/// What a template works out once, for all of its workers' programs.
pub struct Confinement {
    pub ruleset: Ruleset,
    filters: CommandFilters,
    variables: Vec<(String, String)>,
}

impl Confinement {
    pub fn new(worker: &Profile, program: &Profile, policy: &Policy) -> Result<Confinement> {
        Ok(Confinement {
            ruleset: Ruleset::new(program, policy, &[])?,
            filters: CommandFilters::of(worker, program, false)?,
            variables: program.environment.set.clone().into_iter().collect(),
        })
    }
}

impl Session {
    /// `lent` may hold the user's file of X cookies.
    pub fn serve(&mut self, call: Call, desktop: Desktop, mut lent: Vec<OwnedFd>) -> Result<Reply, Failure> {
        self.cookie = lent.pop().map(|file| cookie::for_display(File::from(file), &desktop.x_display));
        self.desktop = desktop;
        let text = match call {
            Call::ScreenshotScreen(args) => return screen::whole(self, args),
            Call::ScreenshotWindow(args) => return screen::window(self, args),
            Call::ClipboardRead(args) => return clipboard::read(self, args),
            Call::ClipboardWrite(args) => clipboard::write(self, args),
            Call::ListWindows(_) => windows::show(self),
            Call::FocusWindow(args) => windows::change(self, &args.window_id, Change::Focus),
            Call::MoveWindow(args) => windows::change(self, &args.window_id, Change::Move(args.x, args.y)),
            Call::ResizeWindow(args) => windows::change(self, &args.window_id, Change::Resize(args.width, args.height)),
            Call::Notify(args) => dialogs::notify(self, args),
            Call::PromptUser(args) => dialogs::prompt(self, args),
            Call::MouseMove(args) => pointer::move_to(self, args),
            Call::MouseClick(args) => pointer::click(self, args),
            Call::MouseScroll(args) => pointer::scroll(self, args),
            Call::KeyPress(args) => keyboard::press(self, args),
            Call::TypeText(args) => keyboard::type_text(self, args),
            _ => Err(Code::Unsupported.because("this is not a desktop tool")),
        };
        text.map(Reply::from)
    }
}

/// A program's arguments.
macro_rules! words {
    ($($word:expr),* $(,)?) => { vec![$($word.to_string()),*] };
}
use words;

fn within<T: PartialOrd + std::fmt::Display>(name: &str, value: T, least: T, most: T) -> Result<T, Failure> {
    if value < least || value > most {
        return Err(Code::InvalidArguments.because(format!("`{name}` is {value}; give one from {least} to {most}")));
    }
    Ok(value)
}

/// X11 has 16 bits for these, and a larger one would wrap around.
fn position(x: i32, y: i32) -> Result<(), Failure> {
    within("x", x, -32_767, 32_767).and(within("y", y, -32_767, 32_767)).map(drop)
}

fn size(width: u32, height: u32) -> Result<(), Failure> {
    within("width", width, 1, 32_767).and(within("height", height, 1, 32_767)).map(drop)
}

/// Text that a program can take whole. Line ends become `\n`.
fn plain_text(name: &str, text: &str, most: usize) -> Result<String, Failure> {
    if text.chars().nth(most).is_some() {
        return Err(Code::TooLarge.because(format!("`{name}` has more than {most} characters; send less at a time")));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t')) {
        Some(c) => Err(Code::InvalidArguments
            .because(format!("`{name}` holds the control character U+{:04X}; leave it out", u32::from(c)))),
        None => Ok(text),
    }
}
