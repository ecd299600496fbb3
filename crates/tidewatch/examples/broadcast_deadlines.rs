//! Deadlines that a broadcast rule changes: `cargo run -p tidewatch --example broadcast_deadlines`.
//!
//! A rule sets how long an order may stay unpaid, and `for_each_key` applies it to the orders that are already pending.
//! With `holding_time` and time order, it takes effect at its own timestamp, however the two inputs race.
//!
//! The price is that time waits for the rules. Give a live source of them `Watermarks::with_idleness`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    BroadcastState, EndOfInput, EventTime, Job, KeyedBroadcastContext, KeyedBroadcastProcessFunction,
    KeyedContext, Result, States, Stream, Timer, TimerName, Watermarks,
};

const FIRST_LIMIT: Duration = Duration::from_secs(30 * 60);
const REMEMBER: Duration = Duration::from_secs(24 * 60 * 60);
const DISORDER: Duration = Duration::from_secs(2 * 60);

/// The limit in force, and since when.
const RULE: BroadcastState<(), (EventTime, Duration)> = BroadcastState::new("rule");
/// An order needs one timer at a time: for its deadline, and after that for forgetting it.
const NEXT: TimerName = TimerName::new("next");

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create,
    Pay,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Waiting {
        created: EventTime,
    },
    /// Kept for a while, so that a repeated or overtaken create can't open it.
    Closed,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unpaid {
    order: u32,
    after: Duration,
}

type Context<'a> = KeyedContext<'a, u32, Unpaid>;

fn close(order: &mut Option<Order>, cx: &mut Context) {
    *order = Some(Order::Closed);
    cx.set_timer(NEXT, cx.timestamp() + REMEMBER);
}

struct Deadlines;

impl KeyedBroadcastProcessFunction for Deadlines {
    type Key = u32;
    type In = (u32, Event);
    type Broadcast = Duration;
    type Out = Unpaid;
    type State = Order;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULE);
    }

    fn process_element(
        &self,
        (_, event): Self::In,
        order: &mut Option<Order>,
        cx: &mut Context,
    ) -> Result<()> {
        match event {
            Event::Create if order.is_none() => {
                let limit = RULE.get(cx, &())?.map_or(FIRST_LIMIT, |(_, limit)| limit);
                *order = Some(Order::Waiting { created: cx.timestamp() });
                cx.set_timer(NEXT, cx.timestamp() + limit);
            }
            Event::Create => {}
            Event::Pay => close(order, cx),
        }
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        limit: Duration,
        cx: &mut KeyedBroadcastContext<u32, Order, Unpaid>,
    ) -> Result<()> {
        let now = cx.timestamp();
        // A late copy of an old rule must not undo a newer one.
        if RULE.get(cx, &())?.is_some_and(|(since, _)| since > now) {
            return Ok(());
        }
        RULE.insert(cx, &(), &(now, limit))?;
        cx.for_each_key(|order, cx| {
            if let Some(Order::Waiting { created }) = order {
                // An order that is already over the new limit times out now, and not in the past.
                cx.set_timer(NEXT, (*created + limit).max(now));
            }
            Ok(())
        })
    }

    fn on_timer(&self, _: Timer, order: &mut Option<Order>, cx: &mut Context) -> Result<()> {
        if let Some(Order::Waiting { created }) = order.take() {
            cx.collect(Unpaid { order: *cx.key(), after: cx.timestamp().since(created) });
            close(order, cx);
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

fn unpaid<'job>(job: &'job Job, log: &[(u64, u32, Event)], rules: &[(u64, u64)]) -> Stream<'job, Unpaid> {
    let rules = rules.iter().map(|&(at, limit)| (minute(at), Duration::from_secs(60 * limit))).collect();
    let rules = job.source("rules", ListSource::new([rules]), Watermarks::bounded_disorder(DISORDER));

    let events = log.iter().map(|&(at, order, event)| (minute(at), (order, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|event| event.0)
        .connect_broadcast(rules.broadcast().holding_time())
        .process_in_time_order("deadlines", Deadlines)
}

/// The minute, and the limit in minutes from then on.
const RULES: &[(u64, u64)] = &[(20, 60), (50, 10)];

/// The minute, the order and the event. The first rule saves order 1, and the second cuts 2 and 3 short.
const LOG: &[(u64, u32, Event)] = &[
    (0, 1, Event::Create),
    (5, 2, Event::Create),
    (45, 1, Event::Pay),
    (46, 3, Event::Create),
    (58, 3, Event::Pay),
    (60, 4, Event::Create),
];

fn main() -> Result<()> {
    let job = Job::new();
    unpaid(&job, LOG, RULES).print("timed out");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::Event::{Create, Pay};
    use super::*;

    /// Each order that timed out with the minutes that it had waited, and how many keys still have state at the end.
    fn run(log: &[(u64, u32, Event)], rules: &[(u64, u64)]) -> (Vec<(u32, u64)>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        unpaid(&job, log, rules).map(|it| (it.order, it.after.as_secs() / 60)).sink("output", output.clone());
        let keys = job.run().unwrap().operator("deadlines").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    fn waits(events: &[(u64, Event)], rules: &[(u64, u64)]) -> Vec<u64> {
        let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(9999, 0, Create)]);
        let (unpaid, keys) = run(&Vec::from_iter(log), rules);
        assert_eq!(keys, 1, "only the last order may have state");
        unpaid.iter().map(|it| it.1).collect()
    }

    #[test]
    fn rules_lengthen_and_shorten_pending_deadlines() {
        assert_eq!(run(LOG, RULES).0, [(2, 45), (3, 10)]);
    }

    #[test]
    fn a_rule_comes_first_at_its_instant_and_reopens_nothing() {
        assert_eq!(waits(&[(0, Create)], &[(30, 60)]), [60]);
        assert_eq!(waits(&[(0, Create)], &[(31, 60)]), [30]);
        assert_eq!(waits(&[(5, Create)], &[(5, 10)]), [10]);
        assert_eq!(waits(&[(0, Create), (20, Pay)], &[(20, 10)]), [0; 0]);
    }

    #[test]
    fn the_newest_rule_holds_in_any_order_of_arrival() {
        assert_eq!(waits(&[(0, Create)], &[(6, 40), (5, 10)]), [40]);
        assert_eq!(waits(&[(0, Create)], &[(5, 50), (20, 40), (25, 40), (5, 50)]), [40]);
    }

    #[test]
    fn repeated_and_overtaken_creates_change_nothing() {
        assert_eq!(waits(&[(0, Create), (5, Create), (50, Create)], &[(10, 20)]), [20]);
        assert_eq!(waits(&[(0, Pay), (1, Create)], &[(10, 5)]), [0; 0]);
    }

    #[test]
    fn neither_the_end_of_the_log_nor_a_rule_after_it_times_anything_out() {
        assert_eq!(run(&[(0, 1, Create), (5, 2, Create)], &[(100, 60)]).0, []);
        assert_eq!(run(&[(0, 1, Create), (5, 2, Create)], &[(6, 1), (100, 1), (200, 1)]).0, []);
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Unpaid, line| Ok(write!(line, "{it:?}")?));
            unpaid(job, LOG, RULES).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 2);
        }
    }
}
