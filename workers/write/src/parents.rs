//! Makes the folders on the way to a path, and `fs_make_dir`.

use bulkhead_paths::{Follow, Place};
use bulkhead_protocol::args::FsMakeDir;
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, AtFlags, Mode};
use rustix::io::Errno;

use crate::Scope;

pub fn make_dir(scope: &Scope, args: FsMakeDir) -> Result<String, Failure> {
    let place = scope.boundary.resolve(&args.path, Follow::Yes)?;
    scope.allowed(scope.guard.folder(&place))?;
    let made = with_parents(scope, &place, |place| make(place, 0o777).map_err(scope.failed("make", place)))?;
    let shown = scope.show(&place);
    if made {
        Ok(format!("made the folder {shown}"))
    } else if place.enter().err() == Some(Errno::NOTDIR) {
        Err(Code::Exists.because(format!("{shown} exists and is not a folder; choose another name")))
    } else {
        Ok(format!("the folder {shown} is already there"))
    }
}

/// Returns whether it is new.
pub fn make(place: &Place, mode: u32) -> Result<bool, Errno> {
    match place.at().and_then(|(folder, name)| fs::mkdirat(folder, name, Mode::from_raw_mode(mode))) {
        Err(Errno::EXIST) => Ok(false),
        made => made.map(|()| true),
    }
}

/// Makes the missing folders above `place`, and lets `act` work at the place that then exists.
/// If that fails, those folders go again.
pub fn with_parents<T>(
    scope: &Scope,
    place: &Place,
    act: impl FnOnce(&Place) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let (nearest, names) = place.nearest();
    let names: Vec<_> = names.collect();
    let [first, deeper @ ..] = &names[..] else { return act(place) };
    if deeper.is_empty() {
        return act(place);
    }
    let top = nearest.child(first).ok_or_else(|| scope.denied_in(&nearest.itself()))?;
    deeper.iter().try_fold(top.clone(), |above, name| {
        scope.allowed(scope.guard.folder(&above))?;
        above.below(name).ok_or_else(|| scope.denied_in(&above))
    })?;

    let mut made = Vec::new();
    let reached = deeper.iter().try_fold(top, |above, name| {
        made.extend(make(&above, 0o777).map_err(scope.failed("make", &above))?.then(|| above.clone()));
        above.enter().map_err(scope.failed("enter", &above))?.child(name).ok_or_else(|| scope.denied_in(&above))
    });
    reached.and_then(|place| act(&place)).inspect_err(|_| {
        for (folder, name) in made.iter().rev().flat_map(Place::at) {
            let _ = fs::unlinkat(folder, name, AtFlags::REMOVEDIR);
        }
    })
}
