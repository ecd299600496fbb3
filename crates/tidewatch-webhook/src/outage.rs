//! When to try again, and when to tell the user.

use std::time::{Duration, Instant};

use tidewatch::connector::{Backoff, Reminder, SinkContext};

use crate::quote::one_line;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A receiver's failures, from the first until every record that failed has been answered.
pub(crate) struct Outage {
    webhook: String,
    context: SinkContext,
    /// When it began, and the last failure in words.
    failing: Option<(Instant, String)>,
    is_told: bool,
    reminder: Reminder,
    /// How many times in a row all requests have been paused, and until when.
    pauses: u32,
    paused_until: Instant,
}

impl Outage {
    pub(crate) fn new(webhook: String, context: SinkContext) -> Self {
        let now = Instant::now();
        Self {
            webhook,
            context,
            failing: None,
            is_told: false,
            reminder: Reminder::default(),
            pauses: 0,
            paused_until: now,
        }
    }

    /// Pauses all requests if the receiver asks for that, or `is_down` as a whole.
    pub(crate) fn note_failure(
        &mut self,
        reason: &str,
        key: Option<&str>,
        retry_after: Option<Duration>,
        is_down: bool,
    ) {
        let (now, key) = (Instant::now(), key.map(|key| format!(", for the key `{}`", one_line(key))));
        let began = self.failing.as_ref().map_or(now, |(began, _)| *began);
        self.failing = Some((began, format!("{reason}{}", key.unwrap_or_default())));
        if is_down || retry_after.is_some() {
            self.paused_until = self.paused_until.max(now + delay(self.pauses, retry_after));
            self.pauses = self.pauses.saturating_add(is_down.into());
        }
    }

    /// `is_over` if no record that has failed is left.
    pub(crate) fn note_answer(&mut self, is_over: bool) {
        self.pauses = 0;
        if let Some((began, _)) = self.failing.take_if(|_| is_over)
            && std::mem::take(&mut self.is_told)
        {
            self.context.notify(format!(
                "the webhook {} is back after {:.1?}",
                self.webhook,
                began.elapsed()
            ));
        }
    }

    pub(crate) fn is_pausing(&self, now: Instant) -> bool {
        now < self.paused_until
    }

    /// Tells of the failures, at most once a minute.
    pub(crate) fn remind(&mut self) {
        let Some((began, reason)) = self.failing.as_ref().filter(|_| self.reminder.is_due()) else {
            return;
        };
        let news = match std::mem::replace(&mut self.is_told, true) {
            true => format!("is still failing after {}s", began.elapsed().as_secs()),
            false => "is failing".to_owned(),
        };
        self.context.notify(format!(
            "the webhook {} {news}: {reason}. Nothing is dropped, and it is being retried",
            self.webhook
        ));
    }
}

/// `Retry-After` only lengthens a delay, or a receiver that always says 0 would be hammered.
pub(crate) fn delay(earlier_failures: u32, retry_after: Option<Duration>) -> Duration {
    let backed_off = Backoff::new(FIRST_DELAY, LONGEST_DELAY).delay(earlier_failures as usize);
    backed_off.max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit() {
        let millis = [0, 1, 6, 7, u32::MAX].map(|failures| delay(failures, None).as_millis());
        assert_eq!(millis, [250, 500, 16_000, 30_000, 30_000]);
    }

    #[test]
    fn retry_after_lengthens_a_delay_up_to_an_hour() {
        let seconds = [0, 90, u64::MAX].map(|asked| delay(2, Some(Duration::from_secs(asked))).as_secs());
        assert_eq!(seconds, [1, 90, 3600]);
    }
}
