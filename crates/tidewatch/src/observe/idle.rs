//! The figures of an operator that has done nothing yet.

use super::status::{KeyedStatus, OperatorKind, OperatorStatus, TargetStatus, Totals};
use crate::report::Counts;
use crate::time::timer::ByClock;

impl OperatorStatus {
    /// An operator with no inputs, whose figures are all zero. It stands in for one that has not started, so that its
    /// metrics can exist before it does.
    pub fn idle(id: &str, kind: OperatorKind) -> Self {
        let keyed =
            KeyedStatus { timers: ByClock::default(), memory_bytes: 0, stored_bytes: 0, settled: Vec::new() };
        Self {
            id: id.to_owned(),
            kind,
            inputs: Vec::new(),
            totals: Totals::default(),
            counts: Counts::default(),
            rate_in: 0.0,
            rate_out: 0.0,
            load: 0.0,
            backpressure: 0.0,
            is_full: false,
            watermark: None,
            keyed: (kind == OperatorKind::Keyed).then_some(keyed),
            partitions: Vec::new(),
            target: (kind == OperatorKind::Sink).then(TargetStatus::default),
            gauges: Vec::new(),
            timeouts: Vec::new(),
            rejects: Vec::new(),
        }
    }
}
