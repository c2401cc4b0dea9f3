//! Notifications and questions. Their programs take text only as arguments, and each has escapes
//! or markup of its own, which are turned off here.

use std::time::Duration;

use bulkhead_protocol::args::{Notify, PromptUser, Urgency};
use bulkhead_protocol::limits::{MESSAGE_CHARACTERS, PROMPT_MAX_MS, PROMPT_MS, RESULT_BYTES, TITLE_CHARACTERS};
use bulkhead_protocol::text::{clip, is_disruptive};
use bulkhead_protocol::{Code, Failure};

use crate::programs::{ASKING, NOTIFYING, Program};
use crate::{Session, plain_text, within, words};

/// It heads the title and the text, so that a question cannot pass for the system's own.
const ASKER: &str = "The AI agent asks";

pub fn notify(session: &mut Session, args: Notify) -> Result<String, Failure> {
    let (title, body) = (title(&args.title.0)?, plain_text("body", &args.body.0, MESSAGE_CHARACTERS)?);
    let urgency = match args.urgency.unwrap_or(Urgency::Normal) {
        Urgency::Low => "--urgency=low",
        Urgency::Normal => "--urgency=normal",
        Urgency::Critical => "--urgency=critical",
    };
    let arguments =
        words!["--app-name=AI agent (Bulkhead)", urgency, "--", title, without_markup(&body).replace('\\', r"\\")];
    let ran = session.run(session.pick(&NOTIFYING)?, arguments, &[])?;
    if ran.errors.contains("ServiceUnknown") {
        return Err(
            Code::Unsupported.because("no notification daemon is running; the user can install the package dunst")
        );
    }
    ran.succeeded().map(|_| "sent".into())
}

pub fn prompt(session: &mut Session, args: PromptUser) -> Result<String, Failure> {
    let title = format!("--title={ASKER}: {}", title(&args.title.0)?);
    let message = format!("{ASKER}:\n\n{}", plain_text("message", &args.message.0, MESSAGE_CHARACTERS)?);
    let default = plain_text("default_value", &args.default_value.unwrap_or_default().0, MESSAGE_CHARACTERS)?;
    let ms = within("timeout_ms", args.timeout_ms.unwrap_or(PROMPT_MS), 1, PROMPT_MAX_MS)?;
    let program = session.pick(&ASKING)?;
    let message = wrapped(&message).replace('\\', r"\\");
    let arguments = match program {
        // An underscore would mark a shortcut.
        Program::Zenity => words![
            "--entry",
            title,
            format!("--text={}", message.replace('_', "__")),
            format!("--entry-text={default}")
        ],
        // Qt guesses whether a text is markup, so it is given some.
        _ => words![
            title,
            format!("--inputbox=<qt>{}</qt>", without_markup(&message).replace('\n', "<br>")),
            "--",
            default
        ],
    };
    session.patience = Duration::from_millis(ms);
    let ran = session.run(program, arguments, &[]).map_err(|failure| match failure.code {
        Code::Timeout => {
            Code::Timeout.because(format!("no answer came in {ms} ms, so the dialog was closed; ask in the chat"))
        }
        _ => failure,
    })?;
    if ran.status.code() == Some(1) {
        return Ok("cancelled: the user gave no answer".into());
    }
    let output = ran.succeeded()?.output;
    Ok(match String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)) {
        answer if answer.is_empty() => "answered with empty text".into(),
        answer => format!("answer: {}", clip(&answer, RESULT_BYTES - 20)),
    })
}

/// One line, with nothing that could reorder the words before it.
fn title(text: &str) -> Result<String, Failure> {
    let title = plain_text("title", text, TITLE_CHARACTERS)?.replace(is_disruptive, " ");
    if title.trim().is_empty() { Err(Code::InvalidArguments.because("`title` is empty")) } else { Ok(title) }
}

fn without_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A dialog grows with its longest line, past the edge of the screen.
fn wrapped(text: &str) -> String {
    let (mut out, mut column) = (String::new(), 0);
    for c in text.chars() {
        let c = if c == ' ' && column >= 80 { '\n' } else { c };
        if column >= 120 && c != '\n' {
            out.push('\n');
            column = 0;
        }
        out.push(c);
        column = if c == '\n' { 0 } else { column + 1 };
    }
    out
}
