//! An order that is paid in parts: `cargo run -p tidewatch --example partial_payments`.
//!
//! It is paid once its payments add up, and otherwise times out with what is missing. Payments are kept by their id
//! and not as a running sum, so one that is sent twice counts once. They may come before the order does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    Context, EndOfInput, EventTime, Job, KeyedProcessFunction, Result, Stream, Timer, TimerName, Watermarks,
};

const LIMIT: Duration = Duration::from_secs(30 * 60);
const REMEMBER: Duration = Duration::from_secs(24 * 60 * 60);
const DISORDER: Duration = Duration::from_secs(2 * 60);

const DEADLINE: TimerName = TimerName::new("deadline");
const FORGET: TimerName = TimerName::new("forget");

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create { cents: u64 },
    Pay { id: u32, cents: u64 },
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Paid { order: u32 },
    TimedOut { order: u32, missing: u64 },
}

#[derive(Default, Serialize, Deserialize)]
struct Order {
    /// The deadline and the price.
    bill: Option<(EventTime, u64)>,
    payments: BTreeMap<u32, (EventTime, u64)>,
}

impl Order {
    fn missing(&self) -> Option<u64> {
        let (deadline, price) = self.bill?;
        // A late create can find payments here that were made after its deadline.
        let in_time = self.payments.values().filter(|(at, _)| *at <= deadline);
        Some(in_time.fold(price, |missing, (_, cents)| missing.saturating_sub(*cents)))
    }
}

struct PartialPayments;

impl KeyedProcessFunction for PartialPayments {
    type Key = u32;
    type In = (u32, Event);
    type Out = Outcome;
    type State = Order;

    fn process_element(
        &self,
        (_, event): Self::In,
        order: &mut Option<Order>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let now = cx.timestamp();
        let order = order.get_or_insert_default();
        match event {
            Event::Create { cents } if order.bill.is_none() => {
                order.bill = Some((now + LIMIT, cents));
                cx.set_timer(DEADLINE, now + LIMIT);
            }
            Event::Create { .. } => {}
            Event::Pay { id, cents } => _ = order.payments.entry(id).or_insert((now, cents)),
        }
        // An order is open for as long as it has a deadline.
        if cx.timer(DEADLINE).is_some() && order.missing() == Some(0) {
            cx.cancel_timer(DEADLINE);
            cx.collect(Outcome::Paid { order: *cx.key() });
        }
        // A closed order is kept for a while, so that a repeated create can't open it again.
        cx.set_timer(FORGET, now.max(cx.watermark()) + REMEMBER);
        Ok(())
    }

    fn on_timer(&self, timer: Timer, order: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        match (timer.name, order.as_ref().and_then(Order::missing)) {
            (Some(DEADLINE), Some(missing)) => cx.collect(Outcome::TimedOut { order: *cx.key(), missing }),
            _ => *order = None,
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

fn outcomes<'job>(job: &'job Job, log: &[(u64, u32, Event)]) -> Stream<'job, Outcome> {
    let events = log.iter().map(|&(at, order, event)| (minute(at), (order, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|event| event.0)
        .process_in_time_order("partial payments", PartialPayments)
}

/// The minute, the order and the event. Payment 21 is sent twice, and the log ends before order 3 is due.
const LOG: &[(u64, u32, Event)] = &[
    (0, 1, Event::Create { cents: 5000 }),
    (1, 2, Event::Create { cents: 8000 }),
    (5, 1, Event::Pay { id: 11, cents: 2000 }),
    (6, 2, Event::Pay { id: 21, cents: 4500 }),
    (7, 2, Event::Pay { id: 21, cents: 4500 }),
    (20, 1, Event::Pay { id: 12, cents: 3000 }),
    (40, 3, Event::Create { cents: 100 }),
];

fn main() -> Result<()> {
    let job = Job::new();
    outcomes(&job, LOG).print("order");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::Outcome::{Paid, TimedOut};
    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(u64, u32, Event)]) -> (Vec<Outcome>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        outcomes(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("partial payments").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    const CREATE: Event = Event::Create { cents: 100 };

    fn pay(id: u32, cents: u64) -> Event {
        Event::Pay { id, cents }
    }

    fn of_one_order(events: &[(u64, Event)]) -> Vec<Outcome> {
        let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(9999, 0, CREATE)]);
        let (outcomes, keys) = run(&Vec::from_iter(log));
        assert_eq!(keys, 1, "only the last order may have state");
        outcomes
    }

    #[test]
    fn a_repeated_payment_counts_once_and_the_end_times_nothing_out() {
        assert_eq!(run(LOG).0, [Paid { order: 1 }, TimedOut { order: 2, missing: 3500 }]);
    }

    #[test]
    fn a_payment_counts_up_to_the_deadline_and_before_the_create() {
        let log = [(0, pay(1, 10)), (1, pay(2, 20)), (1, CREATE), (32, pay(4, 30)), (31, pay(3, 40))];
        assert_eq!(of_one_order(&log), [TimedOut { order: 1, missing: 30 }]);
        assert_eq!(of_one_order(&[(0, pay(1, 100)), (1, CREATE)]), [Paid { order: 1 }]);
        assert_eq!(of_one_order(&[(0, pay(1, 100))]), []);
    }

    #[test]
    fn an_order_has_one_outcome() {
        let overpaid = [(0, CREATE), (1, pay(1, u64::MAX)), (1, pay(2, u64::MAX)), (2, CREATE)];
        assert_eq!(of_one_order(&overpaid), [Paid { order: 1 }]);
        let resent = [(0, CREATE), (20, CREATE), (40, pay(1, 100)), (50, CREATE)];
        assert_eq!(of_one_order(&resent), [TimedOut { order: 1, missing: 100 }]);
    }

    #[test]
    fn a_late_create_is_judged_by_its_own_deadline() {
        let log = [(10, pay(1, 60)), (40, pay(2, 40)), (50, pay(3, 40)), (0, CREATE)];
        assert_eq!(of_one_order(&log), [TimedOut { order: 1, missing: 40 }]);
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Outcome, line| Ok(write!(line, "{it:?}")?));
            outcomes(job, LOG).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 2);
        }
    }
}
