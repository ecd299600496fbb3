//! One field's sampled values, and what kind of values they are.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tidewatch::EventTime;
use tidewatch_formats::text::boolean;
use tidewatch_formats::time::{self, TimeParser};

use super::names::{self, Role, Words};
use crate::watch::is_scientific;

/// A longer value is cut, to bound the memory.
const LONGEST_VALUE: usize = 200;
/// How many of a column's values decide its shape.
const EXAMINED_VALUES: usize = 200;
/// From 1990 to 2100. Any number can be read as a Unix time, and most are not meant as one.
const LIKELY_UNIX_MILLIS: Range<i64> = 631_152_000_000..4_102_444_800_000;

/// One field's values, dictionary-encoded.
#[derive(Default)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) words: Words,
    /// Whether it is a field of the items that `--each` names, and not of what holds them.
    pub(super) is_of_item: bool,
    /// Whether it is a table's column, in whose name a dot is no step of a path.
    pub(super) is_of_table: bool,
    /// For each row, an index into `values`.
    cells: Vec<Option<u32>>,
    /// The distinct values in the order in which they came, each with its number of rows.
    pub(super) values: Vec<(String, usize)>,
    codes: HashMap<String, u32>,
    pub(super) has_cut_values: bool,
    pub(super) shape: Shape,
    /// Each value as a time. Empty unless nearly all the values are times.
    pub(super) times: Vec<Option<EventTime>>,
    unreadable: Vec<usize>,
}

/// What a column's values look like.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shape {
    #[default]
    Text,
    /// Sentences or URLs.
    Prose,
    /// Whole numbers, which may be ids or counts.
    Integer,
    /// Numbers with fractions, signs or units.
    Measurement,
    Boolean,
    /// Numbers that a spreadsheet has rounded, such as `1.77236E+12`.
    Rounded,
    /// JSON arrays or objects.
    Nested,
}

impl Column {
    pub(super) fn new(name: &str, is_of_item: bool) -> Self {
        Self { name: name.to_owned(), words: Words::of(name), is_of_item, ..Self::default() }
    }

    pub(super) fn value_in(&self, row: usize) -> Option<usize> {
        self.cells.get(row).copied().flatten().map(|code| code as usize)
    }

    pub(super) fn time_in(&self, row: usize) -> Option<EventTime> {
        *self.times.get(self.value_in(row)?)?
    }

    pub(super) fn holds_times(&self) -> bool {
        !self.times.is_empty()
    }

    /// The number of rows that have a value or, in a column of times, a time.
    pub(super) fn filled(&self) -> usize {
        let counts = self.values.iter().enumerate().filter(|(code, _)| self.times.get(*code) != Some(&None));
        counts.map(|(_, (_, rows))| rows).sum()
    }

    /// Whether every value is a spelling of "no time".
    pub(super) fn is_blank(&self) -> bool {
        self.values.iter().all(|(text, _)| is_blank(text))
    }

    /// How many JSON objects it is inside.
    pub(super) fn depth(&self) -> i32 {
        if self.is_of_table { 0 } else { self.name.matches('.').count() as i32 }
    }

    pub(super) fn put(&mut self, row: usize, value: &str) {
        self.has_cut_values |= value.len() > LONGEST_VALUE;
        let value = &value[..value.floor_char_boundary(LONGEST_VALUE)];
        let code = self.codes.get(value).copied().unwrap_or_else(|| {
            self.values.push((value.to_owned(), 0));
            *self.codes.entry(value.to_owned()).or_insert(self.values.len() as u32 - 1)
        });
        self.values[code as usize].1 += 1;
        self.cells.resize(row, None);
        self.cells.push(Some(code));
    }

    pub(super) fn find_shape(&mut self) {
        static MEASUREMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([-+$€£¥] ?[0-9][0-9,.' ]*|[0-9,' ]*[.,][0-9]+|[0-9][0-9,.]* ?(%|€|°[CF]?))$")
                .expect("valid")
        });
        let given = self.values.iter().map(|it| &*it.0).filter(|it| !time::is_null(it));
        let values = Vec::from_iter(given.take(EXAMINED_VALUES));
        let count = |test: &dyn Fn(&str) -> bool| values.iter().filter(|it| test(it)).count();
        // pandas writes a column of ids that has gaps as `17.0`. With a leading zero, digits are a code.
        let integers = count(&|it| {
            let digits = it.strip_suffix(".0").unwrap_or(it);
            digits.bytes().all(|it| it.is_ascii_digit()) && (digits.len() == 1 || !digits.starts_with('0'))
        });
        let measurements = count(&|it| MEASUREMENT.is_match(it.strip_suffix(".0").unwrap_or(it)));
        let is_most = |count: usize| count * 10 > values.len() * 8;
        self.shape = match () {
            () if count(&|it| is_scientific(it) && it.contains('+')) > 0 => Shape::Rounded,
            () if is_most(count(&is_nested)) => Shape::Nested,
            () if values.len() > 1 && count(&|it| boolean(it).is_some()) == values.len() => Shape::Boolean,
            () if integers == values.len() => Shape::Integer,
            () if measurements > 0 && is_most(integers + measurements) => Shape::Measurement,
            () if is_most(count(&|it| it.contains("://") || it.matches(' ').count() >= 3)) => Shape::Prose,
            () => Shape::Text,
        };
    }

    /// Whether its values are numbers, and its name doesn't say that they are times.
    pub(super) fn is_bare_number(&self) -> bool {
        matches!(self.shape, Shape::Integer | Shape::Measurement)
            && !self.words.has(names::TIME)
            && !matches!(
                self.words.role(),
                Role::CLEAR_START
                    | Role::CLEAR_END
                    | Role::LIKELY_END
                    | Role::Due
                    | Role::Cancel
                    | Role::Other
            )
    }

    pub(super) fn read_times(&mut self, reader: &TimeParser) {
        let read = |(text, _): &(String, usize)| {
            let time = reader.read(text).ok().filter(|_| !is_blank(text))?.time;
            (text.parse::<f64>().is_err() || LIKELY_UNIX_MILLIS.contains(&time.unix_millis())).then_some(time)
        };
        self.times.clear();
        // An id of ten digits may pass for a Unix time.
        let is_id = self.shape == Shape::Integer && self.words.ends_with(names::ID);
        if is_id || !self.values.iter().take(EXAMINED_VALUES).any(|it| read(it).is_some()) {
            return;
        }
        let times = Vec::from_iter(self.values.iter().map(read));
        let given = self.values.iter().filter(|(text, _)| !is_blank(text)).count();
        if times.iter().flatten().count() * 5 >= given * 4 {
            let is_unreadable = |text: &str| !is_blank(text) && reader.read(text).is_err();
            self.unreadable = (0..times.len())
                .filter(|&it| times[it].is_none() && is_unreadable(&self.values[it].0))
                .collect();
            let is_real = |time: &EventTime| !time::is_placeholder(*time, None);
            self.times = times.into_iter().map(|time| time.filter(is_real)).collect();
        }
    }

    /// In a column of times, the values that are neither times nor blank.
    pub(super) fn bad_times(&self) -> impl Iterator<Item = &str> {
        self.unreadable.iter().filter(|_| self.holds_times()).map(|&code| self.values[code].0.as_str())
    }

    /// The share of its times that are after `limit`.
    pub(super) fn share_after(&self, limit: EventTime) -> f64 {
        let later = self.times.iter().zip(&self.values).filter(|(time, _)| **time > Some(limit));
        share(later.map(|(_, (_, rows))| rows).sum(), self.filled())
    }
}

/// Whether the field's name survives being shown on a terminal and copied from there.
pub(super) fn can_be_typed(column: &Column) -> bool {
    !column.name.trim().is_empty()
        && !column.name.contains(is_unprintable)
        && column.name.matches('.').count() <= 12
}

pub(super) fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether the text begins as a JSON array or object does. `[INFO] started` does not.
fn is_nested(text: &str) -> bool {
    text.strip_prefix(['[', '{']).is_some_and(|rest| !rest.trim_start().starts_with(char::is_alphanumeric))
}

fn is_blank(text: &str) -> bool {
    time::is_null(text) || time::is_zero(text)
}

/// `part` over `whole`, or 0 if the whole is 0.
pub(super) fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}
