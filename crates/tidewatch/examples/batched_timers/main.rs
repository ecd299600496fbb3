//! Orders batched into one timer a second: `cargo run -p tidewatch --example batched_timers`.
//!
//! A key has one unnamed timer for each instant, so rounding deadlines up to the second lets all of a shop's orders
//! in that second share one. Only the alert waits for it: a payment is still judged by the exact deadline.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const LIMIT: Duration = Duration::from_secs(60);
const REMEMBER: Ttl = Ttl::event_time(Duration::from_hours(1));

/// A map is sorted by its keys, for instants since 1970, so the orders that are due are at the front of this one.
const QUEUE: MapState<(EventTime, u32), ()> = MapState::new("queue");
const CREATED: MapState<u32, ()> = MapState::new("created").with_ttl(REMEMBER);
const PAID_AT: MapState<u32, EventTime> = MapState::new("paid at").with_ttl(REMEMBER);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create(u32),
    Pay(u32),
}

/// A shop, and those of its orders that have timed out.
type Unpaid = (char, Vec<u32>);

fn report_due_by(time: EventTime, cx: &mut KeyedContext<char, Unpaid>) -> Result<()> {
    let mut orders = Vec::new();
    for ((deadline, order), ()) in QUEUE.iter(cx)?.take_while(|((deadline, _), ())| *deadline <= time) {
        QUEUE.remove(cx, &(deadline, order))?;
        orders.extend(PAID_AT.get(cx, &order)?.is_none_or(|paid| paid > deadline).then_some(order));
    }
    if !orders.is_empty() {
        cx.collect((*cx.key(), orders));
    }
    Ok(())
}

fn batches(events: Stream<(char, Event)>) -> Stream<Unpaid> {
    events
        .key_by_first()
        .on_record(|event, _: &mut Option<()>, cx| match event {
            Event::Create(order) if CREATED.contains_key(cx, &order)? => Ok(()),
            Event::Create(order) => {
                let deadline = cx.timestamp() + LIMIT;
                cx.register_timer(
                    deadline + Duration::from_millis((-deadline.unix_millis()).rem_euclid(1000) as u64),
                );
                CREATED.insert(cx, &order, &())?;
                QUEUE.insert(cx, &(deadline, order), &())
            }
            Event::Pay(order) => {
                let earlier = PAID_AT.get(cx, &order)?.unwrap_or(EventTime::MAX);
                PAID_AT.insert(cx, &order, &earlier.min(cx.timestamp()))
            }
        })
        .on_timer(|_, _, cx| report_due_by(cx.timestamp(), cx))
        // A log can end between an order's deadline and its timer, and that order has timed out all the same.
        .on_unfired_timer(|_, _, cx| report_due_by(cx.watermark(), cx))
        .declare(QUEUE)
        .declare(CREATED)
        .declare(PAID_AT)
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("batches")
}

fn unpaid<'job>(job: &'job Job, log: &[(i64, char, Event)]) -> Stream<'job, Unpaid> {
    let events =
        log.iter().map(|&(at, shop, event)| (EventTime::from_unix_millis(at), (shop, event))).collect();
    batches(job.source(
        "log",
        ListSource::new([events]),
        Watermarks::bounded_disorder(Duration::from_secs(2)),
    ))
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
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
