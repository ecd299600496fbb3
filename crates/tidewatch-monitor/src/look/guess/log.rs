//! A guess for an input with a row for each event, whose type is in one field.

use std::cmp::Reverse;

use super::{Guess, limit_for, named, took};
use crate::look::sample::Column;
use crate::look::vocabulary::{self as words, has};

/// How well a key and a type explain the rows as cases.
pub(super) struct Log<'a> {
    key: &'a Column,
    kind: &'a Column,
    /// Places among the values of `kind`.
    start: usize,
    end: usize,
    /// The rows of each case's start and end.
    cases: Vec<(usize, usize)>,
    repeats: bool,
    /// Whether a fair part of the starts have ends, and those come after them.
    pub(super) is_steady: bool,
    pub(super) score: f64,
}

/// One key's records in order of time: each one's type, and its row.
type History = Vec<(usize, usize)>;

impl<'a> Log<'a> {
    /// `rows` are in order of `time`.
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
        let is_named = has(&kind.values[start].0, words::START) && has(&kind.values[end].0, words::END);
        let hints = [is_named, has(&key.name, words::KEY), has(&kind.name, words::TYPE)];
        // The sample may end before any case does.
        let evidence = cases.len() as f64 - backwards as f64 + if is_named { 0.25 } else { 0.0 };
        // An order starts once, and a customer many times. So does a machine, which must still stand a chance.
        let once = (started as f64 / starts.max(1) as f64).powi(8).max(0.1);
        let score = evidence * once * f64::from(1 << hints.iter().filter(|&&it| it).count());
        let (repeats, is_steady) = (starts >= 2 * started, cases.len() * 10 >= starts.max(100 * backwards));
        let is_likely = score > 0.0
            && (is_named || started * 5 >= histories.len() && histories.len() > kind.values.len());
        is_likely.then_some(Self { key, kind, start, end, cases, repeats, is_steady, score })
    }

    /// The first of `times` is the records' own.
    pub(super) fn guess(self, times: &[&Column]) -> Guess {
        let [start, end] = [self.start, self.end].map(|place| self.condition(&[&self.kind.values[place].0]));
        let mut options = vec![
            named("--key", self.key),
            named("--time", times[0]),
            ("--start", Some(start)),
            ("--end", Some(end)),
        ];
        // An end's record may repeat when its case began, and have its own time in another field.
        let until = |end: &Column| took(times[0], end, self.cases.iter().copied());
        let end_time =
            times.iter().find(|it| !has(&it.name, words::DUE) && !until(it).is_empty()).unwrap_or(&times[0]);
        options.extend((end_time.name != times[0].name).then(|| named("--end-time", end_time)));
        let cancels =
            Vec::from_iter(self.kind.values.iter().map(|it| &*it.0).filter(|it| has(it, words::CANCEL)));
        options.extend((!cancels.is_empty()).then(|| ("--cancel", Some(self.condition(&cancels)))));
        options.extend(self.repeats.then_some(("--repeat", None)));
        Guess { options, within: limit_for(until(end_time)) }
    }

    fn condition(&self, values: &[&str]) -> String {
        let field = &self.kind.name;
        match values.iter().any(|value| value.contains('|')) {
            true => {
                format!("{field}~^({})$", Vec::from_iter(values.iter().map(|it| regex::escape(it))).join("|"))
            }
            false => format!("{field}={}", values.join("|")),
        }
    }
}

/// The start or, given that, the end: the type that is `seen` most, with a name that says so counting tenfold.
fn likeliest(kind: &Column, seen: impl Iterator<Item = usize>, start: Option<usize>) -> Option<usize> {
    let mut counts = vec![0; kind.values.len()];
    seen.for_each(|place| counts[place] += 1);
    let is = |place: usize, words| has(&kind.values[place].0, words);
    // `order_paid` is no start, though `order` may be.
    let is_named =
        |place| is(place, words::END) == start.is_some() && (start.is_some() || is(place, words::START));
    let possible = (0..counts.len()).filter(|&place| Some(place) != start && !is(place, words::CANCEL));
    possible.max_by_key(|&place| ((counts[place] + 1) * if is_named(place) { 10 } else { 1 }, Reverse(place)))
}
