//! Several pending orders for each user: `cargo run -p tidewatch --example pending_orders`.
//!
//! A `MapState` holds each order's deadline. It is keyed by the order and not by the deadline, because two orders may
//! be due in the same millisecond. They then share a timer, so a payment must not delete it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    Context, EndOfInput, EventTime, Job, KeyedProcessFunction, MapState, Result, States, Stream, Timer, Ttl,
    Watermarks,
};

const LIMIT: Duration = Duration::from_secs(30 * 60);
const REMEMBER: Duration = Duration::from_secs(24 * 60 * 60);
const DISORDER: Duration = Duration::from_secs(2 * 60);

const PENDING: MapState<u32, EventTime> = MapState::new("pending");
/// When an order was first paid, or `MIN` once it has timed out, so that no repeated create can time it out again.
const CLOSED: MapState<u32, EventTime> = MapState::new("closed").with_ttl(Ttl::event_time(REMEMBER));

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create(u32),
    Pay(u32),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unpaid {
    user: char,
    order: u32,
}

struct PendingOrders;

impl KeyedProcessFunction for PendingOrders {
    type Key = char;
    type In = (char, Event);
    type Out = Unpaid;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&PENDING).declare(&CLOSED);
    }

    fn process_element(
        &self,
        (_, event): Self::In,
        _: &mut Option<()>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let now = cx.timestamp();
        match event {
            // A repeated create must not move the deadline.
            Event::Create(order) if PENDING.contains_key(cx, &order)? => {}
            Event::Create(order) => {
                PENDING.insert(cx, &order, &(now + LIMIT))?;
                cx.register_timer(now + LIMIT);
            }
            Event::Pay(order) => {
                let first = CLOSED.get(cx, &order)?.map_or(now, |closed| closed.min(now));
                CLOSED.insert(cx, &order, &first)?;
            }
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        // A user has few orders. For a key with many, see `batched_timers`, which looks only at those that are due.
        for (order, deadline) in PENDING.iter(cx)? {
            if deadline <= cx.timestamp() {
                PENDING.remove(cx, &order)?;
                // Times decide and not the order of arrival, so a late record counts as long as it is here by now.
                if CLOSED.get(cx, &order)?.is_none_or(|closed| closed > deadline) {
                    CLOSED.insert(cx, &order, &EventTime::MIN)?;
                    cx.collect(Unpaid { user: *cx.key(), order });
                }
            }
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

fn unpaid<'job>(job: &'job Job, log: &[(u64, char, Event)]) -> Stream<'job, Unpaid> {
    let events = log.iter().map(|&(at, user, event)| (minute(at), (user, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|event| event.0)
        .process_in_time_order("pending orders", PendingOrders)
}

/// The minute, the user and the event. Orders 1, 2 and 3 share a deadline, and the log ends before that of order 6.
const LOG: &[(u64, char, Event)] = &[
    (0, 'a', Event::Create(1)),
    (0, 'a', Event::Create(2)),
    (0, 'a', Event::Create(3)),
    (5, 'a', Event::Create(4)),
    (6, 'b', Event::Create(5)),
    (10, 'a', Event::Pay(2)),
    (33, 'a', Event::Pay(4)),
    (40, 'b', Event::Create(6)),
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
    use tidewatch::testing::Simulation;

    use super::Event::{Create, Pay};
    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(u64, char, Event)]) -> (Vec<Unpaid>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        unpaid(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("pending orders").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    fn timed_out(events: &[(u64, Event)]) -> Vec<u32> {
        let log = events.iter().map(|&(at, event)| (at, 'a', event)).chain([(9999, 'z', Create(0))]);
        let (unpaid, keys) = run(&Vec::from_iter(log));
        assert_eq!(keys, 1, "only the last user may have state");
        unpaid.iter().map(|it| it.order).collect()
    }

    #[test]
    fn orders_that_share_a_deadline_are_judged_one_by_one_and_the_end_times_none_out() {
        assert_eq!(run(LOG).0, [('a', 1), ('a', 3), ('b', 5)].map(|(user, order)| Unpaid { user, order }));
    }

    #[test]
    fn the_payment_s_own_time_decides() {
        assert_eq!(timed_out(&[(0, Create(1)), (0, Create(2)), (31, Pay(2)), (30, Pay(1))]), [2]);
        assert_eq!(timed_out(&[(0, Pay(1)), (1, Pay(2)), (1, Create(1)), (0, Create(2))]), [0; 0]);
    }

    #[test]
    fn repeats_neither_move_a_deadline_nor_reopen_an_order() {
        assert_eq!(timed_out(&[(0, Create(1)), (20, Create(1)), (40, Pay(1)), (50, Create(1))]), [1]);
        assert_eq!(timed_out(&[(0, Create(1)), (1, Pay(1)), (50, Create(1)), (90, Pay(1))]), [0; 0]);
    }

    #[test]
    fn late_records_count_but_double_no_alert() {
        assert_eq!(timed_out(&[(10, Create(1)), (50, Pay(9)), (0, Create(1))]), [1]);
        assert_eq!(timed_out(&[(0, Create(1)), (20, Pay(9)), (1, Pay(1))]), [0; 0]);
        assert_eq!(
            timed_out(&[(10, Pay(1)), (40, Pay(2)), (50, Pay(9)), (0, Create(1)), (0, Create(2))]),
            [2]
        );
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
