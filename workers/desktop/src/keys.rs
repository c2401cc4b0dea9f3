//! The names of keys. The list is closed, since xdotool takes a word that it knows as a command.

use bulkhead_protocol::{Code, Failure};

/// The X keysym, the Linux key code, and other names.
const NAMED: &[(&str, u16, &[&str])] = &[
    ("Return", 28, &["enter", "\n"]),
    ("Tab", 15, &["\t"]),
    ("Escape", 1, &["esc"]),
    ("BackSpace", 14, &[]),
    ("Delete", 111, &["del"]),
    ("Insert", 110, &[]),
    ("space", 57, &[" "]),
    ("Left", 105, &["arrowleft"]),
    ("Right", 106, &["arrowright"]),
    ("Up", 103, &["arrowup"]),
    ("Down", 108, &["arrowdown"]),
    ("Home", 102, &[]),
    ("End", 107, &[]),
    ("Page_Up", 104, &["prior"]),
    ("Page_Down", 109, &["next"]),
    ("Menu", 127, &[]),
    ("Print", 99, &["printscreen"]),
    ("Pause", 119, &[]),
    ("Caps_Lock", 58, &[]),
    ("Num_Lock", 69, &[]),
    ("KP_Enter", 96, &[]),
    ("Control_L", 29, &["ctrl", "control"]),
    ("Shift_L", 42, &["shift"]),
    ("Alt_L", 56, &["alt"]),
    ("Super_L", 125, &["super", "meta"]),
    ("plus", 78, &[]),
    ("minus", 12, &[]),
];

/// The rows of a US keyboard, each with the code of its first key.
const ROWS: [(&str, u16); 4] = [("1234567890-=", 2), ("qwertyuiop[]", 16), ("asdfghjkl;'`", 30), ("\\zxcvbnm,./", 43)];

pub struct Key {
    pub keysym: String,
    pub code: Option<u16>,
}

pub fn named(name: &str) -> Result<Key, Failure> {
    let bare = |name: &str| name.replace('_', "").to_ascii_lowercase();
    let wanted = if name.len() <= 20 { bare(name) } else { String::new() };
    if let Some((keysym, code, _)) =
        NAMED.iter().find(|(keysym, _, also)| bare(keysym) == wanted || also.contains(&&*wanted))
    {
        return Ok(Key { keysym: keysym.to_string(), code: Some(*code) });
    }
    if let Some(number @ 1..=24) = wanted.strip_prefix('f').and_then(|number| number.parse::<u16>().ok()) {
        let first = if number <= 10 {
            58
        } else if number <= 12 {
            76
        } else {
            170
        };
        return Ok(Key { keysym: format!("F{number}"), code: Some(first + number) });
    }
    let Some(c) = name.parse::<char>().ok().filter(|c| !c.is_control()) else {
        let names: Vec<_> = NAMED.iter().map(|(keysym, ..)| *keysym).collect();
        return Err(Code::InvalidArguments.because(format!(
            "`key` is neither one character nor one of {}, F1 to F24; ctrl and its like go in `modifiers`",
            names.join(", ")
        )));
    };
    // wtype takes the name `Q` to mean `q`.
    let keysym = if c.is_ascii_lowercase() || c.is_ascii_digit() { c.into() } else { format!("U{:04X}", u32::from(c)) };
    Ok(Key { keysym, code: ROWS.iter().find_map(|(row, first)| Some(first + row.find(c)? as u16)) })
}
