//! Picks at random which task runs, and which message arrives, next.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::testing::process::Process;
use crate::testing::rng::SeededRng;

pub(super) struct Schedule {
    /// A node that gets few turns, as a slow sink or function would.
    slow_node: usize,
}

impl Schedule {
    pub(super) fn new(process: &Process, rng: &mut SeededRng) -> Self {
        Self { slow_node: rng.below(2 * process.plan.nodes.len() + 1) }
    }

    /// Takes one step. Returns whether the run is ready to be closed.
    pub(super) fn step(&self, process: &mut Process, rng: &mut SeededRng) -> Result<bool, Error> {
        match rng.below(16) {
            0 => {
                let passed = Duration::from_millis(rng.pick(&[1, 1, 10, 100]));
                process.clock.advance(passed);
                process.tick(passed);
            }
            1 if process.coordinator.has_started() && rng.one_in(2) => {
                let whole_queue = rng.one_in(2);
                process.committer.commit_some(|| whole_queue)?;
            }
            2..9 if process.busy_channels() > 0 => process.deliver(rng.below(process.busy_channels()))?,
            _ => {
                let first = rng.next() as usize >> 1;
                process.run_a_task(first, (!rng.one_in(12)).then_some(self.slow_node))?;
            }
        }
        Ok(process.coordinator.is_over() && !process.coordinator.has_uncommitted_output())
    }
}
