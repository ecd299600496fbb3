//! How much longer a timer waits when the record that set it arrived late.

use std::time::Duration;

use tidewatch::{Context, EventTime};

use super::Deadline;
use crate::event::Event;

/// The most that a late start with a `--due` waits past that time, or past its own arrival.
const LONGEST_WAIT_PAST_DUE: Duration = Duration::from_secs(60 * 60);

impl Deadline {
    /// When the timer fires for a `deadline` that `event` has given. A late start gets its whole limit from its arrival, since
    /// its end is probably just as late. So does a late extend or resume.
    #[inline(always)]
    pub(super) fn timeout_of(&self, deadline: EventTime, event: &Event, cx: &Context<Self>) -> EventTime {
        if !cx.is_late() && event.limit_shift_s <= 0 {
            deadline
        } else {
            self.late_timeout_of(deadline, event, cx)
        }
    }

    fn late_timeout_of(&self, deadline: EventTime, event: &Event, cx: &Context<Self>) -> EventTime {
        let by_watermark =
            if cx.is_late() { cx.watermark().just_after().since(cx.timestamp()) } else { Duration::ZERO };
        match by_watermark.max(Duration::from_secs(event.limit_shift_s.max(0).unsigned_abs().into())) {
            Duration::ZERO => deadline,
            late_by if deadline == cx.timestamp() + self.within => {
                deadline + late_by + self.clock.max_delay()
            }
            // With a `--due`, lateness more likely means an old record than a slow clock, so the extra wait is capped.
            late_by => {
                let latest = deadline.max(cx.timestamp() + late_by) + LONGEST_WAIT_PAST_DUE;
                (deadline + late_by).min(latest) + self.clock.max_delay()
            }
        }
    }

    /// Postpones a late record's timer to `--max-delay` after the watermark, since what it waits for is probably late
    /// too.
    #[inline]
    pub(super) fn not_before_a_delay(&self, time: EventTime, cx: &Context<Self>) -> EventTime {
        if cx.is_late() { time.max(cx.watermark() + self.clock.max_delay()) } else { time }
    }
}
