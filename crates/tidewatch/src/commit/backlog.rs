//! Warns when a target falls behind the output that the job produces.

use std::time::Duration;

use crate::util::display::{count_in_words, duration_in_words};
use crate::util::retry::Reminder;

/// Output that has waited this long, with more behind it than there was before, is a growing backlog.
const GROWTH_WINDOW: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct BacklogMonitor {
    next_check: Duration,
    /// Since when output has waited without a break.
    since: Option<Duration>,
    /// An earlier check, to compare with: its time, and how many bytes waited.
    earlier: Option<(Duration, u64)>,
    /// The mark at which the job's output ended at the last check.
    last_end: u64,
    notified: Option<Duration>,
}

impl BacklogMonitor {
    /// Returns a notice, to follow the sink's name. `progress` gives the target's mark and the end of the job's output.
    pub(super) fn check(
        &mut self,
        now: Duration,
        progress: impl FnOnce() -> (u64, u64),
        is_full: impl FnOnce() -> bool,
    ) -> Option<String> {
        if now < self.next_check {
            return None;
        }
        let ((reached, end), last_end) = (progress(), self.last_end);
        (self.next_check, self.last_end) = (now + POLL_EVERY, end);
        // A busy job always has its last checkpoint's output waiting.
        if reached >= last_end {
            (self.since, self.earlier) = (None, None);
            return self.notified.take().map(|_| "has caught up with its backlog.".to_owned());
        }
        let (waiting, since) = (end.saturating_sub(reached), *self.since.get_or_insert(now));
        let (then, waited) = *self.earlier.get_or_insert((now, waiting));
        if now < then + GROWTH_WINDOW {
            return None;
        }
        self.earlier = Some((now, waiting));
        let is_full = is_full();
        let is_recent = self.notified.is_some_and(|notified| now < notified + Reminder::EVERY);
        if waiting <= waited && !is_full || is_recent {
            return None;
        }
        self.notified = Some(now);
        let effect = match is_full {
            true => "That is the limit, so the whole job waits for it",
            false => "Its records arrive later and later, and none is dropped",
        };
        Some(format!(
            "is falling behind: its backlog has grown to {} in {}. {effect}.",
            count_in_words(waiting, "byte"),
            duration_in_words(Duration::from_secs((now - since).as_secs())),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The notices, each with its second, if the job and the target have reached these marks by each second.
    fn notified(job: impl Fn(u64) -> u64, target: impl Fn(u64) -> u64) -> Vec<(u64, String)> {
        let mut backlog = BacklogMonitor::default();
        let check = |second| {
            let progress = || (target(second).min(job(second)), job(second));
            Some((second, backlog.check(Duration::from_secs(second), progress, || false)?))
        };
        (0..200).filter_map(check).collect()
    }

    #[test]
    fn a_growing_backlog_is_announced_each_minute_and_so_is_its_end() {
        let notified = notified(|second| 100 * second.min(80), |second| 50 * second);
        assert_eq!(Vec::from_iter(notified.iter().map(|it| it.0)), [13, 73, 160]);
        assert!(
            notified[0].1.contains("650 bytes in 10s") && notified[2].1.contains("caught up"),
            "{notified:?}"
        );
    }

    #[test]
    fn a_target_that_keeps_up_or_works_off_one_burst_is_not_announced() {
        assert_eq!(notified(|second| 100 * second, |second| 100 * second.saturating_sub(1)), []);
        assert_eq!(notified(|_| 5000, |second| 50 * second), []);
    }
}
