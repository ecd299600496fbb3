//! Typed queries of a running job, and of a harness.

use std::time::Duration;

use tidewatch::testing::{Input, JobHarness, KeyedHarness, Output};
use tidewatch::*;

use crate::support::{Script, Site, at, ms};

const SEEN: ListState<u32> =
    ListState::new("seen").with_ttl(Ttl::event_time(Duration::from_hours(1)).renewed_on_read());

/// Keeps each key's last number as its state, and all of them in a list.
fn keeping(numbers: Stream<(char, u32)>) {
    let keeping = numbers.key_by_first().on_record::<_, (), _>(|number, last, cx| {
        *last = Some(number);
        cx.set_timer(TimerName::new("far"), EventTime::MAX);
        SEEN.push(cx, &number)
    });
    keeping.declare(SEEN).process_in_time_order("kept").discard();
}

fn seen(_: Option<&u32>, handles: &StateScope) -> Result<Vec<u32>> {
    Ok(SEEN.iter(handles)?.collect())
}

#[test]
fn a_query_sees_every_acknowledged_record_and_can_change_nothing() {
    let site = Site::new();
    let job = site.job().with_workers(3);
    let (inbox, numbers) = job.inbox("numbers");
    keeping(numbers);
    let running = job.spawn().unwrap();
    let reader = running.state::<char, u32>("kept").unwrap();
    for (key, number) in ['a', 'b', 'c'].into_iter().cycle().zip(0..60) {
        inbox.send_blocking((key, number)).unwrap();
        let answer = reader.get_blocking(key).unwrap();
        assert_eq!((answer.value, answer.timers.len(), answer.has_waiting_records), (Some(number), 1, false));
    }
    inbox.send_all_blocking((0..5000).map(|number| ('d', number))).unwrap();
    assert!(reader.read_blocking('d', |_, it| SEEN.push(it, &1)).is_err());
    assert!(reader.read_blocking('d', |_, it| SEEN.clear(it)).is_err());
    assert!(reader.read_blocking::<()>('d', |_, _| panic!("in a query")).is_err());
    assert!(reader.read_blocking('d', seen).unwrap().value.into_iter().eq(0..5000));
    assert_eq!(reader.get_blocking('z').unwrap().value, None);
    assert_eq!(running.stop_blocking().unwrap().operator("kept").unwrap().keys, 4);
}

#[test]
fn a_query_says_that_acknowledged_records_wait_for_the_watermark() {
    let site = Site::new();
    let job = Job::new().with_checkpoints(site.checkpoints().every(Duration::from_hours(10)));
    let watermarks = Watermarks::bounded_disorder(Duration::from_hours(1));
    let (inbox, numbers) = job.inbox_with_event_time("numbers", |_| EventTime::now(), watermarks);
    keeping(numbers);
    let running = job.spawn().unwrap();
    let reader = running.state::<char, u32>("kept").unwrap();
    for key in 'a'..='e' {
        assert!(!reader.get_blocking(key).unwrap().has_waiting_records);
        inbox.send_blocking((key, 1)).unwrap();
        let answers = ('a'..=key).map(|key| reader.get_blocking(key).unwrap());
        answers.for_each(|answer| assert_eq!((answer.value, answer.has_waiting_records), (None, true)));
    }
}

#[test]
fn a_wrong_id_or_type_is_named() {
    let input = Input::new();
    let mut harness = JobHarness::new(|job| keeping(input.stream(job, "numbers"))).unwrap();
    let error = harness.state::<char, u64>("kept", 'a').unwrap_err().to_string();
    assert_eq!(error, "`kept` has keys of the type `char` and state of `u32`, and not `char` and `u64`");
    let error = harness.state::<char, u32>("numbers", 'a').unwrap_err().to_string();
    assert_eq!(error, r#"the job has no keyed function `numbers`, only ["kept"]"#);
}

#[test]
fn a_query_finds_spilled_state_and_records_and_renews_no_time_to_live() {
    let input = Input::new();
    let mut harness = JobHarness::spilling(|job| keeping(input.stream(job, "numbers"))).unwrap();
    (0..100).for_each(|number| harness.send(&input, at(number.into()), ('a', number)).unwrap());
    harness.advance_watermark(&input, at(59)).unwrap();
    harness.restart(3).unwrap();
    let answer = harness.read("kept", 'a', seen).unwrap();
    assert_eq!(
        (answer.value, answer.has_waiting_records, answer.watermark),
        (Vec::from_iter(0..60), true, at(59))
    );
    assert!(!harness.read("kept", 'b', seen).unwrap().has_waiting_records);
    for (minutes, left) in [(59, 100), (61, 0)] {
        harness.advance_watermark(&input, at(0) + Duration::from_mins(minutes)).unwrap();
        let answer = harness.read("kept", 'a', seen).unwrap();
        assert_eq!((answer.value.len(), answer.has_waiting_records), (left, false));
    }
}

struct Balance;

impl KeyedCoProcessFunction for Balance {
    type Key = char;
    type In1 = i32;
    type In2 = i32;
    type Out = ();
    type State = i32;

    fn process_element1(
        &self,
        paid: i32,
        sum: &mut Option<i32>,
        _: &mut KeyedContext<char, ()>,
    ) -> Result<()> {
        *sum.get_or_insert(0) += paid;
        Ok(())
    }

    fn process_element2(
        &self,
        spent: i32,
        sum: &mut Option<i32>,
        cx: &mut KeyedContext<char, ()>,
    ) -> Result<()> {
        self.process_element1(-spent, sum, cx)
    }
}

#[test]
fn the_harnesses_show_watermarks_and_the_state_of_a_function_with_two_inputs() {
    let (paid, spent) = (Input::new(), Input::new());
    let mut harness = JobHarness::new(|job| {
        let streams =
            paid.stream(job, "paid").key_by_first().connect(spent.stream(job, "spent").key_by_first());
        streams.process("balance", Balance).sink("out", Output::new());
    })
    .unwrap();
    harness.send(&paid, at(1), ('a', 5)).unwrap();
    harness.send(&spent, at(2), ('a', 3)).unwrap();
    assert_eq!(harness.state("balance", 'a').unwrap().value, Some(2));
    harness.advance_watermark(&paid, at(20)).unwrap();
    assert_eq!(["paid", "balance"].map(|id| harness.watermark(id).unwrap()), [Some(at(20)), None]);
    harness.advance_watermark(&spent, at(10)).unwrap();
    assert_eq!(harness.watermark("balance").unwrap(), Some(at(10)));

    let mut harness = KeyedHarness::new(Script::<(), ()>::new(|_, _, _| Ok(()))).unwrap();
    assert_eq!(harness.watermark(), None);
    harness.advance_watermark(at(0) + ms(7)).unwrap();
    harness.take_output();
    assert_eq!(harness.watermark(), Some(at(7)));
}
