//! The operator's globs, matched name by name, so that a folder on the way to a match is known.
//! As in `.gitignore`, a glob with no inner slash matches at any depth.

use std::ffi::OsStr;

use globset::{GlobBuilder, GlobMatcher};

use crate::case::{Case, fold};

pub(super) struct Globs(Vec<Vec<Part>>);

enum Part {
    AnyDepth,
    Name { exact: GlobMatcher, folded: GlobMatcher },
}

/// The matches that have begun and not ended, as (glob, next part).
#[derive(PartialEq)]
pub(super) struct Progress(Vec<(usize, usize)>);

impl Progress {
    pub fn is_under_way(&self) -> bool {
        !self.0.is_empty()
    }
}

pub(super) struct Run {
    /// The path, or a folder above it, matches.
    pub matched: bool,
    /// Its last name took a match one part further.
    pub advanced: bool,
    pub progress: Progress,
}

impl Globs {
    pub fn new(globs: &[String]) -> Result<Self, globset::Error> {
        let matcher = |text: &str| Ok(GlobBuilder::new(text).build()?.compile_matcher());
        let compile = |glob: &String| {
            let glob = glob.trim_end_matches('/');
            let anywhere = (!glob.contains('/')).then_some("**");
            let parts = anywhere.into_iter().chain(glob.split('/').filter(|part| !matches!(*part, "" | ".")));
            let mut parts: Vec<_> = parts.collect();
            // `deploy/**` is all that lies below `deploy`, and not that folder itself.
            if let Some(last @ &mut "**") = parts.last_mut() {
                *last = "*";
            }
            parts
                .into_iter()
                .map(|part| match part {
                    "**" => Ok(Part::AnyDepth),
                    _ => Ok(Part::Name { exact: matcher(part)?, folded: matcher(&fold(part.as_ref()))? }),
                })
                .collect()
        };
        globs.iter().map(compile).collect::<Result<_, _>>().map(Globs)
    }

    pub fn run<'a>(&self, names: impl Iterator<Item = &'a OsStr> + Clone, case: &Case) -> Run {
        let mut run = Run { matched: false, advanced: false, progress: Progress(Vec::new()) };
        for (index, parts) in self.0.iter().enumerate() {
            let start = settle(parts, vec![0]);
            let mut states = start.clone();
            let mut advanced = false;
            for name in names.clone() {
                let stay = states.iter().copied().filter(|state| matches!(parts.get(*state), Some(Part::AnyDepth)));
                let step =
                    states.iter().filter(|state| parts.get(**state).is_some_and(|part| part.matches(name, case)));
                let step: Vec<_> = step.map(|state| state + 1).collect();
                advanced = !step.is_empty();
                states = settle(parts, stay.chain(step).collect());
                run.matched |= states.contains(&parts.len());
            }
            run.advanced |= advanced;
            // A glob that starts with `**` is at its start everywhere, which tells no folders apart.
            run.progress
                .0
                .extend(states.into_iter().filter(|state| !start.contains(state)).map(|state| (index, state)));
        }
        run
    }
}

impl Part {
    fn matches(&self, name: &OsStr, case: &Case) -> bool {
        match self {
            Part::AnyDepth => false,
            Part::Name { exact, folded } => exact.is_match(name) || (folded.is_match(fold(name)) && case.folds()),
        }
    }
}

/// Adds the states that `**` reaches by matching nothing.
fn settle(parts: &[Part], mut states: Vec<usize>) -> Vec<usize> {
    for (state, part) in parts.iter().enumerate() {
        if matches!(part, Part::AnyDepth) && states.contains(&state) {
            states.push(state + 1);
        }
    }
    states.sort_unstable();
    states.dedup();
    states
}
