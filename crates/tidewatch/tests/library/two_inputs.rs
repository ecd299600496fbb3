//! What connected and joined streams do beyond the scenarios recorded from Flink.

use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::*;

use crate::support::{at, ms};

struct Show;

impl CoProcessFunction for Show {
    type In1 = u8;
    type In2 = char;
    type Out = String;

    fn process_element1(&self, number: u8, cx: &mut ProcessContext<String>) -> Result<()> {
        cx.collect(format!("{number} under {}", cx.watermark().unix_millis()));
        Ok(())
    }

    fn process_element2(&self, letter: char, cx: &mut ProcessContext<String>) -> Result<()> {
        cx.collect(format!("{letter} under {}", cx.watermark().unix_millis()));
        Ok(())
    }
}

impl KeyedCoProcessFunction for Show {
    type Key = bool;
    type In1 = u8;
    type In2 = char;
    type Out = String;
    type State = ();

    fn process_element1(
        &self,
        number: u8,
        _: &mut Option<()>,
        cx: &mut KeyedContext<bool, String>,
    ) -> Result<()> {
        cx.collect(number.to_string());
        Ok(())
    }

    fn process_element2(
        &self,
        letter: char,
        _: &mut Option<()>,
        cx: &mut KeyedContext<bool, String>,
    ) -> Result<()> {
        cx.collect(letter.to_string());
        Ok(())
    }
}

impl ProcessJoinFunction for Show {
    type Key = bool;
    type Left = u8;
    type Right = char;
    type Out = String;

    fn process_element(&self, number: &u8, letter: &char, cx: &mut JoinContext<bool, String>) -> Result<()> {
        cx.collect(format!("{number}{letter}"));
        Ok(())
    }
}

#[test]
fn with_no_key_the_slower_input_sets_the_time_until_it_ends() {
    let (numbers, letters, out) = (Input::new(), Input::new(), Output::new());
    let mut harness = JobHarness::new(|job| {
        numbers
            .stream(job, "numbers")
            .connect(letters.stream(job, "letters"))
            .process("show", Show)
            .sink("out", out.clone());
    })
    .unwrap();
    harness.advance_watermark(&numbers, at(5)).unwrap();
    harness.advance_watermark(&letters, at(9)).unwrap();
    harness.send(&numbers, at(6), 1).unwrap();
    harness.end_input(&numbers).unwrap();
    harness.restart(2).unwrap();
    harness.send(&letters, at(10), 'a').unwrap();
    assert_eq!(out.take_records(), ["1 under 5", "a under 9"]);
}

#[test]
fn in_time_order_the_first_input_leads_at_one_instant_and_each_has_its_own_late_output() {
    let (numbers, letters, out, late) = (Input::new(), Input::new(), Output::new(), Output::new());
    let mut harness = JobHarness::new(|job| {
        let side = job.side_output("late letters");
        let letters = letters.stream(job, "letters").key_by(|_| true).late_records_to(&side);
        let shown = numbers
            .stream(job, "numbers")
            .key_by(|_| true)
            .connect(letters)
            .process_in_time_order("show", Show);
        shown.side_output(&side).sink("late", late.clone());
        shown.sink("out", out.clone());
    })
    .unwrap();
    harness.send(&letters, at(5), 'b').unwrap();
    harness.send(&numbers, at(5), 1).unwrap();
    harness.send(&letters, at(4), 'a').unwrap();
    harness.restart(3).unwrap();
    harness.advance_watermark(&numbers, at(5)).unwrap();
    harness.advance_watermark(&letters, at(5)).unwrap();
    harness.send(&letters, at(5), 'z').unwrap();
    harness.send(&numbers, at(5), 9).unwrap();
    assert_eq!((out.take_records().concat(), late.take_records()), ("a1b9".to_owned(), vec!['z']));
}

#[test]
fn a_join_counts_what_it_drops_and_forgets_what_can_match_no_more() {
    let (numbers, letters, out) = (Input::new(), Input::new(), Output::new());
    let mut harness = JobHarness::spilling(|job| {
        let (left, right) = (
            numbers.stream(job, "numbers").key_by(|_| true),
            letters.stream(job, "letters").key_by(|_| true),
        );
        left.interval_join(right, Offset::ZERO..Offset::after(ms(10)))
            .process("join", Show)
            .sink("out", out.clone());
    })
    .unwrap();
    harness.send(&numbers, at(0), 1).unwrap();
    harness.send(&letters, at(9), 'a').unwrap();
    harness.send(&letters, at(10), 'b').unwrap();
    harness.advance_watermark(&numbers, at(10)).unwrap();
    harness.advance_watermark(&letters, at(10)).unwrap();
    harness.send(&letters, at(5), 'c').unwrap();
    let counts = harness.counts("join").unwrap();
    assert_eq!(
        (out.take_records().concat(), counts.dropped_late_records, counts.keys),
        ("1a".to_owned(), 1, 0)
    );
}

#[test]
fn a_join_with_no_end_or_a_backward_interval_or_another_jobs_stream_is_refused() {
    use std::ops::Bound::{Included, Unbounded};
    let (zero, later) = (Included(Offset::ZERO), Included(Offset::after(ms(1))));
    for (interval, foreign, message) in [
        ((zero, Unbounded), false, "both bounds"),
        ((later, zero), false, "ends before"),
        ((zero, later), true, "different jobs"),
    ] {
        let (job, other) = (Job::new(), Job::new());
        let right = Input::new().stream(if foreign { &other } else { &job }, "letters").key_by(|_| true);
        Input::new()
            .stream(&job, "numbers")
            .key_by(|_| true)
            .interval_join(right, interval)
            .process("join", Show)
            .discard();
        assert!(job.run().unwrap_err().to_string().contains(message));
    }
}
