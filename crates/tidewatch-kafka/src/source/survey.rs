//! What the watcher has learnt of the topics, and how fresh that is. Durations go by the monotonic clock.

use std::time::{Duration, Instant, SystemTime};

use tidewatch::ProcessingTime;

use super::running_time::RunningTime;
use crate::client::Partition;

/// With no answer for this long, the producers may have been cut off too.
pub(super) const OUTAGE_AFTER: Duration = Duration::from_secs(3);
/// The broker may have been down while the job was, and only just be back. Its producers get this long to find it again.
pub(super) const SETTLING: Duration = Duration::from_secs(5);

/// When the broker was asked, by each clock.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub(super) wall: ProcessingTime,
    pub(super) instant: Instant,
    running: Duration,
}

pub(super) struct Survey {
    /// Only ever added to.
    pub(super) partitions: Vec<Partition>,
    /// All that was written to each partition before `asked` lies before its end here. Empty before the first answer.
    pub(super) ends: Vec<i64>,
    pub(super) asked: Asked,
    /// That are over.
    pub(super) outages: u64,
    /// For whichever reader comes next to pass on.
    pub(super) notices: Vec<String>,
    /// Why the job can't go on.
    pub(super) failure: Option<tidewatch::Notice>,
    /// Nothing that was asked before this counts as quiet.
    pub(super) settled_at: Instant,
    /// When the process last went on after a pause.
    resumed_at: Instant,
    running: RunningTime,
}

impl Survey {
    pub(super) fn new(partitions: Vec<Partition>, was_unreachable: bool, now: Instant) -> Self {
        Self {
            partitions,
            ends: Vec::new(),
            asked: Asked { wall: wall_clock(), instant: now, running: Duration::ZERO },
            outages: was_unreachable.into(),
            notices: Vec::new(),
            failure: None,
            settled_at: now,
            resumed_at: now,
            running: RunningTime::new(now),
        }
    }

    /// A pause is no outage, but it may hide one. The more it outlasts the shortest outage, the longer producers get.
    pub(super) fn advance(&mut self, now: Instant) {
        if let Some(pause) = self.running.advance(now) {
            let settling = (pause.end - pause.start).saturating_sub(OUTAGE_AFTER).min(SETTLING);
            (self.resumed_at, self.settled_at) = (now, self.settled_at.max(now + settling));
        }
    }

    /// For a question that is about to be sent.
    pub(super) fn asking(&self, now: Instant) -> Asked {
        Asked { wall: wall_clock(), instant: now, running: self.running.total() }
    }

    /// Whether the broker has failed to answer for too long while the process was running.
    pub(super) fn is_stale(&self) -> bool {
        self.running.total() - self.asked.running > OUTAGE_AFTER
    }

    /// Whether the process has paused since the last question that was answered. A topic may be another by now.
    pub(super) fn is_from_before_a_pause(&self) -> bool {
        self.asked.instant < self.resumed_at
    }
}

pub(super) fn wall_clock() -> ProcessingTime {
    ProcessingTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::running_time::TICK;

    #[test]
    fn only_time_for_which_the_process_ran_makes_an_outage() {
        let began = Instant::now();
        let (mut survey, resumed) = (Survey::new(Vec::new(), false, began), began + Duration::from_secs(60));
        survey.advance(resumed);
        assert!(!survey.is_stale() && survey.is_from_before_a_pause());
        assert_eq!(survey.settled_at, resumed + SETTLING);
        (1..=31).for_each(|ticks| survey.advance(resumed + TICK * ticks));
        assert!(survey.is_stale());
    }
}
