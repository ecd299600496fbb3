//! The spec, checked and compiled into one watch for each rule and each source that the rule reads.
//!
//! The spec has names and conditions as the user wrote them. A [`Watch`] has them as a [`Selection`]: numbered fields,
//! and a predicate for each kind of event, which the decoder applies to every record.
//!
//! May import: `calendar`, `error`, `event`, `expression`, `spec`.

mod columns;
mod computed;
mod config;
mod key;
mod key_list;
mod message_field;
mod selection;
mod step;
mod timing;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch::EventTime;
use tidewatch::checkpoint::SavedState;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{TimeError, TimeParser};
use tidewatch_formats::{Field, Revision};

pub(crate) use self::columns::DELETED_AT;
pub(crate) use self::config::{ExtractConfig, Formats, MAX_CLOCK_SKEW};
pub(crate) use self::key::is_scientific;
pub(crate) use self::key_list::{ExpectedKeys, KeyList};
pub(crate) use self::message_field::MessageField;
pub(crate) use self::selection::{EventSelector, Predicate, Selection};
pub(crate) use self::step::Step;
pub(crate) use self::timing::Timing;
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::spec::{JobSpec, RuleOptions, SourceOptions, check};

/// One rule together with one source that it reads: all that is needed to turn that source's records into the rule's events.
/// A command has one watch. A job file whose rule starts cases in `orders` and ends them in `payments` has two.
#[derive(Clone)]
pub(crate) struct Watch {
    /// The rule's index in the spec.
    pub(crate) rule_index: usize,
    pub(crate) rule: RuleOptions,
    pub(crate) source: SourceOptions,
    /// Whether the rule reads a live source. If this source is finite, it is then the rule's history.
    pub(crate) is_of_live_rule: bool,
    /// The text of `--until`, which is part of the job's identity even if it is `now`.
    pub(crate) until: Option<String>,
    pub(crate) encoding: &'static Encoding,
    pub(crate) config: ExtractConfig,
    /// Starts before this time open no case, because their ends may lie before where reading began.
    pub(crate) opens_from: Option<EventTime>,
    /// The conditions of the job's first run, by option, if they have been changed since.
    pub(crate) first_conditions: Option<BTreeMap<String, String>>,
    /// The fields that later rules read from this one's start records.
    pub(crate) passed_on: Vec<Field>,
}

impl Watch {
    /// Checks the spec, and compiles its watches in the order of its rules.
    pub(crate) fn all_of(options: &JobSpec) -> Result<Vec<Self>> {
        check::resources(options)?;
        let mut watches = Vec::new();
        for (rule_index, rule) in options.rules.iter().enumerate() {
            check::rule(rule_index, options)?;
            let timing = Timing::of(rule, options).map_err(|error| error.about(&rule.name, ""))?;
            let expected = rule.rule.as_silence().and_then(|it| it.expect.as_ref()).map(|_| Arc::default());
            for source in options.sources.iter().filter(|source| rule.rule.reads(&source.name)) {
                check::rule_on_source(rule, source, options)?;
                let watch = Self::new(rule_index, source, options, timing.clone(), expected.clone());
                watches.push(watch.map_err(|error| error.about(&rule.name, &source.name))?);
            }
        }
        options.sources.iter().try_for_each(|source| check::source(source, options))?;
        if let (Some(first), Some(text)) = (watches.first(), &options.until) {
            let until = Some(read_instant("--until", text, &first.config.times)?);
            watches.iter_mut().for_each(|watch| watch.config.until = until);
        }
        Ok(watches)
    }

    fn new(
        rule_index: usize,
        source: &SourceOptions,
        options: &JobSpec,
        timing: Timing,
        expected: Option<Arc<ExpectedKeys>>,
    ) -> Result<Self> {
        let (rule, passed_on) =
            (&options.rules[rule_index], step::fields_passed_on(rule_index, source, options)?);
        let times = TimeParser::new(source.time_zone.as_deref(), source.time_format.as_deref())?
            .with_year(source.year)?;
        let formats = formats(rule, source, &passed_on, Revision::Second)?;
        let config = ExtractConfig {
            formats,
            times,
            timing,
            expected,
            until: None,
            wall_clock: now(),
            own_time: EventTime::MIN,
        };
        Ok(Self {
            rule_index,
            rule: rule.clone(),
            source: source.clone(),
            is_of_live_rule: options.is_live_rule(rule_index),
            until: options.until.clone(),
            encoding: tidewatch_formats::encoding(source.encoding.as_deref())?,
            opens_from: None,
            first_conditions: None,
            config,
            passed_on,
        })
    }

    /// Switches to the revision of the formats with which the job began, so that a resumed job reads its files alike.
    pub(crate) fn keep_to(&mut self, revision: Revision) -> Result<()> {
        self.config.formats = formats(&self.rule, &self.source, &self.passed_on, revision)?;
        Ok(())
    }

    /// `RULE/SOURCE`, which is unique in the job. Empty for a command's watch.
    pub(crate) fn name(&self) -> String {
        watch_name(&self.rule.name, &self.source.name)
    }

    /// Whether the rule goes on until the job is stopped.
    pub(crate) fn is_endless(&self) -> bool {
        self.is_of_live_rule && self.until.is_none()
    }

    pub(crate) fn is_history(&self) -> bool {
        self.is_of_live_rule && !self.source.is_live()
    }

    /// Whether its files may be missing, as history that the job with this `state` has read. If the job hasn't read them, the
    /// check of the state says which file it misses.
    pub(crate) fn may_be_gone(&self, state: Option<&Path>) -> bool {
        self.is_history() && state.is_some_and(SavedState::exists_at)
    }

    /// Whether the source has events of a kind that `is_wanted` accepts.
    pub(crate) fn has(&self, is_wanted: impl Fn(Kind) -> bool) -> bool {
        self.config.selection().events.iter().any(|event| is_wanted(event.kind))
    }

    /// Adds the rule's and the source's names to an error, so that a job file can point at their tables.
    pub(crate) fn place(&self, error: Error) -> Error {
        error.about(&self.rule.name, &self.source.name)
    }
}

fn formats(
    rule: &RuleOptions,
    source: &SourceOptions,
    passed_on: &[Field],
    revision: Revision,
) -> Result<Arc<Formats>> {
    Ok(Arc::new(Formats::new(Selection::new(rule, source, passed_on)?, source.pattern.as_deref(), revision)?))
}

pub(crate) fn watch_name(rule: &str, source: &str) -> String {
    if rule.is_empty() { String::new() } else { format!("{rule}/{source}") }
}

/// An operator's id, such as `deadline unpaid`, under which checkpoints store its state.
pub(crate) fn operator_id(kind: &str, name: &str) -> String {
    if name.is_empty() { kind.to_owned() } else { format!("{kind} {name}") }
}

/// The kind and any name that [`operator_id`] has joined.
pub(crate) fn operator_parts(id: &str) -> (&str, Option<&str>) {
    id.split_once(' ').map_or((id, None), |(kind, name)| (kind, Some(name)))
}

pub(crate) fn now() -> EventTime {
    EventTime::from_unix_millis(jiff::Timestamp::now().as_millisecond())
}

/// Parses the value of `--until` or `--from`, which may be `now`, in the source's time zone.
pub(crate) fn read_instant(option: &str, text: &str, times: &TimeParser) -> Result<EventTime> {
    let text = text.trim();
    match times.read(text) {
        Ok(stamp) => Ok(stamp.time),
        Err(_) if text.eq_ignore_ascii_case("now") => Ok(now()),
        Err(error) => {
            let is_ambiguous = matches!(error, TimeError::AmbiguousOrder(_));
            let what = if is_ambiguous { "must put the year first" } else { "is not a time" };
            let words = if option == "--from" { "earliest or latest" } else { "now" };
            let advice = format!("write one such as 2026-03-01T18:00:00Z, or {words}");
            Err(Error::Usage(format!("{option} {} {what}: {advice}", quote(text))))
        }
    }
}
