//! Takes what workers need from the user's own git configuration. The files may hold tokens, so
//! only these few values leave the broker.

use std::path::{Path, PathBuf};

use bulkhead_protocol::policy::{Git, expand_home};
use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};

/// The values, and the files that git may read them from.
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
    add_included(&mut files, home);
    let value = |key: &str| config.string(key).map(|value| value.to_string());
    let git = Git {
        name: value("user.name"),
        email: value("user.email"),
        default_branch: value("init.defaultBranch"),
        hooks_path: value("core.hooksPath").map(PathBuf::from),
    };
    (git, files)
}

/// Adds the files that these include: under any condition, and whether or not they exist yet.
fn add_included(files: &mut Vec<PathBuf>, home: &Path) {
    const MAX_FILES: usize = 200;
    for index in 0..MAX_FILES {
        let Some(file) = files.get(index).cloned() else { return };
        let config = file.is_file().then(|| File::from_path_no_includes(file.clone(), Source::User));
        let Some(Ok(config)) = config else { continue };
        let includes = ["include", "includeIf"].into_iter().filter_map(|name| config.sections_by_name(name)).flatten();
        for value in includes.flat_map(|section| section.values("path")) {
            files.push(file.with_file_name(expand_home(value.to_string().as_ref(), home)));
        }
    }
}
