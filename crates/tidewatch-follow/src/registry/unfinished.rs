//! Holds event time back while a writer is in the middle of a record, which may be the one that meets a deadline.

use std::time::Duration;

use tidewatch::ProcessingTime;

use super::FileRegistry;
use crate::decode::Format;
use crate::file::{FileState, QUIET_PERIOD, TrackingId};

const UNFINISHED_NOTICE_AFTER: Duration = Duration::from_secs(30);

impl<F: Format> FileRegistry<F> {
    /// The time, at most `asked`, before which every write begun in these files has finished or timed out.
    pub(crate) fn finished_to(&mut self, files: &[TrackingId], asked: ProcessingTime) -> ProcessingTime {
        let mut finished_to = asked;
        for id in files {
            let Some(file) = self.files.get_mut(id) else { continue };
            let Some(unfinished) = file.unfinished else { continue };
            let waited = asked.since(unfinished.seen_at);
            let is_growing = unfinished.grew_at.is_some_and(|at| asked.since(at) < UNFINISHED_NOTICE_AFTER);
            if waited < QUIET_PERIOD || is_growing || file.state == FileState::Rewriting {
                finished_to = finished_to.min(unfinished.written_at);
            }
            if waited > UNFINISHED_NOTICE_AFTER && !std::mem::replace(&mut file.is_reported, true) {
                let what = if file.state == FileState::HalfWritten {
                    "is cut short or damaged, and is not read until it is whole"
                } else {
                    "ends in an unfinished record, which is not read until its line or its quote is closed"
                };
                self.notices.push(format!("{} {what}", file.name()));
            }
        }
        finished_to
    }
}
