//! `fs_delete`. A tree goes only if every entry of it may.

use bulkhead_paths::Follow;
use bulkhead_protocol::args::FsDelete;
use bulkhead_protocol::messages::Briefing;
use bulkhead_protocol::{Code, Failure};

use crate::trash::Trash;
use crate::tree::{self, Purpose, Which};
use crate::{Scope, kind};

pub fn delete(scope: &Scope, args: FsDelete, briefing: &Briefing) -> Result<String, Failure> {
    let place = scope.boundary.resolve(&args.path, Follow::No)?;
    let shown = scope.show(&place);
    let holds = |path: &std::path::Path| path.starts_with(place.path());
    if scope.boundary.policy().roots.iter().any(|root| holds(&root.path)) {
        return Err(Code::ProtectedPath.because(format!("{shown} is or holds a root; delete what is in it instead")));
    }
    let stat = place.stat().map_err(scope.failed("delete", &place))?;
    if kind(&stat).is_dir() && args.recursive != Some(true) && !tree::is_empty(scope, &place)? {
        return Err(Code::InvalidArguments.because(format!("the folder {shown} is not empty; set recursive")));
    }
    if args.permanent == Some(true) {
        let node = tree::survey(scope, &place, Purpose::Remove)?;
        tree::remove(scope, &place, &node, Which::All).map_err(|mut failure| {
            if !node.children().is_empty() {
                failure.message += "\nnote: what could be deleted is gone";
            }
            failure
        })?;
        return Ok(format!("deleted {shown} for good{}", node.summary()));
    }
    let Briefing::LocalTime(now) = briefing else {
        return Err(Code::IoError.because("the broker did not tell the time; tell the user"));
    };
    if holds(&scope.boundary.policy().places.trash) {
        return Err(Code::InvalidArguments.because(format!("{shown} is or holds the Trash; ask the user")));
    }
    let node = tree::survey(scope, &place, Purpose::Trash)?;
    let notes = Trash::open(scope)?.take(&place, now)?;
    Ok(format!("moved {shown} to the Trash{}{notes}", node.summary()))
}
