//! The clipboard. What is written stays in its program, which goes into the background.

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_protocol::args::{ClipboardRead, ClipboardWrite};
use bulkhead_protocol::limits::{CLIPBOARD_BYTES, MB, RESULT_BYTES};
use bulkhead_protocol::{Block, Code, Failure, Reply};

use crate::programs::{self, COPYING, PASTING, Program};
use crate::{Session, image, words};

const PNG: &str = "image/png";
/// How the programs say that the clipboard holds nothing of the kind.
const NOTHING: [&str; 5] = ["not available", "no owner", "No selection", "Nothing is copied", "No suitable type"];

pub fn read(session: &mut Session, args: ClipboardRead) -> Result<Reply, Failure> {
    let program = session.pick(&PASTING)?;
    let tries = match program {
        Program::WlPaste => ["text", PNG].map(|kind| words!["--no-newline", "--type", kind]).to_vec(),
        Program::Xclip => ["UTF8_STRING", PNG, "STRING"]
            .map(|kind| words!["-selection", "clipboard", "-out", "-target", kind])
            .to_vec(),
        _ => vec![words!["--clipboard", "--output"]],
    };
    for arguments in tries {
        let ran = session.run(program, arguments, &[])?;
        if NOTHING.iter().any(|said| ran.errors.contains(said)) {
            continue;
        }
        let content = ran.succeeded()?.output;
        if image::is_png(&content) {
            let image::Fitted { block, was, is } = image::fit(&content)?;
            return Ok(Reply(vec![
                Block::Text(format!("{}x{} image, shown at {}x{}", was.0, was.1, is.0, is.1)),
                block,
            ]));
        }
        if !content.is_empty() {
            return page(&String::from_utf8_lossy(&content), args.offset.unwrap_or(0)).map(Reply::from);
        }
    }
    Ok(format!("[The clipboard holds no text{}.]", if program == Program::Xsel { "" } else { " and no PNG image" })
        .into())
}

fn page(text: &str, offset: u64) -> Result<String, Failure> {
    let start = text.floor_char_boundary(crate::within("offset", offset, 0, text.len() as u64 - 1)? as usize);
    if text.len() - start <= RESULT_BYTES {
        return Ok(text[start..].into());
    }
    let end = text.floor_char_boundary(start + RESULT_BYTES - 100);
    Ok(format!("{}\n[{} bytes in all; continue with offset={end}]", &text[start..end], text.len()))
}

pub fn write(session: &mut Session, args: ClipboardWrite) -> Result<String, Failure> {
    let too_large = || Code::TooLarge.because(format!("the clipboard takes at most {} MB", CLIPBOARD_BYTES / MB));
    let (content, is_image) = match (args.text, args.image_png_b64) {
        (Some(text), None) => (text.0.into_bytes(), false),
        (None, Some(encoded)) if encoded.0.len() > 2 * CLIPBOARD_BYTES => return Err(too_large()),
        (None, Some(encoded)) => {
            let png = BASE64_STANDARD.decode(encoded.0.split_ascii_whitespace().collect::<String>()).ok();
            let png = png.filter(|png| image::dimensions(png).is_some());
            (png.ok_or_else(|| Code::InvalidArguments.because("`image_png_b64` is not a PNG image in base64"))?, true)
        }
        _ => return Err(Code::InvalidArguments.because("give either `text` or `image_png_b64`")),
    };
    if content.len() > CLIPBOARD_BYTES {
        return Err(too_large());
    }
    let program = session.pick(&COPYING)?;
    let arguments = match program {
        // With no type it would start further programs to guess one.
        Program::WlCopy => words!["--type", if is_image { PNG } else { "text/plain;charset=utf-8" }],
        Program::Xclip => {
            words!["-selection", "clipboard", "-in", "-target", if is_image { PNG } else { "UTF8_STRING" }]
        }
        // xsel takes only text, and would cut it at a NUL.
        _ if is_image || content.contains(&0) => return Err(programs::missing(Program::Xclip)),
        _ => words!["--clipboard", "--input", "--logfile", "/dev/null"],
    };
    session.run(program, arguments, &content)?.succeeded()?;
    Ok(format!(
        "copied {} bytes; they can be pasted until they are replaced, or the server is locked or ends",
        content.len()
    ))
}
