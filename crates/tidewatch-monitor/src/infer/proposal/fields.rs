//! Sorts the sample's fields into those that may be a rule's times, and those that may be its key.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use tidewatch::EventTime;

use crate::infer::column::{Column, Shape, can_be_typed};
use crate::infer::columns::ColumnSample;
use crate::infer::names::{self, Role};
use crate::infer::text_logs::MESSAGE;
use crate::watch::now;

pub(super) struct Fields<'a> {
    pub(super) sample: &'a ColumnSample,
    /// The fields that may say when something happened. The likeliest to be a record's own time come first.
    pub(super) times: Vec<&'a Column>,
    /// The other fields that have values, but for arrays and measurements.
    pub(super) labels: Vec<&'a Column>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(sample: &'a ColumnSample) -> Self {
        let usable = sample.columns.iter().filter(|it| can_be_typed(it) && !it.is_blank());
        let (mut times, mut labels): (Vec<_>, Vec<_>) = usable.partition(|it| it.holds_times());
        // A local time may be a day ahead. What is further ahead has not happened.
        times.retain(|it| it.filled() > 0 && it.share_after(now() + Duration::from_hours(24)) < 0.2);
        times.sort_by_cached_key(|it| {
            let (tenths_filled, role) = ((it.filled() * 10 + sample.rows / 2) / sample.rows, it.words.role());
            // Of a date and a full time, the time has more values.
            let detail = (it.values.len() * 2).ilog(4);
            (
                Reverse(tenths_filled),
                role == Role::Due,
                Reverse(detail),
                it.depth(),
                !it.words.has(names::TIME),
            )
        });
        labels.retain(|it| match it.shape {
            Shape::Text | Shape::Prose => true,
            Shape::Integer | Shape::Boolean => {
                it.words.ends_with(names::ID) || !it.words.has(names::MEASUREMENT)
            }
            Shape::Measurement | Shape::Rounded | Shape::Nested => false,
        });
        Self { sample, times, labels }
    }

    /// The fields that may identify a case, each with how much it looks as if it did. The likeliest come first.
    pub(super) fn case_keys(&self) -> Vec<Key<'a>> {
        self.keys(|column| {
            let (words, is_id) = (&column.words, column.words.ends_with(names::ID));
            match () {
                () if words.is_about(names::PARTY, names::CASE) && !words.has("work") => 0.45,
                () if words.is_only(names::ID) || words.has(names::CASE) && is_id => 1.0,
                () if words.ends_with(names::CASE) || column.name.starts_with("case:concept") => 0.9,
                () if is_id || words.has(names::SENDER) => 0.8,
                () if column.shape == Shape::Prose => 0.3,
                () if column.name == self.sample.columns[0].name => 0.75,
                () if column.shape == Shape::Integer => 0.45,
                () => 0.6,
            }
        })
    }

    pub(super) fn keys(&self, weight: impl Fn(&Column) -> f64) -> Vec<Key<'a>> {
        let may_identify = |it: &&&Column| {
            let is_flag = it.shape == Shape::Boolean
                || it.words.ends_with(names::FLAG)
                || it.words.has(names::QUALIFIER);
            let is_reading = it.words.ends_with(names::MEASUREMENT) || it.name == MESSAGE;
            let is_id = it.words.ends_with(names::ID) && !it.words.has(names::QUALIFIER);
            !it.has_cut_values && (is_id || !is_flag && !is_reading)
        };
        let top = self.times.first().map_or(0, |it| it.depth());
        let key = |&column: &&'a Column| {
            // Of `Issue key` and `Issue id`, people know the one that is text.
            let form = if column.shape == Shape::Integer { 0.99 } else { 1.0 };
            Key::of(column, weight(column) * form * 0.97_f64.powi((column.depth() - top).max(0)))
        };
        let mut keys = Vec::from_iter(self.labels.iter().filter(may_identify).map(key));
        keys.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        keys
    }

    /// The sampled rows of each key that has a time, in order of that time. A key that comes only after the start of
    /// the input is left out, since the sample has just scraps of it. With `is_unbroken`, all the later rows are.
    pub(super) fn histories(
        &self,
        key: Option<&Key>,
        time: &Column,
        is_unbroken: bool,
    ) -> Vec<Vec<(EventTime, usize)>> {
        let mut histories = vec![Vec::new(); key.map_or(1, |it| it.count)];
        let mut first_rows = self.sample.first_rows.iter().peekable();
        for row in 0..self.sample.rows {
            let is_first = first_rows.next_if_eq(&&row).is_some();
            let Some((code, time)) = key.map_or(Some(0), |it| it.code_in(row)).zip(time.time_in(row)) else {
                continue;
            };
            if is_first || !is_unbroken && !histories[code].is_empty() {
                histories[code].push((time, row));
            }
        }
        histories.retain(|it| !it.is_empty());
        histories.iter_mut().for_each(|it| it.sort_unstable());
        histories
    }
}

/// A field, or several, whose values may tell cases or senders apart.
#[derive(Clone)]
pub(super) struct Key<'a> {
    pub(super) columns: Vec<&'a Column>,
    /// For a key of several fields: each row's value.
    codes: Vec<Option<usize>>,
    /// How many values it has.
    pub(super) count: usize,
    /// How much its name and values look like a key's, up to 1.
    pub(super) weight: f64,
}

impl<'a> Key<'a> {
    pub(super) fn of(column: &'a Column, weight: f64) -> Self {
        Self { columns: vec![column], codes: Vec::new(), count: column.values.len(), weight }
    }

    pub(super) fn code_in(&self, row: usize) -> Option<usize> {
        match self.columns[..] {
            [column] => column.value_in(row),
            _ => self.codes[row],
        }
    }

    pub(super) fn name(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|it| it.name.as_str())).join(",")
    }

    /// The key with a further field before it. `None` if that tells no more rows apart, or can't be written in a list.
    pub(super) fn within(&self, scope: &'a Column, rows: usize) -> Option<Self> {
        let columns = [&[scope], &self.columns[..]].concat();
        let mut pairs = HashMap::new();
        let codes = Vec::from_iter((0..rows).map(|row| {
            let next = pairs.len();
            Some(*pairs.entry(scope.value_in(row).zip(self.code_in(row))?).or_insert(next))
        }));
        let is_plain = columns.iter().all(|it| !it.name.contains(',') && !it.name.starts_with('('));
        let (count, weight) = (pairs.len(), self.weight);
        (is_plain && count > self.count.max(scope.values.len())).then_some(Self {
            columns,
            codes,
            count,
            weight,
        })
    }
}
