//! Takes what workers need from the user's own git configuration. The files may hold tokens, so
//! only these few values leave the broker.

use std::path::{Path, PathBuf};

use bulkhead_protocol::policy::Git;
use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};

/// The values, and the files that they came from.
pub fn read(home: &Path) -> (Git, Vec<PathBuf>) {
    let locate =
        |source: Source| Some(Metadata::from(source).at(source.storage_location(&mut |name| std::env::var_os(name))?));
    let sources: Vec<_> = [Source::System, Source::Git, Source::User].into_iter().filter_map(locate).collect();
    let mut files: Vec<_> = sources.iter().filter_map(|source| source.path.clone()).collect();
    let present = sources.into_iter().filter(|source| source.path.as_ref().is_some_and(|path| path.is_file()));
    let options =
        init::Options { includes: includes::Options::follow_without_conditional(Some(home)), ..Default::default() };
    // git itself refuses to run on a configuration that it cannot parse.
    let config = File::from_paths_metadata(present, options).ok().flatten().unwrap_or_default();
    files.extend(config.sections().filter_map(|section| section.meta().path.clone()));
    files.sort();
    files.dedup();
    let value = |key: &str| config.string(key).map(|value| value.to_string());
    let git = Git {
        name: value("user.name"),
        email: value("user.email"),
        default_branch: value("init.defaultBranch"),
        hooks_path: value("core.hooksPath").map(PathBuf::from),
    };
    (git, files)
}
