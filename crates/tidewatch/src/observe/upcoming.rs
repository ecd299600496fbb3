//! A histogram of when timers are due, estimated from a sample of each worker's keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::error::Result;
use crate::metrics::view::{Clock, Glossary, KeyView};
use crate::state::store::KeySample;
use crate::worker::QueryAnswer;

const MOST_BARS: i64 = 36;
const SECOND: i64 = 1_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const STEPS_MS: [i64; 14] = [
    SECOND,
    2 * SECOND,
    5 * SECOND,
    15 * SECOND,
    30 * SECOND,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    DAY,
    7 * DAY,
];

/// How many of one operator's timers on one clock are due when. Those of keys that are
/// [closed](super::Meaning::closed) are left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Upcoming {
    /// The operator's id.
    pub operator: String,
    /// The clock that the timers are on.
    pub clock: Clock,
    /// Where that clock stands, in Unix milliseconds: the watermark, or the wall clock.
    pub from: i64,
    /// The length of each of the histogram's steps.
    pub step_ms: i64,
    /// How many timers are due in each step, the first of which starts at `from`.
    pub steps: Vec<u64>,
    /// How many timers are due before the first step.
    pub overdue: u64,
    /// How many timers are due after the last step.
    pub later: u64,
    /// Whether every key was sampled, so that the counts are exact.
    pub is_exact: bool,
}

/// Each sampled key, and how many keys it stands for.
pub(super) fn keys_of(sample: &KeySample) -> Result<Vec<(KeyView, f64)>> {
    let weight = sample.of_keys as f64 / sample.entries.len() as f64;
    let keys = sample.entries.iter().map(|(hash, entry)| KeyView::all_in(*hash, entry, None));
    Ok(keys.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(|key| (key, weight)).collect())
}

pub(super) fn of(status: &Status, answers: &[QueryAnswer], glossary: &dyn Glossary) -> Result<Vec<Upcoming>> {
    let mut timers = BTreeMap::<_, Vec<_>>::new();
    for (node, sample) in answers.iter().flat_map(|answer| &answer.samples) {
        for (key, weight) in keys_of(sample)? {
            let meaning = key.state.and_then(|state| glossary.state(&status.operators[*node].id, &state));
            for timer in key.timers.iter().filter(|_| meaning.as_ref().is_none_or(|it| !it.is_closed)) {
                timers.entry((*node, timer.clock)).or_default().push((timer.at, weight));
            }
        }
    }
    let chart = |((node, clock), mut timers): ((usize, Clock), Vec<(i64, f64)>)| {
        timers.sort_by_key(|timer| timer.0);
        let (operator, is_whole) = (&status.operators[node], answers.len() == status.workers.len());
        let from = match clock {
            Clock::Event => operator.watermark.map_or(timers[0].0, |watermark| watermark.unix_millis()),
            Clock::Processing => status.at.unix_millis(),
        };
        // The last 2% are left out, so that a few far-off timers don't squeeze the rest into one step.
        let span_ms = timers[(timers.len() - 1) * 98 / 100].0.saturating_sub(from).max(0);
        let step_ms = STEPS_MS.into_iter().find(|step| span_ms / step < MOST_BARS).unwrap_or(30 * DAY);
        let mut counts = vec![0.0; (span_ms / step_ms + 1).min(MOST_BARS) as usize + 2];
        for &(at, weight) in &timers {
            let step = at.saturating_sub(from).div_euclid(step_ms).clamp(-1, counts.len() as i64 - 2);
            counts[(step + 1) as usize] += weight;
        }
        let mut steps: Vec<_> = counts.into_iter().map(|count: f64| count.round() as u64).collect();
        let (overdue, later) = (steps.remove(0), steps.pop().unwrap_or(0));
        let is_exact = is_whole && timers.iter().all(|timer| timer.1 <= 1.0);
        Upcoming { operator: operator.id.clone(), clock, from, step_ms, steps, overdue, later, is_exact }
    };
    Ok(timers.into_iter().map(chart).collect())
}
