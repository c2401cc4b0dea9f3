//! The closed list of programs, and which of them can do each job.

use std::path::{Path, PathBuf};

use bulkhead_protocol::desktop::Socket::{self, *};
use bulkhead_protocol::{Capability, Code, Failure};

/// The only places where a program is looked for. The operator's PATH may lead into a root.
pub(crate) const FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

macro_rules! programs {
    ($($variant:ident $name:literal $package:literal $sockets:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Program { $($variant,)* }

        impl Program {
            pub fn name(self) -> &'static str {
                match self { $(Program::$variant => $name,)* }
            }

            fn package(self) -> &'static str {
                match self { $(Program::$variant => $package,)* }
            }

            /// The one socket that it gets, of those that are there.
            pub(crate) fn socket(self, there: &[Socket]) -> Option<Socket> {
                let usable: &[Socket] = match self { $(Program::$variant => &$sockets,)* };
                usable.iter().copied().find(|socket| there.contains(socket))
            }
        }
    };
}

// Its name, its Debian package, and the sockets that it can work with.
programs! {
    Xdotool "xdotool" "xdotool" [X11];
    Wmctrl "wmctrl" "wmctrl" [X11];
    Xwininfo "xwininfo" "x11-utils" [X11];
    Maim "maim" "maim" [X11];
    Scrot "scrot" "scrot" [X11];
    Xclip "xclip" "xclip" [X11];
    Xsel "xsel" "xsel" [X11];
    Grim "grim" "grim" [Wayland];
    Wtype "wtype" "wtype" [Wayland];
    WlCopy "wl-copy" "wl-clipboard" [Wayland];
    WlPaste "wl-paste" "wl-clipboard" [Wayland];
    Swaymsg "swaymsg" "sway" [Sway];
    Hyprctl "hyprctl" "hyprland" [Hyprland];
    Ydotool "ydotool" "ydotool" [Socket::Ydotool];
    NotifySend "notify-send" "libnotify-bin" [Bus];
    Zenity "zenity" "zenity" [Wayland, X11];
    Kdialog "kdialog" "kdialog" [Wayland, X11];
}

impl Program {
    pub(crate) fn path(self) -> Option<PathBuf> {
        FOLDERS.iter().map(|folder| Path::new(folder).join(self.name())).find(|path| path.is_file())
    }
}

pub struct Job {
    pub name: &'static str,
    pub capability: Capability,
    /// In the order of preference.
    programs: &'static [Program],
    /// What to say where there is a display, but no socket for any of them.
    otherwise: &'static str,
}

macro_rules! jobs {
    ($($constant:ident $name:literal $capability:ident [$($program:ident)*] $otherwise:expr;)*) => {
        $(pub(crate) const $constant: Job = Job {
            name: $name,
            capability: Capability::$capability,
            programs: &[$(Program::$program),*],
            otherwise: $otherwise,
        };)*
        pub const JOBS: &[Job] = &[$($constant),*];
    };
}

const NO_DISPLAY: &str = "there is no display: neither WAYLAND_DISPLAY nor DISPLAY names a socket on this machine; \
    the user can start the server from inside the desktop session";
const NO_BUS: &str = "there is no session bus; the user can start the server from inside the desktop session";
const NO_WINDOWS: &str = "on Wayland only sway and Hyprland tell of their windows; use screenshot_screen";
pub(crate) const NO_YDOTOOLD: &str = "this compositor takes such input only through ydotoold, whose socket is not \
    there; the user can install the package ydotool and start ydotoold";

jobs! {
    SCREENSHOTS "screenshots" Screen [Grim Maim Scrot] NO_DISPLAY;
    WINDOWS "windows" Screen [Wmctrl Swaymsg Hyprctl] NO_WINDOWS;
    PASTING "clipboard reading" Screen [WlPaste Xclip Xsel] NO_DISPLAY;
    NOTIFYING "notifications" Notify [NotifySend] NO_BUS;
    ASKING "dialogs" Notify [Zenity Kdialog] NO_DISPLAY;
    TYPING "keyboard" Input [Xdotool Wtype Ydotool] NO_YDOTOOLD;
    POINTING "pointer" Input [Xdotool Swaymsg Hyprctl Ydotool] NO_YDOTOOLD;
    CLICKING "buttons" Input [Xdotool Swaymsg Ydotool] NO_YDOTOOLD;
    COPYING "clipboard writing" Input [WlCopy Xclip Xsel] NO_DISPLAY;
}

impl Job {
    /// The first of its programs that is installed and has its socket.
    pub fn pick(&self, there: &[Socket]) -> Result<Program, Failure> {
        let usable = || self.programs.iter().copied().filter(|program| program.socket(there).is_some());
        usable().find(|program| program.path().is_some()).ok_or_else(|| match usable().next() {
            Some(best) => missing(best),
            None if self.otherwise == NO_BUS || there.contains(&Wayland) => Code::Unsupported.because(self.otherwise),
            None => Code::Unsupported.because(NO_DISPLAY),
        })
    }
}

pub(crate) fn missing(program: Program) -> Failure {
    let (name, package) = (program.name(), program.package());
    Code::HelperMissing
        .because(format!("{name} is not in a system folder; ask the user to install the package {package}"))
}
