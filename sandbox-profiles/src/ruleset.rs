//! Turns a profile's grants into a Landlock ruleset that handles every right this kernel knows.

use std::fs::DirBuilder;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bulkhead_protocol::policy::Policy;
use landlock::{ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Scope};
use landlock::{RulesetAttr, RulesetCreated, RulesetCreatedAttr};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::environment::{EXEC_READ, ROOTS, own_place};
use crate::profile::{Opening, Profile, Right};
use crate::sys;

/// The first that lets files move between folders.
const LOWEST_ABI: i32 = 2;

type Rights = BitFlags<AccessFs>;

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

/// A profile's grants with every path worked out, which takes an unconfined process.
pub struct Plan {
    paths: Vec<(PathBuf, Rights)>,
    roots: Rights,
    opens: Vec<Opening>,
    /// An external server's grants may lie where an agent can swap a folder for a symlink at any moment.
    is_exact: bool,
}

impl Plan {
    pub fn new(profile: &Profile, policy: &Policy) -> Result<Plan> {
        let mut plan = Plan {
            paths: Vec::new(),
            roots: Rights::empty(),
            opens: profile.opens.iter().map(|open| open.what).collect(),
            is_exact: policy.server().is_some(),
        };
        // A root may lie below a system folder, and must not come with it.
        let unnamed = policy.roots.iter().filter(|_| !profile.names_roots()).map(|root| root.path.clone());
        let holes: Vec<_> = policy.private.iter().cloned().chain(unnamed).collect();
        // A command's domain lies inside its supervisor's, so that must hold all of its grants too.
        for owner in [profile].into_iter().chain(profile.command.as_deref()) {
            for grant in owner.grants.iter().filter(|grant| grant.applies(policy)) {
                let rights = grant.rights.iter().copied().map(access).fold(Rights::empty(), |all, one| all | one);
                for written in &grant.paths {
                    if written == ROOTS {
                        plan.roots |= rights;
                        continue;
                    }
                    for path in owner.environment.expand(written, policy)?.iter().flat_map(|path| matching(path)) {
                        if grant.make {
                            let _ = DirBuilder::new().recursive(true).mode(0o700).create(&path);
                        }
                        plan.add(&path, rights, policy, &holes, written);
                    }
                }
            }
        }
        Ok(plan)
    }

    /// A path that is not there grants nothing, which only ever narrows the profile.
    fn add(&mut self, path: &Path, rights: Rights, policy: &Policy, holes: &[PathBuf], written: &str) {
        let Ok(real) = std::fs::canonicalize(path) else { return };
        let is_named = self.is_exact && written == EXEC_READ;
        if is_named && real != path {
            return;
        }
        let withheld = if is_named { &[] } else { &policy.withheld[..] };
        // What lies in a root may have been made a symlink by the agent, and has the root's rights.
        let is_barred = |path: &Path| {
            policy.is_reachable(path) || policy.private.iter().chain(withheld).any(|hole| path.starts_with(hole))
        };
        if own_place(written, &policy.places).is_some() {
            self.paths.push((real, rights));
        } else if !is_barred(path) && !is_barred(&real) {
            // The operator can name a denied system folder, but it does not come with the folder above it.
            let system = policy.denied.iter().filter(|denied| written == EXEC_READ && **denied != real);
            let holes: Vec<_> = holes.iter().chain(withheld).chain(system).cloned().collect();
            self.paths.extend(around(&real, &holes).into_iter().map(|part| (part, rights)));
        }
    }

    /// Whether it grants anything at `real`, which has no symlink in it and lies in no root.
    pub fn covers(&self, real: &Path) -> bool {
        self.paths.iter().any(|(granted, _)| real.starts_with(granted))
    }

    /// `roots` are what `$roots` grants: the roots, or the parts of them that are not denied.
    pub fn build(&self, roots: impl IntoIterator<Item = impl AsFd>) -> Result<Ruleset> {
        let abi = ABI::from(landlock_abi()?);
        let (mut network, mut scopes) = (AccessNet::from_all(abi), Scope::from_all(abi));
        for opening in &self.opens {
            match opening {
                Opening::Tcp => network.remove(AccessNet::BindTcp | AccessNet::ConnectTcp),
                Opening::Outbound => network &= AccessNet::BindTcp,
                Opening::Signals | Opening::CapKill => scopes.remove(Scope::Signal),
            }
        }
        let mut handled = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        handled = handled.handle_access(AccessFs::from_all(abi))?;
        if !network.is_empty() {
            handled = handled.handle_access(network)?;
        }
        if !scopes.is_empty() {
            handled = handled.scope(scopes)?;
        }
        let mut ruleset = handled.create()?;
        roots.into_iter().try_for_each(|root| allow(&mut ruleset, abi, root.as_fd(), self.roots))?;
        for (path, rights) in &self.paths {
            if let Ok(fd) = fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
                && (!self.is_exact || is_at(&fd, path))
            {
                allow(&mut ruleset, abi, fd.as_fd(), *rights).with_context(|| format!("cannot grant {path:?}"))?;
            }
        }
        Option::from(ruleset).map(Ruleset).context("the kernel made no Landlock ruleset")
    }
}

/// Whether `fd` was reached through no symlink, given that `path` had none.
pub fn is_at(fd: &OwnedFd, path: &Path) -> bool {
    std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).is_ok_and(|found| found == path)
}

/// `path`, or the entries of its folder that start as it does, if it ends in `*`.
fn matching(path: &Path) -> Vec<PathBuf> {
    match path.to_str().and_then(|path| path.strip_suffix('*')).zip(path.parent()) {
        Some((start, folder)) => entries(folder).filter(|entry| entry.to_string_lossy().starts_with(start)).collect(),
        None => vec![path.into()],
    }
}

/// Landlock cannot leave a hole in a tree, so a tree with a hole is granted entry by entry.
fn around(path: &Path, holes: &[PathBuf]) -> Vec<PathBuf> {
    let holes: Vec<_> = holes.iter().filter(|hole| hole.starts_with(path)).cloned().collect();
    match holes.iter().min_by_key(|hole| hole.as_os_str().len()) {
        None => vec![path.into()],
        Some(hole) if hole == path || path.is_symlink() => Vec::new(),
        Some(_) => entries(path).flat_map(|entry| around(&entry, &holes)).collect(),
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub struct Ruleset(OwnedFd);

impl Ruleset {
    /// `roots` are what `$roots` grants.
    pub fn new(profile: &Profile, policy: &Policy, roots: &[BorrowedFd]) -> Result<Ruleset> {
        Plan::new(profile, policy)?.build(roots)
    }

    /// Lets a socket be made below `folder`, and allows nothing else.
    pub fn for_socket_in(folder: impl AsFd) -> Result<Ruleset> {
        Plan { paths: Vec::new(), roots: AccessFs::MakeSock.into(), opens: Vec::new(), is_exact: false }.build([folder])
    }

    /// Confines this thread and all that it starts. The descriptor goes, since whoever holds it
    /// could add rules for those who are confined later.
    pub fn enforce(self) -> Result<()> {
        sys::landlock_restrict(self.0.as_fd()).context("cannot enter the Landlock domain")
    }
}

impl From<OwnedFd> for Ruleset {
    fn from(fd: OwnedFd) -> Self {
        Ruleset(fd)
    }
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Ruleset {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

fn allow(ruleset: &mut RulesetCreated, abi: ABI, fd: BorrowedFd, rights: Rights) -> Result<()> {
    let rights = match FileType::from_raw_mode(fs::fstat(fd)?.st_mode) {
        FileType::Directory => rights & AccessFs::from_all(abi),
        FileType::Symlink => Rights::empty(),
        _ => rights & AccessFs::from_file(abi),
    };
    if !rights.is_empty() {
        ruleset.add_rule(PathBeneath::new(fd, rights))?;
    }
    Ok(())
}

fn access(right: Right) -> Rights {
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
