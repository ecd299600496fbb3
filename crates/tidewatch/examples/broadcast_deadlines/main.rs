//! Deadlines that a broadcast rule changes: `cargo run -p tidewatch --example broadcast_deadlines`.
//!
//! A rule sets how long an order may stay unpaid, and `for_each_key` applies it to the orders that are already pending.
//! With `holding_time` and time order, it takes effect at its own timestamp, however the two inputs race.
//!
//! The price is that time waits for the rules. Give a live source of them `Watermarks::with_idleness`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const FIRST_LIMIT: Duration = Duration::from_mins(30);
const REMEMBER: Duration = Duration::from_hours(24);
/// The limit in force, and since when.
const RULE: BroadcastState<(), (EventTime, Duration)> = BroadcastState::new("rule");
/// An order needs one timer at a time: for its deadline, and after that for forgetting it.
const NEXT: TimerName = TimerName::new("next");

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create,
    Pay,
}

/// When the order was created, or `MAX` once it is closed. That is kept, so that a repeated create can't open it.
type Order = Option<EventTime>;
/// An order that has timed out, and how long it had waited.
type Unpaid = (u32, Duration);

fn close(order: &mut Order, cx: &mut KeyedContext<u32, Unpaid>) {
    *order = Some(EventTime::MAX);
    cx.set_timer(NEXT, cx.timestamp() + REMEMBER);
}

struct Deadlines;

impl KeyedBroadcastProcessFunction for Deadlines {
    type Key = u32;
    type In = Event;
    type Broadcast = Duration;
    type Out = Unpaid;
    type State = EventTime;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULE);
    }

    fn process_element(
        &self,
        event: Event,
        order: &mut Order,
        cx: &mut KeyedContext<u32, Unpaid>,
    ) -> Result<()> {
        let limit = RULE.get(cx, &())?.map_or(FIRST_LIMIT, |(_, limit)| limit);
        match event {
            Event::Create if order.is_none() => cx.set_timer(NEXT, *order.insert(cx.timestamp()) + limit),
            Event::Create => {}
            Event::Pay => close(order, cx),
        }
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        limit: Duration,
        cx: &mut KeyedBroadcastContext<u32, EventTime, Unpaid>,
    ) -> Result<()> {
        let now = cx.timestamp();
        // A late copy of an old rule must not undo a newer one.
        if RULE.get(cx, &())?.is_some_and(|(since, _)| since > now) {
            return Ok(());
        }
        RULE.insert(cx, &(), &(now, limit))?;
        cx.for_each_key(|order, cx| {
            if let Some(created) = order.filter(|&created| created < EventTime::MAX) {
                // An order that is already over the new limit times out now, and not in the past.
                cx.set_timer(NEXT, (created + limit).max(now));
            }
            Ok(())
        })
    }

    fn on_timer(&self, _: Timer, order: &mut Order, cx: &mut KeyedContext<u32, Unpaid>) -> Result<()> {
        if let Some(created) = order.take().filter(|&created| created < EventTime::MAX) {
            cx.collect((*cx.key(), cx.timestamp().since(created)));
            close(order, cx);
        }
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }
}

fn unpaid<'job>(job: &'job Job, log: &[(u64, u32, Event)], rules: &[(u64, u64)]) -> Stream<'job, Unpaid> {
    let minute = |at| EventTime::from_unix_millis(0) + Duration::from_mins(at);
    let rules = rules.iter().map(|&(at, limit)| (minute(at), Duration::from_mins(limit))).collect();
    let rules =
        job.source("rules", ListSource::new([rules]), Watermarks::bounded_disorder(Duration::from_mins(2)));
    let events = log.iter().map(|&(at, order, event)| (minute(at), (order, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(Duration::from_mins(2)))
        .key_by_first()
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
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
