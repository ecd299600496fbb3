//! What the poller has learnt of the topics, and how fresh that is.
//!
//! An outage is measured in running time, which leaves out pauses of this process (a suspended machine, `SIGSTOP`). A
//! broker is not down merely because nobody was asking it.

use std::time::{Duration, Instant};

use tidewatch::{Notice, ProcessingTime};

use crate::message::Partition;
use crate::util::wall_clock;

/// A broker that doesn't answer for this long has an outage, which may have cut off the producers too.
pub(super) const OUTAGE_AFTER: Duration = Duration::from_secs(3);
/// After the job was down, the broker may have been too. Producers get this long to reconnect before silence counts.
pub(super) const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// How often [`ClusterView::tick`] must be called.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// A longer gap between two ticks is a pause of the process.
const MAX_TICK_GAP: Duration = Duration::from_millis(500);

/// When end offsets were requested, by the wall clock, the monotonic clock and the running time.
#[derive(Clone, Copy)]
pub(super) struct RequestTime {
    pub(super) wall: ProcessingTime,
    pub(super) instant: Instant,
    running: Duration,
}

/// The state that the poller writes and every reader reads.
pub(super) struct ClusterView {
    /// Append-only, since the engine knows a partition by its index here.
    pub(super) partitions: Vec<Partition>,
    /// Each partition's end offset, which covers all that was written before `requested`. Empty until the first response.
    pub(super) ends: Vec<i64>,
    pub(super) requested: RequestTime,
    pub(super) past_outages: u64,
    /// Notices for the next reader to pass on, since only readers can reach the job.
    pub(super) notices: Vec<String>,
    /// The permanent error with which every reader must fail.
    pub(super) failure: Option<Notice>,
    /// End offsets that were requested before this don't confirm that a partition is caught up.
    pub(super) grace_until: Instant,
    /// When the process's last pause ended.
    resumed_at: Instant,
    ticked_at: Instant,
    running: Duration,
}

impl ClusterView {
    pub(super) fn new(partitions: Vec<Partition>, was_unreachable: bool, now: Instant) -> Self {
        Self {
            partitions,
            ends: Vec::new(),
            requested: RequestTime { wall: wall_clock(), instant: now, running: Duration::ZERO },
            past_outages: was_unreachable.into(),
            notices: Vec::new(),
            failure: None,
            grace_until: now,
            resumed_at: now,
            ticked_at: now,
            running: Duration::ZERO,
        }
    }

    /// Advances the running time. A pause may hide an outage, so one that outlasts [`OUTAGE_AFTER`] starts a grace period:
    /// of 1 second after a pause of 4, for example.
    pub(super) fn tick(&mut self, now: Instant) {
        let gap = now - std::mem::replace(&mut self.ticked_at, now);
        self.running += if gap > MAX_TICK_GAP { TICK } else { gap };
        if gap > MAX_TICK_GAP {
            let grace = gap.saturating_sub(OUTAGE_AFTER).min(GRACE_PERIOD);
            (self.resumed_at, self.grace_until) = (now, self.grace_until.max(now + grace));
        }
    }

    pub(super) fn request_time(&self) -> RequestTime {
        RequestTime { wall: wall_clock(), instant: Instant::now(), running: self.running }
    }

    pub(super) fn is_in_outage(&self) -> bool {
        self.running - self.requested.running > OUTAGE_AFTER
    }

    /// Whether the process has paused since the end offsets were requested. A topic may have been recreated meanwhile.
    pub(super) fn predates_pause(&self) -> bool {
        self.requested.instant < self.resumed_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_for_which_the_process_ran_makes_an_outage() {
        let began = Instant::now();
        let (mut view, resumed) =
            (ClusterView::new(Vec::new(), false, began), began + Duration::from_secs(60));
        view.tick(resumed);
        assert!(!view.is_in_outage() && view.predates_pause());
        assert_eq!(view.grace_until, resumed + GRACE_PERIOD);
        (1..=31).for_each(|ticks| view.tick(resumed + TICK * ticks));
        assert!(view.is_in_outage());
    }
}
