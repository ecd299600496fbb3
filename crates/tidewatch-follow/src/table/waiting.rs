//! How long to wait for a writer to finish, or for a copy of a file that is gone.

use std::time::Duration;

use tidewatch::ProcessingTime;

use super::Table;
use crate::format::Format;
use crate::log::{Log, PATIENCE, State};

/// A file that is gone is remembered for this long, in case a copy turns up, and so are this many after that.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 256;
const UNFINISHED_NOTICE_AFTER: Duration = Duration::from_secs(30);

impl<F: Format> Table<F> {
    /// Reports what is lost, and returns whether anything is. Call it when every copy that there is has been found.
    pub(crate) fn write_off_gone_files(&mut self, now: ProcessingTime) -> bool {
        let (mut gone, notices_before) = (Vec::new(), self.notices.len());
        for (&id, log) in &mut self.logs {
            let State::Gone(at) = log.state else { continue };
            if let Some(end) = log.unread_to.take() {
                self.notices.push(loss_notice(log, end.saturating_sub(log.offset())));
            }
            gone.push((log.progress.as_ref().map(|_| at), id));
        }
        gone.sort_unstable();
        let surplus = gone.len().saturating_sub(MOST_REMEMBERED);
        for (index, (at, id)) in gone.into_iter().enumerate() {
            let has_copy = || self.logs.values().any(|log| log.state == State::CopyOf(id));
            if at.is_none_or(|at| index < surplus && now.since(at) > REMEMBERED_FOR && !has_copy()) {
                self.logs.remove(&id);
            }
        }
        self.notices.len() > notices_before
    }

    /// The time before which all that was begun is finished, or has been waited for long enough.
    pub(crate) fn finished_to(&mut self, asked: ProcessingTime) -> ProcessingTime {
        let mut finished_to = asked;
        for log in self.logs.values_mut() {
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

pub(super) fn loss_notice<F: Format>(log: &Log<F>, bytes: u64) -> String {
    let name = log.name();
    format!(
        "{name} was removed or truncated with {bytes} bytes unread; they are lost unless a copy is followed"
    )
}
