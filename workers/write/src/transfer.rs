//! `fs_copy` and `fs_move`.

use std::os::fd::AsFd;

use bulkhead_paths::{Follow, Place, Refusal};
use bulkhead_protocol::args::{FsCopy, FsMove};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Stat};
use rustix::io::Errno;

use crate::copy::{self, Copier};
use crate::fresh::{self, IfPresent};
use crate::parents::with_parents;
use crate::tree::{self, Kind, Purpose};
use crate::{Scope, kind};

/// The two ends of a call, known to be apart.
struct Ends {
    from: Place,
    to: Place,
    is_folder: bool,
    /// What is at `to`, and may be replaced.
    found: Option<Stat>,
}

impl Ends {
    fn new(scope: &Scope, [src, dst]: [&str; 2], follow: Follow, overwrite: Option<bool>) -> Result<Ends, Failure> {
        let (from, to) = (scope.boundary.resolve(src, follow)?, scope.boundary.resolve(dst, follow)?);
        let stat = from.stat().map_err(scope.failed("reach", &from))?;
        let (is_folder, found) = (kind(&stat).is_dir(), scope.look(&to)?);
        let (source, target) = (scope.show(&from), scope.show(&to));
        let invalid = |why: String| Err(Code::InvalidArguments.because(format!("{why}; give another `dst`")));
        if found.is_some_and(|found| (found.st_dev, found.st_ino) == (stat.st_dev, stat.st_ino)) {
            return invalid(format!("{source} and {target} are one and the same"));
        }
        if to.path().starts_with(from.path()) {
            return invalid(format!("{target} is inside {source}"));
        }
        if !is_folder && (dst.ends_with('/') || to.wants_folder()) {
            return invalid(format!("{target} names a folder, but `dst` is the file's full new path"));
        }
        if let Some(found) = found.filter(|_| overwrite != Some(true)) {
            let next = match kind(&found).is_dir() {
                true => "`dst` is the full new path, not the folder to put it in",
                false => "choose another name, or set overwrite",
            };
            return Err(Code::Exists.because(format!("{target} exists; {next}")));
        }
        if from.path().starts_with(to.path()) {
            return invalid(format!("{source} is inside {target}"));
        }
        Ok(Ends { from, to, is_folder, found })
    }

    fn present(&self) -> IfPresent {
        if self.found.is_some() { IfPresent::Replace } else { IfPresent::Fail }
    }
}

pub fn copy(scope: &Scope, args: FsCopy) -> Result<String, Failure> {
    let ends = Ends::new(scope, [&args.src, &args.dst], Follow::Yes, args.overwrite)?;
    let (source, target) = (scope.show(&ends.from), scope.show(&ends.to));
    let mut node = tree::survey(scope, &ends.from, Purpose::Read)?;
    if matches!(node.kind, Kind::Special) {
        return Err(Code::Unsupported.because(format!("{source} is a FIFO, socket or device; fs_stat describes it")));
    }
    copy::check(scope, &node, &ends.to)?;
    let mut notes =
        with_parents(scope, &ends.to, |to| Copier::new(scope, false).run(&ends.from, &mut node, to, ends.present()))?;
    // This follows from the policy alone, so it does not tell whether there is such an entry.
    if ends.is_folder && scope.boundary.policy().denied.iter().any(|denied| denied.starts_with(ends.from.path())) {
        notes += "\nnote: paths that the user's policy denies are never copied";
    }
    Ok(format!("copied {source} to {target}{}{notes}", node.summary()))
}

pub fn rename(scope: &Scope, args: FsMove) -> Result<String, Failure> {
    let ends = Ends::new(scope, [&args.src, &args.dst], Follow::No, args.overwrite)?;
    let (from, target) = (&ends.from, scope.show(&ends.to));
    let moved = format!("moved {} to {target}", scope.show(from));
    let is_movable = match scope.guard.rename(from, &ends.to) {
        Err(Refusal::CrossesClass) => false,
        answer => scope.allowed(answer).map(|()| true)?,
    };
    if let Some(found) = &ends.found {
        copy::check_replaceable(scope, &ends.to, found, ends.is_folder)?;
        if ends.is_folder && !tree::is_empty(scope, &ends.to)? {
            return Err(Code::Exists.because(format!("{target} is not empty; delete it first, or merge with fs_copy")));
        }
    }
    with_parents(scope, &ends.to, |to| {
        let (old_folder, old) = from.at().map_err(scope.failed("reach", from))?;
        let (new_folder, new) = to.at().map_err(scope.failed("reach", to))?;
        match is_movable.then(|| fresh::rename((old_folder.as_fd(), old), (new_folder.as_fd(), new), ends.present())) {
            Some(Ok(())) => return Ok(moved),
            Some(Err(Errno::XDEV)) | None => {}
            Some(Err(errno)) => return Err(scope.failed("move", from)(errno)),
        }
        let mut node = tree::survey(scope, from, Purpose::Remove)?;
        copy::check(scope, &node, &ends.to)?;
        let disk = new_folder.itself().open_folder().map_err(scope.failed("reach", to))?;
        let notes = Copier::new(scope, true).run(from, &mut node, to, ends.present())?;
        copy::remove_originals(scope, from, &node, fs::syncfs(disk))?;
        Ok(moved + &notes)
    })
}
