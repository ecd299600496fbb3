//! `deadline` or `silence` with only an input: shows its fields, and proposes a command or a few to choose from.

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use indicatif::HumanCount;
use tidewatch_formats::text::{list, quote};
use tidewatch_monitor::{
    Candidate, Error, FieldProfile, Profile, Proposal, RuleKind, SourceOptions, profile,
};

use crate::exit::{Exit, WRONG_USAGE};
use crate::terminal::human;

const MOST_FIELDS: usize = 60;
const WIDEST_NAME: usize = 40;
const WIDEST_VALUE: usize = 30;
/// A field with more values than this is shown by a few examples.
const FEW_VALUES: usize = 20;

/// Exits as for wrong usage, so that a script does not take a proposal for a run with no outcomes.
pub fn run(source: &SourceOptions, rule_kind: RuleKind) -> Result<Exit, Error> {
    const UNDECIDED: &str = "No rule was given, so nothing was decided.";
    let given = Given(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect());
    let profile = profile(source, rule_kind)?;
    let has_own_deadlines = match &profile.proposal {
        Proposal::Clear(rule) => rule.has_own_deadlines,
        Proposal::Unsure { choices, .. } => choices.iter().all(|it| it.has_own_deadlines),
        Proposal::Nothing(_) => false,
    };
    let guess = |sentence| if given.has("--within") || has_own_deadlines { "" } else { sentence };
    let mut paragraphs =
        Vec::from_iter([fields(&profile)].into_iter().chain(profile.reading.clone().map(|it| vec![it])));
    match &profile.proposal {
        Proposal::Clear(rule) => {
            let fits = if profile.warnings.is_empty() { "fits the input" } else { "comes nearest" };
            let limit = guess(" The limit is a guess from these records.");
            let others = list(rule.other_ends.iter().map(|it| quote(it)));
            let others = (!rule.other_ends.is_empty())
                .then(|| format!("To watch another step, change the end to one of these: {others}."));
            paragraphs
                .extend([vec![format!("{UNDECIDED} This one {fits}.{limit}")], vec![given.command(rule)]]);
            paragraphs.push(rule.notes.iter().cloned().chain(others).collect());
        }
        Proposal::Unsure { why, choices } => {
            let advice = match choices.len() {
                1 => {
                    format!("Check this guess before you rely on it.{}", guess(" Its limit is a guess too."))
                }
                _ => format!(
                    "Choose the one that you mean.{}",
                    guess(" The limits are guesses from these records.")
                ),
            };
            paragraphs.push(vec![format!("{UNDECIDED} No rule is clearly right: {why}."), advice]);
            for rule in choices {
                let about = [format!("{}.", rule.result)].into_iter().chain(rule.notes.iter().cloned());
                paragraphs.push(about.chain([given.command(rule)]).collect());
            }
        }
        Proposal::Nothing(why) => {
            paragraphs.push(vec![format!(
                "No rule was given, and none can be proposed: {why}. --help has examples."
            )]);
        }
    }
    paragraphs.extend(profile.warnings.iter().map(|advice| vec![format!("But {advice}.")]));
    paragraphs.retain(|it| !it.is_empty());
    Ok(Exit { lines: paragraphs.join(&String::new()), status: WRONG_USAGE })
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

/// The command line as it was given, without the program's name.
struct Given(Vec<String>);

impl Given {
    /// The options, and the inputs from `--` on.
    fn parts(&self) -> (&[String], &[String]) {
        self.0.split_at(self.0.iter().position(|word| word == "--").unwrap_or(self.0.len()))
    }

    fn has(&self, option: &str) -> bool {
        self.parts().0.iter().any(|word| word.split('=').next() == Some(option))
    }

    /// The command with a rule's options added, but for those that it has.
    fn command(&self, rule: &Candidate) -> String {
        let (options, inputs) = self.parts();
        let limit = match rule.within.as_secs() / 3600 {
            // A day of working hours would be ambiguous.
            hours @ 24.. if self.has("--hours") => format!("{hours}h"),
            _ => human::duration(rule.within).replace(' ', ""),
        };
        let mut words = options.to_vec();
        for (option, value) in
            rule.options.iter().chain(&[("--within", Some(limit))]).filter(|it| !self.has(it.0))
        {
            match value {
                Some(value) if value.starts_with('-') => words.push(format!("{option}={value}")),
                _ => words.extend([(*option).to_owned()].into_iter().chain(value.clone())),
            }
        }
        format!(
            "  tidewatch {}",
            Vec::from_iter(words.iter().chain(inputs).map(|word| for_shell(word))).join(" ")
        )
    }
}

/// Quotes a word if a shell needs that. `shlex` would also quote `type=pay` and Chinese names, and would cut a
/// regular expression into pieces with different quotes, which nobody could edit.
fn for_shell(word: &str) -> String {
    let is_plain = word.starts_with(|it: char| it.is_alphanumeric() || "-_./".contains(it))
        && word.chars().all(|it| it.is_alphanumeric() || "=_-./,:+".contains(it));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
