//! The options that say which fields mean what, checked and compiled.

use std::time::Duration;

use crate::condition::Condition;
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::options::{DeadlineRule, Options, Rule, Trigger};

/// A field's place in [`Selection::fields`].
pub(crate) type FieldId = usize;

pub(crate) struct Field {
    pub(crate) name: String,
    /// The first option that names it.
    pub(crate) option: &'static str,
    pub(crate) need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// Only shown with outcomes.
    Kept,
    /// Empty in many records.
    Optional,
    /// A row that ends before it was cut short.
    Required,
}

/// Which records are one kind of event, and when they happened.
pub(crate) struct EventSelector {
    pub(crate) kind: Kind,
    /// The option that picks them.
    pub(crate) option: &'static str,
    pub(crate) test: Test,
    pub(crate) time: FieldId,
}

pub(crate) enum Test {
    Always,
    HasTime,
    Condition(FieldId, Condition),
}

impl EventSelector {
    /// The field that decides whether a record is such an event.
    pub(crate) fn deciding_field(&self) -> FieldId {
        match self.test {
            Test::Condition(field, _) => field,
            Test::Always | Test::HasTime => self.time,
        }
    }
}

#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) fields: Vec<Field>,
    pub(crate) key: Option<FieldId>,
    pub(crate) time: Option<FieldId>,
    pub(crate) events: Vec<EventSelector>,
    pub(crate) due: Option<FieldId>,
    pub(crate) within: Option<Duration>,
    /// `None` keeps every field.
    pub(crate) keep: Option<Vec<FieldId>>,
}

impl Selection {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let mut selection = Self::default();
        selection.key = options.key.as_ref().map(|name| selection.field(name, "--key", Need::Required));
        selection.time = options.time.as_ref().map(|name| selection.field(name, "--time", Need::Required));
        match &options.rule {
            Rule::Deadline(rule) => selection.add_deadline(rule)?,
            Rule::Silence(rule) => {
                let time = selection.time.ok_or_else(|| usage("name the time field with --time"))?;
                let test = selection.condition(rule.condition.as_ref(), "--where").unwrap_or(Test::Always);
                selection.events.push(EventSelector {
                    kind: Kind::SignOfLife,
                    option: "--where",
                    test,
                    time,
                });
            }
        }
        if let Some(names) = &options.keep {
            let mut keep = Vec::new();
            for name in names.iter().filter(|name| !name.trim().is_empty()) {
                let field = selection.field(name, "--keep", Need::Kept);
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

    fn add_deadline(&mut self, rule: &DeadlineRule) -> Result<()> {
        if self.key.is_none() {
            return Err(usage("name the key field with --key"));
        }
        if !self.add_trigger(Kind::Start, &rule.start, "--start", "--start-time")? {
            return Err(usage(
                "say which records open a case with --start, such as --start type=create, or with --start-time",
            ));
        }
        if !self.add_trigger(Kind::End, &rule.end, "--end", "--end-time")? {
            return Err(usage(
                "say which records complete a case with --end, such as --end type=pay, or with --end-time",
            ));
        }
        self.add_trigger(Kind::Cancel, &rule.cancel, "--cancel", "--cancel-time")?;
        self.due = rule.due.as_ref().map(|name| self.field(name, "--due", Need::Optional));
        self.within = rule.within;
        if self.within.is_none() && self.due.is_none() {
            return Err(usage(
                "give the limit with --within, such as --within 30m, or a deadline field with --due",
            ));
        }
        Ok(())
    }

    /// Returns whether the user asked for this kind of event at all.
    fn add_trigger(
        &mut self,
        kind: Kind,
        trigger: &Trigger,
        option: &'static str,
        time_option: &'static str,
    ) -> Result<bool> {
        let condition = self.condition(trigger.condition.as_ref(), option);
        let own_time = trigger.time.as_ref().map(|name| self.field(name, time_option, Need::Optional));
        let (option, test) = match (condition, own_time) {
            (Some(condition), _) => (option, condition),
            (None, Some(_)) => (time_option, Test::HasTime),
            (None, None) => return Ok(false),
        };
        let no_time = || usage(&format!("{option} needs a time field: name it with --time or {time_option}"));
        self.events.push(EventSelector {
            kind,
            option,
            test,
            time: own_time.or(self.time).ok_or_else(no_time)?,
        });
        Ok(true)
    }

    fn condition(&mut self, condition: Option<&Condition>, option: &'static str) -> Option<Test> {
        condition.map(|it| Test::Condition(self.field(&it.field, option, Need::Required), it.clone()))
    }

    fn field(&mut self, name: &str, option: &'static str, need: Need) -> FieldId {
        let id = self.fields.iter().position(|field| field.name == name).unwrap_or_else(|| {
            self.fields.push(Field { name: name.to_owned(), option, need });
            self.fields.len() - 1
        });
        self.fields[id].need = need.max(self.fields[id].need);
        id
    }
}

fn usage(message: &str) -> Error {
    Error::Usage(message.to_owned())
}
