//! The self-test's result: as a matrix, as JSON and as JUnit.

use std::fmt::{self, Write};

use bulkhead_sandbox::Profile;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    landlock_abi: i32,
    profiles: Vec<&'static str>,
    shortfalls: Vec<String>,
    probes: Vec<Row>,
}

#[derive(Serialize)]
pub(crate) struct Row {
    pub class: &'static str,
    pub name: String,
    pub control: Cell,
    pub profiles: Vec<Cell>,
}

#[derive(Serialize)]
pub(crate) struct Cell {
    pub profile: &'static str,
    pub verdict: Verdict,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Refused,
    /// It went through, and may.
    Allowed,
    /// The control of an optional probe failed: this machine refuses the act to everyone.
    Unavailable,
    Failed,
}

impl Row {
    fn cells(&self) -> impl Iterator<Item = &Cell> {
        [&self.control].into_iter().chain(&self.profiles)
    }
}

impl Report {
    pub(crate) fn new(landlock_abi: i32, probes: Vec<Row>) -> Report {
        let mut shortfalls = Vec::new();
        for row in &probes {
            let failed = row.cells().filter(|cell| cell.verdict == Verdict::Failed);
            shortfalls.extend(failed.map(|cell| format!("{}: {}: {}", cell.profile, row.name, cell.detail)));
        }
        Report { ok: shortfalls.is_empty(), landlock_abi, profiles: Profile::names().collect(), shortfalls, probes }
    }

    /// One suite for the controls, and one for each profile.
    pub fn junit(&self) -> String {
        let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        let mut xml =
            String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"bulkhead selftest\">\n");
        for (column, suite) in self.columns().enumerate() {
            let cells = || self.probes.iter().filter_map(|row| Some((row, row.cells().nth(column)?)));
            let count = |verdict| cells().filter(|(_, cell)| cell.verdict == verdict).count();
            let (tests, failures, skipped) = (self.probes.len(), count(Verdict::Failed), count(Verdict::Unavailable));
            let _ = writeln!(
                xml,
                r#"<testsuite name="{suite}" tests="{tests}" failures="{failures}" skipped="{skipped}">"#
            );
            for (row, cell) in cells() {
                let body = match cell.verdict {
                    Verdict::Failed => format!(r#"<failure message="{}"/>"#, escape(&cell.detail)),
                    Verdict::Unavailable => format!(r#"<skipped message="{}"/>"#, escape(&cell.detail)),
                    Verdict::Refused | Verdict::Allowed => String::new(),
                };
                let _ =
                    writeln!(xml, r#"<testcase classname="{suite}" name="{}">{body}</testcase>"#, escape(&row.name));
            }
            xml += "</testsuite>\n";
        }
        xml + "</testsuites>"
    }

    fn columns(&self) -> impl Iterator<Item = &str> {
        ["control"].into_iter().chain(self.profiles.iter().copied())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = self.probes.iter().map(|row| row.name.len()).max().unwrap_or_default();
        for class in self.probes.chunk_by(|a, b| a.class == b.class) {
            writeln!(out, "{:width$}   {}", class[0].class, self.columns().collect::<Vec<_>>().join(" "))?;
            for row in class {
                let mark = |cell: &Cell| {
                    let mark = match cell.verdict {
                        Verdict::Refused => ".",
                        Verdict::Allowed => "yes",
                        Verdict::Unavailable => "n/a",
                        Verdict::Failed => "FAIL",
                    };
                    format!("{mark:0$} ", cell.profile.len())
                };
                writeln!(out, "  {:width$} {}", row.name, row.cells().map(mark).collect::<String>().trim_end())?;
            }
            writeln!(out)?;
        }
        writeln!(out, ". refused   yes: went through, and may   n/a: refused here even unconfined\n")?;
        self.shortfalls.iter().try_for_each(|shortfall| writeln!(out, "FAIL {shortfall}"))?;
        let unavailable = self.probes.iter().filter(|row| row.control.verdict == Verdict::Unavailable).count();
        write!(
            out,
            "{} probes ({unavailable} n/a) under {} profiles on Landlock ABI {}: {}",
            self.probes.len(),
            self.profiles.len(),
            self.landlock_abi,
            if self.ok { "all hold".into() } else { format!("{} failed", self.shortfalls.len()) }
        )
    }
}
