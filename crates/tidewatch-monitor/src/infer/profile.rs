//! Describes an input's fields, for someone who doesn't know yet which options to give, and looks for the way to read
//! it: as it is, through a pattern, or as the items of an array.

use std::cmp::Reverse;

use tidewatch::EventTime;
use tidewatch_formats::time::DateOrder;

use super::column::Column;
use super::columns::{self, ColumnSample, MOST_FIELDS, SampledFiles};
use super::proposal::{self, Candidate, Proposal, RuleKind};
use super::{arrays, text_logs};
use crate::error::{Error, Result};
use crate::spec::SourceOptions;

const FREQUENT_VALUES: usize = 8;
/// How many times the input is read again to try an array.
const MOST_ARRAYS: usize = 4;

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
    /// A sentence on how the records were found, if that took an option that the user didn't give.
    pub reading: Option<String>,
    /// The rule that fits, or the choices, or why there is none.
    pub proposal: Proposal,
    /// What the user must still specify, such as the encoding.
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
    let search = Search { files: SampledFiles::of(source)?, source, rule_kind };
    let plain = search.read(None)?;
    let log = text_logs::recognise(&plain.sample).filter(|_| source.pattern.is_none());
    let mut readings = match log {
        Some((kind, pattern)) => search.as_log(kind, pattern, plain)?,
        None if source.each.is_none() && plain.sample.table.is_none() => search.with_arrays(plain)?,
        None => vec![plain],
    };
    // The fields that are shown are those of the best candidate.
    let best = |reading: &Reading| reading.candidates.iter().map(Candidate::rank).fold(0.0, f64::max);
    readings.sort_by(|a, b| best(b).total_cmp(&best(a)));
    let candidates = Vec::from_iter(readings.iter_mut().flat_map(|it| std::mem::take(&mut it.candidates)));
    let Reading { sample, note, mut warnings, .. } = readings.swap_remove(0);
    let advice = "name the encoding with --encoding, such as windows-1252 or gbk";
    warnings.extend(sample.has_other_bytes.then(|| format!("some records are not UTF-8: {advice}")));
    if sample.rows == 0 {
        let cause = match source {
            SourceOptions { pattern: Some(_), .. } => "--pattern matches no line",
            _ => "the input has no record that can be read",
        };
        return Err(Error::Usage(warnings.first().map_or(cause, String::as_str).to_owned()));
    }
    let is_wide = sample.columns.len() >= MOST_FIELDS;
    Ok(Profile {
        records: sample.rows,
        is_whole: sample.is_whole,
        fields: sample.columns.iter().map(describe).collect(),
        reading: note.or(is_wide.then(|| format!("Only the first {MOST_FIELDS} fields were looked at."))),
        proposal: Proposal::among(candidates, &sample, rule_kind),
        warnings,
    })
}

struct Search<'a> {
    files: SampledFiles,
    source: &'a SourceOptions,
    rule_kind: RuleKind,
}

/// One way to read the input, and the rules that were found under it.
struct Reading {
    sample: ColumnSample,
    candidates: Vec<Candidate>,
    note: Option<String>,
    warnings: Vec<String>,
}

/// An option that changes what the records are.
#[derive(Clone, Copy)]
enum Extra<'a> {
    Pattern(&'a str),
    Each(&'a str),
}

impl Search<'_> {
    fn read(&self, extra: Option<Extra>) -> Result<Reading> {
        let mut source = self.source.clone();
        let option = extra.map(|extra| match extra {
            Extra::Pattern(pattern) => ("--pattern", Some(source.pattern.insert(pattern.to_owned()).clone())),
            Extra::Each(path) => ("--each", Some(source.each.insert(path.to_owned()).clone())),
        });
        let (mut sample, times) = (ColumnSample::take(&self.files, &source)?, columns::time_parser(&source)?);
        let (mut candidates, mut warnings) = (Vec::<Candidate>::new(), Vec::new());
        let orders = match columns::date_order(&sample.columns, &times) {
            Ok(order) => vec![order.or(times.date_order)],
            Err(conflict) => match &columns::possible_orders(&sample.columns, &times)[..] {
                // Either order shows which fields are times.
                [] => {
                    warnings.push(conflict);
                    vec![Some(DateOrder::Dmy)]
                }
                orders => orders.iter().copied().map(Some).collect(),
            },
        };
        // The first order is read last, so that the fields are shown by it.
        for &order in orders.iter().rev() {
            let mut ordered = times.clone();
            ordered.date_order = order;
            sample.read_times(&ordered);
            let mut found = proposal::candidates(&sample, self.rule_kind);
            for candidate in &mut found {
                // A run looks only at its own time fields, which may not settle what other fields do.
                let used = sample.columns.iter().filter(|it| candidate.uses(it));
                if let (Some(order), Err(_), []) = (order, columns::date_order(used, &times), &warnings[..]) {
                    candidate.set_date_order(order, orders.len() > 1);
                }
            }
            candidates.splice(..0, found);
        }
        if let Some(Extra::Each(_)) = extra {
            candidates.retain(|it| sample.columns.iter().any(|column| column.is_of_item && it.uses(column)));
        }
        candidates.iter_mut().for_each(|it| _ = it.options.splice(..0, option.clone()));
        Ok(Reading { sample, candidates, note: None, warnings })
    }

    fn as_log(&self, kind: &str, pattern: &str, plain: Reading) -> Result<Vec<Reading>> {
        let mut readings = vec![self.read(Some(Extra::Pattern(pattern)))?];
        if !readings[0].sample.columns.iter().any(Column::holds_times) {
            return Ok(vec![plain]);
        }
        for pattern in text_logs::with_ids(pattern, &readings[0].sample.columns) {
            let mut reading = self.read(Some(Extra::Pattern(&pattern)))?;
            // A rule that needs no id has been found already, and with all the lines.
            let id = reading.sample.columns.last();
            reading.candidates.retain(|it| id.is_some_and(|id| it.uses(id)));
            readings.push(reading);
        }
        readings[0].note = Some(format!("It looks like {kind}, so it was read with --pattern '{pattern}'."));
        for reading in readings.iter_mut().filter(|it| !it.candidates.is_empty()) {
            reading.note = Some(format!("It looks like {kind}, so it was read with a pattern."));
        }
        Ok(readings)
    }

    fn with_arrays(&self, plain: Reading) -> Result<Vec<Reading>> {
        let paths_in = |sample: &ColumnSample, prefix: &str| {
            Vec::from_iter(
                arrays::paths(&sample.columns, sample.rows).iter().map(|it| format!("{prefix}{it}")),
            )
        };
        let (mut paths, mut readings) = (paths_in(&plain.sample, ""), vec![plain]);
        // An order's own times matter more than those of its items. But a gateway's message may be all about its sensors.
        let is_settled = matches!(self.rule_kind, RuleKind::Deadline)
            && readings[0].candidates.iter().any(Candidate::is_sound);
        while !is_settled && !paths.is_empty() && readings.len() <= MOST_ARRAYS {
            let path = paths.remove(0);
            let mut reading = self.read(Some(Extra::Each(&path)))?;
            paths.extend(paths_in(&reading.sample, &format!("{path}.")));
            reading.candidates.iter_mut().for_each(|it| it.score *= 0.9);
            reading.note = Some("Each item of an array was read as a record, as --each does.".to_owned());
            readings.push(reading);
        }
        Ok(readings)
    }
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
