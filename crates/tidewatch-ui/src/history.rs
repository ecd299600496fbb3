//! The figures that the page charts, a point each second.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use tidewatch::observe::{CheckpointStatus, OperatorKind, OperatorStatus, Status};

/// Half an hour.
const MOST_POINTS: usize = 1_800;

#[derive(Clone, Serialize)]
pub(crate) struct Point {
    at: i64,
    /// Totals, which the page turns into rates.
    outcomes: BTreeMap<String, u64>,
    pending: BTreeMap<String, i64>,
    checkpoint: Option<CheckpointStatus>,
}

#[derive(Default)]
pub(crate) struct History(VecDeque<Point>);

impl History {
    pub(crate) fn add(&mut self, status: &Status) {
        let at = status.at.unix_millis();
        if status.workers.is_empty() || self.0.back().is_some_and(|last| at.abs_diff(last.at) < 500) {
            return;
        }
        let mut point = Point {
            at,
            outcomes: BTreeMap::new(),
            pending: BTreeMap::new(),
            checkpoint: status.checkpoint.clone(),
        };
        for operator in status.operators.iter().filter(|operator| operator.kind == OperatorKind::Keyed) {
            for (name, count) in outcomes_of(operator) {
                let sum = point.outcomes.entry(name).or_default();
                *sum = sum.saturating_add(count);
            }
            let keys = ("keys".to_owned(), operator.counts.keys as i64);
            for (name, level) in operator.counts.gauges.clone().into_iter().chain([keys]) {
                let sum = point.pending.entry(name).or_default();
                *sum = sum.saturating_add(level);
            }
        }
        if self.0.len() == MOST_POINTS {
            self.0.pop_front();
        }
        self.0.push_back(point);
    }

    pub(crate) fn after(&self, at: i64) -> Vec<Point> {
        self.0.iter().filter(|point| point.at > at).cloned().collect()
    }
}

/// What its function counts or, if that is nothing, what it writes. A name with `: ` breaks another count down.
fn outcomes_of(operator: &OperatorStatus) -> BTreeMap<String, u64> {
    let totals = &operator.totals;
    if !totals.counters.is_empty() {
        return totals.counters.clone().into_iter().filter(|(name, _)| !name.contains(": ")).collect();
    }
    let written = totals.side_outputs.clone().into_iter().chain([(operator.id.clone(), totals.records_out)]);
    written.filter(|(_, count)| *count > 0).collect()
}
