//! An order that is paid in parts: `cargo run -p tidewatch --example partial_payments`.
//!
//! It is paid once its payments add up, and otherwise times out with what is missing. Payments are kept by their id
//! and not as a running sum, so one that is sent twice counts once. They may come before the order does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const DEADLINE: TimerName = TimerName::new("deadline");
const FORGET: TimerName = TimerName::new("forget");

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Event {
    Create { cents: u64 },
    Pay { id: u32, cents: u64 },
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

/// Each order, once it is paid or has timed out, with the cents that are missing.
fn outcomes<'job>(job: &'job Job, log: &[(u64, u32, Event)]) -> Stream<'job, (u32, u64)> {
    let minute = |at| EventTime::from_unix_millis(0) + Duration::from_mins(at);
    let events = log.iter().map(|&(at, order, event)| (minute(at), (order, event))).collect();
    job.source("log", ListSource::new([events]), Watermarks::bounded_disorder(Duration::from_mins(2)))
        .key_by_first()
        .on_record(|event, order: &mut Option<Order>, cx| {
            let (now, order) = (cx.timestamp(), order.get_or_insert_default());
            match event {
                Event::Create { cents } if order.bill.is_none() => {
                    cx.set_timer(DEADLINE, order.bill.insert((now + Duration::from_mins(30), cents)).0);
                }
                Event::Create { .. } => {}
                Event::Pay { id, cents } => _ = order.payments.entry(id).or_insert((now, cents)),
            }
            // An order is open for as long as it has a deadline.
            if cx.timer(DEADLINE).is_some() && order.missing() == Some(0) {
                cx.cancel_timer(DEADLINE);
                cx.collect((*cx.key(), 0));
            }
            // A closed order is kept for a while, so that a repeated create can't open it again.
            cx.set_timer(FORGET, now.max(cx.watermark()) + Duration::from_hours(24));
            Ok(())
        })
        .on_timer(|timer, order, cx| {
            match (timer.name, order.as_ref().and_then(Order::missing)) {
                (Some(DEADLINE), Some(missing)) => cx.collect((*cx.key(), missing)),
                _ => *order = None,
            }
            Ok(())
        })
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("partial payments")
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
    outcomes(&job, LOG).print("order and missing cents");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
