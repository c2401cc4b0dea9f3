//! The allow-list of programs. It is decided by the text alone; the supervisor finds the file.

use std::path::{Path, PathBuf};

use bulkhead_protocol::args::CommandLine;
use bulkhead_protocol::command::Program;
use bulkhead_protocol::policy::{Policy, expand_home};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};

pub fn allowed(policy: &Policy, line: CommandLine) -> Result<Program, Failure> {
    let written = line.words()?[0];
    let allow = &policy.exec.allow;
    let whole = |base: &Path, path: &str| -> PathBuf {
        base.join(expand_home(path.as_ref(), &policy.places.home)).components().collect()
    };
    let workspace = policy.workspace().unwrap_or("/".as_ref());
    let mut paths = allow.iter().filter(|entry| entry.contains('/')).map(|entry| whole(workspace, entry));
    let program = match written.contains('/') {
        true => {
            paths.find(|path| *path == whole(&whole(workspace, line.cwd.unwrap_or(".")), written)).map(Program::Path)
        }
        false if allow.iter().any(|entry| entry == written) => Some(Program::Name(written.into())),
        false => paths.find(|path| path.ends_with(written)).map(Program::Path),
    };
    let any = allow.iter().any(|entry| entry == "*").then_some(Program::Any);
    any.or(program).ok_or_else(|| {
        let what = if line.uses_shell() { "`cmd` needs sh, which".into() } else { quote(clip(written, 200)) };
        let listed = if allow.is_empty() { "is empty".into() } else { format!("has {}", clip(&quote(allow.join(", ")), 1000)) };
        Code::ProgramNotAllowed.because(format!(
            "{what} is not on the allow-list, which {listed}; the user can add it to `exec.allow` and run `bulkhead reload`, or pass `--allow-exec`"
        ))
    })
}
