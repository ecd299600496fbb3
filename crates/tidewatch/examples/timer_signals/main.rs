//! A timer that signals other operators: `cargo run -p tidewatch --example timer_signals`.
//!
//! A timer belongs to one key of one operator. To reach others it writes to a side output, which is broadcast. Here
//! the timer of an exam tells the operator that is keyed by student to call time on everyone who hasn't handed in.
//!
//! A signal carries its timer's instant, and `holding_time` puts it in order with the students' records.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const END: TimerName = TimerName::new("end");
const RUNNING: BroadcastState<u32, ()> = BroadcastState::new("running exams");

#[derive(Clone, Copy)]
enum Event {
    Open { until: u64 },
    Start(char),
    HandIn(char),
}

#[derive(Clone, Serialize, Deserialize)]
enum Signal {
    Began(u32),
    Ended(u32),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Notice {
    Ended { exam: u32 },
    OutOfTime { exam: u32, student: char },
}

/// For each running exam that a student sits, whether the paper is in.
type Papers = BTreeMap<u32, bool>;

struct Students;

impl KeyedBroadcastProcessFunction for Students {
    type Key = char;
    type In = (u32, bool);
    type Broadcast = Signal;
    type Out = Notice;
    type State = Papers;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RUNNING);
    }

    fn process_element(
        &self,
        (exam, handed_in): Self::In,
        papers: &mut Option<Papers>,
        cx: &mut KeyedContext<char, Notice>,
    ) -> Result<()> {
        // No signal would ever clear the paper of an exam that isn't running.
        match RUNNING.contains_key(cx, &exam)? {
            true => *papers.get_or_insert_default().entry(exam).or_default() |= handed_in,
            false => cx.count("outside an exam"),
        }
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        signal: Signal,
        cx: &mut KeyedBroadcastContext<char, Papers, Notice>,
    ) -> Result<()> {
        let exam = match signal {
            Signal::Began(exam) => return RUNNING.insert(cx, &exam, &()),
            Signal::Ended(exam) => exam,
        };
        RUNNING.remove(cx, &exam)?;
        // Every worker gets the signal, but each student is visited once.
        cx.for_each_key(|papers, cx| {
            if papers.as_mut().and_then(|papers| papers.remove(&exam)) == Some(false) {
                cx.collect(Notice::OutOfTime { exam, student: *cx.key() });
            }
            papers.take_if(|papers| papers.is_empty());
            Ok(())
        })
    }
}

fn notices<'job>(job: &'job Job, log: &[(u64, u32, Event)]) -> Stream<'job, Notice> {
    let minute = |at| EventTime::from_unix_millis(0) + Duration::from_mins(at);
    let events = log.iter().map(|&(at, exam, event)| (minute(at), (exam, event))).collect();
    // Both operators read the one log, so the students' records move the exams' clock too.
    let watermarks = Watermarks::bounded_disorder(Duration::from_mins(2));
    let (for_exams, for_students) = job.source("log", ListSource::new([events]), watermarks).fork();
    let signals = job.side_output("signals");
    let ended = for_exams
        .flat_map(
            move |(exam, it)| if let Event::Open { until } = it { Some((exam, minute(until))) } else { None },
        )
        .key_by_first()
        .on_record(move |end, _: &mut Option<()>, cx| {
            // A repeat finds the exam either running or over.
            if cx.timer(END).is_none() && end > cx.timestamp().max(cx.watermark()) {
                cx.set_timer(END, end);
                cx.output(&signals, Signal::Began(*cx.key()));
            }
            Ok(())
        })
        .on_timer(move |_, _, cx| {
            cx.output(&signals, Signal::Ended(*cx.key()));
            cx.collect(Notice::Ended { exam: *cx.key() });
            Ok(())
        })
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("exams");
    for_students
        .flat_map(|(exam, event)| match event {
            Event::Open { .. } => None,
            Event::Start(student) => Some((student, (exam, false))),
            Event::HandIn(student) => Some((student, (exam, true))),
        })
        .key_by_first()
        .connect_broadcast(ended.side_output(&signals).broadcast().holding_time())
        .process_in_time_order("students", Students)
        .union(ended)
}

/// The minute, the exam and the event. The log ends while exam 2 is running.
const LOG: &[(u64, u32, Event)] = &[
    (0, 1, Event::Open { until: 60 }),
    (0, 1, Event::Start('a')),
    (1, 1, Event::Start('b')),
    (2, 1, Event::Start('c')),
    (61, 1, Event::HandIn('b')),
    (59, 1, Event::HandIn('a')),
    (70, 2, Event::Open { until: 130 }),
    (71, 2, Event::Start('a')),
];

fn main() -> Result<()> {
    let job = Job::new();
    notices(&job, LOG).print("notice");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
