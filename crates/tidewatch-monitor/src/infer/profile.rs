//! Describes an input's fields, for someone who doesn't know yet which options to give.

use std::cmp::Reverse;

use tidewatch::EventTime;

use super::columns::{Column, ColumnSample};
use super::proposal::{Proposal, RuleKind};
use crate::error::{Error, Result};
use crate::spec::SourceOptions;

const FREQUENT_VALUES: usize = 8;

/// The fields of some records, and the options that they suggest.
#[derive(Debug)]
#[non_exhaustive]
pub struct Profile {
    /// How many records were sampled.
    pub records: usize,
    /// Whether the sample is the whole input.
    pub is_whole: bool,
    /// The fields, in the order in which they first came.
    pub fields: Vec<FieldProfile>,
    /// The proposed options, or else what the input lacks.
    pub proposal: Result<Proposal, &'static str>,
    /// What the user must still specify, such as the order of day and month.
    pub warnings: Vec<String>,
}

/// What one field holds.
#[derive(Debug)]
#[non_exhaustive]
pub struct FieldProfile {
    /// The field's name, as an option would write it.
    pub name: String,
    /// The number of records in which it is not empty.
    pub filled: usize,
    /// How many different values it has.
    pub distinct: usize,
    /// The most frequent values, with their counts.
    pub frequent: Vec<(String, usize)>,
    /// The earliest and the latest value, if the values are times.
    pub span: Option<(EventTime, EventTime)>,
}

/// Samples the start of a finite source and a few later parts, and proposes options for it.
///
/// # Errors
/// If it can't be read, or has no records.
pub fn profile(source: &SourceOptions, rule_kind: RuleKind) -> Result<Profile> {
    let sample = ColumnSample::take(source)?;
    if sample.rows == 0 {
        let cause = match source.pattern {
            Some(_) => "--pattern matches no line",
            None => "the input has no record that can be read",
        };
        return Err(Error::Usage(sample.warnings.first().map_or(cause, String::as_str).to_owned()));
    }
    Ok(Profile {
        records: sample.rows,
        is_whole: sample.is_whole,
        fields: sample.columns.iter().map(describe).collect(),
        proposal: Proposal::of(&sample, rule_kind),
        warnings: sample.warnings,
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
