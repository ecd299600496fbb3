//! Candidates for an event log: an input with a row for each event, whose type is in one field.

use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::{list, quote};

use super::candidate::Candidate;
use super::event_types::EventTypes;
use super::fields::{Fields, Key};
use crate::infer::column::{Column, share};
use crate::infer::names::{self, Role, Words};

const MOST_KEYS: usize = 8;
const MOST_TYPE_FIELDS: usize = 5;
const MOST_TIMES: usize = 3;
const MOST_STARTS: usize = 2;
const MOST_ENDS: usize = 5;

pub(super) fn candidates(fields: &Fields) -> Vec<Candidate> {
    let mut type_fields = Vec::from_iter(fields.labels.iter().filter_map(|it| EventTypes::of(it)));
    type_fields.sort_by_cached_key(|it| {
        (!it.is_named(), std::cmp::Reverse(it.column.filled() * 4 / fields.sample.rows), it.column.depth())
    });
    type_fields.truncate(MOST_TYPE_FIELDS);
    let mut keys = fields.case_keys();
    keys.retain(|it| it.count > 1 && it.count < it.columns[0].filled());
    keys.truncate(MOST_KEYS);
    // Ticket numbers may be counted for each tenant.
    let scopes = fields.labels.iter().filter(|it| it.words.has(names::SCOPE)).take(2);
    let scoped = scopes.filter_map(|scope| {
        keys.iter().find(|it| it.columns[0].name != scope.name)?.within(scope, fields.sample.rows)
    });
    keys.extend(Vec::from_iter(scoped));
    let mut candidates = Vec::new();
    for key in &keys {
        let mut times = fields.times.clone();
        times.retain(|it| it.words.role() != Role::Due);
        for (place, time) in times.into_iter().take(MOST_TIMES).enumerate() {
            let histories = fields.histories(Some(key), time, false);
            for types in
                type_fields.iter().filter(|it| !key.columns.iter().any(|key| key.name == it.column.name))
            {
                let found = EventLog::new(fields, key, time, types, &histories).candidates();
                candidates.extend(found.into_iter().map(|mut it| {
                    it.score *= 0.95_f64.powi(place as i32);
                    it
                }));
            }
            // A time that moves within a key is the events' own. Any other would only blur their order.
            let moves = histories.iter().filter(|it| it[0].0 < it[it.len() - 1].0).count();
            if moves * 2 > histories.iter().filter(|it| it.len() > 1).count() {
                break;
            }
        }
    }
    candidates
}

#[derive(Clone, Copy)]
struct Event {
    time: EventTime,
    kind: usize,
    row: usize,
}

/// The rows as keys' events, under one key, one time field and one type field.
struct EventLog<'a> {
    fields: &'a Fields<'a>,
    key: &'a Key<'a>,
    time: &'a Column,
    types: &'a EventTypes<'a>,
    histories: Vec<Vec<Event>>,
    /// By type.
    counts: Vec<TypeCounts>,
}

/// How many keys have a type of event at all, as their first event, and as their last.
#[derive(Clone, Default)]
struct TypeCounts {
    keys: usize,
    first: usize,
    last: usize,
}

/// The types that open, complete and call off a case.
struct Conditions {
    starts: Vec<usize>,
    ends: Vec<usize>,
    cancels: Vec<usize>,
}

/// What a rule with `--repeat` makes of the events.
#[derive(Default)]
struct Trial {
    started_keys: usize,
    cases: usize,
    /// The rows of each completed case's start and end.
    completed: Vec<(usize, usize)>,
    /// How long each cancelled case had been open.
    cancelled_after: Vec<Duration>,
    /// Starts of a case that is open.
    duplicates: usize,
    /// Ends with no open case, of keys that have a start.
    unmatched: usize,
    /// The keys that have both a start and an end, and those of them whose end comes first.
    keys_with_both: usize,
    backwards: usize,
}

impl<'a> EventLog<'a> {
    fn new(
        fields: &'a Fields,
        key: &'a Key,
        time: &'a Column,
        types: &'a EventTypes,
        rows: &[Vec<(EventTime, usize)>],
    ) -> Self {
        let event = |&(time, row): &(EventTime, usize)| Some(Event { time, kind: types.type_in(row)?, row });
        let histories = rows.iter().map(|it| Vec::from_iter(it.iter().filter_map(event)));
        let histories = Vec::from_iter(histories.filter(|it| !it.is_empty()));
        let (mut counts, mut last_key) =
            (vec![TypeCounts::default(); types.types.len()], vec![None; types.types.len()]);
        for (index, history) in histories.iter().enumerate() {
            let (first, last) = (history[0].time, history[history.len() - 1].time);
            for event in history.iter().filter(|it| last_key[it.kind].replace(index) != Some(index)) {
                let is_last =
                    history.iter().rev().take_while(|it| it.time == last).any(|it| it.kind == event.kind);
                counts[event.kind].keys += 1;
                counts[event.kind].first += usize::from(event.time == first);
                counts[event.kind].last += usize::from(is_last);
            }
        }
        Self { fields, key, time, types, histories, counts }
    }

    fn role(&self, kind: usize) -> Role {
        self.types.types[kind].1
    }

    fn finality(&self, kind: usize) -> f64 {
        share(self.counts[kind].last, self.counts[kind].keys)
    }

    /// A start comes first, in most keys. One with a telling name may also come after other events.
    fn start_weight(&self, kind: usize) -> f64 {
        let named = match self.role(kind) {
            Role::Start(weight) => weight,
            Role::Unknown => 0.7,
            Role::End(_) => 0.4,
            Role::Failure => 0.3,
            _ => 0.0,
        };
        let TypeCounts { keys, first, .. } = self.counts[kind];
        let starts = if self.role(kind) == Role::CLEAR_START { first.max(keys.div_ceil(3)) } else { first };
        named * share(starts, self.histories.len()).sqrt()
    }

    fn end_weight(&self, kind: usize) -> f64 {
        let unnamed = 0.2 + 0.45 * self.finality(kind).powi(2);
        match self.role(kind) {
            Role::End(weight) => weight.max(unnamed),
            Role::Unknown => unnamed,
            Role::Start(_) => unnamed / 2.0,
            _ => 0.0,
        }
    }

    fn candidates(&self) -> Vec<Candidate> {
        let best = |weight: &dyn Fn(usize) -> f64, most| {
            let mut kinds = Vec::from_iter((0..self.counts.len()).filter(|&it| weight(it) > 0.0));
            kinds.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
            kinds.into_iter().take(most)
        };
        let mut candidates = Vec::new();
        for start in best(&|it| self.start_weight(it), MOST_STARTS) {
            let weight = |it: usize| {
                self.end_weight(it) * (self.counts[it].keys as f64).powf(0.25) * f64::from(it != start)
            };
            let mut found = Vec::<(usize, Candidate)>::new();
            let mut joined = Vec::new();
            for end in best(&weight, MOST_ENDS) {
                let conditions = self.conditions(start, end);
                if !joined.contains(&end)
                    && let Some(candidate) = self.judge(&conditions)
                {
                    joined.extend(conditions.ends);
                    found.push((end, candidate));
                }
            }
            let ends = Vec::from_iter(
                found.iter().map(|it| it.0).filter(|&it| matches!(self.role(it), Role::End(_))),
            );
            for (end, mut candidate) in found {
                candidate.other_ends =
                    ends.iter().filter(|&&it| it != end).map(|&it| self.types.types[it].0.clone()).collect();
                candidates.push(candidate);
            }
        }
        candidates
    }

    /// Adds the types that go with a start and an end: a reopening, a cancel, and the other ways for a case to end.
    fn conditions(&self, start: usize, end: usize) -> Conditions {
        let (mut with_start, mut with_end) = (vec![0; self.counts.len()], vec![0; self.counts.len()]);
        for history in &self.histories {
            let has = |kind| history.iter().any(|it| it.kind == kind);
            for (counts, _) in
                [(&mut with_start, start), (&mut with_end, end)].into_iter().filter(|it| has(it.1))
            {
                history.iter().for_each(|it| counts[it.kind] += 1);
            }
        }
        let others = || (0..self.counts.len()).filter(|&it| it != start && it != end && with_start[it] > 0);
        let is_handover = |kind: usize| Words::of(&self.types.types[kind].0).has(names::HANDOVER);
        // A machine has runs that succeed and runs that fail, where a single run has only one of the two.
        let starts_often = with_start[start] >= 2 * self.counts[start].keys;
        let is_instead = |kind: usize| self.finality(kind) >= 0.8 && with_end[kind] * 10 <= with_start[kind];
        let is_other_end = |&kind: &usize| match self.role(kind) {
            _ if is_handover(end) || is_handover(kind) => false,
            Role::Failure => is_instead(kind) || starts_often,
            Role::End(weight) => {
                weight > 0.6
                    && matches!(self.role(end), Role::End(_))
                    && is_instead(kind)
                    && self.finality(end) >= 0.8
            }
            _ => false,
        };
        let is_cancel = |&kind: &usize| {
            self.role(kind) == Role::Cancel
                && (self.finality(kind) >= 0.5 || starts_often || with_start[kind] < 3)
        };
        Conditions {
            starts: [start].into_iter().chain(others().filter(|&it| self.role(it) == Role::Reopen)).collect(),
            ends: [end].into_iter().chain(others().filter(is_other_end)).collect(),
            cancels: others().filter(is_cancel).collect(),
        }
    }

    fn run(&self, Conditions { starts, ends, cancels }: &Conditions) -> Trial {
        let mut trial = Trial::default();
        for history in &self.histories {
            let first_of =
                |kinds: &[usize]| history.iter().find(|it| kinds.contains(&it.kind)).map(|it| it.time);
            let Some(first_start) = first_of(starts) else { continue };
            trial.started_keys += 1;
            trial.keys_with_both += usize::from(first_of(ends).is_some());
            trial.backwards += usize::from(first_of(ends).is_some_and(|it| it < first_start));
            let mut open = None;
            for instant in history.chunk_by(|a, b| a.time == b.time) {
                let find =
                    |kinds: &[usize]| instant.iter().find(|it| kinds.contains(&it.kind)).map(|it| it.row);
                let (start, end, cancel) = (find(starts), find(ends), find(cancels));
                let surplus =
                    |kinds: &[usize]| instant.iter().filter(|it| kinds.contains(&it.kind)).skip(1).count();
                trial.duplicates += surplus(starts);
                trial.unmatched += surplus(ends);
                // A case that was waiting takes an end before a start of the same instant.
                let closes_first = open.is_some() && end.or(cancel).is_some();
                for is_closing in [closes_first, !closes_first] {
                    match (is_closing, start, end) {
                        (false, Some(_), _) if open.is_some() => trial.duplicates += 1,
                        (false, Some(start), _) => (open, trial.cases) = (Some(start), trial.cases + 1),
                        (true, _, Some(end)) => match open.take() {
                            Some(start) => trial.completed.push((start, end)),
                            None => trial.unmatched += 1,
                        },
                        (true, _, None) if cancel.is_some() => {
                            let began = open.take().and_then(|row| self.time.time_in(row));
                            trial.cancelled_after.extend(began.map(|it| instant[0].time.since(it)));
                        }
                        _ => {}
                    }
                }
            }
        }
        trial
    }

    /// The field in which an end's time follows its start, and how long each case took. An end's record may repeat when
    /// its case began, and have its own time in another field.
    fn end_time(&self, trial: &Trial) -> Option<(&'a Column, Vec<Duration>)> {
        let own = self.fields.times.iter().copied().filter(|it| matches!(it.words.role(), Role::CLEAR_END));
        let mut tried = [self.time].into_iter().chain(own).map(|column| {
            let took =
                |&(start, end): &(usize, usize)| Some(column.time_in(end)?.since(self.time.time_in(start)?));
            (column, Vec::from_iter(trial.completed.iter().filter_map(took)))
        });
        tried.find(|(_, took)| {
            share(took.iter().filter(|it| !it.is_zero()).count(), trial.completed.len()) >= 0.3
        })
    }

    fn judge(&self, conditions: &Conditions) -> Option<Candidate> {
        let (trial, start, end) = (self.run(conditions), conditions.starts[0], conditions.ends[0]);
        let (end_time, took) = self.end_time(&trial)?;
        let (completed, reopened) = (trial.completed.len(), trial.cases - trial.started_keys);
        let starts_often = reopened * 4 >= trial.cases;
        // Types that are dealt at random to a key's records score about a half.
        let order = match starts_often {
            true => share(2 * completed, 2 * (completed + trial.unmatched) + trial.duplicates),
            false => 1.0 - share(trial.backwards, trial.keys_with_both),
        };
        let has_named_end = matches!(self.role(end), Role::End(weight) if weight >= 0.6);
        let is_named = matches!(self.role(start), Role::Start(_)) && has_named_end;
        let duplicates = share(trial.duplicates, trial.cases + trial.duplicates);
        let (ended, started) =
            (share(completed, trial.cases), share(trial.started_keys, self.histories.len()));
        let is_chance =
            !is_named && (completed < 3 || order < 0.85 || duplicates > 0.5 || started < 0.3 || ended < 0.1);
        if order < 0.65 || is_chance {
            return None;
        }

        let [starts, ends] = [&conditions.starts, &conditions.ends].map(|it| self.types.names(it).join("|"));
        let (mut rule, column) =
            (Candidate::of_cases(self.key, [&starts, &ends], trial.cases, &took), self.types.column);
        rule.add_field("--time", self.time);
        rule.add("--start", column, self.types.condition(&conditions.starts));
        rule.add("--end", column, self.types.condition(&conditions.ends));
        if end_time.name != self.time.name {
            rule.add_field("--end-time", end_time);
        }
        if !conditions.cancels.is_empty() {
            rule.add("--cancel", column, self.types.condition(&conditions.cancels));
            rule.note_late_cancels(&trial.cancelled_after);
        }
        // One start that was sent again, long after, is a duplicate and no new case.
        let repeats =
            reopened * 50 > trial.cases && (reopened > 1 || starts_often) || conditions.starts.len() > 1;
        rule.options.extend(repeats.then_some(("--repeat", None)));

        // An order starts once, and a customer often. The half leaves a chance to a machine, which starts often too.
        let once = (1.0 - 2.0 * share(reopened, trial.cases)).max(0.5);
        let explained = share(self.histories.iter().map(Vec::len).sum(), self.fields.sample.rows);
        rule.score = self.key.weight.sqrt()
            * self.start_weight(start)
            * self.end_weight(end)
            * order.powi(2)
            * once
            * (1.0 - duplicates / 2.0)
            * (ended * explained).powf(0.25)
            * if self.types.is_named() { 1.1 } else { 0.8 };

        let (key, starts, ends) = (quote(&self.key.name()), quote(&starts), quote(&ends));
        let is_evident =
            completed >= 10 && order >= 0.97 && duplicates <= 0.1 && started >= 0.8 && ended >= 0.5;
        rule.doubt = [&conditions.ends, &conditions.starts, &conditions.cancels]
            .iter()
            .find_map(|it| self.types.doubt(it));
        rule.doubt_if(order < if starts_often { 0.75 } else { 0.9 }, || {
            format!("{ends} often comes with no {starts} before it")
        });
        rule.doubt_if(!is_named && (!is_evident || starts_often || !has_named_end && self.finality(end) < 0.9), || {
            format!("{ends} follows {starts}, but their names don't say that they are the end and the start of a case")
        });
        rule.doubt_if(
            self.key.weight < 0.5 && !is_evident && (!is_named || duplicates > 0.1 || completed < 10),
            || format!("{key} may not be what identifies a case"),
        );
        rule.doubt_if(self.fields.sample.is_whole && started < 0.25, || {
            format!("most values of {key} have no {starts}")
        });
        let is_used = |kind: usize| {
            [&conditions.starts, &conditions.ends, &conditions.cancels].iter().any(|it| it.contains(&kind))
        };
        let used = (0..self.fields.sample.rows).filter(|&row| self.types.type_in(row).is_some_and(is_used));
        let is_lacking = |&row: &usize| {
            self.key.code_in(row).is_none() || self.time.value_in(row).or(end_time.value_in(row)).is_none()
        };
        let lacking = share(used.clone().filter(is_lacking).count(), used.count());
        rule.score *= 1.0 - lacking / 2.0;
        rule.doubt_if(lacking > 0.1, || format!("many starts or ends have no {key} or no time"));
        if lacking > 0.0 {
            rule.notes.push(format!("Starts and ends that have no {key} or no time will be rejected."));
        }
        let is_left_out = |&kind: &usize| {
            self.role(kind) == Role::Failure && !conditions.ends.contains(&kind) && self.finality(kind) >= 0.5
        };
        let failures = Vec::from_iter((0..self.counts.len()).filter(is_left_out));
        if !failures.is_empty() {
            let names = list(self.types.names(&failures).into_iter().map(quote));
            rule.notes.push(format!("A case that gets no further than {names} will time out."));
        }
        Some(rule)
    }
}
