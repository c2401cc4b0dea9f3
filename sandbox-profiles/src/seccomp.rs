//! Compiles a profile's system call rules into seccomp filters.
//!
//! The first filter is always an allow-list, which also shuts out the x32 and 32-bit entry points.
//! seccompiler gives a filter one action, so each kind of answer is a further filter on top.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use syscalls::Sysno;

use crate::constants::evaluate;
use crate::profile::{Answer, Condition, Profile, Rule, load_group};
use crate::sys::notify::{Listener, install_with_listener};

/// For each system call, the cases that match. A case with no condition always does.
type Table = BTreeMap<i64, Vec<Vec<SeccompCondition>>>;

pub struct Filters(Vec<BpfProgram>);

impl Filters {
    pub fn of(profile: &Profile) -> Result<Filters> {
        Filters::compile(profile, &profile.rules)
    }

    /// Installing a large filter is slow, so a template installs the profile's once, together with
    /// what it needs in order to fork. Each worker then installs the second, small set of filters,
    /// which takes that surplus away again.
    pub fn for_template(profile: &Profile) -> Result<(Filters, Filters)> {
        let forking = load_group("template")?;
        let rules = match &profile.command {
            None => profile.rules.clone(),
            // A command inherits these filters, so what only it or only its supervisor is refused
            // or must ask for is left to `CommandFilters`.
            Some(command) => [profile.shared_rules(), command.shared_rules()].concat(),
        };
        let own = table(&rules)?;
        let mut surplus = table(&forking)?;
        surplus.retain(|call, cases| {
            let kept = own.get(call).map_or(&[][..], Vec::as_slice);
            cases.retain(|case| !kept.iter().any(|kept| kept.is_empty() || kept == case));
            !cases.is_empty()
        });
        let seal =
            (!surplus.is_empty()).then(|| program(surplus, refusal(profile), SeccompAction::Allow)).transpose()?;
        Ok((Filters::compile(profile, &[rules, forking].concat())?, Filters(seal.into_iter().collect())))
    }

    fn compile(profile: &Profile, rules: &[Rule]) -> Result<Filters> {
        let mut programs = Vec::new();
        let answers: BTreeSet<_> = rules.iter().filter_map(|rule| rule.answer).collect();
        for answer in answers {
            let answered = table(rules.iter().filter(|rule| rule.answer == Some(answer)))?;
            programs.push(program(answered, action(answer), SeccompAction::Allow)?);
        }
        // Last, since it may not allow installing another.
        programs.push(program(table(rules)?, SeccompAction::Allow, refusal(profile))?);
        Ok(Filters(programs))
    }

    pub fn install(&self) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|program| seccompiler::apply_filter(program))
            .context("cannot install a seccomp filter")
    }
}

/// What a command and its supervisor install on top of the filters that they share.
pub struct CommandFilters {
    asking: BpfProgram,
    refusing: Filters,
    unsupervised: Filters,
    /// For the supervisor, once it has forked.
    pub supervisor: Filters,
    /// The calls that Landlock covers, and that the supervisor may therefore let continue.
    pub covered: BTreeSet<i32>,
}

impl CommandFilters {
    pub fn of(supervisor: &Profile, command: &Profile, is_split: bool) -> Result<CommandFilters> {
        let answered = |answers: &[Answer]| {
            let rules = command.rules.iter().filter(|rule| is_split || !rule.if_split);
            table(rules.filter(|rule| rule.answer.is_some_and(|answer| answers.contains(&answer))))
        };
        let refuse = |answers| {
            anyhow::Ok(Filters(vec![program(answered(answers)?, action(Answer::Eperm), SeccompAction::Allow)?]))
        };
        let mut asking =
            program(answered(&[Answer::Ask, Answer::AskOnly])?, action(Answer::Ask), SeccompAction::Allow)?;
        let is_marker = |code, k| u32::from(code) == libc::BPF_RET | libc::BPF_K && k == u32::from(action(Answer::Ask));
        for instruction in asking.iter_mut().filter(|instruction| is_marker(instruction.code, instruction.k)) {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
        let given_up = table(supervisor.rules.iter().filter(|rule| rule.answer == Some(Answer::Eperm)))?;
        Ok(CommandFilters {
            supervisor: Filters(vec![program(given_up, action(Answer::Eperm), SeccompAction::Allow)?]),
            asking,
            refusing: refuse(&[Answer::Eperm])?,
            unsupervised: refuse(&[Answer::Eperm, Answer::AskOnly])?,
            covered: answered(&[Answer::Ask])?.into_keys().map(|call| call as i32).collect(),
        })
    }

    /// The inner error says why no listener can be had. The process is confined either way.
    pub fn install(&self, supervisor_can_read: Result<(), Errno>) -> Result<Result<Listener, Errno>> {
        let listener = supervisor_can_read.and_then(|()| install_with_listener(&self.asking));
        if listener.is_ok() { &self.refusing } else { &self.unsupervised }.install()?;
        Ok(listener)
    }
}

pub fn syscall_name(number: i32) -> Cow<'static, str> {
    Sysno::new(number as usize).map_or_else(|| format!("number {number}").into(), |call| call.name().into())
}

fn refusal(profile: &Profile) -> SeccompAction {
    profile.otherwise.map_or(SeccompAction::Trap, action)
}

fn action(answer: Answer) -> SeccompAction {
    match answer {
        Answer::Enosys => SeccompAction::Errno(libc::ENOSYS as u32),
        Answer::Eperm => SeccompAction::Errno(libc::EPERM as u32),
        // A marker, as seccompiler has no action for user notification. Left as it is, it gives ENOSYS.
        Answer::Ask | Answer::AskOnly => SeccompAction::Trace(0),
    }
}

fn table<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> Result<Table> {
    let mut table = Table::new();
    for rule in rules {
        let mut cases = vec![Vec::new()];
        for condition in &rule.when {
            let choices = choices(condition)?;
            let extend = |case: &Vec<_>| {
                choices.iter().map(|choice| [&case[..], std::slice::from_ref(choice)].concat()).collect::<Vec<_>>()
            };
            cases = cases.iter().flat_map(extend).collect();
        }
        for name in &rule.calls {
            match Sysno::from_str(name) {
                Ok(call) => table.entry(call.id().into()).or_default().extend(cases.clone()),
                // Newer architectures lack the old forms, such as `open`.
                Err(()) => ensure!(syscalls::x86_64::Sysno::from_str(name).is_ok(), "unknown system call {name}"),
            }
        }
    }
    Ok(table)
}

fn choices(condition: &Condition) -> Result<Vec<SeccompCondition>> {
    let compare = |op, value: &String| {
        let len = if condition.wide { SeccompCmpArgLen::Qword } else { SeccompCmpArgLen::Dword };
        Ok(SeccompCondition::new(condition.arg, len, op, evaluate(value)?)?)
    };
    ensure!(condition.is.is_empty() == condition.is_not.is_some(), "a condition needs either `is` or `is_not`");
    ensure!(condition.mask.is_none() || condition.is_not.is_none(), "`is_not` takes no mask");
    let equal = condition.mask.as_deref().map(evaluate).transpose()?.map_or(SeccompCmpOp::Eq, SeccompCmpOp::MaskedEq);
    let unequal = condition.is_not.iter().map(|value| compare(SeccompCmpOp::Ne, value));
    condition.is.iter().map(|value| compare(equal.clone(), value)).chain(unequal).collect()
}

fn program(table: Table, matched: SeccompAction, otherwise: SeccompAction) -> Result<BpfProgram> {
    let mut rules = BTreeMap::new();
    for (call, cases) in table {
        let always = cases.iter().any(Vec::is_empty);
        rules.insert(call, cases.into_iter().filter(|_| !always).map(SeccompRule::new).collect::<Result<_, _>>()?);
    }
    Ok(SeccompFilter::new(rules, otherwise, matched, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_compiles_and_every_rule_has_its_reason() {
        for name in Profile::names() {
            let profile = Profile::load(name).unwrap();
            Filters::for_template(&profile).unwrap();
            profile.hash(&Default::default()).unwrap();
            assert!(profile.rules.iter().all(|rule| !rule.why.is_empty()), "{name}");
            assert!(profile.grants.iter().all(|grant| !grant.why.is_empty()), "{name}");
        }
        for tool in bulkhead_protocol::TOOLS {
            assert!(Profile::names().any(|name| name == tool.profile), "{}", tool.name);
        }
    }
}
