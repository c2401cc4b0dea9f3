//! All that one run would change and say. Making a plan only reads.

use std::fs;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use bulkhead_protocol::text::{is_disruptive, quote};
use similar::TextDiff;

use super::receipt::Receipt;
use crate::user_file::UserFile;

pub struct Plan {
    pub changes: Vec<Change>,
    /// What the user has to do, since `init` cannot.
    pub by_hand: Vec<String>,
    pub notes: Vec<String>,
    pub ending: String,
    /// What earlier runs changed and, unless this one undoes that, what it will.
    pub receipt: Receipt,
    pub undoes: bool,
}

pub struct Change {
    title: String,
    /// Lines that start with `+` or `-` are shown as added or removed.
    detail: String,
    make: Box<dyn FnOnce() -> Result<()>>,
}

impl Plan {
    pub fn new(receipt: Receipt) -> Plan {
        Plan { changes: vec![], by_hand: vec![], notes: vec![], ending: String::new(), receipt, undoes: false }
    }

    pub fn add(&mut self, title: String, detail: String, make: impl FnOnce() -> Result<()> + 'static) {
        self.changes.push(Change { title, detail, make: Box::new(make) });
    }

    /// Has `file` hold `text`. Without a `summary`, the change is shown as a diff.
    pub fn edit(&mut self, purpose: &str, file: UserFile, text: String, summary: Option<String>) {
        if file.text == text {
            return;
        }
        let diff = || {
            let diff = TextDiff::from_lines(&file.text, &text);
            diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string()
        };
        let detail = summary.unwrap_or_else(diff);
        // The file, and the folders on the way to it.
        let new = file.path.ancestors().take_while(|path| !path.exists());
        self.receipt.made.extend(new.map(Into::into));
        let made = file.path.ancestors().take_while(|path| self.receipt.made.contains(*path));
        let made: Vec<_> = made.map(ToOwned::to_owned).collect();
        self.add(format!("{purpose}: {}", quote(&file.path)), detail, move || {
            file.replace(&text)?;
            if let Some((file, folders)) = made.split_first().filter(|_| text.is_empty() && !file.path.is_symlink()) {
                fs::remove_file(file)?;
                // This fails at the first that holds anything else.
                let _ = folders.iter().try_for_each(fs::remove_dir);
            }
            Ok(())
        });
    }

    pub fn show(&self) -> io::Result<()> {
        let heading = |text: &str| print(Style::new().bold(), text);
        for Change { title, detail, .. } in &self.changes {
            heading(title)?;
            for line in detail.lines() {
                let style = match line.chars().next() {
                    Some('+') => AnsiColor::Green.on_default(),
                    Some('-') => AnsiColor::Red.on_default(),
                    _ => Style::new(),
                };
                print(style, &format!("  {line}"))?;
            }
            say("")?;
        }
        for step in &self.by_hand {
            heading("For you to do")?;
            say(&format!("{}\n", step.trim_end()))?;
        }
        if !self.notes.is_empty() {
            heading("Good to know")?;
            self.notes.iter().try_for_each(|note| say(&format!("  * {}", note.replace('\n', "\n    "))))?;
            say("")?;
        }
        Ok(())
    }

    /// Returns the last words. The receipt covers every change for as long as that may be in place.
    pub fn apply(self) -> Result<String> {
        if !self.undoes {
            self.receipt.save()?;
        }
        for change in self.changes {
            (change.make)().context("stopped part of the way; mend this and run the command again")?;
        }
        if self.undoes {
            self.receipt.close()?;
        }
        Ok(self.ending)
    }
}

pub fn say(text: &str) -> io::Result<()> {
    print(Style::new(), text)
}

/// The text may come from the project, so nothing in it can steer a terminal. Only a terminal gets the style.
fn print(style: Style, text: &str) -> io::Result<()> {
    let tame = |c: char| {
        if is_disruptive(c) && !matches!(c, '\n' | '\t') { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
    };
    writeln!(anstream::stdout(), "{style}{}{style:#}", text.chars().map(tame).collect::<String>())
}
