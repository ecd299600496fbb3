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
use tidewatch::{
    BroadcastState, Context, EndOfInput, EventTime, Job, KeyedBroadcastContext,
    KeyedBroadcastProcessFunction, KeyedContext, KeyedProcessFunction, Result, SideOutput, States, Stream,
    Timer, TimerName, Watermarks,
};

const DISORDER: Duration = Duration::from_secs(2 * 60);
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

struct Exams {
    signals: SideOutput<Signal>,
}

impl KeyedProcessFunction for Exams {
    type Key = u32;
    type In = (u32, EventTime);
    type Out = Notice;
    type State = ();

    fn process_element(
        &self,
        (exam, end): Self::In,
        _: &mut Option<()>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        // A repeat finds the exam either running or over.
        if cx.timer(END).is_none() && end > cx.timestamp().max(cx.watermark()) {
            cx.set_timer(END, end);
            cx.output(&self.signals, Signal::Began(exam));
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        cx.output(&self.signals, Signal::Ended(*cx.key()));
        cx.collect(Notice::Ended { exam: *cx.key() });
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }
}

/// For each running exam that a student sits, whether the paper is in.
type Papers = BTreeMap<u32, bool>;

struct Students;

impl KeyedBroadcastProcessFunction for Students {
    type Key = char;
    type In = (char, u32, bool);
    type Broadcast = Signal;
    type Out = Notice;
    type State = Papers;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RUNNING);
    }

    fn process_element(
        &self,
        (_, exam, handed_in): Self::In,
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

fn minute(minute: u64) -> EventTime {
    EventTime::from_unix_millis(0) + Duration::from_secs(60 * minute)
}

fn notices<'job>(job: &'job Job, log: &[(u64, u32, Event)]) -> Stream<'job, Notice> {
    let events = log.iter().map(|&(at, exam, event)| (minute(at), (exam, event))).collect();
    // Both operators read the one log, so the students' records move the exams' clock too.
    let (for_exams, for_students) =
        job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(DISORDER)).fork();

    let signals = job.side_output("signals");
    let ended = for_exams
        .flat_map(|(exam, event)| match event {
            Event::Open { until } => Some((exam, minute(until))),
            Event::Start(_) | Event::HandIn(_) => None,
        })
        .key_by(|opening| opening.0)
        .process_in_time_order("exams", Exams { signals });

    for_students
        .flat_map(|(exam, event)| match event {
            Event::Open { .. } => None,
            Event::Start(student) => Some((student, exam, false)),
            Event::HandIn(student) => Some((student, exam, true)),
        })
        .key_by(|paper| paper.0)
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
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::Event::{HandIn, Open, Start};
    use super::Notice::{Ended, OutOfTime};
    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(u64, u32, Event)]) -> (Vec<Notice>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        notices(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("students").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    fn out_of_time(events: &[(u64, Event)]) -> Vec<char> {
        let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(999, 0, Start('z'))]);
        let (notices, keys) = run(&Vec::from_iter(log));
        assert_eq!((&notices[0], keys), (&Ended { exam: 1 }, 0));
        let student = |notice: &Notice| match notice {
            OutOfTime { student, .. } => *student,
            Ended { .. } => panic!("the exam ended twice"),
        };
        notices[1..].iter().map(student).collect()
    }

    #[test]
    fn the_timer_reaches_each_student_once_and_the_end_of_the_log_reaches_none() {
        let late = |student| OutOfTime { exam: 1, student };
        assert_eq!(run(LOG).0, [Ended { exam: 1 }, late('b'), late('c')]);
    }

    #[test]
    fn an_exam_includes_its_first_instant_and_not_its_last() {
        let log = [(0, Start('a')), (0, Open { until: 60 }), (60, HandIn('a')), (60, Start('b'))];
        assert_eq!(out_of_time(&log), ['a']);
    }

    #[test]
    fn repeats_change_nothing() {
        let open = Open { until: 60 };
        let log = [(0, open), (1, HandIn('a')), (1, Start('a')), (2, Start('b')), (3, Start('b')), (4, open)];
        assert_eq!(out_of_time(&[&log[..], &[(70, open), (71, Start('b')), (0, open)]].concat()), ['b']);
    }

    #[test]
    fn the_end_of_one_exam_leaves_another_running() {
        let opened = [(0, 1, Open { until: 10 }), (0, 2, Open { until: 20 })];
        let sat = [(1, 1, Start('a')), (1, 2, Start('a')), (15, 2, HandIn('a')), (99, 0, Start('z'))];
        let expected = vec![Ended { exam: 1 }, Ended { exam: 2 }, OutOfTime { exam: 1, student: 'a' }];
        assert_eq!(run(&[&opened[..], &sat].concat()), (expected, 0));
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Notice, line| Ok(write!(line, "{it:?}")?));
            notices(job, LOG).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 3);
        }
    }
}
