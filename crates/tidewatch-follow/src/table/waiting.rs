//! How long to wait for a writer to finish.

use std::time::Duration;

use tidewatch::ProcessingTime;

use super::Table;
use crate::format::Format;
use crate::log::{LogId, PATIENCE, State};

const UNFINISHED_NOTICE_AFTER: Duration = Duration::from_secs(30);

impl<F: Format> Table<F> {
    /// The time before which all that was begun in these logs is finished, or has been waited for long enough.
    pub(crate) fn finished_to(&mut self, logs: &[LogId], asked: ProcessingTime) -> ProcessingTime {
        let mut finished_to = asked;
        for id in logs {
            let Some(log) = self.logs.get_mut(id) else { continue };
            let Some(begun) = log.unfinished else { continue };
            let waited = asked.since(begun.seen_at);
            let swallows_lines = begun.grew_at.is_some_and(|at| asked.since(at) < UNFINISHED_NOTICE_AFTER);
            if waited < PATIENCE || swallows_lines || log.state == State::Rewriting {
                finished_to = finished_to.min(begun.written_at);
            }
            if waited > UNFINISHED_NOTICE_AFTER && !std::mem::replace(&mut log.has_had_notice, true) {
                let what = match log.state {
                    State::HalfWritten => "is cut short or damaged, and is not read until it is whole",
                    _ => {
                        "ends in an unfinished record, which is not read until its line or its quote is closed"
                    }
                };
                self.notices.push(format!("{} {what}", log.name()));
            }
        }
        finished_to
    }
}
