//! Messages in a job file's terms: settings in place of flags, and suggestions for misspelled names.

use clap::{Args, Command};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde::de::value::MapDeserializer;
use tidewatch_monitor::{DeadlineRule, JobOptions, SilenceRule};

use super::{RunFlags, TABLES};

/// Spells the flags in a message as settings: `--max-delay` as `max_delay`, and `--end-time` as `end.time`. It leaves alone
/// the user's own text, in backquotes, and the flags of `tidewatch run` that are no settings, such as `--overwrite`.
pub fn respell(message: &str) -> String {
    let Ok(flag) = Regex::new(r"`[^`]*`|--([a-z]+(?:-[a-z]+)*)") else { return message.to_owned() };
    let run = RunFlags::augment_args(Command::new("run"));
    let is_only_a_flag = |name| {
        run.get_arguments().any(|arg| arg.get_long() == Some(name) && !is_top_level(arg.get_id().as_str()))
    };
    let spell = |found: &Captures| match found.get(1).map(|name| &message[name.range()]) {
        Some(name) if !is_only_a_flag(name) => {
            format!("`{}`", name.replace("-time", ".time").replace('-', "_"))
        }
        _ => found[0].to_owned(),
    };
    flag.replace_all(message, spell).into_owned()
}

/// The key under which a flag stands in its table: `max_delay` for `--max-delay`, and `end` for `--end-time`.
pub(super) fn setting_of(flag: &str) -> String {
    let name = flag.trim_start_matches('-');
    name.strip_suffix("-time").unwrap_or(name).replace('-', "_")
}

/// The first flag that a message names, or nothing. It stands in for an error's `option` where the error comes from reading
/// the input, and was put together from the texts of several layers.
pub(super) fn first_flag(message: &str) -> &str {
    let flag = message.split_whitespace().find(|word| word.starts_with("--"));
    flag.unwrap_or_default().trim_end_matches([':', ',', '.', ')'])
}

/// Rewords serde's messages about fields. The `toml` crate keeps only their text, so this has to match on that.
pub(super) fn reword(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(name) = names.next().filter(|_| message.starts_with("unknown field")) else {
        return message.replace("missing field", "this table needs");
    };
    let known = Vec::from_iter(names);
    if is_top_level(name) && !TABLES.contains(&name) && name != "peers" {
        format!("`{name}` belongs at the top of the file, above the first table")
    } else if let Some(rule) = other_rule_with(name, &known) {
        format!(
            "`{name}` is a setting of a [{rule}.NAME] table, and not of this one. These are: {}",
            known.join(", ")
        )
    } else {
        format!("`{name}` is not a setting here{}", suggest(name, &known, "These are"))
    }
}

/// The kind of rule that has this setting, if the table with the `known` settings is a rule of the other kind.
fn other_rule_with(setting: &str, known: &[&str]) -> Option<&'static str> {
    let (rule, options) = match () {
        () if known.contains(&"repeat") => ("silence", SilenceRule::augment_args(Command::new(""))),
        () if known.contains(&"remind") => ("deadline", DeadlineRule::augment_args(Command::new(""))),
        () => return None,
    };
    let mut flags = options.get_arguments().filter_map(|it| it.get_long());
    flags.any(|flag| setting_of(flag) == setting).then_some(rule)
}

/// Ends a message about an unknown name with the nearest `known` one or, if none is near, with `lead` and them all.
pub(super) fn suggest(name: &str, known: &[&str], lead: &str) -> String {
    let scored = known.iter().map(|known| (strsim::jaro_winkler(&name.to_lowercase(), known), known));
    match scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!(": did you mean `{nearest}`?"),
        None => format!(". {lead}: {}", known.join(", ")),
    }
}

/// Whether a job file may have this key above its first table. Serde can't list a struct's fields, so this tries the key.
fn is_top_level(key: &str) -> bool {
    #[derive(Debug, thiserror::Error)]
    #[error("")]
    struct Probe {
        is_unknown: bool,
    }
    impl serde::de::Error for Probe {
        fn custom<T>(_: T) -> Self {
            Self { is_unknown: false }
        }

        fn unknown_field(_: &str, _: &[&str]) -> Self {
            Self { is_unknown: true }
        }
    }
    let tried = JobOptions::deserialize(MapDeserializer::new([(key, ())].into_iter()));
    !matches!(tried, Err(Probe { is_unknown: true }))
}
