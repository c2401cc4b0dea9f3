//! A profile taken apart into single facts, which are the same on every machine.

use bulkhead_sandbox::{Condition, Rule};
use serde::Serialize;
use serde_json::Value;

use super::{View, describe, opening, terms, word};

/// The smallest thing that one profile can have and another lack.
#[derive(Serialize)]
pub struct Fact {
    pub rule: String,
    pub why: String,
}

impl View<'_> {
    pub fn facts(&self) -> Vec<Fact> {
        let mut facts = Vec::new();
        let mut add = |rule, why: &str| facts.push(Fact { rule, why: why.into() });
        for grant in self.grants() {
            let rights =
                if grant.rights.is_empty() { vec!["hold".into()] } else { grant.rights.iter().map(word).collect() };
            for path in &grant.paths {
                for right in &rights {
                    add(format!("{right} {path}{}", terms(grant)), &grant.why);
                }
            }
        }
        self.profile.opens.iter().for_each(|open| add(opening(open), &open.why));
        for rule in self.profile.rules.iter().chain(&self.shared_rules()).flat_map(one_value_each) {
            rule.calls.iter().for_each(|call| add(describe(&rule, call), &rule.why));
        }
        add(self.otherwise(), "");
        // The number of spares grants nothing.
        for (name, value) in self.settings().into_iter().filter(|(name, _)| name != "spares") {
            match value {
                Value::Array(items) => items.iter().for_each(|item| add(format!("{name} has {item}"), "")),
                value => add(format!("{name} = {value}"), ""),
            }
        }
        facts
    }
}

/// The rules that together are `rule`, with no choice of values in any condition.
fn one_value_each(rule: &Rule) -> Vec<Rule> {
    let Some(index) = rule.when.iter().position(|condition| condition.is.len() > 1) else { return vec![rule.clone()] };
    let with = |value: &String| {
        let mut narrower = rule.clone();
        narrower.when[index] = Condition { is: vec![value.clone()], ..rule.when[index].clone() };
        one_value_each(&narrower)
    };
    rule.when[index].is.iter().flat_map(with).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::Path;

    use bulkhead_sandbox::Profile;
    use similar::TextDiff;

    use super::*;

    const UPDATE: &str = "UPDATE_SNAPSHOTS";

    /// Sorted and without the reasons, so that only a change in what is enforced changes it.
    fn snapshot(name: &str) -> String {
        let policy = Default::default();
        let facts = View::of(name, &policy).unwrap().facts();
        facts.into_iter().map(|fact| fact.rule + "\n").collect::<BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn every_profile_is_as_its_snapshot_says() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("sandbox-profiles/snapshots");
        let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let saved = files.map(|file| file.file_stem().unwrap().to_str().unwrap().to_owned());
        let mut changes = String::new();
        for name in saved.chain(Profile::names().map(String::from)).collect::<BTreeSet<_>>() {
            let file = folder.join(format!("{name}.txt"));
            let old = fs::read_to_string(&file).unwrap_or_default();
            let new = if Profile::names().any(|known| known == name) { snapshot(&name) } else { String::new() };
            if std::env::var_os(UPDATE).is_some() {
                if new.is_empty() { fs::remove_file(file) } else { fs::write(file, new) }.unwrap();
            } else {
                let diff = TextDiff::from_lines(&old, &new);
                changes += &diff.unified_diff().context_radius(0).header(&format!("{name}.txt"), &name).to_string();
            }
        }
        assert!(
            changes.is_empty(),
            "{changes}\nThe profiles differ from sandbox-profiles/snapshots. If that is meant, run this and commit the result:\n  \
             {UPDATE}=1 cargo test --bin bulkhead snapshot"
        );
    }
}
