//! Candidates for `silence`: a key whose values keep sending, or all the records as one series.

use std::time::Duration;

use tidewatch::observe::{count_in_words, duration_in_words};
use tidewatch_formats::text::quote;

use super::candidate::{Candidate, percentile, round_up};
use super::fields::{Fields, Key};
use crate::infer::column::{Column, Shape, share};
use crate::infer::names::{self, Role};

const MOST_KEYS: usize = 12;
const MOST_TIMES: usize = 3;
/// The weight of a name that says "sender", and of one that says "id".
const SENDER: f64 = 1.0;
const ID: f64 = 0.7;
/// With this share of the gaps near their sender's usual one, the records come at a steady pace.
const STEADY: f64 = 0.7;

pub(super) fn candidates(fields: &Fields) -> Vec<Candidate> {
    let rows = fields.sample.rows;
    let mut keys = fields.keys(weight);
    keys.retain(|it| it.columns[0].filled() * 2 >= rows);
    let (mut keys, once): (Vec<_>, Vec<_>) =
        keys.into_iter().partition(|it| it.count * 3 <= it.columns[0].filled() * 2);
    keys.truncate(MOST_KEYS);
    let mut candidates = Vec::from_iter(once.first().and_then(|key| last_seen(fields, key)));
    let times = fields.times.iter().filter(|it| it.words.role() != Role::Due || fields.times.len() == 1);
    for (place, time) in times.take(MOST_TIMES).enumerate() {
        let Some(series) = Pace::of(fields, None, time) else { continue };
        let mut paces = Vec::from_iter(
            keys.iter().filter_map(|key| Some((key.clone(), Pace::of(fields, Some(key), time)?))),
        );
        paces.retain(|(key, pace)| pace.is_of_senders(key, &series));
        // Sensors may have the same names at each site.
        let several = || paces.iter().filter(|(key, pace)| key.count > 1 && pace.simultaneous > 0.3).take(2);
        let pair = several().next().zip(several().nth(1)).and_then(|((key, _), (scope, _))| {
            let key = key.within(scope.columns[0], rows)?;
            Pace::of(fields, Some(&key), time).filter(|it| it.simultaneous < 0.05).map(|pace| (key, pace))
        });
        paces.extend(pair);
        let mut found =
            Vec::from_iter(paces.iter().map(|(key, pace)| pace.candidate(fields, Some(key), time)));
        found.push(series.candidate(fields, None, time));
        for mut candidate in found {
            candidate.score *= 0.85_f64.powi(place as i32) * share(time.filled(), rows).powi(2);
            candidates.push(candidate);
        }
    }
    candidates
}

fn weight(column: &Column) -> f64 {
    let (words, is_id) = (&column.words, column.words.ends_with(names::ID));
    match () {
        () if words.ends_with(names::SENDER)
            || words.has(names::SENDER) && (is_id || words.ends_with("name")) =>
        {
            SENDER
        }
        // A device may be given another address.
        () if words.has(names::SENDER) && words.ends_with("addr address") => 0.9,
        () if is_id => ID,
        () if column.shape == Shape::Text => 0.6,
        () => 0.45,
    }
}

/// For a list with one row for each device, and the time when it was last heard from.
fn last_seen(fields: &Fields, key: &Key) -> Option<Candidate> {
    let time = fields.times.iter().find(|it| it.words.has(names::LAST_SEEN)).filter(|_| key.weight > 0.9)?;
    let newest = *time.times.iter().flatten().max()?;
    let ages =
        Vec::from_iter(time.times.iter().flatten().map(|it| newest.since(*it)).filter(|it| !it.is_zero()));
    let mut rule = Candidate::new(Some(key), &ages);
    rule.add_field("--time", time);
    leave_out_gaps(&mut rule, fields, &[key.columns[0], time]);
    rule.within = round_up(percentile(ages, 50).map(|it| it.saturating_mul(3)));
    rule.result = format!("Each {} by its time in {}", quote(&key.name()), quote(&time.name));
    rule.doubt = Some("each sender has only one record, so nothing shows how often it sends".to_owned());
    rule.score = key.weight;
    Some(rule)
}

/// Skips the records that lack the key or the time, which would be rejected.
fn leave_out_gaps(rule: &mut Candidate, fields: &Fields, columns: &[&Column]) {
    let lacking = columns.iter().filter(|it| (0..fields.sample.rows).any(|row| it.value_in(row).is_none()));
    // A time in two columns has no name in an expression.
    let tests = Vec::from_iter(
        lacking
            .filter(|it| !it.name.contains('+'))
            .map(|it| format!("\"{}\" is not null", it.name.replace('"', "\"\""))),
    );
    rule.options.extend((!tests.is_empty()).then(|| ("--where", Some(format!("({})", tests.join(" and "))))));
}

/// How some senders' records are spread over time.
struct Pace {
    senders: usize,
    /// The gaps between each sender's records, but for those of no length.
    gaps: Vec<Duration>,
    /// Each sender's median gap.
    usual: Vec<Duration>,
    /// The share of the gaps that are near their sender's usual one.
    steadiness: f64,
    /// The share of the records that have the same time as their sender's last.
    simultaneous: f64,
    /// The share of the sample's span for which the median sender is there. An order's is short.
    presence: f64,
}

impl Pace {
    fn of(fields: &Fields, key: Option<&Key>, time: &Column) -> Option<Self> {
        let histories = fields.histories(key, time, true);
        let (mut gaps, mut usual, mut spans, mut steady, mut steps) =
            (Vec::new(), Vec::new(), Vec::new(), 0, 0);
        for history in &histories {
            let own = Vec::from_iter(
                history.windows(2).map(|it| it[1].0.since(it[0].0)).filter(|it| !it.is_zero()),
            );
            steps += history.len() - 1;
            spans.push(history[history.len() - 1].0.since(history[0].0));
            let Some(median) = percentile(own.clone(), 50) else { continue };
            // One gap is always its own median.
            steady += own.iter().filter(|&&gap| gap * 3 >= median * 2 && gap * 2 <= median * 3).count()
                - usize::from(own.len() < 3 && key.is_some());
            usual.push(median);
            gaps.extend(own);
        }
        let times = || histories.iter().flatten().map(|it| it.0);
        let whole = times().max()?.since(times().min()?);
        (!gaps.is_empty()).then(|| Self {
            senders: histories.len(),
            steadiness: share(steady, gaps.len()),
            simultaneous: 1.0 - share(gaps.len(), steps),
            presence: percentile(spans, 50).unwrap_or_default().div_duration_f64(whole),
            gaps,
            usual,
        })
    }

    /// Whether the key's values behave as senders do. The values of a flag or a measurement come and go within a series,
    /// so splitting by them makes its pace less steady.
    fn is_of_senders(&self, key: &Key, series: &Self) -> bool {
        let untangles = series.simultaneous > 0.2 && self.simultaneous < series.simultaneous / 4.0;
        match key.weight {
            _ if key.count == 1 => key.weight > 0.65,
            0.85.. => true,
            0.65.. => {
                self.steadiness >= STEADY && self.gaps.len() >= 3 * self.senders || self.presence >= 0.5
            }
            0.5.. => {
                self.steadiness >= STEADY
                    && (untangles || self.steadiness >= series.steadiness - 0.01 && self.presence >= 0.5)
            }
            _ => self.steadiness >= 0.9 && (untangles || series.steadiness < STEADY) && self.presence >= 0.5,
        }
    }

    fn candidate(&self, fields: &Fields, key: Option<&Key>, time: &Column) -> Candidate {
        let mut rule = Candidate::new(key, &self.gaps);
        rule.add_field("--time", time);
        leave_out_gaps(&mut rule, fields, &[key.map_or(&[][..], |it| &it.columns), &[time]].concat());
        let is_steady = self.steadiness >= STEADY;
        // Three usual gaps of the slower senders, so that two heartbeats may be missed.
        let missed = percentile(self.usual.clone(), 90)
            .max(percentile(self.usual.clone(), 100).filter(|_| self.senders <= 10));
        let rare = percentile(self.gaps.clone(), if is_steady { 90 } else { 99 });
        rule.within = round_up(missed.map(|it| it.saturating_mul(3)).max(rare));
        let usual = duration_in_words(percentile(self.gaps.clone(), 50).unwrap_or_default());
        let pace = if is_steady {
            format!("a record about every {usual}")
        } else {
            "records at no steady pace".to_owned()
        };
        rule.result = match key {
            Some(key) => format!(
                "Each {}: {}, with {pace}",
                quote(&key.name()),
                count_in_words(self.senders as u64, "sender")
            ),
            None => format!("The whole input as one series, with {pace}"),
        };
        // A key with one value only names the series.
        let weight = key.map_or(0.4, |it| if it.count == 1 { 0.4 + it.weight / 100.0 } else { it.weight });
        rule.score = weight * (0.4 + 0.6 * self.steadiness) * (1.0 - self.simultaneous / 2.0);
        match key.filter(|it| it.count > 1) {
            Some(key) => {
                let name = quote(&key.name());
                rule.doubt_if(!is_steady && (key.weight < 0.85 || self.presence < 0.3), || {
                    format!("the values of {name} send at no steady pace, so a gap may mean nothing")
                });
                rule.doubt_if(key.weight < 0.65 && self.simultaneous > 0.6, || {
                    format!("many records share a time and a value of {name}, so that may be no sender")
                });
                rule.doubt_if(key.weight < 0.5, || {
                    format!("{name} recurs as a sender would, but may be a measurement")
                });
            }
            None => {
                rule.doubt_if(!is_steady, || {
                    "the records come at no steady pace, and no field's values do".to_owned()
                });
                rule.doubt_if(self.simultaneous > 0.3, || {
                    "many records share a time, and no field tells their senders apart".to_owned()
                });
            }
        }
        let is_named = key.is_some_and(|it| it.weight > 0.85);
        rule.doubt_if(self.gaps.len() < self.senders * if is_named { 2 } else { 5 }, || {
            "there are too few records to show a pace".to_owned()
        });
        if percentile(self.usual.clone(), 10).map(|it| it * 10) < missed {
            rule.notes.push(
                "Some senders are much slower than others. --expect and --due give each a limit of its own."
                    .to_owned(),
            );
        }
        rule
    }
}
