//! When to try again, and when to tell the user.

use std::time::{Duration, Instant};

use tidewatch::Result;
use tidewatch::connector::SinkContext;

use crate::Webhook;
use crate::client::Failure;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const REMIND_EVERY: Duration = Duration::from_secs(60);

/// The failures of one record, from the first to its delivery.
pub(crate) struct Outage<'a> {
    webhook: &'a Webhook,
    context: &'a SinkContext,
    began: Instant,
    next_notice: Instant,
    failures: u32,
}

impl<'a> Outage<'a> {
    pub(crate) fn new(webhook: &'a Webhook, context: &'a SinkContext) -> Self {
        let now = Instant::now();
        Self { webhook, context, began: now, next_notice: now, failures: 0 }
    }

    /// Waits until the next attempt is due. Fails if the job is stopping.
    pub(crate) fn wait_after(&mut self, failure: &Failure) -> Result<()> {
        let mut left = delay(self.failures, failure.retry_after);
        self.failures = self.failures.saturating_add(1);
        let first = self.failures == 1;
        let mut news = if first { "is failing".to_owned() } else { self.still_failing() };
        // In slices, so that a long `Retry-After` doesn't silence the reminders.
        while !left.is_zero() {
            let now = Instant::now();
            if now >= self.next_notice {
                let (webhook, reason) = (self.webhook, &failure.reason);
                self.context.notify(&format!(
                    "the webhook {webhook} {news}: {reason}. Nothing is dropped; trying again in {left:.1?}"
                ));
                self.next_notice = now + REMIND_EVERY;
            }
            let slice = left.min(self.next_notice - now);
            self.context.pause(slice)?;
            left -= slice;
            news = self.still_failing();
        }
        Ok(())
    }

    fn still_failing(&self) -> String {
        format!("is still failing after {}s", self.began.elapsed().as_secs())
    }

    pub(crate) fn end(self) {
        if self.failures > 0 {
            self.context.notify(&format!(
                "the webhook {} is back after {:.1?}",
                self.webhook,
                self.began.elapsed()
            ));
        }
    }
}

/// `Retry-After` only lengthens a delay, or a receiver that always says 0 would be hammered.
fn delay(earlier_failures: u32, retry_after: Option<Duration>) -> Duration {
    let backed_off = FIRST_DELAY.saturating_mul(2u32.saturating_pow(earlier_failures)).min(LONGEST_DELAY);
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
