//! Takes one layer away, by a seccomp filter that answers a system call without running it.
//!
//! `weakened CALL ERRNO PROGRAM [ARGUMENT...]` runs a program under such a filter. With an ERRNO of
//! 0 the call seems to succeed. `weakened unsealed` runs the self-test with workers that keep their
//! template's calls.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use syscalls::Sysno;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["unsealed"] => println!("{}", bulkhead_selftest::run()?),
        [bulkhead_selftest::ROLE, rest @ ..] => {
            // SAFETY: this process has one thread, so its forked children may do anything.
            unsafe { libc::pthread_atfork(None, None, Some(skip_the_seal)) };
            bulkhead_selftest::play(rest.iter().map(|argument| argument.to_string()))?;
        }
        [call, errno, program, rest @ ..] => {
            answer(call.parse().ok().context("no such system call")?, errno.parse()?)?;
            return Err(Command::new(program).args(rest).exec().into());
        }
        _ => bail!("see the top of this program's source"),
    }
    Ok(())
}

extern "C" fn skip_the_seal() {
    let _ = answer(Sysno::seccomp, 0);
}

fn answer(call: Sysno, errno: u32) -> Result<()> {
    let (rules, machine) = ([(call.id().into(), Vec::new())].into(), std::env::consts::ARCH.try_into()?);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno), machine)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
