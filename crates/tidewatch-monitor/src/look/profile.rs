//! What an input holds, for someone who doesn't know yet which options to give.

use std::cmp::Reverse;

use tidewatch::EventTime;

use super::guess::{Guess, Monitoring};
use super::sample::{Column, Sample};
use crate::error::{Error, Result};
use crate::options::SourceOptions;

const FREQUENT_VALUES: usize = 8;

/// The fields of some records, and the options that they suggest.
#[derive(Debug)]
#[non_exhaustive]
pub struct Profile {
    /// How many records were looked at.
    pub records: usize,
    /// Whether those are all that there are.
    pub is_whole: bool,
    /// In the order in which they came.
    pub fields: Vec<FieldProfile>,
    /// The options, or else what the input lacks.
    pub guess: Result<Guess, &'static str>,
    /// What the user must still settle, such as the order of day and month.
    pub doubts: Vec<String>,
}

/// What one field holds.
#[derive(Debug)]
#[non_exhaustive]
pub struct FieldProfile {
    /// As an option names it.
    pub name: String,
    /// The records in which it is not empty.
    pub filled: usize,
    /// How many different values it has.
    pub distinct: usize,
    /// The most frequent ones, with their counts.
    pub frequent: Vec<(String, usize)>,
    /// The earliest and the latest, if they are times.
    pub span: Option<(EventTime, EventTime)>,
}

/// Looks at the start of a finite source, and at a few later parts.
///
/// # Errors
/// If it can't be read, or has no records.
pub fn profile(source: &SourceOptions, monitoring: Monitoring) -> Result<Profile> {
    let sample = Sample::take(source)?;
    if sample.rows == 0 {
        let cause = if source.pattern.is_some() {
            "--pattern matches no line"
        } else {
            "the input has no record that can be read"
        };
        return Err(Error::Usage(sample.doubts.first().map_or(cause, String::as_str).to_owned()));
    }
    Ok(Profile {
        records: sample.rows,
        is_whole: sample.is_whole,
        fields: sample.columns.iter().map(describe).collect(),
        guess: Guess::of(&sample, monitoring),
        doubts: sample.doubts,
    })
}

fn describe(column: &Column) -> FieldProfile {
    let mut values = Vec::from_iter(&column.values);
    values.sort_by_key(|(_, count)| Reverse(*count));
    let times = || column.times.iter().flatten().copied();
    FieldProfile {
        name: column.name.clone(),
        filled: column.filled(),
        distinct: values.len(),
        frequent: values.into_iter().take(FREQUENT_VALUES).cloned().collect(),
        span: times().min().zip(times().max()),
    }
}
