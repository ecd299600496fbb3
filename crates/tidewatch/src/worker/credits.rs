//! Credit-based backpressure: a task may have only so many batches waiting at each receiver.
//!
//! A slow sink therefore stops the task before it, which stops the one before that, back to the source.

use std::collections::BTreeMap;

/// The batches that may wait at one receiver. Four keep it busy while a credit is on its way back.
const MAX_IN_FLIGHT: usize = 4;

/// One task's batches in flight. It may not run while any receiver's window is full.
#[derive(Default)]
pub(super) struct Credits {
    /// Batches not yet accepted, by output port and receiving worker.
    in_flight: BTreeMap<(usize, usize), usize>,
    full_windows: usize,
}

impl Credits {
    pub(super) fn may_send(&self) -> bool {
        self.full_windows == 0
    }

    pub(super) fn spend(&mut self, port: usize, to: usize) {
        let in_flight = self.in_flight.entry((port, to)).or_default();
        *in_flight += 1;
        self.full_windows += usize::from(*in_flight == MAX_IN_FLIGHT);
    }

    pub(super) fn refund(&mut self, port: usize, from: usize) {
        if let Some(in_flight) = self.in_flight.get_mut(&(port, from)) {
            self.full_windows -= usize::from(*in_flight == MAX_IN_FLIGHT);
            *in_flight -= 1;
        }
    }
}
