//! Candidates for a table with a field for each case's start time, and one for its end time. Those may be in two files.

use std::collections::HashSet;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::is_placeholder;

use super::candidate::{Candidate, percentile};
use super::fields::{Fields, Key};
use crate::infer::column::{Column, can_be_typed, share};
use crate::infer::names::{self, Role};

const MOST_STARTS: usize = 4;
const MOST_ENDS: usize = 10;
const MOST_KEYS: usize = 3;
/// A name with less weight than this doesn't say what its field is.
const TELLING: f64 = 0.6;

pub(super) fn candidates(fields: &Fields) -> Vec<Candidate> {
    let (keys, mut candidates) = (fields.case_keys(), Vec::<Candidate>::new());
    let ends = likeliest(fields.times.iter().copied(), end_weight, MOST_ENDS);
    // Whatever its name, a time that most cases reach and some don't may be the step that matters.
    let is_step = |it: &&Column| {
        !matches!(it.words.role(), Role::Due | Role::Cancel)
            && !it.words.has(names::CHANGE)
            && (fields.sample.rows / 2..fields.sample.rows).contains(&it.filled())
            && !ends.iter().any(|end| end.name == it.name)
    };
    let steps = Vec::from_iter(fields.times.iter().copied().filter(is_step).take(MOST_ENDS));
    for start in likeliest(fields.times.iter().copied(), start_weight, MOST_STARTS) {
        for cases in groupings(fields, &keys, start) {
            let trials = ends
                .iter()
                .chain(&steps)
                .filter(|end| end.name != start.name)
                .filter_map(|end| cases.try_end(end));
            let mut trials = Vec::from_iter(trials);
            if !trials.iter().any(|it| end_weight(it.end) >= TELLING) && start_weight(start) >= 0.8 {
                let is_unused = |it: &&Column| it.is_blank() && can_be_typed(it) && may_be_empty_end(it);
                let unused = likeliest(fields.sample.columns.iter().filter(is_unused), end_weight, 1);
                trials.extend(unused.into_iter().map(|end| Trial {
                    end,
                    ends: Vec::new(),
                    took: Vec::new(),
                    fit: 1.0,
                }));
            }
            candidates.extend(trials.iter().map(|trial| cases.candidate(trial, &trials)));
        }
    }
    // Whatever the key or the start, the rules for one end ask the same question.
    candidates.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
    let mut ends = HashSet::new();
    candidates.retain(|it| ends.insert(it.end.clone()));
    // The later step is the second choice, however little its name says.
    if let Some((rank, (step, _))) =
        candidates.first().and_then(|it| Some((it.rank(), it.later_step.clone()?)))
    {
        candidates.iter_mut().filter(|it| it.end == step).for_each(|it| it.raise_to(rank * 0.999));
    }
    candidates.retain(|it| it.score > 0.0);
    candidates
}

fn likeliest<'a>(
    columns: impl Iterator<Item = &'a Column>,
    weight: fn(&Column) -> f64,
    most: usize,
) -> Vec<&'a Column> {
    let weighed = columns.map(|it| (it, weight(it) * 0.9_f64.powi(it.depth())));
    let mut weighed = Vec::from_iter(weighed.filter(|it| it.1 > 0.0));
    weighed.sort_by(|a, b| b.1.total_cmp(&a.1));
    weighed.into_iter().take(most).map(|it| it.0).collect()
}

/// The path of the JSON object that has the field. It is empty in a table, whose names may have dots too.
fn parent(column: &Column) -> &str {
    column.name.rsplit_once('.').filter(|_| column.depth() > 0).map_or("", |it| it.0)
}

fn start_weight(column: &Column) -> f64 {
    match column.words.role() {
        // When the customer's account was created is not when the order was.
        _ if column.words.has(names::PARTY) && !column.words.has(names::CASE) => 0.3,
        Role::Start(weight) => weight,
        Role::Unknown if column.words.has(names::TIME) => 0.65,
        Role::Unknown | Role::End(_) => 0.45,
        _ => 0.0,
    }
}

fn end_weight(column: &Column) -> f64 {
    match column.words.role() {
        Role::End(weight) => weight,
        // A complaint starts when it is received, and a purchase ends then.
        Role::Start(_) if column.words.has("received") => 0.65,
        Role::Start(_) | Role::Unknown => 0.35,
        _ => 0.0,
    }
}

/// Whether an empty field's name is that of a time. `Resolved` and `Closed at` are; `Resolution` and `Closed by` are not.
fn may_be_empty_end(column: &Column) -> bool {
    end_weight(column) >= TELLING
        && (column.words.has(names::TIME)
            || column.name.to_lowercase().ends_with("ed")
            || column.words.is_only("paid end"))
}

/// The rows as cases, under one key and one start field.
struct Cases<'a> {
    fields: &'a Fields<'a>,
    key: Key<'a>,
    start: &'a Column,
    grouping: Grouping,
    /// By case.
    starts: Vec<Option<EventTime>>,
    /// How well the key fits, up to 1.
    fit: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    /// A key is a case. It may have several rows, as an order has one for each item.
    ByKey,
    /// Each row is a case, and a key's cases follow one another, as a machine's runs do.
    Repeating,
    /// No field identifies a row, so the start time is part of the key.
    ByStart,
}

struct Trial<'a> {
    end: &'a Column,
    /// By case.
    ends: Vec<Option<EventTime>>,
    took: Vec<Duration>,
    fit: f64,
}

/// The best ways to tell the cases apart.
fn groupings<'a>(fields: &'a Fields<'a>, keys: &[Key<'a>], start: &'a Column) -> Vec<Cases<'a>> {
    let rows = fields.sample.rows;
    let started = Vec::from_iter((0..rows).filter(|&row| start.time_in(row).is_some()));
    let has_starts = |key: &&Key| {
        share(started.iter().filter(|&&row| key.code_in(row).is_some()).count(), started.len()) >= 0.98
    };
    let keys = Vec::from_iter(keys.iter().filter(has_starts));
    let cases = |key: Key<'a>, grouping| {
        let mut cases = Cases { fields, key, start, grouping, starts: Vec::new(), fit: 1.0 };
        (cases.starts, cases.fit) = cases.times(start);
        (cases.fit >= 0.9).then_some(cases)
    };
    let by_key = |key| cases(key, Grouping::ByKey);
    let mut found = Vec::from_iter(keys.iter().filter_map(|&key| by_key(key.clone())).take(MOST_KEYS));
    if found.iter().all(|it| it.key.weight < TELLING) {
        let named = || keys.iter().filter(|it| it.weight >= TELLING).take(2 * MOST_KEYS);
        let pairs = named()
            .filter(|it| it.weight >= 0.85)
            .flat_map(|key| named().filter_map(|scope| key.within(scope.columns[0], rows)));
        found.extend(pairs.filter_map(by_key).find(|it| it.fit == 1.0));
        found.extend(named().filter_map(|&key| cases(key.clone(), Grouping::Repeating)));
        let mut varied = Vec::from_iter(keys.iter().take(4 * MOST_KEYS));
        varied.sort_by_key(|it| std::cmp::Reverse(it.count));
        let by_start =
            varied.iter().find_map(|key| key.within(start, rows)).unwrap_or_else(|| Key::of(start, 0.5));
        found.extend(cases(by_start, Grouping::ByStart));
    }
    found
}

impl<'a> Cases<'a> {
    fn weight(&self) -> f64 {
        match self.grouping {
            Grouping::ByKey => self.key.weight.sqrt() * self.fit.powi(10),
            Grouping::Repeating => self.key.weight * 0.45,
            Grouping::ByStart => 0.3,
        }
    }

    /// Each case's earliest time in a column, and the share of those cases that have just one time there.
    fn times(&self, column: &Column) -> (Vec<Option<EventTime>>, f64) {
        let rows = 0..self.fields.sample.rows;
        if self.grouping == Grouping::Repeating {
            return (rows.map(|row| column.time_in(row)).collect(), 1.0);
        }
        let (mut times, mut varies) = (vec![None; self.key.count], vec![false; self.key.count]);
        for (code, time) in rows.filter_map(|row| self.key.code_in(row).zip(column.time_in(row))) {
            let first = times[code].get_or_insert(time);
            varies[code] |= *first != time;
            *first = time.min(*first);
        }
        let steady = 1.0 - share(varies.iter().filter(|&&it| it).count(), times.iter().flatten().count());
        (times, steady)
    }

    /// The pairs of each case's start and its time in `times`.
    fn pairs(&self, times: &[Option<EventTime>]) -> impl Iterator<Item = (EventTime, EventTime)> {
        let pairs = self.starts.iter().zip(times).filter_map(|(start, time)| start.zip(*time));
        pairs.filter(|&(start, time)| !is_placeholder(time, Some(start)))
    }

    /// The share of the times that are not before their start. A date with no time of day may be the start's own day.
    fn share_in_order(&self, times: &[Option<EventTime>], slack: Duration) -> f64 {
        share(
            self.pairs(times).filter(|&(start, time)| start <= time + slack).count(),
            self.pairs(times).count(),
        )
    }

    fn try_end(&self, end: &'a Column) -> Option<Trial<'a>> {
        let (ends, steady) = self.times(end);
        let took = Vec::from_iter(self.pairs(&ends).map(|(start, end)| end.since(start)));
        let moves = share(took.iter().filter(|it| !it.is_zero()).count(), took.len());
        let in_order = self.share_in_order(&ends, Duration::ZERO);
        let is_possible = self.grouping != Grouping::Repeating || self.take_turns(&ends);
        // Rows that all last equally long, and that have no id, are a meter's intervals.
        let is_interval = self.grouping != Grouping::ByKey
            && took.len() > 10
            && moves == 1.0
            && percentile(took.clone(), 5) == percentile(took.clone(), 95);
        // A time inside another object, such as `milestone.closed_at`, is that object's, unless each case has its own.
        let top = self.fields.times.iter().map(|it| it.depth()).min();
        let is_shared = Some(end.depth()) > top && end.values.len() * 2 < ends.iter().flatten().count();
        let is_foreign = is_shared || !parent(end).starts_with(parent(self.start));
        let is_possible = is_possible && !is_foreign;
        let fit = in_order.powi(2) * steady.sqrt() * (0.5 + moves).min(1.0);
        (in_order >= 0.7 && moves >= 0.1 && is_possible && !is_interval).then_some(Trial {
            end,
            ends,
            took,
            fit,
        })
    }

    /// Whether a key's case has nearly always ended before its next one starts.
    fn take_turns(&self, ends: &[Option<EventTime>]) -> bool {
        let histories = self.fields.histories(Some(&self.key), self.start, false);
        let turns = || histories.iter().flat_map(|it| it.windows(2));
        let is_clean =
            |it: &&[(EventTime, usize)]| it[0].0 < it[1].0 && ends[it[0].1].is_none_or(|end| end <= it[1].0);
        share(turns().filter(is_clean).count(), turns().count()) >= 0.98
    }

    /// The field with each case's own deadline for this end: of all the ends, this one must come nearest to it.
    fn due(&self, trial: &Trial, trials: &[Trial]) -> Option<&'a Column> {
        let distance = |dues: &[Option<EventTime>], ends: &[Option<EventTime>]| {
            let pairs = dues.iter().zip(ends).filter_map(|(due, end)| due.zip(*end));
            percentile(pairs.map(|(due, end)| due.since(end).max(end.since(due))).collect(), 50)
        };
        let is_due = |it: &&Column| {
            it.holds_times()
                && it.bad_times().next().is_none()
                && can_be_typed(it)
                && it.words.role() == Role::Due
        };
        let dues = self.fields.sample.columns.iter().filter(is_due).take(MOST_ENDS).filter_map(|column| {
            let (dues, _) = self.times(column);
            let own = distance(&dues, &trial.ends);
            // `resolved` keeps its deadline even if `closed`, which follows it, is nearer.
            let rivals = trials.iter().filter(|it| end_weight(it.end) >= end_weight(trial.end));
            let is_nearest = rivals.filter_map(|it| distance(&dues, &it.ends)).all(|it| Some(it) >= own);
            // A scheduled departure is about the start, and a first reply's deadline is about that reply.
            let step = column.words.role_beside_due();
            let is_of_other_step = matches!(step, Role::CLEAR_START)
                || column.words.has(names::FIRST_REPLY) && !trial.end.words.has(names::FIRST_REPLY);
            let follows = self.share_in_order(&dues, Duration::from_hours(24)) >= 0.9;
            // An expiry in a month is no deadline for work that takes minutes.
            let usual = percentile(trial.took.clone(), 90).unwrap_or_default().max(Duration::from_hours(2));

            let is_near = own.is_none_or(|it| it <= usual * 20) && dues != trial.ends;
            (is_nearest && is_near && follows && !is_of_other_step && column.depth() <= trial.end.depth())
                .then_some((own, column))
        });
        dues.min_by_key(|it| it.0).map(|it| it.1)
    }

    /// A field that follows this end, and the number of ended cases that lack it. A rule for this end would call those
    /// cases completed. Of several fields, it is the last that most cases reach.
    fn later_step(&self, trial: &Trial, trials: &[Trial]) -> Option<(String, usize)> {
        let steps = trials.iter().filter_map(|other| {
            let ended =
                || trial.ends.iter().zip(&other.ends).filter_map(|(end, step)| Some(((*end)?, *step)));
            let reached = ended().filter(|(_, step)| step.is_some()).count();
            let later = ended().filter(|&(end, step)| step > Some(end)).count();
            let lacking = ended().count() - reached;
            let order = (reached >= lacking, percentile(other.took.clone(), 50));
            (lacking > 0 && later * 2 > reached).then_some((order, other.end, lacking))
        });
        steps.max_by_key(|it| it.0).map(|(_, column, lacking)| (column.name.clone(), lacking))
    }

    fn candidate(&self, trial: &Trial, trials: &[Trial]) -> Candidate {
        let (start, end, count) = (self.start, trial.end, self.starts.iter().flatten().count());
        let mut rule = Candidate::of_cases(&self.key, [&start.name, &end.name], count, &trial.took);
        rule.add_event_time(["--start", "--start-time"], start);
        rule.add_event_time(["--end", "--end-time"], end);
        let is_cancel = |it: &&&Column| {
            it.words.role() == Role::Cancel && self.share_in_order(&self.times(it).0, Duration::ZERO) >= 0.9
        };
        let cancel = self
            .fields
            .times
            .iter()
            .find(is_cancel)
            .inspect(|it| rule.add_event_time(["--cancel", "--cancel-time"], it));
        let due = self.due(trial, trials).inspect(|it| rule.add_field("--due", it));
        if let Some(due) = due {
            rule.has_own_deadlines = self.pairs(&self.times(due).0).count() == count;
            rule.notes.push(format!(
                "Each case's deadline is its {}. --within is only a fallback, for a case that has none.",
                quote(&due.name)
            ));
        } else if let Some(cancel) = cancel.filter(|_| !trial.took.is_empty()) {
            let unended = self
                .times(cancel)
                .0
                .into_iter()
                .zip(&trial.ends)
                .map(|(time, end)| time.filter(|_| end.is_none()));
            let unended = Vec::from_iter(unended);
            rule.note_late_cancels(&Vec::from_iter(
                self.pairs(&unended).map(|(start, time)| time.since(start)),
            ));
        }
        rule.later_step = self.later_step(trial, trials);
        rule.options.extend((self.grouping == Grouping::Repeating).then_some(("--repeat", None)));

        let top = self.fields.times.iter().map(|it| it.depth()).min().unwrap_or(0);
        let bonus = |applies: bool, factor: f64| if applies { factor } else { 1.0 };
        let has_extra_rows = start.filled() > count;
        rule.score = self.weight()
            * trial.fit
            * start_weight(start)
            * end_weight(end)
            * 0.8_f64.powi(start.depth() - top)
            * 0.9_f64.powi((end.depth() - top).max(0))
            * share(start.filled(), self.fields.sample.rows).powf(0.25)
            * (0.5 + share(trial.took.len(), count)).min(1.0)
            * bonus(start.words.has(names::WORK) && end.words.has(names::WORK), 1.1)
            * bonus(due.is_some(), 1.45)
            * bonus(has_extra_rows, 0.9);

        let (key, [start_name, end_name]) = (quote(&self.key.name()), [start, end].map(|it| quote(&it.name)));
        if trial.took.is_empty() {
            rule.options.push(("--until", Some("now".to_owned())));
            rule.doubt = Some(format!(
                "{end_name} is empty in all these records, so nothing shows that it is the end, or how long a case takes"
            ));
            rule.within = Duration::from_hours(24);
        }
        rule.doubt_if(self.grouping == Grouping::ByStart, || {
            "no field identifies a row, so the start time has to serve in the key".to_owned()
        });
        rule.doubt_if(end_weight(end) < TELLING, || {
            format!("{end_name} follows {start_name}, but its name doesn't say that it is an end")
        });
        rule.doubt_if(start_weight(start) < TELLING, || {
            format!("{start_name} comes before {end_name}, but its name doesn't say that it is a start")
        });
        rule.doubt_if(self.key.weight < 0.5 || self.fit < 0.98, || {
            format!("{key} may not be what identifies a case")
        });
        rule.doubt_if(
            self.grouping == Grouping::Repeating && (self.key.weight < 0.75 || self.key.count * 2 > count),
            || format!("no field identifies a row, and {key} has several cases"),
        );
        rule.doubt_if(self.share_in_order(&trial.ends, Duration::ZERO) < 0.9, || {
            format!("{end_name} is often before {start_name}")
        });
        rule.doubt_if(percentile(trial.took.clone(), 70).is_some_and(|it| it.is_zero()), || {
            format!("{end_name} is mostly the same as {start_name}")
        });
        if has_extra_rows {
            rule.notes.push(
                "Some cases have several rows. The further ones give `duplicate`, and change nothing."
                    .to_owned(),
            );
        }
        let others =
            trials.iter().filter(|it| it.end.name != end.name && matches!(it.end.words.role(), Role::End(_)));
        rule.other_ends = others.map(|it| it.end.name.clone()).collect();
        rule
    }
}
