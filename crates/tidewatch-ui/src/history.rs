//! The time series that the page charts. The server keeps it, so that a page opened later shows the past too.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use tidewatch::observe::{CheckpointStatus, OperatorKind, OperatorStatus, Status};

/// Half an hour, since the job renews its status each second.
const MAX_POINTS: usize = 1_800;
/// A counter with this in its name breaks another one down, as `rejected: no key` does `rejected`, and isn't charted. That is a
/// documented convention for users' counters, which have nothing but a name.
const BREAKDOWN_SEPARATOR: &str = ": ";

/// The job's figures at one moment.
#[derive(Clone, Serialize)]
pub(crate) struct Point {
    /// In Unix milliseconds.
    at: i64,
    /// By the id of each keyed operator. Two operators may count different things under one name, so nothing is summed.
    operators: BTreeMap<String, Figures>,
    checkpoint: Option<CheckpointStatus>,
}

#[derive(Clone, Serialize)]
struct Figures {
    /// Running totals, which the page turns into rates.
    outcomes: BTreeMap<String, u64>,
    /// The gauges that the function moves, such as open cases.
    gauges: BTreeMap<String, i64>,
    keys: u64,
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
        let keyed = status.operators.iter().filter(|operator| operator.kind == OperatorKind::Keyed);
        let figures = |it: &OperatorStatus| Figures {
            outcomes: outcomes_of(it),
            gauges: it.counts.gauges.clone(),
            keys: it.counts.keys,
        };
        let operators = keyed.map(|it| (it.id.clone(), figures(it))).collect();
        if self.0.len() == MAX_POINTS {
            self.0.pop_front();
        }
        self.0.push_back(Point { at, operators, checkpoint: status.checkpoint.clone() });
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
