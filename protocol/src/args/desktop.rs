//! The arguments of the `screen`, `notify` and `input` tools.

use std::time::Duration;

use super::{Arguments, Content, after_waiting};
use crate::limits::{BULK_CALL_TIME, PROMPT_MAX_MS, PROMPT_MS};

arguments! {
    pub struct ScreenshotScreen {
        /// For a region, give x, y, width and height.
        pub x: Option<i32>,
        pub y: Option<i32>,
        pub width: Option<u32>,
        pub height: Option<u32>,
    }

    pub struct ScreenshotWindow {
        /// Default the focused one.
        pub window_id: Option<String>,
    }

    pub struct ListWindows {}

    pub struct ClipboardRead {
        /// First byte of a long text.
        pub offset: Option<u64>,
    }

    #[derive(Clone, Copy)]
    pub enum Urgency {
        Low,
        Normal,
        Critical,
    }

    pub struct Notify {
        pub title: Content,
        pub body: Content,
        pub urgency: Option<Urgency>,
    }

    pub struct PromptUser {
        pub title: Content,
        pub message: Content,
        pub default_value: Option<Content>,
        /// Default 120000, at most 600000.
        pub timeout_ms: Option<u64>,
    }

    pub struct MouseMove {
        pub x: i32,
        pub y: i32,
    }

    #[derive(Clone, Copy)]
    pub enum Button {
        Left,
        Middle,
        Right,
    }

    pub struct MouseClick {
        pub button: Option<Button>,
        /// 2 for a double click.
        pub count: Option<u32>,
    }

    pub struct MouseScroll {
        /// Notches to the right.
        pub dx: Option<i32>,
        /// Notches down.
        pub dy: Option<i32>,
    }

    #[derive(Clone, Copy)]
    pub enum Modifier {
        #[serde(alias = "control")]
        Ctrl,
        Shift,
        Alt,
        #[serde(alias = "meta")]
        Super,
    }

    pub struct KeyPress {
        /// One character, or a name such as Return, Tab, Escape, Left, PageUp or F5.
        pub key: Content,
        pub modifiers: Option<Vec<Modifier>>,
    }

    pub struct TypeText {
        /// At most 10000 characters.
        pub text: Content,
    }

    pub struct ClipboardWrite {
        pub text: Option<Content>,
        pub image_png_b64: Option<Content>,
    }

    pub struct FocusWindow {
        pub window_id: String,
    }

    pub struct MoveWindow {
        pub window_id: String,
        pub x: i32,
        pub y: i32,
    }

    pub struct ResizeWindow {
        pub window_id: String,
        pub width: u32,
        pub height: u32,
    }
}

impl Arguments for ScreenshotScreen {}

impl Arguments for ScreenshotWindow {}

impl Arguments for ListWindows {}

impl Arguments for ClipboardRead {}

impl Arguments for Notify {
    fn contents(&mut self) -> Vec<&mut Content> {
        vec![&mut self.title, &mut self.body]
    }
}

impl Arguments for PromptUser {
    fn contents(&mut self) -> Vec<&mut Content> {
        [&mut self.title, &mut self.message].into_iter().chain(&mut self.default_value).collect()
    }

    fn time_limit(&self) -> Duration {
        after_waiting(self.timeout_ms.unwrap_or(PROMPT_MS), PROMPT_MAX_MS)
    }
}

impl Arguments for MouseMove {}

impl Arguments for MouseClick {}

impl Arguments for MouseScroll {}

impl Arguments for KeyPress {
    fn contents(&mut self) -> Vec<&mut Content> {
        vec![&mut self.key]
    }
}

impl Arguments for TypeText {
    fn contents(&mut self) -> Vec<&mut Content> {
        vec![&mut self.text]
    }

    fn time_limit(&self) -> Duration {
        BULK_CALL_TIME
    }
}

impl Arguments for ClipboardWrite {
    fn contents(&mut self) -> Vec<&mut Content> {
        self.text.iter_mut().chain(&mut self.image_png_b64).collect()
    }
}

impl Arguments for FocusWindow {}

impl Arguments for MoveWindow {}

impl Arguments for ResizeWindow {}
