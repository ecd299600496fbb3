//! Which fields a rule stores, and for how long. When that changes between two runs, the stored keys are revised to
//! match.

use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use super::project::project;
use crate::event::RecordJson;
use crate::watch::{MAX_CLOCK_SKEW, now};

/// `--remember` and `--keep`. Checkpoints record them as JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetentionSettings {
    /// `None` is for ever.
    pub(super) remember: Option<Duration>,
    /// The fields that lines may show. `None` is all.
    pub(super) keep: Option<Vec<String>>,
}

pub(super) struct Retention {
    pub(super) settings: RetentionSettings,
    /// Set in a run that has changed `--keep`. Events up to this time may have been held by the run before, with other
    /// fields.
    read_earlier_to: OnceLock<EventTime>,
}

/// How this run's settings differ from those that the state was stored under.
pub(super) struct SettingsChange<'a> {
    /// `None` if the checkpoint has no settings, as those of release 0.1.0 don't.
    pub(super) earlier: Option<RetentionSettings>,
    /// The fields to project stored records onto, if any have to go.
    keep: Option<&'a [String]>,
}

impl Retention {
    pub(super) fn new(settings: RetentionSettings) -> Self {
        Self { settings, read_earlier_to: OnceLock::new() }
    }

    pub(super) fn recorded(&self) -> Option<String> {
        serde_json::to_string(&self.settings).ok()
    }

    /// `None` if no key needs revising. A checkpoint with no recorded settings is taken to have had `default` as its
    /// `--remember`.
    pub(super) fn change_from(
        &self,
        recorded: Option<&str>,
        default: Option<Duration>,
    ) -> Option<SettingsChange<'_>> {
        let earlier: Option<RetentionSettings> = recorded.and_then(|json| serde_json::from_str(json).ok());
        // A column that is given by number is stored under its header's name, so projecting would lose it.
        let are_names = |fields: &[String]| fields.iter().all(|field| field.trim().parse::<usize>().is_err());
        let keep = self.settings.keep.as_deref().filter(|fields| match &earlier {
            Some(it) => it.keep.as_ref().is_none_or(|kept| kept.iter().any(|name| !fields.contains(name))),
            None => are_names(fields),
        });
        if keep.is_some_and(are_names) {
            _ = self.read_earlier_to.set(now() + MAX_CLOCK_SKEW);
        }
        let is_changed = earlier.as_ref().map_or(default, |it| it.remember) != self.settings.remember;
        (keep.is_some() || is_changed).then_some(SettingsChange { earlier, keep })
    }

    /// The JSON that lines show for an event's record, in a form that may be kept.
    #[inline(always)]
    pub(super) fn record_of(&self, mut record: RecordJson, time: EventTime) -> RecordJson {
        self.prepare_to_keep(&mut record, time);
        record
    }

    /// [`Self::record_of`], in place.
    #[inline(always)]
    pub(super) fn prepare_to_keep(&self, record: &mut RecordJson, time: EventTime) {
        record.unshare();
        if self.read_earlier_to.get().is_some_and(|&limit| time <= limit) {
            project(record, self.settings.keep.as_deref().unwrap_or_default());
        }
    }
}

impl SettingsChange<'_> {
    pub(super) fn project(&self, record: &mut RecordJson) {
        self.keep.inspect(|names| project(record, names));
    }
}
