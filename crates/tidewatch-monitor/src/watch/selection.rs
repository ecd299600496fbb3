//! Which fields and which records mean what to a rule, compiled from its options and its source's.

use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::{list, quote};
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{Field, FieldId, FieldUse, Projection, Revision, Schema};

use crate::error::{Error, Result};
use crate::event::Kind;
use crate::spec::{Condition, DeadlineRule, Rule, RuleOptions, SourceOptions, Trigger};

/// A record that is stamped further ahead of the wall clock than this is rejected.
pub(crate) const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60 * 60);

/// Everything that decides which events a record holds.
#[derive(Clone)]
pub(crate) struct ExtractConfig {
    pub(crate) formats: Arc<Formats>,
    pub(crate) times: TimeParser,
    pub(crate) until: Option<EventTime>,
    /// For a finite input it is read once, so that every pass and every resumed run classifies a record alike.
    pub(crate) wall_clock: EventTime,
    /// The current live record's timestamp or arrival, which serves if no time field is named.
    pub(crate) own_time: EventTime,
}

impl ExtractConfig {
    #[inline]
    pub(crate) fn selection(&self) -> &Selection {
        &self.formats.selection
    }

    #[inline]
    pub(crate) fn is_in_the_future(&self, time: EventTime) -> bool {
        time > self.wall_clock + MAX_CLOCK_SKEW
    }

    #[inline]
    pub(crate) fn is_after_until(&self, time: EventTime) -> bool {
        self.until.is_some_and(|until| time > until)
    }
}

/// A selection, with the schema that reads its fields from records.
pub(crate) struct Formats {
    pub(crate) selection: Selection,
    pub(crate) schema: Arc<Schema>,
}

impl Formats {
    pub(crate) fn new(selection: Selection, pattern: Option<&str>, revision: Revision) -> Result<Self> {
        Ok(Self { schema: Arc::new(Schema::new(selection.projection(), pattern, revision)?), selection })
    }
}

/// Which records are one kind of event, and when they happened.
pub(crate) struct EventSelector {
    pub(crate) kind: Kind,
    /// The option that selects them, for messages.
    pub(crate) option: &'static str,
    pub(crate) predicate: Predicate,
    pub(crate) time: FieldId,
}

/// What makes a record an event of some kind.
pub(crate) enum Predicate {
    Always,
    /// Its time field is not empty, as in a table with a column for each kind of event.
    HasTime,
    Condition(FieldId, Condition),
}

impl EventSelector {
    /// The field that decides whether a record is such an event.
    pub(crate) fn deciding_field(&self) -> FieldId {
        match self.predicate {
            Predicate::Condition(field, _) => field,
            Predicate::Always | Predicate::HasTime => self.time,
        }
    }
}

/// The fields that a rule reads from a source, and what each of them is for.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) fields: Vec<Field>,
    pub(crate) key: Option<FieldId>,
    pub(crate) time: Option<FieldId>,
    pub(crate) events: Vec<EventSelector>,
    pub(crate) due: Option<FieldId>,
    pub(crate) within: Option<Duration>,
    /// Whether a start after a closed case opens a new one.
    pub(crate) repeats: bool,
    /// `None` keeps every field.
    pub(crate) keep: Option<Vec<FieldId>>,
    /// The fields that come with a live record and are not in it: its time, and a message's key and topic.
    pub(crate) own_time: Option<FieldId>,
    pub(crate) message_key: Option<FieldId>,
    pub(crate) topic: Option<FieldId>,
}

const MESSAGE_KEY: &str = "@key";
const TOPIC: &str = "@topic";
const OWN_TIME: &str = "own timestamp";

impl Selection {
    pub(crate) fn new(options: &RuleOptions, source: &SourceOptions) -> Result<Self> {
        let (mut selection, is_deadline) = (Self::default(), matches!(options.rule, Rule::Deadline(_)));
        let key = options.rule.key().or(source.key.as_ref()).map(String::as_str);
        let key = key.or((is_deadline && source.is_kafka()).then_some(MESSAGE_KEY));
        selection.key = key.map(|name| selection.field(name, "--key", FieldUse::Required));
        selection.time = source.time.as_ref().map(|name| selection.field(name, "--time", FieldUse::Required));
        match &options.rule {
            Rule::Deadline(rule) => selection.add_deadline(rule, source)?,
            Rule::Silence(rule) => {
                selection.within = rule.within;
                let time = selection
                    .common_time(source)
                    .ok_or_else(|| Error::usage("name the time field with --time"))?;
                let (kind, option) = (Kind::SignOfLife, "--where");
                let predicate = selection.condition(rule.condition.as_ref(), option);
                let predicate = predicate.unwrap_or(Predicate::Always);
                selection.events.push(EventSelector { kind, option, predicate, time });
            }
        }
        if source.is_kafka() {
            [selection.message_key, selection.topic] =
                [MESSAGE_KEY, TOPIC].map(|name| selection.fields.iter().position(|field| field.name == name));
        }
        if let Some(names) = &source.keep {
            if source.is_kafka() && names.iter().any(|name| [MESSAGE_KEY, TOPIC].contains(&name.as_str())) {
                return Err(Error::usage("--keep takes only fields of the message's value"));
            }
            let mut keep = Vec::new();
            for name in names.iter().filter(|name| !name.trim().is_empty()) {
                let field = selection.field(name, "--keep", FieldUse::Passthrough);
                keep.extend(Some(field).filter(|field| !keep.contains(field)));
            }
            selection.keep = Some(keep);
        }
        Ok(selection)
    }

    /// Every field that an event or the clock takes its time from, once.
    pub(crate) fn time_fields(&self) -> Vec<FieldId> {
        let mut fields: Vec<_> = self.events.iter().map(|event| event.time).chain(self.time).collect();
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    /// Each condition, with its option and the field that it tests.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = (&'static str, FieldId, &Condition)> {
        self.events.iter().filter_map(|event| match &event.predicate {
            Predicate::Condition(field, condition) => Some((event.option, *field, condition)),
            _ => None,
        })
    }

    /// The selectors of ends and cancels.
    pub(crate) fn closing_events(&self) -> impl Iterator<Item = &EventSelector> {
        self.events.iter().filter(|event| event.kind.is_closing())
    }

    /// Whether the rule is `silence` with no key, which treats all the records as one series.
    pub(crate) fn is_one_series(&self) -> bool {
        self.key.is_none()
    }

    /// Whether a message may quote a field's values. `--keep` bounds all that leaves the job, but for the key.
    pub(crate) fn may_show(&self, field: FieldId) -> bool {
        self.key == Some(field)
            || self.is_beside_record(field)
            || self.keep.as_ref().is_none_or(|keep| keep.contains(&field))
    }

    /// The sentence that lists a field's quoted `values`, for a message about a condition that matches nothing.
    pub(crate) fn values_seen(&self, field: FieldId, values: impl Iterator<Item = String>) -> String {
        let name = quote(&self.fields[field].name);
        match self.may_show(field) {
            true => format!("Values seen in {name}: {}", list(values)),
            false => format!("The values in {name} are not shown, since --keep leaves it out"),
        }
    }

    /// What the parsers need to know: the fields, and how to tell a record from a header.
    fn projection(&self) -> Projection {
        let mut known_values = Vec::new();
        for (_, field, condition) in self.conditions() {
            known_values.extend(condition.values().iter().map(|value| (field, value.clone())));
        }
        let is_read_as_text = |field: &FieldId| {
            [self.key, self.due].contains(&Some(*field))
                || self.conditions().any(|(_, tested, _)| tested == *field)
                || self.keep.iter().flatten().any(|kept| kept == field)
        };
        Projection {
            instant_fields: self.time_fields().into_iter().filter(|field| !is_read_as_text(field)).collect(),
            fields: self.fields.clone(),
            keep: self.keep.clone(),
            time_fields: self.time_fields().into_iter().chain(self.due).collect(),
            metadata_fields: [self.own_time, self.message_key, self.topic].into_iter().flatten().collect(),
            record_times: self.events.iter().map(|event| event.time).collect(),
            known_values,
        }
    }

    /// Whether a field comes with the record, and is not to be looked for in it.
    pub(crate) fn is_beside_record(&self, field: FieldId) -> bool {
        [self.own_time, self.message_key, self.topic].contains(&Some(field))
    }

    pub(crate) fn needs_no_field(&self) -> bool {
        (0..self.fields.len()).all(|field| self.is_beside_record(field))
    }

    fn common_time(&mut self, source: &SourceOptions) -> Option<FieldId> {
        if self.time.is_none() && source.is_live() {
            self.own_time = Some(self.field(OWN_TIME, "--time", FieldUse::Passthrough));
            self.time = self.own_time;
        }
        self.time
    }

    fn add_deadline(&mut self, rule: &DeadlineRule, source: &SourceOptions) -> Result<()> {
        if self.key.is_none() {
            return Err(Error::usage("name the key field with --key"));
        }
        let [start, end, cancel] = &rule.triggers();
        let triggers = [
            (Kind::Start, start, ["--start", "--start-time"]),
            (Kind::End, end, ["--end", "--end-time"]),
            (Kind::Cancel, cancel, ["--cancel", "--cancel-time"]),
        ];
        for (kind, trigger, options) in triggers.into_iter().filter(|it| it.1.applies_to(&source.name)) {
            self.add_trigger(kind, trigger, options, source)?;
        }
        self.repeats = rule.repeat;
        let due = rule.due.as_ref().filter(|_| start.applies_to(&source.name));
        self.due = due.map(|name| self.field(name, "--due", FieldUse::Optional));
        self.within = rule.within;
        Ok(())
    }

    fn add_trigger(
        &mut self,
        kind: Kind,
        trigger: &Trigger,
        [option, time_option]: [&'static str; 2],
        source: &SourceOptions,
    ) -> Result<()> {
        let condition = self.condition(trigger.condition.as_ref(), option);
        let own_time = trigger.time.as_ref().map(|name| self.field(name, time_option, FieldUse::Optional));
        let (option, predicate) = match (condition, own_time) {
            (Some(condition), _) => (option, condition),
            (None, Some(_)) => (time_option, Predicate::HasTime),
            (None, None) => (option, Predicate::Always),
        };
        let no_time =
            || Error::Usage(format!("{option} needs a time field: name it with --time or {time_option}"));
        let time = own_time.or_else(|| self.common_time(source)).ok_or_else(no_time)?;
        self.events.push(EventSelector { kind, option, predicate, time });
        Ok(())
    }

    fn condition(&mut self, condition: Option<&Condition>, option: &'static str) -> Option<Predicate> {
        condition
            .map(|it| Predicate::Condition(self.field(&it.field, option, FieldUse::Required), it.clone()))
    }

    fn field(&mut self, name: &str, option: &'static str, need: FieldUse) -> FieldId {
        let id = self.fields.iter().position(|field| field.name == name).unwrap_or_else(|| {
            self.fields.push(Field { name: name.to_owned(), option, usage: need });
            self.fields.len() - 1
        });
        self.fields[id].usage = need.max(self.fields[id].usage);
        id
    }
}
