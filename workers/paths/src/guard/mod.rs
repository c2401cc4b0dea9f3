//! Which paths in a root may be changed. Protected are those that make an unconfined program run
//! code unasked. No change that the guard permits alters the class of any other path.

mod anchors;
mod globs;
mod judge;
mod names;
mod pins;
mod remotes;
mod turns;

use std::cell::{OnceCell, RefCell};
use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};

use bulkhead_protocol::policy::{ProjectGlob, Root};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{FileType, Stat};

use crate::case::{Case, starts_with};
use crate::{Boundary, Place};
use anchors::Anchor;
use globs::{Globs, Progress};
pub use judge::Judged;
pub use names::TEMPORARY_PREFIX;
use names::{Class, Zone};
pub use turns::Turn;
use turns::Turns;

#[derive(Debug)]
pub enum Refusal {
    Protected {
        path: PathBuf,
        why: String,
    },
    /// The move would put what it carries under other rules. Copying, name by name, may work.
    CrossesClass,
    /// The change could protect further paths. Take [`Turn::Sole`], walk to the place anew, and ask again.
    NeedsSoleTurn,
}

impl Refusal {
    fn of(place: &Place, why: impl Into<String>) -> Self {
        Refusal::Protected { path: place.path.clone(), why: why.into() }
    }
}

/// Its answers hold while its turn lasts, for places that were reached in that turn.
pub struct Guard<'a> {
    boundary: &'a Boundary,
    /// Each list with the folder at which its globs start.
    protect: Vec<(&'a Path, Globs)>,
    unprotect: Vec<(&'a Path, Globs)>,
    /// Where the protected names at the top of each root lead, if they are symlinks; and the policy's own anchors.
    linked: OnceCell<Vec<Anchor>>,
    memory: RefCell<anchors::Memory>,
    turns: RefCell<Turns>,
}

/// All that the rules say of one path.
struct Standing {
    class: Class,
    /// The rules for what lies below it. Two folders can trade places if these are equal.
    below: (Zone, Vec<Progress>),
    /// It is on the way to a protected or denied path, so it cannot be moved or be a symlink.
    pinned: bool,
}

fn no_turn(error: std::io::Error) -> Failure {
    Code::IoError.because(format!("cannot lock Bulkhead's file git-pins: {error}"))
}

impl Standing {
    fn sealed(why: &'static str) -> Standing {
        Standing { class: Class::Protected(why), below: (Zone::Sealed(why), vec![]), pinned: true }
    }
}

impl<'a> Guard<'a> {
    /// It starts in a shared turn.
    pub fn new(boundary: &'a Boundary) -> Result<Self, Failure> {
        let policy = boundary.policy();
        let compile = |from_roots: &'a [String], from_projects: &'a [ProjectGlob]| {
            let roots = boundary.roots().map(|root| (root.path(), from_roots));
            let projects = from_projects.iter().map(|it| (it.folder.as_path(), std::slice::from_ref(&it.glob)));
            let lists = roots.chain(projects).map(|(folder, globs)| Ok((folder, Globs::new(globs)?)));
            lists
                .collect::<Result<_, globset::Error>>()
                .map_err(|error| Code::InvalidArguments.because(error.to_string()))
        };
        let guard = Guard {
            boundary,
            protect: compile(&policy.protect, &policy.project_protect)?,
            unprotect: compile(&policy.unprotect, &policy.project_unprotect)?,
            linked: OnceCell::new(),
            memory: RefCell::default(),
            turns: RefCell::new(Turns::open(&policy.places.git_pins).map_err(no_turn)?),
        };
        guard.take_turn(Turn::Shared)?;
        Ok(guard)
    }

    /// Waits for the turn, unless it has one that is as good.
    pub fn take_turn(&self, turn: Turn) -> Result<(), Failure> {
        let still_holds = self.turns.borrow_mut().take(turn);
        if !matches!(still_holds, Ok(true)) {
            self.memory.take();
        }
        still_holds.map(drop).map_err(no_turn)
    }

    /// Dropping the guard does this too.
    pub fn end_turn(&self) {
        self.turns.borrow_mut().end();
    }

    pub fn check_sole_turn(&self) -> Result<(), Refusal> {
        if self.turns.borrow().held == Some(Turn::Sole) { Ok(()) } else { Err(Refusal::NeedsSoleTurn) }
    }

    /// The refusal as a tool reports it.
    pub fn failure(&self, refusal: Refusal) -> Failure {
        Code::ProtectedPath.because(match refusal {
            Refusal::Protected { path, why } => format!(
                "{} is protected: {why}; ask the user to make this change, or to list the path under `unprotect`",
                self.boundary.show(&path)
            ),
            Refusal::CrossesClass => "the move would change which rules apply to its contents; copy it instead".into(),
            Refusal::NeedsSoleTurn => "only a command makes a .git folder, or a link in one; run `git init`".into(),
        })
    }

    /// May a file here be made, changed or removed? If it is judged, only with inert content.
    pub fn file(&self, place: &Place) -> Result<Option<Judged>, Refusal> {
        let Standing { class, below: (zone, _), .. } = self.standing(place);
        match class {
            Class::Ordinary if zone != Zone::Lifted && self.is_pin(place) => Err(Refusal::of(place, remotes::WHY)),
            Class::Ordinary => Ok(None),
            Class::Judged(kind) => Ok(Some(kind)),
            Class::FolderOnly(why) | Class::Protected(why) => Err(Refusal::of(place, why)),
        }
    }

    /// As [`Guard::file`], for a caller that does not judge content.
    pub fn ordinary(&self, place: &Place) -> Result<(), Refusal> {
        self.file(place)?.map_or(Ok(()), |_| Err(Refusal::of(place, names::STEERS_GIT)))
    }

    /// May an empty folder be made or removed here?
    pub fn folder(&self, place: &Place) -> Result<(), Refusal> {
        match self.standing(place).class {
            Class::Protected(why) => Err(Refusal::of(place, why)),
            Class::Judged(Judged::GitFile) => {
                self.check_sole_turn()?;
                match place.stat() {
                    Ok(_) => Ok(()),
                    Err(_) => {
                        anchors::check_new_repository(self.boundary, place, None).map_err(|why| Refusal::of(place, why))
                    }
                }
            }
            _ => Ok(()),
        }
    }

    /// As [`Guard::folder`], for a caller that changes or removes one, and makes none.
    pub fn existing_folder(&self, place: &Place) -> Result<(), Refusal> {
        match self.standing(place).class {
            Class::Protected(why) => Err(Refusal::of(place, why)),
            _ => Ok(()),
        }
    }

    /// May the symlink or file here be removed? Removing a link could uncover what it led to.
    pub fn unlink(&self, place: &Place) -> Result<Option<Judged>, Refusal> {
        let judged = self.file(place)?;
        match place.read_link() {
            Ok(_) if judged.is_some() => Err(Refusal::of(place, names::STEERS_GIT)),
            Ok(_) => self.movable(place).map(|_| None),
            Err(_) => Ok(judged),
        }
    }

    /// May a symlink to `target` be made here?
    pub fn symlink(&self, place: &Place, target: &Path) -> Result<(), Refusal> {
        let standing = self.movable(place)?;
        let (zone, progress) = &standing.below;
        if progress.iter().any(Progress::is_under_way) {
            return Err(Refusal::of(place, "a link here could bring in a file that the user's `protect` list names"));
        }
        // git probes for symlink support with a link to a sibling. Any other link could lead it to
        // a configuration that nobody judged.
        if zone.is_git() {
            let sibling = match target.components().collect::<Vec<_>>()[..] {
                [Component::Normal(name)] => place.parent.child(name),
                _ => None,
            };
            let alike = |sibling| self.movable(&sibling).is_ok_and(|other| other.below == standing.below);
            // Nor may it lead a pointer to a repository that was not there when the pointer was judged.
            let is_harmless = |sibling: &Place| !zone.may_hold_repository() || sibling.stat().is_err();
            self.check_sole_turn()?;
            if !sibling.filter(is_harmless).is_some_and(alike) {
                return Err(Refusal::of(place, "a symlink in a .git folder can redirect git"));
            }
        }
        match self.leads_to_pin(place) {
            true => Err(Refusal::of(place, "git may look here for a linked repository or a remote")),
            false => Ok(()),
        }
    }

    /// May what is at `from` be renamed or linked to `to`? The answer holds whatever is there by then.
    pub fn rename(&self, from: &Place, to: &Place) -> Result<(), Refusal> {
        let below = self.movable(from)?.below;
        let target = self.movable(to)?.below;
        // A pointer must keep its repository, which names its hooks folder. Until the turn ends, only a
        // new folder can take the place of a file.
        let is_file = |stat: Stat| FileType::from_raw_mode(stat.st_mode).is_file();
        if below.0.may_hold_repository() && !from.stat().map_or(true, is_file) {
            return Err(Refusal::of(from, "git may look in it for a submodule's or a worktree's settings"));
        }
        if below != target || self.leads_to_pin(to) {
            return Err(Refusal::CrossesClass);
        }
        Ok(())
    }

    /// May its owner lose the right to read it? Not if the rules are read from it, or through it.
    pub fn hide(&self, place: &Place) -> Result<(), Refusal> {
        match self.movable(place) {
            Ok(standing) if !standing.below.0.is_git() => Ok(()),
            _ => Err(Refusal::of(place, "it must stay readable, to tell which paths are protected")),
        }
    }

    fn movable(&self, place: &Place) -> Result<Standing, Refusal> {
        let standing = self.standing(place);
        match standing.class {
            Class::Ordinary if standing.pinned => Err(Refusal::of(place, "it leads to a protected or denied path")),
            Class::Ordinary => Ok(standing),
            Class::Judged(_) => Err(Refusal::of(place, names::STEERS_GIT)),
            Class::FolderOnly(why) | Class::Protected(why) => Err(Refusal::of(place, why)),
        }
    }

    /// The strictest standing among the real path and each way in which it was spelled.
    fn standing(&self, place: &Place) -> Standing {
        if self.turns.borrow().held.is_none() {
            return Standing::sealed("the guard was asked out of turn");
        }
        let case = Case::of(place.parent.as_fd());
        let mut memory = self.memory.borrow_mut();
        let linked = self.linked.get_or_init(|| {
            let own = self.boundary.policy().anchored.iter().map(|path| Anchor::Runs(path.clone(), anchors::WHY));
            anchors::behind_links(self.boundary).into_iter().chain(own).collect()
        });
        let anchors: Vec<_> = memory.around(self.boundary, &place.parent).chain(linked).collect();
        let mut standing = self.standing_of(&place.path, place, &anchors, &case);
        for alias in place.aliases.iter().filter(|alias| self.boundary.policy().in_a_root(alias)) {
            let spelled = self.standing_of(alias, place, &anchors, &case);
            standing.class = standing.class.stricter(spelled.class);
            standing.pinned |= spelled.pinned;
        }
        standing
    }

    fn standing_of(&self, path: &Path, place: &Place, anchors: &[&Anchor], case: &Case) -> Standing {
        let holding = self.boundary.roots().map(|root| root.path()).filter(|root| starts_with(path, root));
        let Some(innermost) = holding.max_by_key(|root| root.as_os_str().len()) else {
            return Standing::sealed("it is in no root");
        };
        let is_repository = |dir: &Path| anchors::is_bare_repository(place, dir);
        let (mut class, mut zone) = names::classify(path, innermost, case, is_repository);

        let leads_to = |other: &Path| case.within(other, path);
        let is_root = |root: &Root| leads_to(&root.path) || leads_to(&root.spelled);
        let mut pinned = self.boundary.policy().roots.iter().any(is_root)
            || place.parent.denied().iter().any(|denied| leads_to(denied));
        for anchor in anchors {
            let (Anchor::Runs(target, _) | Anchor::Remote(target)) = anchor;
            pinned |= leads_to(target);
            match anchor {
                _ if !case.within(path, target) => {}
                Anchor::Runs(_, why) => class = Class::Protected(why),
                Anchor::Remote(_) if leads_to(target) && matches!(class, Class::Ordinary) => {
                    class = Class::FolderOnly(remotes::WHY)
                }
                Anchor::Remote(_) => {}
            }
        }

        let mut progress = Vec::new();
        // A project that was moved would leave its globs behind.
        pinned |= self.protect.iter().chain(&self.unprotect).any(|(folder, _)| leads_to(folder));
        let run = |(folder, globs): &(&Path, Globs)| {
            case.within(path, folder).then(|| globs.run(path.iter().skip(folder.iter().count()), case))
        };
        for protect in self.protect.iter().filter_map(run) {
            if protect.matched {
                class = Class::Protected("the user's `protect` list names it");
            }
            pinned |= protect.advanced;
            progress.push(protect.progress);
        }
        for lift in self.unprotect.iter().filter_map(run) {
            if lift.matched {
                (class, zone, pinned) = (Class::Ordinary, Zone::Lifted, false);
            } else if let (Class::Protected(why), true) = (class, lift.advanced) {
                class = Class::FolderOnly(why);
            }
            // What is moved out of a lifted path must meet the rules again.
            pinned |= lift.advanced && !lift.matched && !matches!(zone, Zone::Plain);
        }
        Standing { class, below: (zone, progress), pinned }
    }
}
