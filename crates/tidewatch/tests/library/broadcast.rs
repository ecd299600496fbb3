//! What broadcasts do beyond the scenarios recorded from Flink.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tidewatch::connector::{Collector, ListSource, ReadStatus};
use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::*;

use crate::support::{Site, at, ms, reads, up_to, wall};

const RULES: BroadcastState<u32, ()> = BroadcastState::new("rules");

/// A record sets a timer 10 ms on. A rule is stored, and the rule 0 visits every key.
struct Rules;

impl KeyedBroadcastProcessFunction for Rules {
    type Key = u32;
    type In = u32;
    type Broadcast = u32;
    type Out = (&'static str, u32, usize);
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULES);
    }

    fn process_element(
        &self,
        key: u32,
        _: &mut Option<()>,
        cx: &mut KeyedContext<u32, Self::Out>,
    ) -> Result<()> {
        cx.register_timer(cx.timestamp() + ms(10));
        cx.collect(("record", key, RULES.len(cx)?));
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        rule: u32,
        cx: &mut KeyedBroadcastContext<u32, (), Self::Out>,
    ) -> Result<()> {
        if rule > 0 {
            return RULES.insert(cx, &rule, &());
        }
        _ = cx.for_each_key(|_, cx| match *cx.key() {
            u32::MAX => Err("this key is refused".into()),
            key => RULES.len(cx).map(|rules| cx.collect(("visit", key, rules))),
        });
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut KeyedContext<u32, Self::Out>) -> Result<()> {
        cx.collect(("timer", *cx.key(), RULES.len(cx)?));
        Ok(())
    }
}

#[derive(Default)]
struct Ends {
    data: Input<u32>,
    rules: Input<u32>,
    out: Output<(&'static str, u32, usize)>,
}

impl Ends {
    fn harness(&self, holds_time: bool) -> JobHarness<'_> {
        let build = move |job: &Job| {
            let rules = self.rules.stream(job, "rules").broadcast();
            let rules = if holds_time { rules.holding_time() } else { rules };
            let connected = self.data.stream(job, "data").key_by(|key| *key).connect_broadcast(rules);
            connected.process_in_time_order("apply", Rules).sink("out", self.out.clone());
        };
        JobHarness::spilling(build).unwrap()
    }
}

#[test]
fn a_silent_broadcast_holds_time_back_only_if_asked_to() {
    for (holds_time, outputs) in [(false, 2), (true, 0)] {
        let ends = Ends::default();
        let mut harness = ends.harness(holds_time);
        harness.send(&ends.data, at(0), 1).unwrap();
        harness.restart(2).unwrap();
        harness.advance_watermark(&ends.data, at(10)).unwrap();
        assert_eq!(ends.out.take().len(), outputs);
    }
}

#[test]
fn the_timestamps_of_a_broadcast_that_does_not_hold_time_neither_delay_it_nor_move_time() {
    let ends = Ends::default();
    let mut harness = ends.harness(false);
    harness.send(&ends.rules, at(1 << 40), 7).unwrap();
    harness.advance_watermark(&ends.rules, at(1 << 40)).unwrap();
    harness.end_input(&ends.rules).unwrap();
    harness.send(&ends.data, at(0), 1).unwrap();
    harness.advance_watermark(&ends.data, at(9)).unwrap();
    assert_eq!(ends.out.take_records(), [("record", 1, 1)]);
}

#[test]
fn in_time_order_records_and_timers_meet_the_rules_of_their_own_instant() {
    let ends = Ends::default();
    let mut harness = ends.harness(true);
    [(15, 3), (5, 1), (11, 2), (99, 4)]
        .into_iter()
        .for_each(|(time, rule)| harness.send(&ends.rules, at(time), rule).unwrap());
    [5, 0].into_iter().for_each(|time| harness.send(&ends.data, at(time), 1).unwrap());
    harness.restart(3).unwrap();
    harness.advance_watermark(&ends.data, at(50)).unwrap();
    harness.advance_watermark(&ends.rules, at(50)).unwrap();
    assert_eq!(
        ends.out.take_records(),
        [("record", 1, 0), ("record", 1, 1), ("timer", 1, 1), ("timer", 1, 3)]
    );
    assert_eq!(harness.counts("apply").unwrap().records, 6);
}

#[test]
fn an_error_in_a_visit_fails_the_job_with_its_key_even_if_it_is_ignored() {
    let ends = Ends::default();
    let mut harness = ends.harness(false);
    harness.send(&ends.data, at(0), u32::MAX).unwrap();
    harness.advance_watermark(&ends.data, at(0)).unwrap();
    let error = harness.send(&ends.rules, at(0), 0).unwrap_err();
    assert_eq!(error.to_string(), "operator `apply` failed on key 4294967295: this key is refused");
}

#[test]
fn a_visit_reaches_each_of_more_keys_than_fit_in_memory_once() {
    const KEYS: u64 = 100_000;
    let (site, visited) = (Site::new(), Collector::new());
    for (rules, workers) in [(20_000, 3), (20_001, 2)] {
        let stop = Stop::new();
        let job = site.job().with_workers(workers).with_memory(20 << 20).with_stop(stop.clone());
        let first = workers == 3;
        let rules = up_to(rules, Some(&if first { Stop::new() } else { stop.clone() }), |n| {
            (at(0), (n as u32 + 1) % 20_001)
        });
        let data = up_to(KEYS, Some(&if first { stop } else { Stop::new() }), |n| (at(0), n as u32));
        job.source("data", data, Watermarks::in_order())
            .key_by(|key| *key)
            .connect_broadcast(job.source("rules", rules, Watermarks::in_order()).broadcast())
            .process("apply", Rules)
            .filter(|output| output.0 == "visit")
            .sink("out", visited.clone());
        job.run().unwrap();
    }
    let mut visited = visited.take();
    visited.sort();
    assert!(visited.into_iter().eq((0..KEYS as u32).map(|key| ("visit", key, 20_000))));
}

/// Notes the order in which each worker gets the broadcast records. Its ordinary records need no serde.
struct Note(Arc<Mutex<Vec<Vec<u32>>>>);

impl BroadcastProcessFunction for Note {
    type In = std::time::Instant;
    type Broadcast = u32;
    type Out = ();

    fn process_element(&self, _: Self::In, cx: &mut ProcessContext<()>) -> Result<()> {
        cx.collect(());
        Ok(())
    }

    fn process_broadcast_element(&self, rule: u32, cx: &mut BroadcastContext<()>) -> Result<()> {
        self.0.lock().unwrap()[cx.worker().index()].push(rule);
        Ok(())
    }
}

#[test]
fn every_worker_gets_the_records_of_several_partitions_in_one_order() {
    let (job, orders) =
        (Job::new().with_workers(4).with_encoded_exchanges(), Arc::new(Mutex::new(vec![Vec::new(); 4])));
    let partitions = (0..3).map(|partition| (0..5_000).map(|n| (at(0), n * 3 + partition)).collect());
    let rules = job.source("rules", ListSource::new(partitions), Watermarks::in_order()).broadcast();
    job.source("data", ListSource::new([vec![(at(0), std::time::Instant::now())]]), Watermarks::in_order())
        .connect_broadcast(rules)
        .process("note", Note(orders.clone()))
        .sink("out", Collector::new());
    assert_eq!(job.run().unwrap().operator("out").unwrap().records, 1);
    let orders = orders.lock().unwrap();
    assert!(orders[0].len() == 15_000 && orders.iter().all(|order| *order == orders[0]));
}

struct Allowed;

impl BroadcastProcessFunction for Allowed {
    type In = u32;
    type Broadcast = u32;
    type Out = u32;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULES);
    }

    fn process_element(&self, number: u32, cx: &mut ProcessContext<u32>) -> Result<()> {
        if RULES.contains_key(cx, &number)? {
            cx.collect(number);
        }
        Ok(())
    }

    fn process_broadcast_element(&self, rule: u32, cx: &mut BroadcastContext<u32>) -> Result<()> {
        RULES.insert(cx, &rule, &())
    }
}

#[test]
fn with_no_key_the_state_survives_on_any_number_of_workers() {
    let (data, rules, out) = (Input::new(), Input::new(), Output::new());
    let mut harness = JobHarness::spilling(|job| {
        let rules = rules.stream(job, "rules").broadcast();
        data.stream(job, "data")
            .connect_broadcast(rules)
            .process("allowed", Allowed)
            .sink("out", out.clone());
    })
    .unwrap();
    for (round, workers) in (0..).zip([4, 2, 3]) {
        (0..50).for_each(|n| harness.send(&rules, at(0), round * 100 + n).unwrap());
        harness.restart(workers).unwrap();
    }
    [7, 77, 149, 200, 250].into_iter().for_each(|number| harness.send(&data, at(0), number).unwrap());
    assert_eq!(out.take_records(), [7, 149, 200]);
}

#[test]
fn after_an_idle_spell_rules_still_apply_at_their_own_timestamps() {
    for restarts in [false, true] {
        let ends = Ends::default();
        let mut harness = JobHarness::new(|job| {
            let rules =
                job.source("rules", ends.rules.clone(), Watermarks::from_source().with_idleness(ms(5)));
            let connected = ends
                .data
                .stream(job, "data")
                .key_by(|key| *key)
                .connect_broadcast(rules.broadcast().holding_time());
            connected.process_in_time_order("apply", Rules).sink("out", ends.out.clone());
        })
        .unwrap();
        harness.set_processing_time(wall(10)).unwrap();
        harness.send(&ends.rules, at(100), 2).unwrap();
        if restarts {
            harness.restart(2).unwrap();
        }
        harness.send(&ends.rules, at(50), 1).unwrap();
        harness.send(&ends.data, at(60), 7).unwrap();
        harness.advance_watermark(&ends.data, at(60)).unwrap();
        harness.set_processing_time(wall(20)).unwrap();
        assert_eq!(ends.out.take_records(), [("record", 7, 1)]);
    }
}

const SEEN: ValueState<u32> =
    ValueState::new("seen").with_ttl(Ttl::event_time(std::time::Duration::from_millis(10)));

struct Expiring;

impl KeyedBroadcastProcessFunction for Expiring {
    type Key = u32;
    type In = u32;
    type Broadcast = ();
    type Out = Option<u32>;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&SEEN);
    }

    fn process_element(
        &self,
        key: u32,
        _: &mut Option<()>,
        cx: &mut KeyedContext<u32, Self::Out>,
    ) -> Result<()> {
        SEEN.set(cx, &key)
    }

    fn process_broadcast_element(
        &self,
        (): (),
        cx: &mut KeyedBroadcastContext<u32, (), Self::Out>,
    ) -> Result<()> {
        cx.for_each_key(|_, cx| SEEN.get(cx).map(|seen| cx.collect(seen)))
    }
}

#[test]
fn a_visit_finds_the_keys_that_are_alive_by_the_datas_clock() {
    for (holds_time, rule_time, expected) in
        [(true, 50, (at(50), Some(45))), (false, 1 << 40, (at(47), Some(45)))]
    {
        let (data, rules, out) = (Input::new(), Input::new(), Output::new());
        let mut harness = JobHarness::new(|job| {
            let rules = rules.stream(job, "rules").broadcast();
            let connected = data.stream(job, "data").key_by(|key| *key).connect_broadcast(if holds_time {
                rules.holding_time()
            } else {
                rules
            });
            connected.process_in_time_order("visit", Expiring).sink("out", out.clone());
        })
        .unwrap();
        [0, 45].into_iter().for_each(|time| harness.send(&data, at(time.into()), time).unwrap());
        harness.advance_watermark(&data, at(46)).unwrap();
        harness.send(&rules, at(rule_time), ()).unwrap();
        harness.advance_watermark(&data, at(100)).unwrap();
        harness.advance_watermark(&rules, at(100)).unwrap();
        assert_eq!(out.take(), [expected]);
    }
}

#[test]
fn a_rule_during_a_storm_of_timers_holds_up_no_stop() {
    const KEYS: u64 = 300_000;
    let (site, stop, fired) = (Site::new(), Stop::new(), Arc::new(AtomicU64::new(0)));
    let job = site.job().with_workers(1).with_stop(stop.clone());
    let (begun, sent, counted) = (fired.clone(), AtomicU64::new(0), fired.clone());
    let rules = reads(1, move |_, _, out| {
        if begun.load(SeqCst) > 0 && sent.fetch_add(1, SeqCst) == 0 {
            out.emit(at(0), 1);
            stop.request();
        }
        Ok(ReadStatus::CaughtUp)
    });
    // The first outputs are slow, so that the storm outlasts the rule's way to the operator.
    let slow_count = move |output: &(&str, u32, usize)| {
        if output.0 == "timer" && counted.fetch_add(1, SeqCst) < 100_000 && output.1.is_multiple_of(20) {
            std::thread::sleep(ms(1));
        }
        false
    };
    job.source(
        "data",
        up_to(KEYS + 1, None, |n| (at(if n == KEYS { 100 } else { 0 }), n as u32)),
        Watermarks::in_order(),
    )
    .key_by(|key| *key)
    .connect_broadcast(job.source("rules", rules, Watermarks::in_order()).broadcast())
    .process("storm", Rules)
    .filter(slow_count)
    .discard();
    assert!(job.run().unwrap().was_stopped());
    assert!(fired.load(SeqCst) < KEYS / 2, "{fired:?}");
}
