//! A case's clock: when the case is due, whether it is paused, and which warning comes next.
//!
//! It knows nothing of timers or lines. Its field names are part of the stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use crate::calendar::Calendar;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CaseClock {
    /// While it is paused, what the deadline would be without that pause.
    deadline: EventTime,
    /// The start, or the last resume.
    running_since: EventTime,
    pause: Option<Pause>,
    /// The counted time that earlier pauses have taken.
    paused_for: Duration,
    /// The last resume that found the clock running. In a live job, its pause may still arrive late.
    unpaired_resume: Option<EventTime>,
    /// Likewise the last pause that found it paused.
    unpaired_pause: Option<EventTime>,
    /// How much counted time is left at the next warning.
    warning: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub(crate) since: EventTime,
    pub(crate) left: Duration,
}

impl CaseClock {
    pub(crate) fn new(start: EventTime, deadline: EventTime) -> Self {
        Self {
            deadline,
            running_since: start,
            pause: None,
            paused_for: Duration::ZERO,
            unpaired_resume: None,
            unpaired_pause: None,
            warning: None,
        }
    }

    pub(crate) fn deadline(&self) -> EventTime {
        self.deadline
    }

    /// How much counted time will be left at the next warning.
    pub(crate) fn warning(&self) -> Option<Duration> {
        self.warning
    }

    pub(crate) fn paused(&self) -> Option<Pause> {
        self.pause
    }

    /// The deadline as it stands at `now`. For a paused clock, that is what a resume at `now` would give.
    pub(crate) fn deadline_at(&self, now: EventTime, calendar: &Calendar) -> EventTime {
        match self.pause {
            Some(Pause { since, left }) if now > since => calendar.add(now, left),
            _ => self.deadline,
        }
    }

    /// The counted time from `start` to `now`, without the pauses.
    pub(crate) fn counted(&self, start: EventTime, now: EventTime, calendar: &Calendar) -> Duration {
        let to = self.pause.map_or(now, |pause| pause.since.min(now));
        calendar.between(start, to).saturating_sub(self.paused_for)
    }

    /// Here and below, the result is whether anything has changed.
    pub(crate) fn pause(&mut self, now: EventTime, calendar: &Calendar) -> bool {
        if self.pause.is_some() || now < self.running_since {
            self.unpaired_pause = self.unpaired_pause.max(Some(now));
            return false;
        }
        self.pause = Some(Pause { since: now, left: self.left(now, calendar) });
        if let Some(resumed_at) = self.unpaired_resume.take() {
            self.resume(resumed_at, calendar);
        }
        true
    }

    pub(crate) fn resume(&mut self, now: EventTime, calendar: &Calendar) -> bool {
        let Some(Pause { since, left }) = self.pause.take_if(|pause| pause.since <= now) else {
            self.unpaired_resume = self.unpaired_resume.max(Some(now));
            return false;
        };
        self.paused_for = self.paused_for.saturating_add(calendar.between(since, now));
        (self.deadline, self.running_since) = (calendar.add(now, left), now);
        if let Some(paused_at) =
            self.unpaired_pause.take().filter(|&time| time > now && time <= self.deadline)
        {
            self.pause(paused_at, calendar);
        }
        true
    }

    /// Moves the deadline, if `deadline` is later. A paused clock stays so, with the time that is left from `now` to that.
    pub(crate) fn extend(&mut self, now: EventTime, deadline: EventTime, calendar: &Calendar) -> bool {
        match &mut self.pause {
            // A record that repeats a due time which has passed must not time its case out again.
            _ if deadline <= now => return false,
            None if deadline > self.deadline => self.deadline = deadline,
            Some(pause) if calendar.between(now, deadline) > pause.left => {
                pause.left = calendar.between(now, deadline);
                self.deadline = calendar.add(pause.since, pause.left);
            }
            _ => return false,
        }
        true
    }

    /// Arms each of the `warnings` that is shorter than the time left.
    pub(crate) fn arm(&mut self, warnings: &[Duration], now: EventTime, calendar: &Calendar) {
        self.warning = longest_below(self.left(now, calendar), warnings);
    }

    /// When the next warning is due, and how much time is left then. A paused clock gives none.
    pub(crate) fn next_warning(&self, calendar: &Calendar) -> Option<(EventTime, Duration)> {
        let left = self.warning.filter(|_| self.pause.is_none())?;
        let until_then = calendar.between(self.running_since, self.deadline).saturating_sub(left);
        Some((calendar.add(self.running_since, until_then), left))
    }

    /// Goes on to the next of the `warnings`, once one has been given.
    pub(crate) fn pass_warning(&mut self, warnings: &[Duration]) {
        self.warning = self.warning.and_then(|given| longest_below(given, warnings));
    }

    fn left(&self, now: EventTime, calendar: &Calendar) -> Duration {
        self.pause.map_or_else(|| calendar.between(now, self.deadline), |pause| pause.left)
    }
}

fn longest_below(bound: Duration, warnings: &[Duration]) -> Option<Duration> {
    warnings.iter().copied().filter(|&warning| warning < bound).max()
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    /// An hour of Thursday, 1 January 1970, or of the days after.
    fn at(hour: i64) -> EventTime {
        EventTime::from_unix_millis(hour * 3_600_000)
    }

    fn hours(count: u64) -> Duration {
        Duration::from_hours(count)
    }

    fn office() -> Calendar {
        Calendar::new(Some(&"09:00-17:00".parse().unwrap()), None, &TimeZone::UTC)
    }

    #[test]
    fn a_pause_keeps_the_counted_time_left() {
        let (mut clock, office) = (CaseClock::new(at(9), at(17)), office());
        assert!(clock.pause(at(12), &office) && !clock.pause(at(13), &office));
        assert_eq!(clock.paused(), Some(Pause { since: at(12), left: hours(5) }));
        assert_eq!(clock.counted(at(9), at(20), &office), hours(3));
        assert!(clock.resume(at(20), &office) && !clock.resume(at(21), &office));
        assert_eq!(clock.deadline_at(at(21), &office), at(24 + 14));
        assert_eq!(clock.counted(at(9), at(24 + 10), &office), hours(4));
    }

    #[test]
    fn an_extension_only_ever_gives_more_time_and_leaves_a_pause_in_force() {
        let (mut clock, all) = (CaseClock::new(at(0), at(4)), Calendar::default());
        assert!(!clock.extend(at(1), at(4), &all) && clock.extend(at(1), at(5), &all));
        clock.pause(at(2), &all);
        assert!(!clock.extend(at(10), at(13), &all) && clock.extend(at(10), at(14), &all));
        clock.resume(at(20), &all);
        assert_eq!(clock.deadline_at(at(20), &all), at(24));
    }

    #[test]
    fn warnings_come_in_turn_at_the_earliest_instant_and_wait_for_a_resume() {
        let (mut clock, office, warnings) =
            (CaseClock::new(at(15), at(24 + 11)), office(), [1, 4, 2].map(hours));
        clock.arm(&warnings, at(15), &office);
        assert_eq!(clock.next_warning(&office), Some((at(17), hours(2))));
        clock.pass_warning(&warnings);
        clock.pause(at(24 + 10), &office);
        assert_eq!(clock.next_warning(&office), None);
        clock.resume(at(24 + 12), &office);
        assert_eq!(clock.next_warning(&office), Some((at(24 + 12), hours(1))));
        clock.pass_warning(&warnings);
        assert_eq!(clock.next_warning(&office), None);
    }

    #[test]
    fn a_resume_that_arrives_after_the_next_pause_does_not_undo_that() {
        let (mut clock, all) = (CaseClock::new(at(0), at(9)), Calendar::default());
        clock.pause(at(1), &all);
        clock.pause(at(5), &all);
        clock.resume(at(3), &all);
        assert_eq!(clock.paused(), Some(Pause { since: at(5), left: hours(6) }));
    }

    #[test]
    fn a_pause_that_arrives_after_its_resume_does_not_stop_the_clock_for_good() {
        let (mut clock, all) = (CaseClock::new(at(0), at(9)), Calendar::default());
        clock.resume(at(3), &all);
        clock.pause(at(1), &all);
        assert_eq!((clock.paused(), clock.deadline_at(at(4), &all)), (None, at(11)));
        assert!(!clock.pause(at(2), &all));
    }
}
