//! Whether a command could read a path, and change it.

use std::path::Path;

use anyhow::Result;
use bulkhead_paths::{Boundary, Follow, Guard, Place, Stop};
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::quote;
use bulkhead_protocol::{Capability, Code, Failure};
use bulkhead_sandbox::{Grant, Plan, Profile, Right};
use rustix::fs::FileType;

use super::{Step, absolute, in_a_root, step, with_deny_rule};
use crate::profile_view::{View, word};

pub const CHANGE: &str = "change";
/// What a command finds here is not what others do.
const LENT: [&str; 3] = ["/dev/shm", "/dev/ptmx", "/dev/pts"];

pub fn steps(command: &View, boundary: &Boundary, written: &str) -> Result<Vec<Step>> {
    let policy = boundary.policy();
    let path = absolute(policy, written);
    let (real, is_denied) = match boundary.walk(&path, Follow::Yes, |outside| std::fs::read_link(outside).ok()) {
        Ok(place) => {
            let read = step("read", Ok("commands may read and run what is in the roots".into()));
            return Ok(vec![in_a_root(&place), read, step(CHANGE, by_supervisor(boundary, &place))]);
        }
        Err(Stop::Errno(errno)) => return Ok(vec![step("path", Err(Failure::io("reach", &quote(&path), errno)))]),
        Err(Stop::Outside { path, .. }) => (path, false),
        Err(Stop::Denied(_)) => (path.canonicalize().unwrap_or(path), true),
    };
    let refuse = |what: &str| match is_denied {
        true => with_deny_rule(boundary, written, Follow::Yes, Code::DeniedPath.because("it is denied")),
        false => Code::OutsideWorkspace.because(format!("{} is outside the roots, and {what}", quote(&real))),
    };
    if LENT.iter().any(|lent| real.starts_with(lent)) {
        return Ok(vec![step("path", Ok("the supervisor lends a command only what it made there itself".into()))]);
    }
    let grants = grants_at(&command.profile, policy, &real)?;
    let by_grant = |right| {
        let grant = grants.iter().find(|grant| grant.rights.contains(&right))?;
        Some(format!("Landlock grants {}: {}", grant.rights.iter().map(word).collect::<Vec<_>>().join(", "), grant.why))
    };
    Ok(vec![
        step(
            "read",
            by_grant(Right::Read).ok_or_else(|| {
                refuse("no grant covers it; `exec.read` can add any path but credentials and `deny` entries")
            }),
        ),
        step(CHANGE, by_grant(Right::Write).ok_or_else(|| refuse("no grant lets it be written"))),
    ])
}

fn grants_at<'a>(profile: &'a Profile, policy: &Policy, real: &Path) -> Result<Vec<&'a Grant>> {
    // A plan leaves out what is absent, and only a server makes these.
    let own = [&policy.places.scratch, &policy.places.private_home].into_iter().find(|own| real.starts_with(own));
    let mut grants = Vec::new();
    for grant in &profile.grants {
        let alone = Profile { grants: vec![Grant { make: false, ..grant.clone() }], ..profile.clone() };
        let is_own = profile.resolve(grant, policy)?.iter().any(|path| Some(path) == own);
        if is_own || Plan::new(&alone, policy)?.covers(real) {
            grants.push(grant);
        }
    }
    Ok(grants)
}

fn by_supervisor(boundary: &Boundary, place: &Place) -> Result<String, Failure> {
    let guard = Guard::new(boundary)?;
    let stat = place.stat().ok();
    let is_folder = stat.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
    let judged = if is_folder { guard.existing_folder(place).map(|()| None) } else { guard.file(place) };
    let judged = judged.map_err(|refusal| guard.failure(refusal))?;
    if ![Capability::Write, Capability::Delete].into_iter().all(|needed| boundary.policy().enables(needed)) {
        return Err(
            Code::NotEnabled.because("the roots are read-only to commands unless `write` and `delete` are enabled")
        );
    }
    Ok(match judged {
        Some(_) => "git reads it, so the supervisor puts new content in place only if that runs no program",
        None if !is_folder && stat.is_some_and(|stat| stat.st_nlink > 1) => {
            "it has other hard links, so it can be replaced or removed, but not written in place"
        }
        None => "it is not protected, so the supervisor makes the change",
    }
    .into())
}
