//! Orders batched into one timer a second: `cargo run -p tidewatch --example batched_timers`.
//!
//! A key has one unnamed timer for each instant, so rounding deadlines up to the second lets all of a shop's orders
//! in that second share one. Only the alert waits for it: a payment is still judged by the exact deadline.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    Context, EndOfInput, EventTime, Job, KeyedProcessFunction, MapState, Result, States, Stream, Timer, Ttl,
    Watermarks,
};

const LIMIT: Duration = Duration::from_secs(60);
const REMEMBER: Ttl = Ttl::event_time(Duration::from_secs(60 * 60));
const DISORDER: Duration = Duration::from_secs(2);

/// A map is sorted by its keys, for instants since 1970, so the orders that are due are at the front of this one.
const QUEUE: MapState<(EventTime, u32), ()> = MapState::new("queue");
const CREATED: MapState<u32, ()> = MapState::new("created").with_ttl(REMEMBER);
const PAID_AT: MapState<u32, EventTime> = MapState::new("paid at").with_ttl(REMEMBER);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create(u32),
    Pay(u32),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unpaid {
    shop: char,
    orders: Vec<u32>,
}

fn round_up_to_second(time: EventTime) -> EventTime {
    time + Duration::from_millis((1000 - time.unix_millis().rem_euclid(1000)).unsigned_abs() % 1000)
}

fn report_due_by(time: EventTime, cx: &mut Context<Batches>) -> Result<()> {
    let mut orders = Vec::new();
    for ((deadline, order), ()) in QUEUE.iter(cx)? {
        if deadline > time {
            break;
        }
        QUEUE.remove(cx, &(deadline, order))?;
        if PAID_AT.get(cx, &order)?.is_none_or(|paid| paid > deadline) {
            orders.push(order);
        }
    }
    if !orders.is_empty() {
        cx.collect(Unpaid { shop: *cx.key(), orders });
    }
    Ok(())
}

struct Batches;

impl KeyedProcessFunction for Batches {
    type Key = char;
    type In = (char, Event);
    type Out = Unpaid;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&QUEUE).declare(&CREATED).declare(&PAID_AT);
    }

    fn process_element(
        &self,
        (_, event): Self::In,
        _: &mut Option<()>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let now = cx.timestamp();
        match event {
            Event::Create(order) if CREATED.contains_key(cx, &order)? => Ok(()),
            Event::Create(order) => {
                cx.register_timer(round_up_to_second(now + LIMIT));
                CREATED.insert(cx, &order, &())?;
                QUEUE.insert(cx, &(now + LIMIT, order), &())
            }
            Event::Pay(order) => {
                let first = PAID_AT.get(cx, &order)?.map_or(now, |paid| paid.min(now));
                PAID_AT.insert(cx, &order, &first)
            }
        }
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        report_due_by(cx.timestamp(), cx)
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }

    /// A log can end between an order's deadline and its timer, and that order has timed out all the same.
    fn on_unfired_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        report_due_by(cx.watermark(), cx)
    }
}

fn unpaid<'job>(job: &'job Job, log: &[(i64, char, Event)]) -> Stream<'job, Unpaid> {
    let events = log.iter().map(|&(at, shop, event)| (EventTime::from_unix_millis(at), (shop, event)));
    job.source("log", ListSource::new([events.collect()]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|event| event.0)
        .process_in_time_order("batches", Batches)
}

/// The millisecond, the shop and the event. Orders 1 to 4 share a timer, and 3 is paid a millisecond too late.
const LOG: &[(i64, char, Event)] = &[
    (100, 'a', Event::Create(1)),
    (400, 'a', Event::Create(3)),
    (100, 'a', Event::Create(2)),
    (1_000, 'a', Event::Create(4)),
    (1_001, 'a', Event::Create(5)),
    (1_500, 'b', Event::Create(6)),
    (60_401, 'a', Event::Pay(3)),
    (60_100, 'a', Event::Pay(2)),
    (70_000, 'b', Event::Create(7)),
];

fn main() -> Result<()> {
    let job = Job::new();
    unpaid(&job, LOG).print("timed out");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::{KeyedHarness, Simulation};

    use super::Event::{Create, Pay};
    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(i64, char, Event)]) -> (Vec<Unpaid>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        unpaid(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("batches").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    fn batch(shop: char, orders: &[u32]) -> Unpaid {
        Unpaid { shop, orders: orders.to_vec() }
    }

    #[test]
    fn a_second_s_orders_come_out_together_but_each_has_its_exact_deadline() {
        assert_eq!(run(LOG).0, [batch('a', &[1, 3, 4]), batch('a', &[5]), batch('b', &[6])]);
    }

    #[test]
    fn three_thousand_orders_need_three_timers() {
        let (mut harness, at) = (KeyedHarness::in_time_order(Batches).unwrap(), EventTime::from_unix_millis);
        for order in 1..=3000 {
            harness.process('a', at(order.into()), ('a', Create(order))).unwrap();
        }
        harness.advance_watermark(at(3000)).unwrap();
        assert_eq!(harness.timer_count(), 3);
        harness.advance_watermark(at(63_000)).unwrap();
        let sizes: Vec<_> = harness.take_output().iter().map(|(time, it)| (*time, it.orders.len())).collect();
        assert_eq!(sizes, [(at(61_000), 1000), (at(62_000), 1000), (at(63_000), 1000)]);
    }

    #[test]
    fn repeats_and_early_payments_change_nothing_and_leave_no_state() {
        let log = [
            (0, 'a', Pay(1)),
            (5, 'a', Create(1)),
            (5, 'a', Create(2)),
            (30_000, 'a', Create(2)),
            (60_500, 'a', Pay(1)),
            (90_000, 'a', Create(2)),
            (9_000_000, 'z', Create(0)),
        ];
        assert_eq!(run(&log), (vec![batch('a', &[2])], 1));
    }

    #[test]
    fn a_log_that_ends_within_a_second_reports_just_the_deadlines_that_have_passed() {
        let log = [(100, 'a', Create(1)), (900, 'a', Create(2)), (60_500, 'a', Create(3))];
        assert_eq!(run(&log).0, [batch('a', &[1])]);
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Unpaid, line| Ok(write!(line, "{it:?}")?));
            unpaid(job, LOG).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 3);
        }
    }
}
