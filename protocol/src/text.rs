//! Keeps untrusted names as text: they cannot forge a row or steer a terminal.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Control characters, line separators, and the marks that reorder text on screen.
pub fn is_disruptive(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The name itself where that is safe, and otherwise a quoted form that [`unquote`] reverses.
pub fn quote(name: impl AsRef<OsStr>) -> String {
    let name = name.as_ref();
    match name.to_str() {
        Some(plain) if !plain.starts_with('"') && !plain.contains(is_disruptive) => plain.to_owned(),
        _ => escaped(name.as_bytes()),
    }
}

fn escaped(name: &[u8]) -> String {
    let mut out = String::from('"');
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_disruptive(c) || matches!(c, '"' | '\\') {
                let _ = write!(out, "{}", c.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii());
            } else {
                out.push(c);
            }
        }
        let _ = write!(out, "{}", chunk.invalid().escape_ascii());
    }
    out + "\""
}

/// The name behind what [`quote`] printed. Any other text stands for itself.
pub fn unquote(text: &str) -> OsString {
    unescape(text).filter(|name| quote(name) == text).unwrap_or_else(|| text.into())
}

fn unescape(text: &str) -> Option<OsString> {
    let mut bytes = text.strip_prefix('"')?.strip_suffix('"')?.bytes();
    let mut name = Vec::new();
    while let Some(byte) = bytes.next() {
        name.push(match byte {
            b'\\' => match bytes.next()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'x' => u8::from_str_radix(str::from_utf8(&[bytes.next()?, bytes.next()?]).ok()?, 16).ok()?,
                other => other,
            },
            other => other,
        });
    }
    Some(OsString::from_vec(name))
}

/// At most `max` bytes of `text`, cut between characters and marked where it was cut.
pub fn clip(text: &str, max: usize) -> String {
    if text.len() <= max { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(max)]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_are_quoted_and_come_back() {
        for (name, shown) in [
            (&b"plain name\\n.txt"[..], r"plain name\n.txt"),
            ("界".as_bytes(), "界"),
            (b"a\nb", r#""a\nb""#),
            (b"caf\xe9\x1b[0m", r#""caf\xe9\x1b[0m""#),
            (b"\"q\"", r#""\"q\"""#),
            ("a\u{202e}b".as_bytes(), r#""a\xe2\x80\xaeb""#),
        ] {
            assert_eq!(quote(OsStr::from_bytes(name)), shown);
            assert_eq!(unquote(shown).as_bytes(), name);
        }
        assert_eq!(unquote(r#""just quotes""#), r#""just quotes""#);
    }
}
