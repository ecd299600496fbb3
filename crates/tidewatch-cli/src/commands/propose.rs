//! `deadline` or `silence` with only an input: shows its fields, and proposes a command.

use std::ffi::OsString;

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use indicatif::HumanCount;
use tidewatch_monitor::{Error, FieldProfile, Profile, Proposal, RuleKind, SourceOptions, profile};

use crate::exit::{Exit, WRONG_USAGE};
use crate::terminal::human;

const MOST_FIELDS: usize = 60;
const WIDEST_NAME: usize = 40;
const WIDEST_VALUE: usize = 30;
/// A field with more values than this is shown by a few examples.
const FEW_VALUES: usize = 20;

/// Exits as for wrong usage, so that a script does not take a proposal for a run with no outcomes.
pub fn run(source: &SourceOptions, rule_kind: RuleKind, has_limit: bool) -> Result<Exit, Error> {
    let profile = profile(source, rule_kind)?;
    let mut lines = fields(&profile);
    lines.push(String::new());
    match &profile.proposal {
        Ok(proposal) => {
            let limit = if has_limit { "" } else { " The limit is a guess from these records." };
            let fits = if profile.warnings.is_empty() { "fits the input" } else { "comes nearest" };
            lines.push(format!("No rule was given, so nothing was decided. This one {fits}.{limit}"));
            lines.extend([String::new(), format!("  {}", command(std::env::args_os(), proposal, has_limit))]);
        }
        Err(lack) => {
            lines.push(format!("No rule was given, and none can be proposed: {lack}. --help has examples."))
        }
    }
    lines.extend(profile.warnings.iter().flat_map(|advice| [String::new(), format!("But {advice}.")]));
    Ok(Exit { lines, status: WRONG_USAGE })
}

fn fields(profile: &Profile) -> Vec<String> {
    let shown = &profile.fields[..profile.fields.len().min(MOST_FIELDS)];
    let names = Vec::from_iter(shown.iter().map(|field| human::printable(&field.name)));
    let width = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0).min(WIDEST_NAME);
    let whose = if profile.is_whole { "the input's" } else { "a sample of" };
    let mut lines = vec![format!("Fields in {whose} {}:", human::count(profile.records as u64, "record"))];
    lines.extend(shown.iter().zip(&names).map(|(field, name)| {
        format!("  {}  {}", pad_str(name, width, Alignment::Left, None), values(field, profile.records))
    }));
    let more = profile.fields.len() - shown.len();
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines
}

fn values(field: &FieldProfile, records: usize) -> String {
    let short = |value: &str| truncate_str(&human::printable(value), WIDEST_VALUE, "…").into_owned();
    let different = format!("{} different", HumanCount(field.distinct as u64));
    let values = match field.span {
        _ if field.filled == 0 => return "always empty".to_owned(),
        Some((first, last)) => format!("times from {} to {} UTC", human::time(first), human::time(last)),
        None if field.distinct > FEW_VALUES || field.distinct == field.filled && field.distinct > 1 => {
            let examples = Vec::from_iter(field.frequent.iter().take(3).map(|(value, _)| short(value)));
            format!("{different}, such as {}", examples.join(", "))
        }
        None => {
            let frequent = field.frequent.iter();
            let counted =
                frequent.map(|(value, rows)| format!("{} ({})", short(value), HumanCount(*rows as u64)));
            let more = field.distinct - field.frequent.len();
            Vec::from_iter(counted.chain((more > 0).then(|| format!("and {more} more")))).join(", ")
        }
    };
    match records.saturating_sub(field.filled) {
        0 => values,
        empty => format!("{values}; empty in {}", HumanCount(empty as u64)),
    }
}

/// The command line as it was given, with the proposed options added.
fn command(given: impl Iterator<Item = OsString>, proposal: &Proposal, has_limit: bool) -> String {
    let mut words = Vec::from_iter(given.skip(1).map(|word| word.to_string_lossy().into_owned()));
    let inputs = words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let limit = (!has_limit).then(|| ("--within", Some(human::duration(proposal.within).replace(' ', ""))));
    for (option, value) in proposal.options.iter().chain(&limit) {
        match value {
            Some(value) if value.starts_with('-') => words.push(format!("{option}={value}")),
            _ => words.extend([(*option).to_owned()].into_iter().chain(value.clone())),
        }
    }
    format!("tidewatch {}", Vec::from_iter(words.iter().chain(&inputs).map(|word| for_shell(word))).join(" "))
}

/// Quotes a word if a shell needs that. `shlex` alone would also quote `type=pay` and Chinese names.
fn for_shell(word: &str) -> String {
    let is_plain = word.starts_with(char::is_alphanumeric)
        && word.chars().all(|it| it.is_alphanumeric() || "=_-./".contains(it));
    if is_plain {
        word.to_owned()
    } else {
        shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
    }
}
