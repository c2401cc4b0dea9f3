//! The hosts that a project's lock files fetch from. The files are untrusted: they only steer a proposal.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use bulkhead_protocol::hosts::Destination;
use serde_json::Value;
use url::Url;

use super::Project;

const MOST_BYTES: u64 = 64 << 20;
/// More would not be read by whoever accepts them.
const MOST_HOSTS: usize = 12;

/// In each file, the keys whose value is a place to fetch from. Others name home pages and sponsors.
const KEYS: &[(&str, &str)] = &[
    ("package-lock.json npm-shrinkwrap.json yarn.lock", "resolved"),
    ("pnpm-lock.yaml", "tarball repo"),
    ("Cargo.lock", "sparse git"),
    ("uv.lock poetry.lock pdm.lock pylock.toml Pipfile.lock", "url registry index git"),
    ("requirements.txt", "url i links git"),
    ("Gemfile.lock", "remote"),
    ("composer.lock", ""),
];

fn keys(file: &Path) -> Option<&'static str> {
    let name = file.file_name()?;
    KEYS.iter().find(|(files, _)| files.split(' ').any(|known| name == known)).map(|(_, keys)| *keys)
}

pub fn has_lock_file(project: &Project) -> bool {
    project.files.iter().any(|file| keys(file).is_some())
}

pub fn needed(project: &Project) -> Vec<String> {
    let mut rules = BTreeSet::new();
    for (file, keys) in project.files.iter().filter_map(|file| Some((project.root.join(file), keys(file)?))) {
        let is_fit = file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= MOST_BYTES);
        let Some(Ok(bytes)) = is_fit.then(|| fs::read(&file)) else { continue };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        match keys {
            "" => rules.extend(of_composer(&text)),
            _ => rules.extend(text.lines().flat_map(|line| addresses(line, keys)).filter_map(rule)),
        }
    }
    rules.into_iter().take(MOST_HOSTS).collect()
}

/// Each URL that follows one of the keys, whatever the syntax between them.
fn addresses<'a>(line: &'a str, keys: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = line.match_indices("http").map(|(at, _)| line.split_at(at));
    starts.filter_map(move |(before, rest)| {
        let mut words = before.rsplit(|c: char| !c.is_ascii_alphanumeric()).take(10).filter(|word| !word.is_empty());
        let key = words.next().filter(|_| !line.trim_start().starts_with('#'))?;
        let is_wanted = keys.split(' ').any(|wanted| wanted == key) || before.ends_with("git+");
        rest[..rest.floor_char_boundary(1000)].split(['"', '\'', ' ', ',', '}']).next().filter(|_| is_wanted)
    })
}

/// Here `url` is also the key of sponsors.
fn of_composer(text: &str) -> Vec<String> {
    let lock: Value = serde_json::from_str(text).unwrap_or_default();
    let packages = ["packages", "packages-dev"].into_iter().filter_map(|list| lock[list].as_array()).flatten();
    packages.filter_map(|package| rule(package["dist"]["url"].as_str()?)).collect()
}

/// Only a name is proposed. An address may be a private one, and that is for the user to think of.
fn rule(address: &str) -> Option<String> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let destination = Destination::new(url.domain()?, url.port_or_known_default()?)?;
    let rule = destination.name().filter(|name| name.contains('.')).map(|_| destination.rule())?;
    rule.parse::<bulkhead_protocol::hosts::Rule>().is_ok().then_some(rule)
}
