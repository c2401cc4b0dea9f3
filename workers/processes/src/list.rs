//! `process_list`.

use std::fs::{self, File};
use std::io::Read;

use bulkhead_protocol::args::ProcessList;
use bulkhead_protocol::limits::RESULT_BYTES;
use bulkhead_protocol::text::{clip, quote};

use crate::Status;

const COMMAND_BYTES: usize = 200;

pub fn list(ProcessList { filter }: ProcessList) -> String {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut pids: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    pids.sort_unstable();
    let wanted = filter.as_deref().unwrap_or_default().to_lowercase();
    let (mut text, mut left_out) = (String::new(), 0);
    for row in pids.into_iter().filter_map(|pid| row(pid, &wanted)) {
        if left_out == 0 && text.len() + row.len() < RESULT_BYTES - 200 {
            text.push_str(&row);
        } else {
            left_out += 1;
        }
    }
    match left_out {
        _ if text.is_empty() => format!("no process has `{}` in its command line", quote(clip(&wanted, 200))),
        0 => format!("PID PPID UID STATE RSS_KB COMMAND\n{text}"),
        _ => format!("PID PPID UID STATE RSS_KB COMMAND\n{text}[{left_out} more; give a `filter`]\n"),
    }
}

/// `None` for a kernel thread or a zombie, which have no command line.
fn row(pid: i32, wanted: &str) -> Option<String> {
    let mut line = Vec::new();
    File::open(format!("/proc/{pid}/cmdline")).ok()?.take(16 << 10).read_to_end(&mut line).ok()?;
    let line = String::from_utf8_lossy(&line).trim_end_matches('\0').replace('\0', " ");
    if line.is_empty() || !line.to_lowercase().contains(wanted) {
        return None;
    }
    let status = Status::read(pid)?;
    let columns = ["PPid", "Uid", "State", "VmRSS"].map(|field| status.word(field)).join(" ");
    Some(format!("{pid} {columns} {}\n", quote(clip(&line, COMMAND_BYTES))))
}
