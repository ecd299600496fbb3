//! Proposes options for an event log: an input with a row for each event, whose type is in one field.

use std::cmp::Reverse;

use super::keywords::{self as words, has_word};
use super::{Proposal, limit_for, named, took};
use crate::infer::columns::Column;

/// One reading of the rows as cases, with a key column and a type column, and how well it fits.
pub(super) struct EventLog<'a> {
    key: &'a Column,
    kind: &'a Column,
    /// The types that start and end a case, as indexes into the values of `kind`.
    start: usize,
    end: usize,
    /// The rows of each case's start and end.
    cases: Vec<(usize, usize)>,
    repeats: bool,
    /// Whether a fair share of the starts have ends, and those come after them.
    pub(super) is_steady: bool,
    pub(super) score: f64,
}

/// One key's records in order of time: each one's type, and its row.
type History = Vec<(usize, usize)>;

impl<'a> EventLog<'a> {
    /// `None` if these columns explain no cases. `rows` are in order of `time`.
    pub(super) fn of(key: &'a Column, kind: &'a Column, time: &Column, rows: &[usize]) -> Option<Self> {
        let mut histories = vec![History::new(); key.values.len()];
        for &row in rows {
            if let Some((key, kind)) = key.value_in(row).zip(kind.value_in(row)) {
                histories[key].push((kind, row));
            }
        }
        histories.retain(|history| !history.is_empty());
        let start = likeliest(kind, histories.iter().map(|it| it[0].0), None)?;
        let end = likeliest(kind, histories.iter().filter_map(|it| Some(it[1..].last()?.0)), Some(start))?;
        let (mut cases, mut backwards, mut started, mut starts) = (Vec::new(), 0, 0, 0);
        for history in &histories {
            let rows_of = |wanted: usize| history.iter().filter(move |it| it.0 == wanted).map(|it| it.1);
            started += usize::from(rows_of(start).next().is_some());
            starts += rows_of(start).count();
            match rows_of(start).next().zip(rows_of(end).next()) {
                Some((start, end)) if time.time_in(start) <= time.time_in(end) => cases.push((start, end)),
                Some(_) => backwards += 1,
                None => {}
            }
        }
        let is_named =
            has_word(&kind.values[start].0, words::START) && has_word(&kind.values[end].0, words::END);
        let hints = [is_named, has_word(&key.name, words::KEY), has_word(&kind.name, words::TYPE)];
        // The sample may end before any case does.
        let evidence = cases.len() as f64 - backwards as f64 + if is_named { 0.25 } else { 0.0 };
        // Prefer a key that starts once, as an order does, to one that starts often, as a customer does. The floor
        // leaves a chance to a machine, which starts often too.
        let once = (started as f64 / starts.max(1) as f64).powi(8).max(0.1);
        let score = evidence * once * f64::from(1 << hints.iter().filter(|&&it| it).count());
        let (repeats, is_steady) = (starts >= 2 * started, cases.len() * 10 >= starts.max(100 * backwards));
        let is_likely = score > 0.0
            && (is_named || started * 5 >= histories.len() && histories.len() > kind.values.len());
        is_likely.then_some(Self { key, kind, start, end, cases, repeats, is_steady, score })
    }

    /// `times` are the columns of times, and the first of them is the records' own.
    pub(super) fn propose(self, times: &[&Column]) -> Proposal {
        let mut options = vec![named("--key", self.key), named("--time", times[0])];
        for (option, code) in [("--start", self.start), ("--end", self.end)] {
            options.push((option, Some(self.condition(&[&self.kind.values[code].0]))));
        }
        // An end's record may repeat when its case began, and have its own time in another field.
        let until = |end: &Column| took(times[0], end, self.cases.iter().copied());
        let is_end_time = |it: &&Column| !has_word(&it.name, words::DUE) && !until(it).is_empty();
        let end_time = times.iter().copied().find(is_end_time).unwrap_or(times[0]);
        options.extend((end_time.name != times[0].name).then(|| named("--end-time", end_time)));
        let cancels =
            Vec::from_iter(self.kind.values.iter().map(|it| &*it.0).filter(|it| has_word(it, words::CANCEL)));
        options.extend((!cancels.is_empty()).then(|| ("--cancel", Some(self.condition(&cancels)))));
        options.extend(self.repeats.then_some(("--repeat", None)));
        Proposal { options, within: limit_for(until(end_time)) }
    }

    fn condition(&self, values: &[&str]) -> String {
        let field = &self.kind.name;
        if !values.iter().any(|value| value.contains('|')) {
            return format!("{field}={}", values.join("|"));
        }
        format!("{field}~^({})$", Vec::from_iter(values.iter().map(|it| regex::escape(it))).join("|"))
    }
}

/// The type for the start or, given `start`, for the end: the one that is `seen` most. A fitting name counts tenfold.
fn likeliest(kind: &Column, seen: impl Iterator<Item = usize>, start: Option<usize>) -> Option<usize> {
    let mut counts = vec![0; kind.values.len()];
    seen.for_each(|code| counts[code] += 1);
    let is = |code: usize, words| has_word(&kind.values[code].0, words);
    // `order_paid` is no start, though `order` may be.
    let is_named =
        |code| is(code, words::END) == start.is_some() && (start.is_some() || is(code, words::START));
    let possible = (0..counts.len()).filter(|&code| Some(code) != start && !is(code, words::CANCEL));
    possible.max_by_key(|&code| ((counts[code] + 1) * if is_named(code) { 10 } else { 1 }, Reverse(code)))
}
