//! Gives up what a process inherited: capabilities, uid 0, and generous resource limits.

use anyhow::{Context, Result};
use bulkhead_protocol::policy::Policy;
use caps::{CapSet, Capability};
use nix::unistd::{self, Gid, Uid};
use rustix::process::{self, Resource, Rlimit};

use crate::{Opening, Profile};

const NOBODY: u32 = 65534;

pub fn drop_privileges(profile: &Profile, policy: &Policy) -> Result<()> {
    // With no_new_privs set, no program that is run later can regain what goes here, even as uid 0.
    rustix::thread::set_no_new_privs(true).context("cannot set no_new_privs")?;
    if caps::has_cap(None, CapSet::Effective, Capability::CAP_SETPCAP)? {
        caps::runtime::thread_all_supported()
            .into_iter()
            .try_for_each(|cap| caps::drop(None, CapSet::Bounding, cap))?;
    }
    let may_kill = policy.exec.kill_any && profile.opens.iter().any(|open| open.what == Opening::CapKill);
    let mut kept = caps::read(None, CapSet::Permitted)?;
    kept.retain(|cap| may_kill && *cap == Capability::CAP_KILL);
    caps::clear(None, CapSet::Ambient)
        .and_then(|()| caps::clear(None, CapSet::Inheritable))
        .and_then(|()| caps::set(None, CapSet::Effective, &kept))
        .and_then(|()| caps::set(None, CapSet::Permitted, &kept))
        .context("cannot drop capabilities")?;
    let limits = &profile.limits;
    let file_size = limits.file_size_mb.map(|mb| mb << 20);
    for (resource, wanted) in
        [(Resource::Core, Some(0)), (Resource::Nofile, limits.open_files), (Resource::Fsize, file_size)]
    {
        if let Some(wanted) = wanted {
            let limit = Some(process::getrlimit(resource).maximum.map_or(wanted, |most| most.min(wanted)));
            process::setrlimit(resource, Rlimit { current: limit, maximum: limit }).context("cannot set a limit")?;
        }
    }
    Ok(())
}

/// Becomes `nobody` if this process is root's.
pub fn leave_root() -> Result<()> {
    if !unistd::geteuid().is_root() {
        return Ok(());
    }
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    // This keeps the capabilities for `drop_privileges`, which needs one to empty the bounding set.
    rustix::thread::set_keep_capabilities(true)?;
    unistd::setgroups(&[])
        .and_then(|()| unistd::setresgid(gid, gid, gid))
        .and_then(|()| unistd::setresuid(uid, uid, uid))
        .context(
            "cannot leave uid 0; start Bulkhead as an ordinary user, or let root keep CAP_SETUID and CAP_SETGID",
        )?;
    Ok(caps::set(None, CapSet::Effective, &caps::read(None, CapSet::Permitted)?)?)
}
