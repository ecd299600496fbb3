//! A periodic check that ends: `cargo run -p tidewatch --example periodic_check`.
//!
//! An open incident is checked every ten minutes until someone acknowledges it. After three reminders it is escalated,
//! and the timer is not set again: one that always renews itself would keep its key for ever.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    Context, EndOfInput, EventTime, Job, KeyedProcessFunction, Result, Stream, Timer, TimerName, Watermarks,
};

const PERIOD: Duration = Duration::from_secs(10 * 60);
const REMINDERS: u32 = 3;
const REMEMBER: Duration = Duration::from_secs(24 * 60 * 60);
const DISORDER: Duration = Duration::from_secs(2 * 60);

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

#[derive(Serialize, Deserialize)]
enum Incident {
    Open {
        reminders: u32,
    },
    /// Kept for a while, so that a repeated or overtaken raise can't start the checks again.
    Closed,
}

fn close(incident: &mut Option<Incident>, cx: &mut Context<Remind>) {
    *incident = Some(Incident::Closed);
    cx.set_timer(NEXT, cx.timestamp() + REMEMBER);
}

struct Remind;

impl KeyedProcessFunction for Remind {
    type Key = u32;
    type In = (u32, Event);
    type Out = Notice;
    type State = Incident;

    fn process_element(
        &self,
        (_, event): Self::In,
        incident: &mut Option<Incident>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        match event {
            Event::Raise if incident.is_none() => {
                *incident = Some(Incident::Open { reminders: 0 });
                cx.set_timer(NEXT, cx.timestamp() + PERIOD);
            }
            Event::Raise => {}
            Event::Acknowledge => close(incident, cx),
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, incident: &mut Option<Incident>, cx: &mut Context<Self>) -> Result<()> {
        match incident {
            Some(Incident::Open { reminders }) if *reminders < REMINDERS => {
                *reminders += 1;
                cx.collect(Notice::Reminder { incident: *cx.key(), number: *reminders });
                // The timestamp is this timer's instant, so the checks don't drift however the watermark jumps.
                cx.set_timer(NEXT, cx.timestamp() + PERIOD);
            }
            Some(Incident::Open { .. }) => {
                cx.collect(Notice::Escalated { incident: *cx.key() });
                close(incident, cx);
            }
            Some(Incident::Closed) | None => *incident = None,
        }
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }
}

fn minute(minute: u64) -> EventTime {
    EventTime::from_unix_millis(0) + Duration::from_secs(60 * minute)
}

fn notices<'job>(job: &'job Job, log: &[(u64, u32, Event)]) -> Stream<'job, Notice> {
    let events = log.iter().map(|&(at, incident, event)| (minute(at), (incident, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|event| event.0)
        .process_in_time_order("remind", Remind)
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
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::Event::{Acknowledge, Raise};
    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(u64, u32, Event)]) -> (Vec<Notice>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        notices(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("remind").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    fn reminder(incident: u32, number: u32) -> Notice {
        Notice::Reminder { incident, number }
    }

    fn of_one_incident(events: &[(u64, Event)]) -> Vec<Notice> {
        let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(9999, 0, Raise)]);
        let (notices, keys) = run(&Vec::from_iter(log));
        assert_eq!(keys, 1, "only the last incident may have state");
        notices
    }

    #[test]
    fn checks_end_with_an_answer_an_escalation_or_the_log() {
        let escalated = Notice::Escalated { incident: 1 };
        assert_eq!(run(LOG).0, [reminder(1, 1), reminder(1, 2), reminder(1, 3), reminder(2, 1), escalated]);
    }

    #[test]
    fn the_answer_s_own_time_decides() {
        assert_eq!(of_one_incident(&[(0, Raise), (21, Raise), (20, Acknowledge)]), [reminder(1, 1)]);
        assert_eq!(of_one_incident(&[(0, Raise), (21, Acknowledge)]), [reminder(1, 1), reminder(1, 2)]);
    }

    #[test]
    fn an_answer_may_arrive_or_be_stamped_before_its_incident() {
        for (answered, raised) in [(1, 0), (0, 0), (0, 1)] {
            assert_eq!(of_one_incident(&[(answered, Acknowledge), (raised, Raise)]), []);
        }
    }

    #[test]
    fn a_repeated_raise_starts_nothing() {
        let once = of_one_incident(&[(0, Raise)]);
        assert_eq!(once.len(), 4);
        assert_eq!(of_one_incident(&[(0, Raise), (0, Raise), (15, Raise), (60, Raise)]), once);
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Notice, line| Ok(write!(line, "{it:?}")?));
            notices(job, LOG).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 5);
        }
    }
}
