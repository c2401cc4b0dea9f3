//! Every stated limit, in one place.

use std::time::Duration;

pub const KB: usize = 1 << 10;
pub const MB: usize = 1 << 20;

/// One result, unless the call raises it with `max_bytes`.
pub const RESULT_BYTES: usize = 40_000;
pub const READ_BYTES: usize = 10 * MB;
pub const READ_MANY_FILES: usize = 50;
pub const WRITE_BYTES: usize = 50 * MB;
pub const LIST_ENTRIES: usize = 5_000;
/// A path is shorter than this.
pub const PATH_BYTES: usize = 4096;
pub const WAIT_MS: u64 = 60_000;

pub const RUN_MS: u64 = 30_000;
pub const RUN_MAX_MS: u64 = 300_000;
/// How much of a command's output is kept: half from its start and half from its end.
pub const STDOUT_BYTES: usize = MB;
pub const STDERR_BYTES: usize = 256 * KB;
pub const RUNNING_JOBS: usize = 16;
/// How many ended commands can still be read.
pub const ENDED_JOBS: usize = 32;
/// For one command, at one time.
pub const PROCESSES: usize = 1024;
pub const THREADS: u64 = 16_384;
/// From SIGTERM to SIGKILL.
pub const TERMINATE_GRACE: Duration = Duration::from_secs(2);

pub const TYPED_CHARACTERS: usize = 10_000;
/// Of a notification or a question.
pub const TITLE_CHARACTERS: usize = 200;
pub const MESSAGE_CHARACTERS: usize = 4_000;
pub const PROMPT_MS: u64 = 120_000;
pub const PROMPT_MAX_MS: u64 = 600_000;
pub const CLIPBOARD_BYTES: usize = 10 * MB;
/// An image from the desktop: its long side in pixels, and a size that is under 5 MB in base64.
pub const IMAGE_SIDE: u32 = 1920;
pub const IMAGE_BYTES: usize = 3_700_000;
/// For one desktop program, unless it types or waits for the user.
pub const DESKTOP_PROGRAM_TIME: Duration = Duration::from_secs(20);
pub const DESKTOP_OUTPUT_BYTES: usize = 128 * MB;

pub const REQUEST_LINE_BYTES: usize = 128 * MB;
/// One message on a link. Arguments must fit; content travels beside it.
pub const MESSAGE_BYTES: usize = 128 * KB;
/// A result as the worker encodes it: a read at the limit can triple when it is decoded.
pub const REPLY_BYTES: usize = 4 * READ_BYTES;

pub const LEASE_IDLE: Duration = Duration::from_secs(30 * 60);
pub const LEASE_HARD: Duration = Duration::from_secs(4 * 3600);
pub const LEASE_MAX: Duration = Duration::from_secs(8 * 3600);

/// The Control Center listens on one of these, above the range from which Linux picks ports. No
/// command may connect to one, or listen on one: a page that it served there could leave a service
/// worker in the user's browser.
pub const CONTROL_CENTER_PORTS: std::ops::RangeInclusive<u16> = 61_740..=61_755;

/// The port in a command's proxy variables. Nothing listens there.
pub const PROXY_PORT: u16 = 61_739;
/// For one command. Further connections wait.
pub const PROXY_CONNECTIONS: usize = 512;
/// How many hosts one command may reach, so that its audit line names them all.
pub const HOSTS: usize = 200;

/// How long an external server has for a call, unless the call says otherwise.
pub const MCP_MS: u64 = 60_000;
/// One message from an external server.
pub const MCP_LINE_BYTES: usize = 16 * MB;

pub const RUNNING_CALLS: usize = 64;
pub const QUEUED_CALLS: usize = 512;

/// How long a worker may take, beyond any wait that its call asks for.
pub const CALL_TIME: Duration = Duration::from_secs(30);
/// The same, for calls whose work grows with a whole tree or a huge file.
pub const BULK_CALL_TIME: Duration = Duration::from_secs(300);
