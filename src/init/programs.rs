//! The programs that a project is likely to need, told from the names of its files.

use std::collections::BTreeSet;

use super::Project;

const ALWAYS: &str = "git sh";

/// Any of the files on the left calls for the programs on the right.
const SIGNS: &[(&str, &str)] = &[
    ("Cargo.toml", "cargo rustc"),
    ("package.json", "node npm npx"),
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock bun.lockb", "bun"),
    ("deno.json deno.jsonc", "deno"),
    ("pyproject.toml setup.py requirements.txt Pipfile", "python python3 pip pytest"),
    ("uv.lock", "uv"),
    ("poetry.lock", "poetry"),
    ("go.mod", "go gofmt"),
    ("pom.xml", "java mvn"),
    ("build.gradle build.gradle.kts", "java gradle"),
    ("Gemfile", "ruby bundle rake"),
    ("composer.json", "php composer"),
    ("mix.exs", "elixir mix"),
    ("build.zig", "zig"),
    ("CMakeLists.txt", "cmake ctest make"),
    ("meson.build", "meson ninja"),
    ("Makefile makefile GNUmakefile", "make"),
    ("justfile Justfile", "just"),
];

pub fn needed(project: &Project) -> Vec<String> {
    let names: BTreeSet<_> = project.files.iter().filter_map(|file| file.file_name()?.to_str()).collect();
    let seen = SIGNS.iter().filter(|(files, _)| files.split(' ').any(|file| names.contains(file)));
    let programs: BTreeSet<_> = seen.map(|sign| sign.1).chain([ALWAYS]).flat_map(|list| list.split(' ')).collect();
    programs.into_iter().map(String::from).collect()
}
