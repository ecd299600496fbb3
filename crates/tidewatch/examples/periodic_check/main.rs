//! A periodic check that ends: `cargo run -p tidewatch --example periodic_check`.
//!
//! An open incident is checked every ten minutes until someone acknowledges it. After three reminders it is escalated,
//! and the timer is not set again: one that always renews itself would keep its key for ever.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const PERIOD: Duration = Duration::from_mins(10);
const REMINDERS: u32 = 3;
const REMEMBER: Duration = Duration::from_hours(24);
/// An incident needs one timer at a time: for its next check, and after the last for forgetting it.
const NEXT: TimerName = TimerName::new("next");

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Raise,
    Acknowledge,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Notice {
    Reminder { incident: u32, number: u32 },
    Escalated { incident: u32 },
}

/// The state is the reminders so far, or `CLOSED`. That is kept for a while, so that a repeated raise starts nothing.
const CLOSED: u32 = u32::MAX;

fn notices<'job>(job: &'job Job, log: &[(u64, u32, Event)]) -> Stream<'job, Notice> {
    let minute = |at| EventTime::from_unix_millis(0) + Duration::from_mins(at);
    let events = log.iter().map(|&(at, incident, event)| (minute(at), (incident, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(Duration::from_mins(2)))
        .key_by_first()
        .on_record(|event, reminders, cx| {
            let (next, wait) = match (event, &reminders) {
                (Event::Raise, None) => (0, PERIOD),
                (Event::Raise, Some(_)) => return Ok(()),
                (Event::Acknowledge, _) => (CLOSED, REMEMBER),
            };
            *reminders = Some(next);
            cx.set_timer(NEXT, cx.timestamp() + wait);
            Ok(())
        })
        .on_timer(|_, reminders, cx| {
            let incident = *cx.key();
            let (notice, next, wait) = match reminders.take() {
                Some(CLOSED) | None => return Ok(()),
                Some(REMINDERS) => (Notice::Escalated { incident }, CLOSED, REMEMBER),
                Some(sent) => (Notice::Reminder { incident, number: sent + 1 }, sent + 1, PERIOD),
            };
            cx.collect(notice);
            *reminders = Some(next);
            // The timestamp is this timer's instant, so the checks don't drift however the watermark jumps.
            cx.set_timer(NEXT, cx.timestamp() + wait);
            Ok(())
        })
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("remind")
}

/// The minute, the incident and the event. Nobody answers incident 1, and the log ends before 4 is first checked.
const LOG: &[(u64, u32, Event)] = &[
    (0, 1, Event::Raise),
    (2, 2, Event::Raise),
    (3, 3, Event::Raise),
    (5, 3, Event::Acknowledge),
    (15, 2, Event::Acknowledge),
    (90, 4, Event::Raise),
];

fn main() -> Result<()> {
    let job = Job::new();
    notices(&job, LOG).print("notice");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
