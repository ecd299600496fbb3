//! Which records are one kind of a case's events.

use std::str::FromStr;

use serde::Deserialize;

use super::{Condition, value};

/// Selects the records that are one kind of event, such as a start.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// The source that has these records. The default is every source.
    pub source: Option<String>,
    /// The test that they pass. The default is that their `time` field is not empty or, without one, no test.
    #[serde(default, rename = "where", deserialize_with = "value::condition")]
    pub condition: Option<Condition>,
    /// The event's own time field, in place of the source's.
    pub time: Option<String>,
    /// For a start: the rule whose `completed` lines are its records, in place of a source's.
    pub after: Option<String>,
}

impl Trigger {
    pub(crate) fn is_given(&self) -> bool {
        self.source.is_some() || self.condition.is_some() || self.time.is_some() || self.after.is_some()
    }

    pub(crate) fn applies_to(&self, source: &str) -> bool {
        self.after.is_none() && self.source.as_ref().is_none_or(|name| name == source)
    }
}

/// A bare condition, such as `type=pay`, applies to every source.
impl FromStr for Trigger {
    type Err = String;

    fn from_str(condition: &str) -> Result<Self, String> {
        Ok(Self { condition: Some(condition.parse()?), ..Self::default() })
    }
}
