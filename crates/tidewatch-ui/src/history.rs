//! The time series that the page charts. The server keeps it, so that a page opened later shows the past too.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use tidewatch::observe::{CheckpointStatus, OperatorKind, OperatorStatus, Status};

/// Half an hour, since the job renews its status each second.
const MAX_POINTS: usize = 1_800;
/// A counter with this in its name breaks another one down, as `rejected: no key` does `rejected`, and isn't charted. That is a
/// documented convention for users' counters, which have nothing but a name.
const BREAKDOWN_SEPARATOR: &str = ": ";

/// The keyed operators' figures at one moment, summed by name.
#[derive(Clone, Serialize)]
pub(crate) struct Point {
    /// In Unix milliseconds.
    at: i64,
    /// Running totals, which the page turns into rates.
    outcomes: BTreeMap<String, u64>,
    /// The number of keys, and the gauges that functions move, such as open cases.
    pending: BTreeMap<String, i64>,
    checkpoint: Option<CheckpointStatus>,
}

#[derive(Default)]
pub(crate) struct History(VecDeque<Point>);

impl History {
    /// Adds a point, unless no worker is running or the status hasn't been renewed since the last point.
    pub(crate) fn add(&mut self, status: &Status) {
        let at = status.at.unix_millis();
        if status.workers.is_empty() || self.0.back().is_some_and(|last| at.abs_diff(last.at) < 500) {
            return;
        }
        let (mut outcomes, mut pending) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, i64>::new());
        for operator in status.operators.iter().filter(|operator| operator.kind == OperatorKind::Keyed) {
            for (name, count) in outcomes_of(operator) {
                let sum = outcomes.entry(name).or_default();
                *sum = sum.saturating_add(count);
            }
            let keys = ("keys".to_owned(), operator.counts.keys as i64);
            for (name, level) in operator.counts.gauges.clone().into_iter().chain([keys]) {
                let sum = pending.entry(name).or_default();
                *sum = sum.saturating_add(level);
            }
        }
        if self.0.len() == MAX_POINTS {
            self.0.pop_front();
        }
        self.0.push_back(Point { at, outcomes, pending, checkpoint: status.checkpoint.clone() });
    }

    pub(crate) fn after(&self, at: i64) -> Vec<Point> {
        self.0.iter().filter(|point| point.at > at).cloned().collect()
    }
}

/// The totals to chart for an operator: its function's counters or, if it has none, the records of each output.
fn outcomes_of(operator: &OperatorStatus) -> BTreeMap<String, u64> {
    let totals = &operator.totals;
    if !totals.counters.is_empty() {
        let counters = totals.counters.clone().into_iter();
        return counters.filter(|(name, _)| !name.contains(BREAKDOWN_SEPARATOR)).collect();
    }
    let written = totals.side_outputs.clone().into_iter().chain([(operator.id.clone(), totals.records_out)]);
    written.filter(|(_, count)| *count > 0).collect()
}
