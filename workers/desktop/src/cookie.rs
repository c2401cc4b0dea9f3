//! The user's X authority file may hold the cookies of many displays. A program gets one display's.

use std::io::Read;

use bulkhead_protocol::limits::MB;

/// The families of entry that can apply to a Unix socket.
const LOCAL: [u16; 2] = [256, 65_535];

/// The entries of `file` that are for this display, in the same format.
pub fn for_display(file: impl Read, display: &str) -> Vec<u8> {
    let wanted = display.split('.').next().unwrap_or_default().as_bytes();
    let (mut all, mut kept) = (Vec::new(), Vec::new());
    let _ = file.take(MB as u64).read_to_end(&mut all);
    let mut rest = &all[..];
    while let Some((family, number, after)) = entry(rest) {
        if LOCAL.contains(&family) && (number == wanted || number.is_empty()) {
            kept.extend(&rest[..rest.len() - after.len()]);
        }
        rest = after;
    }
    kept
}

/// A family, and then four counted fields: the host, the display's number, the method, the secret.
fn entry(bytes: &[u8]) -> Option<(u16, &[u8], &[u8])> {
    let (family, mut rest) = bytes.split_first_chunk()?;
    let mut fields = [&[][..]; 4];
    for field in &mut fields {
        let (len, after) = rest.split_first_chunk()?;
        (*field, rest) = after.split_at_checked(u16::from_be_bytes(*len).into())?;
    }
    Some((u16::from_be_bytes(*family), fields[1], rest))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_displays_cookie_is_kept() {
        let entry = |family: u8, number: u8| [family, 0, 0, 1, b'h', 0, 1, number, 0, 1, b'm', 0, 1, number];
        let file = [&entry(1, b'1')[..], &entry(0, b'2'), &entry(1, b'2'), &entry(1, b'2')[..9]].concat();
        assert_eq!(super::for_display(&file[..], "2.0"), entry(1, b'2'));
    }
}
