//! The page that `profiles show` prints.

use std::fmt;

use bulkhead_protocol::text::quote;
use bulkhead_sandbox::{Grant, Profile};

use super::{View, describe, terms, word};

const WIDTH: usize = 110;

impl fmt::Display for View<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Profile { name, summary, .. } = &self.profile;
        writeln!(out, "{name}: {summary}\nhash: {}", self.hash)?;
        if !self.tools().is_empty() {
            writeln!(out, "tools: {}", self.tools().join(", "))?;
        }
        if let Some(supervisor) = &self.supervisor {
            writeln!(out, "supervisor: {}", supervisor.name)?;
        }
        self.profile.warning.iter().try_for_each(|warning| writeln!(out, "\nWarning: {warning}"))?;
        self.files(out)?;
        self.calls(out)?;
        writeln!(out, "\nExceptions to Landlock, and settings")?;
        self.other_lines().iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        self.command().map_or(Ok(()), |command| write!(out, "\n{}\n{command}", "-".repeat(WIDTH)))
    }
}

impl View<'_> {
    fn files(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "\nFiles (Landlock)")?;
        for grant in &self.profile.grants {
            let rights: Vec<_> = grant.rights.iter().map(word).collect();
            let rights = if rights.is_empty() { "no right".into() } else { rights.join(", ") };
            let here = if grant.applies(&self.policy) { "" } else { " (so not here)" };
            writeln!(out, "  {rights}{}{here}  # {}", terms(grant), grant.why)?;
            let (plain, placeholders) =
                grant.paths.iter().cloned().partition::<Vec<_>, _>(|path| path.starts_with('/'));
            if !plain.is_empty() {
                fold(out, "    ", "    ", &plain.join(", "))?;
            }
            for path in placeholders {
                let one = Grant { paths: vec![path.clone()], ..grant.clone() };
                let places: Vec<_> = self.resolve(&one).map_err(|_| fmt::Error)?.iter().map(quote).collect();
                writeln!(
                    out,
                    "    {path} -> {}",
                    if places.is_empty() { "nothing here".into() } else { places.join(", ") }
                )?;
            }
        }
        if let Some(command) = &self.profile.command {
            writeln!(
                out,
                "  all that `{}` is granted, below  # a command's domain lies inside this one",
                command.name
            )?;
        }
        writeln!(out, "  any other path is refused")
    }

    fn calls(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "\nSystem calls (seccomp); a refusal or a question beats an `allow`")?;
        if let Some(command) = &self.profile.command {
            writeln!(out, "  allow all that `{}` is allowed or asks about, below", command.name)?;
            writeln!(out, "      # a command inherits this allow-list")?;
        }
        let inherited = self.supervisor.as_ref().map(Profile::shared_rules).unwrap_or_default();
        for rule in self.profile.rules.iter().chain(&inherited) {
            let here = if self.applies(rule) { "" } else { " (so not here)" };
            fold(out, "  ", "    ", &(describe(rule, &rule.calls.join(", ")) + here))?;
            writeln!(out, "      # {}: {}", rule.group, rule.why)?;
        }
        writeln!(out, "  {}", self.otherwise())
    }
}

/// Writes `text` in lines that fit, the first after `first` and the others after `rest`.
fn fold(out: &mut fmt::Formatter, first: &str, rest: &str, text: &str) -> fmt::Result {
    let mut line = first.to_owned();
    for word in text.split_inclusive(' ') {
        if line.len() + word.len() > WIDTH {
            writeln!(out, "{}", std::mem::replace(&mut line, rest.into()).trim_end())?;
        }
        line += word;
    }
    writeln!(out, "{line}")
}
