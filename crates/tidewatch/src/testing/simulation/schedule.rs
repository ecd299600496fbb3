//! The dice pick which task runs, and which message arrives, next.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::testing::dice::Dice;
use crate::testing::process::Process;

pub(super) struct Schedule {
    /// A node that gets few turns, as a slow sink or function would.
    sluggish: usize,
}

impl Schedule {
    pub(super) fn new(process: &Process, dice: &mut Dice) -> Self {
        Self { sluggish: dice.below(2 * process.plan.nodes.len() + 1) }
    }

    /// Does one thing. Returns whether the run is ready to be closed.
    pub(super) fn step(&self, process: &mut Process, dice: &mut Dice) -> Result<bool, Error> {
        match dice.below(16) {
            0 => {
                let passed = Duration::from_millis(dice.pick(&[1, 1, 10, 100]));
                process.clock.advance(passed);
                process.tick(passed);
            }
            1 if process.supervisor.has_started() && dice.one_in(2) => {
                let whole_queue = dice.one_in(2);
                process.press.publish_some(|| whole_queue)?;
            }
            2..9 if process.busy_channels() > 0 => process.deliver(dice.below(process.busy_channels()))?,
            _ => {
                let first = dice.next() as usize >> 1;
                process.run_a_task(first, (!dice.one_in(12)).then_some(self.sluggish))?;
            }
        }
        Ok(process.supervisor.is_over() && !process.supervisor.has_unpublished_output())
    }
}
