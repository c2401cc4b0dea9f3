//! The tools that deal with a job that has been started. The broker lends them its spool or its input.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use bulkhead_protocol::args::{ProcessReadOutput, ProcessWriteInput, Stream};
use bulkhead_protocol::limits::{READ_BYTES, RESULT_BYTES, TERMINATE_GRACE, WAIT_MS};
use bulkhead_protocol::messages::Briefing;
use bulkhead_protocol::{Call, Code, Failure, Reply};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::output::{self, FRAMING_BYTES, STREAMS};
use crate::spool::Spool;

/// How long a job may leave its input unread before a write gives up.
const INPUT_PATIENCE: Duration = Duration::from_secs(10);
/// Output comes in bursts. This much quiet after the first byte is taken for the end of one.
const SETTLE: Duration = Duration::from_millis(20);

pub fn serve(call: Call, briefing: Briefing, lent: Option<OwnedFd>) -> Result<Reply, Failure> {
    let failed = |error| Failure::io("read", "the job's output", error);
    let text = match (call, briefing, lent) {
        (Call::ProcessJobs(_), Briefing::Jobs(jobs), _) if jobs.is_empty() => "no jobs".into(),
        (Call::ProcessJobs(_), Briefing::Jobs(jobs), _) => jobs.iter().map(|job| format!("{job}\n")).collect(),
        (Call::ProcessReadOutput(args), _, Some(spool)) => {
            check(&args)?;
            read(&args, &Spool(spool.into())).map_err(failed)?
        }
        (Call::ProcessTerminate(args), _, Some(spool)) => {
            let spool = Spool(spool.into());
            wait(TERMINATE_GRACE * 5, || Ok(spool.ending()?.is_some())).map_err(failed)?;
            format!("{}: {}", args.id, state(&spool).map_err(failed)?)
        }
        (Call::ProcessWriteInput(args), _, Some(input)) => write(args, input)?,
        (call, ..) => return Err(Code::Unsupported.because(format!("{} came without its job", call.tool().name))),
    };
    Ok(text.into())
}

fn state(spool: &Spool) -> io::Result<String> {
    Ok(spool.ending()?.unwrap_or_else(|| "running".into()))
}

fn wait(limit: Duration, mut is_done: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
    let start = Instant::now();
    while !is_done()? && start.elapsed() < limit {
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(200), SETTLE));
    }
    Ok(())
}

fn check(args: &ProcessReadOutput) -> Result<(), Failure> {
    match (args.wait_ms, args.max_bytes) {
        (Some(ms), _) if ms > WAIT_MS => {
            Err(Code::TooLarge.because(format!("`wait_ms` is at most {WAIT_MS}; wait in several calls")))
        }
        (_, Some(..4)) => Err(Code::InvalidArguments.because("`max_bytes` must hold a character; give 4 or more")),
        (_, Some(bytes)) if bytes > READ_BYTES as u64 => {
            Err(Code::TooLarge.because("`max_bytes` is at most 10 MB; ask for less"))
        }
        _ => Ok(()),
    }
}

fn read(args: &ProcessReadOutput, spool: &Spool) -> io::Result<String> {
    let only = args.stream.or(args.offset.map(|_| Stream::Stdout));
    let wanted = || STREAMS.into_iter().filter(|stream| only.is_none_or(|only| only == *stream));
    let start = |stream| args.offset.map_or_else(|| spool.cursor(stream), Ok);
    let unread = |stream| io::Result::Ok(spool.written(stream)?.saturating_sub(start(stream)?));
    let mut first_seen = None;
    wait(Duration::from_millis(args.wait_ms.unwrap_or(0)), || {
        let has_news = wanted().map(unread).sum::<io::Result<u64>>()? > 0;
        Ok(spool.ending()?.is_some() || (has_news && first_seen.get_or_insert_with(Instant::now).elapsed() >= SETTLE))
    })?;

    // The state first: if it says that the job has ended, all of the output is there.
    let (is_running, state) = (spool.ending()?.is_none(), state(spool)?);
    let (refusals, changes) = spool.notes()?;
    let by_default = RESULT_BYTES.saturating_sub(refusals.len() + changes.len() + FRAMING_BYTES);
    let budget = args.max_bytes.map_or(by_default, |bytes| bytes as usize);
    let mut sizes = [0; 2];
    for stream in wanted() {
        sizes[stream as usize] = unread(stream)?;
    }
    let (mut text, mut hints) = (format!("{refusals}{state}\n"), String::new());
    for stream in wanted() {
        let (kept, name) = (spool.kept(stream)?, output::name(stream));
        let (page, next) =
            output::page(&kept, start(stream)?, output::share(budget, sizes)[stream as usize], is_running);
        text.push_str(&output::section(stream, &page));
        if args.offset.is_none() {
            spool.set_cursor(stream, next)?;
        }
        if let left @ 1.. = kept.total - next {
            let how = if args.offset.is_some() { format!("offset={next}") } else { "another call".into() };
            hints.push_str(&format!("[{left} more bytes of {name}; {how} continues]\n"));
        }
    }
    Ok(text + &hints + if is_running { "" } else { &changes })
}

fn write(ProcessWriteInput { id, text, close_after }: ProcessWriteInput, input: OwnedFd) -> Result<String, Failure> {
    let (bytes, deadline) = (text.0.as_bytes(), Instant::now() + INPUT_PATIENCE);
    let mut sent = 0;
    while sent < bytes.len() {
        let so_far = || format!("{id} took {sent} of {} bytes", bytes.len());
        match rustix::io::write(&input, &bytes[sent..]) {
            Ok(count) => sent += count,
            Err(Errno::AGAIN) => {
                let left = deadline.saturating_duration_since(Instant::now()).try_into().unwrap_or_default();
                if poll(&mut [PollFd::new(&input, PollFlags::OUT)], Some(&left)) == Ok(0) {
                    return Err(
                        Code::Timeout.because(format!("{} and is not reading; see process_read_output", so_far()))
                    );
                }
            }
            Err(_) => {
                return Err(
                    Code::IoError.because(format!("{} and closed its input; see process_read_output", so_far()))
                );
            }
        }
    }
    Ok(format!("sent {sent} bytes{}", if close_after == Some(true) { ", and closed the input" } else { "" }))
}
