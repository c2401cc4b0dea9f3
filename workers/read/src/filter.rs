//! A caller's glob. With no slash it is matched against names, at any depth, and otherwise
//! against the path from the folder of the call or from the first root.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bulkhead_paths::Boundary;
use bulkhead_protocol::policy::expand_home;
use bulkhead_protocol::{Code, Failure};
use globset::{GlobBuilder, GlobSet};
use unicode_normalization::UnicodeNormalization;

use crate::answer::echo;

pub struct Filter {
    globs: GlobSet,
    /// The folders that the glob starts from. With none, it is for names.
    bases: Vec<PathBuf>,
    folders_only: bool,
    /// It began with `!`.
    pub excludes: bool,
    /// How it was understood, for an answer with no hits.
    pub meaning: String,
}

impl Filter {
    pub fn glob(boundary: &Boundary, start: &Path, given: &str) -> Result<Filter, Failure> {
        let pattern = given.strip_prefix('!').unwrap_or(given);
        let (bases, glob) = anchor(boundary, start, pattern)?;
        let subject = if bases.is_empty() { "names" } else { "paths" };
        Ok(Filter {
            // Names such as `[id].tsx` are common, so the glob also stands for itself.
            globs: compile(&[&glob, &globset::escape(&glob)], !bases.is_empty(), false)?,
            bases,
            folders_only: pattern.ends_with('/'),
            excludes: pattern != given,
            meaning: format!("glob `{}` on whole {subject}, case-sensitive", echo(given)),
        })
    }

    /// A glob if it looks like one, and otherwise a part of a name.
    pub fn pattern(boundary: &Boundary, start: &Path, given: &str) -> Result<Filter, Failure> {
        if given.contains(['*', '?', '[', '{']) {
            return Filter::glob(boundary, start, given);
        }
        let (bases, part) = anchor(boundary, start, given)?;
        let any_case = !given.contains(char::is_uppercase);
        // The glob library folds only ASCII.
        let letter = |c: char| match c.to_uppercase().to_string() {
            upper if any_case && !c.is_ascii() => format!("{{{c},{upper}}}"),
            _ => globset::escape(&c.to_string()),
        };
        let depth = if bases.is_empty() { "" } else { "**/" };
        let glob = format!("{depth}*{}*", part.nfc().map(letter).collect::<String>());
        let case = if any_case { "in any case" } else { "case-sensitive" };
        Ok(Filter {
            globs: compile(&[&glob], !bases.is_empty(), any_case)?,
            bases,
            folders_only: given.ends_with('/'),
            excludes: false,
            meaning: format!("`{}` as a part of a name, {case}", echo(given)),
        })
    }

    pub fn is_for_paths(&self) -> bool {
        !self.bases.is_empty()
    }

    /// Whether the entry `name`, whose whole path is `path`, passes.
    pub fn admits(&self, path: &Path, name: &OsStr, is_folder: bool) -> bool {
        let matches = match &self.bases[..] {
            _ if self.folders_only && !is_folder => false,
            [] => self.globs.is_match(name),
            bases => bases.iter().any(|base| path.strip_prefix(base).is_ok_and(|rest| self.globs.is_match(rest))),
        };
        matches != self.excludes
    }
}

/// The folders that `pattern` starts from, and the rest of it.
fn anchor(boundary: &Boundary, start: &Path, pattern: &str) -> Result<(Vec<PathBuf>, String), Failure> {
    let outside = |fault: &str| {
        let message = format!("the pattern `{}` {fault}; name the folder with `path`", echo(pattern));
        Code::OutsideWorkspace.because(message)
    };
    if pattern.split(['/', '{', ',', '}']).any(|part| part == "..") {
        return Err(outside("holds `..`"));
    }
    let policy = boundary.policy();
    if pattern.starts_with('/') || pattern.starts_with("~/") {
        let whole = expand_home(Path::new(pattern), &policy.places.home);
        let inside = policy.roots.iter().find_map(|root| {
            let rest = whole.strip_prefix(&root.path).or_else(|_| whole.strip_prefix(&root.spelled)).ok()?;
            Some((vec![root.path.clone()], rest.to_string_lossy().into_owned()))
        });
        return inside.ok_or_else(|| outside("starts outside the roots"));
    }
    let pattern = pattern.trim_end_matches('/');
    match pattern.strip_prefix("**/").unwrap_or(pattern) {
        "" => Err(Code::InvalidArguments.because("the pattern is empty; `*` matches everything")),
        name if !name.contains('/') => Ok((Vec::new(), name.into())),
        _ => {
            let bases = [start].into_iter().chain(policy.workspace().filter(|root| *root != start));
            Ok((bases.map(Path::to_owned).collect(), pattern.trim_start_matches("./").into()))
        }
    }
}

fn compile(globs: &[&str], for_paths: bool, any_case: bool) -> Result<GlobSet, Failure> {
    // An accent may be stored with its letter or after it, and the two look the same.
    let forms = globs.iter().flat_map(|glob| [glob.to_string(), glob.nfc().collect(), glob.nfd().collect()]);
    let build = |glob: &String| {
        GlobBuilder::new(glob).literal_separator(for_paths).backslash_escape(false).case_insensitive(any_case).build()
    };
    let globs = forms.collect::<BTreeSet<String>>().iter().map(build).collect::<Result<Vec<_>, _>>();
    globs.and_then(GlobSet::new).map_err(|error| {
        let cause = echo(&error.kind().to_string());
        Code::InvalidArguments.because(format!("the glob is not valid: {cause}; write a literal `[` as `[[]`"))
    })
}
