//! Runs a call's programs, one after another. Their streams are files in memory, so that nothing
//! can block, and what they print is bounded and untrusted.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use bulkhead_protocol::desktop::{Desktop, Socket};
use bulkhead_protocol::limits::{DESKTOP_OUTPUT_BYTES, DESKTOP_PROGRAM_TIME, KB, MB};
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::wire::Link;
use bulkhead_protocol::{Code, Failure, Reply};
use bulkhead_sandbox::sys::notify::read_memory;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{self, WaitOptions};

use crate::Confinement;
use crate::answers::{Answers, NOWHERE};
use crate::launcher::{self, Ended, Launch};
use crate::programs::{self, FOLDERS, Job, Program};

/// A worker that is ready for its call: its launcher is confined, and is being listened to.
pub struct Session {
    confinement: &'static Confinement,
    launcher: Link,
    /// Or why there can be none on this machine.
    answers: Result<Answers, Errno>,
    pub(crate) desktop: Desktop,
    pub(crate) cookie: Option<Vec<u8>>,
    /// For each program.
    pub(crate) patience: Duration,
}

pub(crate) struct Ran {
    name: &'static str,
    pub status: ExitStatus,
    pub output: Vec<u8>,
    pub errors: String,
}

impl Session {
    pub fn new(confinement: &'static Confinement, broker: &'static Link) -> anyhow::Result<Session> {
        // A clipboard's owner leaves its parent, and has to stay below us.
        process::set_child_subreaper(Some(process::getpid()))?;
        let (pid, launcher, listener) = launcher::fork(confinement)?;
        confinement.filters.supervisor.install()?;
        // Yama, for one, can keep a parent from reading its child's memory.
        let readable = read_memory(pid.as_raw_pid(), std::ptr::from_ref(confinement) as u64, &mut [0]);
        let answers = listener.and_then(|listener| readable.map(|_| Answers::new(listener, broker)));
        let (desktop, patience) = (Desktop::default(), DESKTOP_PROGRAM_TIME);
        Ok(Session { confinement, launcher, answers, desktop, cookie: None, patience })
    }

    pub(crate) fn pick(&self, job: &Job) -> Result<Program, Failure> {
        job.pick(&self.desktop.sockets)
    }

    pub(crate) fn has(&self, program: Program) -> bool {
        program.socket(&self.desktop.sockets).is_some() && program.path().is_some()
    }

    /// The output of a program that has to succeed.
    pub(crate) fn output(&mut self, program: Program, arguments: Vec<String>) -> Result<String, Failure> {
        let ran = self.run(program, arguments, &[])?.succeeded()?;
        Ok(String::from_utf8_lossy(&ran.output).into_owned())
    }

    pub(crate) fn run(&mut self, program: Program, arguments: Vec<String>, input: &[u8]) -> Result<Ran, Failure> {
        let (name, path) = (program.name(), program.path().ok_or_else(|| programs::missing(program))?);
        let input = in_memory(input).map_err(|error| Failure::io("feed", name, error))?;
        let ran = self.launch(name, path, arguments, input.into(), program.socket(&self.desktop.sockets))?;
        match self.answers.as_ref().ok().and_then(|answers| answers.connected) {
            Some(Ok(())) if !ran.errors.to_lowercase().contains("open display") => Ok(ran),
            Some(Err(errno)) => Err(Code::Unsupported
                .because(format!("the socket that {name} needs does not answer: {errno}; tell the user"))),
            _ => Err(ran.failure(Code::Unsupported, "it did not reach the desktop; tell the user")),
        }
    }

    /// For the self-test: runs the program that is lent as any other, but with no socket.
    pub fn try_out(&mut self, arguments: Vec<String>, mut lent: Vec<OwnedFd>) -> Result<Reply, Failure> {
        let file = lent.pop().ok_or_else(|| Code::IoError.because("the trial came without its program"))?;
        let ran = self.launch("the probe", "/proc/self/fd/0".into(), arguments, file, None)?;
        Ok(String::from_utf8_lossy(&ran.output).into_owned().into())
    }

    /// After the reply: answers a clipboard's owner for as long as it lives. What any other call
    /// leaves behind ends with this worker, which the broker does not keep.
    pub fn linger(self) -> io::Result<()> {
        drop(self.launcher);
        let Ok(mut answers) = self.answers else { return Ok(()) };
        answers.socket = None;
        while process::wait(WaitOptions::NOHANG).is_ok() {
            let mut ready = [PollFd::new(&answers.listener, PollFlags::IN)];
            let _ = poll(&mut ready, Duration::from_secs(5).try_into().ok().as_ref());
            match ready[0].revents() {
                events if events.contains(PollFlags::IN) => answers.answer_one(),
                events if !events.is_empty() => break,
                _ => {}
            }
        }
        Ok(())
    }

    fn launch(
        &mut self,
        name: &'static str,
        program: PathBuf,
        arguments: Vec<String>,
        input: OwnedFd,
        socket: Option<Socket>,
    ) -> Result<Ran, Failure> {
        let failed = |error| Failure::io("run", name, error);
        let launch = Launch { program, arguments, variables: self.variables(socket) };
        let answers = self.answers.as_mut().map_err(|errno| {
            Code::Unsupported.because(format!(
                "{name} cannot be supervised on this machine ({errno}); the user can run `bulkhead doctor`"
            ))
        })?;
        let (output, errors) = (in_memory(&[]).map_err(failed)?, in_memory(&[]).map_err(failed)?);
        answers.expect(socket, output.try_clone().map_err(failed)?.into());
        let cookie = self.cookie.as_deref().map(in_memory).transpose().map_err(failed)?;
        let mut fds = vec![input.as_fd(), output.as_fd(), errors.as_fd()];
        fds.extend(cookie.iter().filter(|_| socket == Some(Socket::X11)).map(File::as_fd));
        self.launcher.send(&launch, &fds).map_err(failed)?;

        if !attend(answers, &self.launcher, Instant::now() + self.patience) {
            let seconds = self.patience.as_secs();
            return Err(
                Code::Timeout.because(format!("{name} was ended after {seconds} s; see what it did, and try again"))
            );
        }
        let ended = self.launcher.recv_untrusted::<Ended>().map_err(failed)?;
        let status = ExitStatus::from_raw(ended.map_err(|errno| failed(io::Error::from_raw_os_error(errno)))?);
        let output = start_of(&output, DESKTOP_OUTPUT_BYTES + 1).map_err(failed)?;
        if output.len() > DESKTOP_OUTPUT_BYTES {
            return Err(
                Code::TooLarge.because(format!("{name} gave more than {} MB; ask for less", DESKTOP_OUTPUT_BYTES / MB))
            );
        }
        let errors = String::from_utf8_lossy(&start_of(&errors, 64 * KB).map_err(failed)?).into_owned();
        Ok(Ran { name, status, output, errors })
    }

    fn variables(&self, socket: Option<Socket>) -> Vec<(String, String)> {
        let (place, path) = (format!("{NOWHERE}socket"), FOLDERS.join(":"));
        let (display, bus) = (format!(":{}", self.desktop.x_display), format!("unix:path={place}"));
        let own = match socket {
            Some(Socket::X11) => vec![("DISPLAY", &*display)],
            Some(Socket::Wayland) => vec![("WAYLAND_DISPLAY", &*place), ("QT_QPA_PLATFORM", "wayland")],
            Some(Socket::Sway) => vec![("SWAYSOCK", &*place)],
            Some(Socket::Hyprland) => vec![("HYPRLAND_INSTANCE_SIGNATURE", NOWHERE.trim_matches('/'))],
            Some(Socket::Ydotool) => vec![("YDOTOOL_SOCKET", &*place)],
            Some(Socket::Bus) => vec![("DBUS_SESSION_BUS_ADDRESS", &*bus)],
            None => vec![],
        };
        let all = [
            ("PATH", &*path),
            ("LANG", "C.UTF-8"),
            ("HOME", "/nonexistent"),
            ("XDG_RUNTIME_DIR", "/nonexistent"),
            ("DBUS_SESSION_BUS_ADDRESS", "disabled:"),
        ];
        let pairs = all.into_iter().chain(own).map(|(name, value)| (name.into(), value.into()));
        pairs.chain(self.confinement.variables.iter().cloned()).collect()
    }
}

/// Answers the program's calls. Says whether it ended in time.
fn attend(answers: &mut Answers, launcher: &Link, deadline: Instant) -> bool {
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let mut ready = vec![PollFd::new(launcher, PollFlags::IN), PollFd::new(&answers.listener, PollFlags::IN)];
        ready.extend(answers.relay.iter().map(|(program, _)| PollFd::new(program, PollFlags::IN)));
        let _ = poll(&mut ready, left.try_into().ok().as_ref());
        let (has_ended, has_call) = (!ready[0].revents().is_empty(), ready[1].revents().contains(PollFlags::IN));
        answers.relay();
        if has_ended {
            return true;
        }
        if has_call {
            answers.answer_one();
        }
    }
    false
}

impl Ran {
    pub fn succeeded(self) -> Result<Ran, Failure> {
        match self.status.success() {
            true => Ok(self),
            false if self.lacks_protocol() => {
                Err(self.failure(Code::Unsupported, "this compositor does not offer that; tell the user"))
            }
            false => Err(self.failure(Code::IoError, "check the arguments, or tell the user")),
        }
    }

    pub fn lacks_protocol(&self) -> bool {
        ["doesn't support", "does not support", "does not seem to implement"]
            .iter()
            .any(|said| self.errors.contains(said))
    }

    pub fn failure(&self, code: Code, next: &str) -> Failure {
        let output = String::from_utf8_lossy(&self.output[..self.output.len().min(KB)]);
        let said: Vec<_> =
            if self.errors.is_empty() { output.as_ref() } else { self.errors.as_str() }.split_whitespace().collect();
        code.because(format!("{} ({}) said: {}; {next}", self.name, self.status, quote(clip(&said.join(" "), 400))))
    }
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("stream", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// It leaves the offset alone, which a program in the background may share.
fn start_of(file: &File, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len().min(most as u64) as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}
