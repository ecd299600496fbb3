//! Several pending orders for each user: `cargo run -p tidewatch --example pending_orders`.
//!
//! A `MapState` holds each order's deadline. It is keyed by the order and not by the deadline, because two orders may
//! be due in the same millisecond. They then share a timer, so a payment must not delete it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const LIMIT: Duration = Duration::from_mins(30);
const PENDING: MapState<u32, EventTime> = MapState::new("pending");
/// When an order was first paid, or `MIN` once it has timed out, so that no repeated create can time it out again.
const CLOSED: MapState<u32, EventTime> =
    MapState::new("closed").with_ttl(Ttl::event_time(Duration::from_hours(24)));

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create(u32),
    Pay(u32),
}

/// Each order that has timed out, after its user.
fn unpaid<'job>(job: &'job Job, log: &[(u64, char, Event)]) -> Stream<'job, (char, u32)> {
    let minute = |at| EventTime::from_unix_millis(0) + Duration::from_mins(at);
    let events = log.iter().map(|&(at, user, event)| (minute(at), (user, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(Duration::from_mins(2)))
        .key_by_first()
        .on_record(|event, _: &mut Option<()>, cx| match event {
            // A repeated create must not move the deadline.
            Event::Create(order) if PENDING.contains_key(cx, &order)? => Ok(()),
            Event::Create(order) => {
                cx.register_timer(cx.timestamp() + LIMIT);
                PENDING.insert(cx, &order, &(cx.timestamp() + LIMIT))
            }
            Event::Pay(order) => {
                let earlier = CLOSED.get(cx, &order)?.unwrap_or(EventTime::MAX);
                CLOSED.insert(cx, &order, &earlier.min(cx.timestamp()))
            }
        })
        .on_timer(|_, _, cx| {
            // A user has few orders. For a key with many, see `batched_timers`, which looks only at those that are due.
            let now = cx.timestamp();
            for (order, deadline) in PENDING.iter(cx)?.filter(|&(_, deadline)| deadline <= now) {
                PENDING.remove(cx, &order)?;
                // Times decide and not the order of arrival, so a late record counts as long as it is here by now.
                if CLOSED.get(cx, &order)?.is_none_or(|closed| closed > deadline) {
                    CLOSED.insert(cx, &order, &EventTime::MIN)?;
                    cx.collect((*cx.key(), order));
                }
            }
            Ok(())
        })
        .declare(PENDING)
        .declare(CLOSED)
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("pending orders")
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
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
