//! A command's standard streams: pipes, a pseudo-terminal, or the operator's own.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;

use bulkhead_protocol::args::Stream;
use bulkhead_protocol::limits::KB;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};

use crate::spool::Spool;

const END_OF_FILE: u8 = 4;

/// The supervisor's ends.
#[derive(Default)]
pub struct Streams {
    outputs: Vec<(Stream, OwnedFd)>,
    /// The operator's terminal, which gets the output in place of the spool.
    screen: Option<File>,
    pub is_terminal: bool,
}

/// The command's ends.
pub type Stdio = [OwnedFd; 3];

impl Streams {
    /// The command reads `text`, and then `input`. With neither it reads `/dev/null`.
    pub fn pipes(text: Option<String>, input: Option<OwnedFd>) -> io::Result<(Streams, Stdio)> {
        let stdin = match (text, input) {
            (None, None) => File::open("/dev/null")?.into(),
            (None, Some(input)) => input,
            (Some(text), input) => {
                let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC)?;
                feed(text, input, ours, &[])?;
                theirs
            }
        };
        let ((out, stdout), (err, stderr)) = (pipe_with(PipeFlags::CLOEXEC)?, pipe_with(PipeFlags::CLOEXEC)?);
        ioctl_fionbio(&out, true).and_then(|()| ioctl_fionbio(&err, true))?;
        let outputs = vec![(Stream::Stdout, out), (Stream::Stderr, err)];
        Ok((Streams { outputs, ..Default::default() }, [stdin, stdout, stderr]))
    }

    /// Only standard error is kept. Our ends of the input and the output are the caller's.
    pub fn conversation() -> io::Result<((Streams, Stdio), [OwnedFd; 2])> {
        let (stdin, input) = pipe_with(PipeFlags::CLOEXEC)?;
        let (mut streams, stdio) = Streams::pipes(None, Some(stdin))?;
        let (_, output) = streams.outputs.remove(0);
        Ok(((streams, stdio), [input, output]))
    }

    pub fn terminal(text: Option<String>, input: Option<OwnedFd>) -> io::Result<(Streams, Stdio)> {
        let (master, terminal) = open_terminal()?;
        let mut modes = termios::tcgetattr(&terminal)?;
        modes.output_modes.remove(OutputModes::ONLCR);
        termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 })?;
        // The first ends a line that has no newline, and the second the input.
        feed(text.unwrap_or_default(), input, master.try_clone()?, &[END_OF_FILE; 2])?;
        let streams = Streams { outputs: vec![(Stream::Stdout, master)], screen: None, is_terminal: true };
        Ok((streams, [terminal.try_clone()?, terminal.try_clone()?, terminal]))
    }

    /// A command at the operator's terminal gets one of its own, so that job control works.
    pub fn attached([input, output, errors]: Stdio) -> io::Result<(Streams, Stdio)> {
        if !(input.is_terminal() && output.is_terminal()) {
            return Ok((Streams::default(), [input, output, errors]));
        }
        let (master, terminal) = open_terminal()?;
        feed(String::new(), Some(input), master.try_clone()?, &[])?;
        let errors = if errors.is_terminal() { terminal.try_clone()? } else { errors };
        let streams =
            Streams { outputs: vec![(Stream::Stdout, master)], screen: Some(output.into()), is_terminal: true };
        streams.follow_screen_size();
        Ok((streams, [terminal.try_clone()?, terminal, errors]))
    }

    pub fn follow_screen_size(&self) {
        if let (Some(screen), Some((_, master))) = (&self.screen, self.outputs.first()) {
            let _ = termios::tcgetwinsize(screen).and_then(|size| termios::tcsetwinsize(master, size));
        }
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.outputs.iter().map(|(_, fd)| PollFd::new(fd, PollFlags::IN))
    }

    /// Moves one chunk of each stream, so that a flood delays nothing else. Says whether there was any.
    pub fn pump(&mut self, spool: &Spool, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let (mut moved, mut index) = (false, 0);
        while let Some((stream, fd)) = self.outputs.get(index) {
            buffer.clear();
            buffer.reserve(64 * KB);
            match rustix::io::read(fd, rustix::buffer::spare_capacity(buffer)) {
                Ok(1..) => match &mut self.screen {
                    Some(screen) => screen.write_all(buffer)?,
                    None => spool.append(*stream, buffer)?,
                },
                Err(Errno::AGAIN | Errno::INTR) => {}
                // A terminal ends with EIO.
                _ => {
                    self.outputs.remove(index);
                    continue;
                }
            }
            (moved, index) = (moved || !buffer.is_empty(), index + 1);
        }
        Ok(moved)
    }
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = fs::open("/dev/ptmx", flags | OFlags::NONBLOCK, Mode::empty())?;
    rustix::pty::unlockpt(&master)?;
    let terminal = fs::open(rustix::pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    Ok((master, terminal))
}

/// On a thread of its own, since the command may never read.
fn feed(text: String, input: Option<OwnedFd>, to: OwnedFd, last: &'static [u8]) -> io::Result<()> {
    struct Patient(OwnedFd);
    impl Write for Patient {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            loop {
                match rustix::io::write(&self.0, bytes) {
                    Err(Errno::AGAIN) => poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?,
                    written => return Ok(written?),
                };
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let rest: Box<dyn Read + Send> = input.map_or(Box::new(io::empty()), |input| Box::new(File::from(input)));
    let mut all = io::Cursor::new(text).chain(rest).chain(last);
    std::thread::Builder::new().spawn(move || io::copy(&mut all, &mut Patient(to))).map(drop)
}
