//! What a rule keeps, and for how long. When that changes between two runs, the stored keys are revised to match.

use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use super::kept;
use crate::event::Event;
use crate::extract::FUTURE_ALLOWED;
use crate::watch::now;

/// Checkpoints record these as JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// `None` is for ever.
    pub(super) remember: Option<Duration>,
    /// The fields that lines may show. `None` is all.
    pub(super) keep: Option<Vec<String>>,
}

pub(super) struct Retention {
    pub(super) settings: Settings,
    /// In a run that has changed `--keep`: records up to this time may have been read, and held, by the run before.
    read_earlier_to: OnceLock<EventTime>,
}

/// How the stored keys differ from what today's settings would have stored.
pub(super) struct Change<'a> {
    /// `None` if the checkpoint doesn't say.
    pub(super) earlier: Option<Settings>,
    /// The fields that records are to be cut down to.
    keep: Option<&'a [String]>,
}

impl Retention {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, read_earlier_to: OnceLock::new() }
    }

    pub(super) fn recorded(&self) -> Option<String> {
        serde_json::to_string(&self.settings).ok()
    }

    /// `None` if no key needs revising. A checkpoint with no recorded settings is taken to have had today's `--remember`,
    /// if that is the `default`.
    pub(super) fn change_from(
        &self,
        recorded: Option<&str>,
        default: Option<Duration>,
    ) -> Option<Change<'_>> {
        let earlier: Option<Settings> = recorded.and_then(|json| serde_json::from_str(json).ok());
        // A column that is given by number is stored under its header's name, so narrowing loses it.
        let are_names = |fields: &[String]| fields.iter().all(|field| field.trim().parse::<usize>().is_err());
        let keep = self.settings.keep.as_deref().filter(|fields| match &earlier {
            Some(earlier) => {
                earlier.keep.as_ref().is_none_or(|kept| kept.iter().any(|it| !fields.contains(it)))
            }
            None => are_names(fields),
        });
        keep.filter(|fields| are_names(fields))
            .inspect(|_| _ = self.read_earlier_to.set(now() + FUTURE_ALLOWED));
        let earlier_remember = earlier.as_ref().map_or(default, |earlier| earlier.remember);
        (keep.is_some() || earlier_remember != self.settings.remember).then_some(Change { earlier, keep })
    }

    /// The JSON that lines show for an event's record.
    #[inline]
    pub(super) fn record_of(&self, event: &Event, time: EventTime) -> Box<str> {
        let mut record = event.text.json().into();
        if self.read_earlier_to.get().is_some_and(|&limit| time <= limit) {
            kept::narrow(&mut record, self.settings.keep.as_deref().unwrap_or_default());
        }
        record
    }
}

impl Change<'_> {
    pub(super) fn narrow(&self, record: &mut Box<str>) {
        self.keep.inspect(|names| kept::narrow(record, names));
    }
}
