//! A worker's life: confined first, then one call, then the end. Its arguments come from the
//! broker alone; only content comes from the front.

use std::io::{self, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use bulkhead_desktop::{Confinement, Session};
use bulkhead_exec::{Commands, Supervisor};
use bulkhead_paths::Boundary;
use bulkhead_protocol::limits::REQUEST_LINE_BYTES;
use bulkhead_protocol::messages::{Assignment, Briefing, Report};
use bulkhead_protocol::wire::{self, Link};
use bulkhead_protocol::{Call, Failure, Reply};
use bulkhead_sandbox::{Profile, sys};

use crate::rehearsal::rehearse;

/// What a worker inherits from its template.
pub struct Context {
    pub profile: Profile,
    pub boundary: Boundary,
    /// For a profile that supervises commands.
    pub commands: Option<Commands>,
    /// For one that runs desktop programs.
    pub desktop: Option<Confinement>,
}

/// What a worker sets up before its call, if it is to run programs.
enum Prepared {
    Nothing,
    Supervisor(Supervisor),
    Desktop(Session),
}

/// The descriptors are those that the broker lends with the call.
pub type Handler = fn(&Context, Assignment, Vec<OwnedFd>) -> Result<Reply, Failure>;

#[derive(Clone, Copy)]
pub(crate) enum Life {
    Call(Handler),
    /// It has no call of its own, and stays while the broker wants it.
    Resident(fn(Option<Supervisor>, &'static Link) -> io::Result<()>),
}

/// The link to the broker, where the fault handlers can find it. A template never sets it.
static BROKER: OnceLock<Link> = OnceLock::new();

/// Sets up, once for all workers, the telling of violations and panics.
pub(crate) fn report_faults() -> nix::Result<()> {
    std::panic::set_hook(Box::new(|panic| {
        // The message could quote a file, and the broker must not see that. The place is enough.
        if let (Some(broker), Some(place)) = (BROKER.get(), panic.location()) {
            let _ = broker.send(&Report::Fault(format!("it panicked at {place}")), &[]);
        }
        sys::exit(101)
    }));
    sys::on_violation(|number| {
        if let Some(broker) = BROKER.get() {
            broker.send_last_words(Report::Violation(number));
        }
    })
}

/// Returns the exit code.
pub(crate) fn live(
    context: &'static Context,
    life: Life,
    confined: anyhow::Result<()>,
    link: Link,
    front: UnixStream,
) -> i32 {
    let broker = BROKER.get_or_init(|| link);
    let prepare = |()| match (&context.commands, &context.desktop) {
        (Some(commands), _) => Supervisor::new(commands, &context.boundary, broker).map(Prepared::Supervisor),
        (_, Some(desktop)) => Session::new(desktop, broker).map(Prepared::Desktop),
        (None, None) => Ok(Prepared::Nothing),
    };
    let served = match confined.and_then(prepare) {
        Ok(prepared) => match (life, prepared) {
            (Life::Call(handler), prepared) => serve(context, handler, prepared, broker, front),
            (Life::Resident(stay), Prepared::Supervisor(supervisor)) => stay(Some(supervisor), broker),
            (Life::Resident(stay), _) => stay(None, broker),
        },
        Err(error) => broker.send(&Report::Fault(format!("it could not be confined: {error:#}")), &[]),
    };
    // Exiting now would take a core from the reply. The broker ends it in a moment.
    served.and_then(|()| broker.recv::<u8>()).is_err().into()
}

fn read_contents(front: &UnixStream, call: &mut Call) -> io::Result<()> {
    let (mut front, mut room) = (BufReader::new(front), REQUEST_LINE_BYTES);
    for field in call.arguments_mut().contents() {
        let mut header = [0; wire::FRAME_HEADER];
        front.read_exact(&mut header)?;
        let mut body = vec![0; wire::frame_len(header, room)?];
        room -= body.len();
        sys::memory::prefault(&mut body);
        front.read_exact(&mut body)?;
        field.0 = sys::memory::into_text(body)?;
    }
    Ok(())
}

fn serve(context: &Context, handler: Handler, prepared: Prepared, broker: &Link, front: UnixStream) -> io::Result<()> {
    let (mut assignment, lent) = broker.try_recv::<Assignment>().or_else(|_| {
        rehearse(context);
        broker.recv()
    })?;
    read_contents(&front, &mut assignment.call)?;
    let mut afterwards = None;
    let result = match (prepared, assignment) {
        (Prepared::Supervisor(supervisor), Assignment { call, briefing: Briefing::Command(charter) }) => {
            supervisor.serve(call, charter, lent, &mut afterwards)
        }
        (Prepared::Desktop(mut session), Assignment { call, briefing: Briefing::Desktop(desktop) }) => {
            let result = session.serve(call, desktop, lent);
            afterwards = Some(Box::new(|| session.linger()));
            result
        }
        (Prepared::Desktop(mut session), Assignment { briefing: Briefing::Trial(arguments), .. }) => {
            session.try_out(arguments, lent)
        }
        (_, assignment) => handler(context, assignment, lent),
    };
    // Even if nobody is left to read the reply, the audit log must say how the call went.
    let _ = wire::write_frame(&front, &result);
    if let Some(code) = result.as_ref().ok().and_then(Reply::refusal) {
        broker.send(&Report::PartlyRefused(code), &[])?;
    }
    broker.send(&Report::Done(result.as_ref().err().map(|failure| failure.code)), &[])?;
    drop(front);
    afterwards.map_or(Ok(()), |rest| rest())
}
