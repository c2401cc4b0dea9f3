//! Finds the program that the broker allowed.

use std::path::{Path, PathBuf};

use bulkhead_paths::{Boundary, Follow, Stop};
use bulkhead_protocol::command::Program;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Access};
use rustix::io::Errno;

pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// `written` is the first word of the command line.
pub fn find(boundary: &Boundary, program: &Program, written: &str, cwd: &Path) -> Result<PathBuf, Failure> {
    let name = match program {
        Program::Path(path) => return Ok(path.clone()),
        Program::Any if written.contains('/') => return Ok(cwd.join(written)),
        Program::Any => written,
        Program::Name(name) => name,
    };
    let path = boundary.policy().exec.variables.get("PATH").map_or(DEFAULT_PATH, String::as_str);
    let candidates = std::env::split_paths(path).map(|folder| cwd.join(folder).join(name));
    let runnable = |file: &PathBuf| file.is_file() && fs::access(file, Access::EXEC_OK).is_ok();
    let (mut found, shown) = (candidates.filter(runnable).peekable(), quote(clip(name, 200)));
    let first = found.peek().cloned().ok_or_else(|| {
        Code::NotFound.because(format!("there is no program {shown} on the user's PATH; ask the user to install it"))
    })?;
    found.find(|file| matches!(program, Program::Any) || is_beyond_the_agent(boundary, file)).ok_or_else(|| {
        Code::ProgramNotAllowed.because(format!(
            "the only {shown} on the PATH is {}, which an agent can change; the user can list that path in `exec.allow`",
            quote(first)
        ))
    })
}

/// Whether neither the file nor any name on the way to it lies where a call can write.
fn is_beyond_the_agent(boundary: &Boundary, file: &Path) -> bool {
    let walked = boundary.walk(file, Follow::Yes, |path| std::fs::read_link(path).ok());
    matches!(walked, Err(Stop::Outside { crossed: false, .. }))
}

pub fn cannot_start(program: &Path, errno: Errno) -> Failure {
    let next = match errno {
        Errno::ACCESS => {
            "it must be executable, and with its interpreter lie in a root, a system folder or `exec.read`"
        }
        Errno::NOENT => "it or its interpreter is not there; check the path and its first line",
        Errno::TOOBIG => "pass less, or use `stdin`",
        _ => "check that it is a program for this machine",
    };
    let code = if errno == Errno::NOENT { Code::NotFound } else { Code::IoError };
    code.because(format!("cannot start {}: {errno}; {next}", quote(program)))
}
