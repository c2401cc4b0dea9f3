//! Turns a profile's grants into a Landlock ruleset that handles every right this kernel knows.

use std::fs::DirBuilder;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bulkhead_protocol::policy::Policy;
use landlock::{ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Scope};
use landlock::{RulesetAttr, RulesetCreated, RulesetCreatedAttr};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::profile::{Profile, ROOTS, Right, expand};
use crate::sys;

/// The first that lets files move between folders.
const LOWEST_ABI: i32 = 2;

/// The kernel's Landlock version, or why Bulkhead cannot run on it.
pub fn landlock_abi() -> Result<i32> {
    let cause = match sys::landlock_version() {
        Ok(abi) if abi >= LOWEST_ABI => return Ok(abi),
        Ok(abi) => format!("this kernel has only Landlock ABI {abi}; use Linux 6.1 or later"),
        Err(Errno::OPNOTSUPP) => "Landlock is turned off; add `landlock` to the kernel's `lsm=` boot option".into(),
        Err(error) => format!(
            "Landlock is not available ({error}); use Linux 6.1 or later built with CONFIG_SECURITY_LANDLOCK, \
             and in a container a seccomp profile that allows it"
        ),
    };
    bail!("Bulkhead runs nothing unconfined, and {cause}")
}

pub struct Ruleset(OwnedFd);

impl Ruleset {
    /// `roots` are what `$roots` grants.
    pub fn new(profile: &Profile, policy: &Policy, roots: &[BorrowedFd]) -> Result<Ruleset> {
        let abi = ABI::from(landlock_abi()?);
        let mut handled = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        handled = handled.handle_access(AccessFs::from_all(abi))?;
        if abi >= ABI::V4 {
            handled = handled.handle_access(AccessNet::from_all(abi))?;
        }
        if abi >= ABI::V6 {
            handled = handled.scope(Scope::from_all(abi))?;
        }
        let mut ruleset = handled.create()?;
        for grant in &profile.grants {
            let rights = grant.rights.iter().copied().map(access).fold(BitFlags::empty(), |all, one| all | one);
            for path in &grant.paths {
                if path == ROOTS {
                    roots.iter().try_for_each(|root| allow(&mut ruleset, abi, *root, rights))?;
                    continue;
                }
                for path in expand(path, policy)? {
                    if let Some(fd) = open(&path, grant.make) {
                        allow(&mut ruleset, abi, fd.as_fd(), rights)
                            .with_context(|| format!("cannot grant {path:?}"))?;
                    }
                }
            }
        }
        Option::from(ruleset).map(Ruleset).context("the kernel made no Landlock ruleset")
    }

    /// Confines this thread and all that it starts. The descriptor goes, since whoever holds it
    /// could add rules for those who are confined later.
    pub fn enforce(self) -> Result<()> {
        sys::landlock_restrict(self.0.as_fd()).context("cannot enter the Landlock domain")
    }
}

impl AsRawFd for Ruleset {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A path that cannot be opened grants nothing, which only ever narrows the profile.
fn open(path: &Path, make: bool) -> Option<OwnedFd> {
    if make {
        DirBuilder::new().recursive(true).mode(0o700).create(path).ok()?;
    }
    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
}

fn allow(ruleset: &mut RulesetCreated, abi: ABI, fd: BorrowedFd, rights: BitFlags<AccessFs>) -> Result<()> {
    let is_folder = FileType::from_raw_mode(fs::fstat(fd)?.st_mode).is_dir();
    let rights = rights & if is_folder { AccessFs::from_all(abi) } else { AccessFs::from_file(abi) };
    if !rights.is_empty() {
        ruleset.add_rule(PathBeneath::new(fd, rights))?;
    }
    Ok(())
}

fn access(right: Right) -> BitFlags<AccessFs> {
    use AccessFs::*;
    match right {
        Right::Read => ReadFile.into(),
        Right::List => ReadDir.into(),
        Right::Run => Execute.into(),
        Right::Write => WriteFile | Truncate,
        Right::Create => MakeReg | MakeDir,
        Right::Symlink => MakeSym.into(),
        Right::Special => MakeFifo | MakeSock,
        Right::Remove => RemoveFile | RemoveDir,
        Right::Move => Refer.into(),
        Right::DeviceIoctl => IoctlDev.into(),
        Right::Connect => ResolveUnix.into(),
    }
}
