//! The checks of a spec that need no input: an option that is missing, out of range, or at odds with another.

use tidewatch::Job;

use super::{JobSpec, Rule, RuleOptions, SourceOptions};
use crate::error::{Error, Result};

const LEAST_MEMORY_BYTES: usize = 16_000_000;

pub(crate) fn resources(spec: &JobSpec) -> Result<()> {
    if spec.workers.is_some_and(|workers| !(1..=Job::MAX_WORKERS).contains(&workers)) {
        Err(Error::Usage(format!("--workers must be from 1 to {}", Job::MAX_WORKERS)))
    } else if spec.memory_bytes.is_some_and(|bytes| bytes < LEAST_MEMORY_BYTES) {
        Err(Error::Usage("--memory must be at least 16M".to_owned()))
    } else {
        Ok(())
    }
}

/// Finds what a rule lacks, whatever its sources.
pub(crate) fn rule(RuleOptions { name, rule, .. }: &RuleOptions) -> Result<()> {
    let Rule::Deadline(rule) = rule else { return Ok(()) };
    let (option, message) = match rule.triggers() {
        [start, ..] if !start.is_given() => (
            "--start",
            "say which records open a case with --start, such as --start type=create, or with --start-time",
        ),
        [_, end, _] if !end.is_given() => (
            "--end",
            "say which records complete a case with --end, such as --end type=pay, or with --end-time",
        ),
        _ if rule.within.is_none() && rule.due.is_none() => {
            ("--within", "give the limit with --within, such as --within 30m, or a deadline field with --due")
        }
        _ => return Ok(()),
    };
    Err(Error::Usage(message.to_owned()).about(name, "").at(option))
}

/// Checks a rule together with one source that it reads.
pub(crate) fn rule_on_source(rule: &RuleOptions, source: &SourceOptions, spec: &JobSpec) -> Result<()> {
    let (option, reason) = match rule.only.iter().flatten().find(|it| !rule.rule.outcomes().contains(it)) {
        _ if source.follow && !source.is_kafka() && spec.until.is_some() => {
            ("--until", "is for an input that ends, so it can't go with --follow")
        }
        _ if rule.rule.is_per_case() && spec.is_endless() => {
            ("--per-case", "is for an input that ends, since until then a late end may change a case's row")
        }
        Some(outcome) => {
            ("--per-case", &*format!("writes no {} lines, so --only can't name them", outcome.name()))
        }
        None => return Ok(()),
    };
    Err(Error::Usage(format!("{option} {reason}")).about(&rule.name, &source.name).at(option))
}

pub(crate) fn source(source: &SourceOptions, spec: &JobSpec) -> Result<()> {
    let readers = spec.rules.iter().filter(|rule| rule.rule.reads(&source.name)).count();
    let for_kafka = [("--from", source.from.is_some()), ("--group", source.group.is_some())];
    let for_live = [
        ("--max-delay", source.max_delay.is_some()),
        ("--grace", source.grace.is_some()),
        ("--max-stall", source.max_stall.is_some()),
        ("--no-quiet", source.no_quiet),
        ("--skip-lost", source.skip_lost),
    ];
    let given =
        |flags: &[(&'static str, bool)]| flags.iter().find_map(|&(flag, is_given)| is_given.then_some(flag));
    let is_stdin = source.reads_stdin();
    let (option, message) = match (given(&for_kafka), given(&for_live)) {
        _ if readers == 0 => (None, "no rule reads it"),
        _ if source.inputs.is_empty() => (None, "it has no input"),
        _ if !source.is_live() && spec.is_live() => {
            (Some("--follow"), "another source is live, so this one needs --follow")
        }
        (Some(flag), _) if !source.is_kafka() => (Some(flag), &*format!("{flag} is only for a Kafka input")),
        (_, Some(flag)) if !source.is_live() => (
            Some(flag),
            &*format!("{flag} is only for Kafka and --follow: a finite input may be in any order"),
        ),
        _ if source.is_live() && !source.sheets.is_empty() => {
            (Some("--sheet"), "--sheet is for workbooks, which can't be read live")
        }
        _ if is_stdin && source.follow && source.inputs.len() > 1 => (
            Some("--follow"),
            "with --follow, standard input can't go with other inputs: make it a source of its own in a job file",
        ),
        _ if is_stdin && spec.sources.iter().filter(|other| other.reads_stdin()).count() > 1 => {
            (None, "only one source can read standard input")
        }
        _ if is_stdin && !source.follow && readers > 1 => {
            (Some("--follow"), "several rules can share standard input only with --follow: save it to a file")
        }
        _ => return Ok(()),
    };
    Err(Error::Usage(message.to_owned()).about("", &source.name).at(option))
}
