//! A selection together with all else that decoding a record depends on.

use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{FieldId, Revision, Schema};

use super::{ExpectedKeys, Selection, Timing};
use crate::error::Result;

/// A record that is stamped further ahead of the wall clock than this is rejected.
pub(crate) const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60 * 60);

/// Everything that decides which events a record holds.
#[derive(Clone)]
pub(crate) struct ExtractConfig {
    pub(crate) formats: Arc<Formats>,
    pub(crate) times: TimeParser,
    pub(crate) timing: Timing,
    pub(crate) expected: Option<Arc<ExpectedKeys>>,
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

    /// The fields that some record of the input must have, since a mistyped name would otherwise go unnoticed. With
    /// `has_json`, records may leave out their nulls.
    pub(crate) fn needed_fields(&self, has_json: bool) -> Vec<FieldId> {
        let selection = self.selection();
        let has_listed_limits =
            self.expected.as_ref().is_some_and(|it| it.current().shortest_limit().is_some());
        let of_list = selection
            .due
            .filter(|_| has_listed_limits)
            .map(|due| selection.with_inputs(due))
            .unwrap_or_default();
        let may_be_absent = |field: &FieldId| {
            selection.fields[*field].inputs.is_some()
                || of_list.contains(field)
                || has_json && selection.with_fallback.contains(field)
        };
        (0..selection.fields.len()).filter(|field| !may_be_absent(field)).collect()
    }
}

/// A selection, with the schema that reads its fields from records.
pub(crate) struct Formats {
    pub(crate) selection: Selection,
    pub(crate) schema: Arc<Schema>,
}

impl Formats {
    pub(crate) fn new(selection: Selection, pattern: Option<&str>, revision: Revision) -> Result<Self> {
        let mut schema = Schema::new(selection.projection(), pattern, revision)?;
        selection.computations.iter().for_each(|(field, it)| schema.compute(*field, Arc::clone(it)));
        Ok(Self { schema: Arc::new(schema), selection })
    }
}
