//! Orders that are not paid within 30 minutes: `cargo run -p tidewatch --example order_timeout`.
//!
//! Each order's outcome goes to the main output, and events that fit no order go to a side output.
//! Three choices keep it right where the textbook version is wrong:
//!
//! - It runs in time order, so disorder and reading speed can't change whether a payment was in time.
//! - It remembers a closed order for a while, so a repeated create can't open it again.
//! - It stops the clock when the log ends, so orders that are still open don't time out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const LIMIT: Duration = Duration::from_mins(30);
const REMEMBER: Duration = Duration::from_hours(24);
/// An order needs one timer at a time: for its deadline, and after that for forgetting it.
const NEXT: TimerName = TimerName::new("next");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Create,
    Pay,
}

#[derive(Serialize, Deserialize)]
enum Order {
    /// The payment is stamped before the create, because the two services' clocks differ.
    PaidEarly,
    WaitingUntil(EventTime),
    Closed,
}

/// The outcomes, and the stray events.
fn outcomes<'job>(job: &'job Job, log: &[(u64, char, Kind)]) -> [Stream<'job, String>; 2] {
    let minute = |at| EventTime::from_unix_millis(0) + Duration::from_mins(at);
    let events = log.iter().map(|&(at, order, kind)| (minute(at), (order, kind))).collect();
    let strays = job.side_output("strays");
    let outcomes = job
        .source("log", ListSource::new([events]), Watermarks::bounded_disorder(Duration::from_mins(2)))
        .key_by_first()
        .on_record(move |kind, order, cx| {
            let now = cx.timestamp();
            let (next, until) = match (kind, &*order) {
                (Kind::Create, None) => (Order::WaitingUntil(now + LIMIT), now + LIMIT),
                (Kind::Pay, None) => (Order::PaidEarly, now + REMEMBER),
                (Kind::Create, Some(Order::PaidEarly)) => (Order::Closed, now + REMEMBER),
                // A late record skips the time order, so the payment's time is checked too.
                (Kind::Pay, Some(Order::WaitingUntil(deadline))) if now <= *deadline => {
                    (Order::Closed, now + REMEMBER)
                }
                _ => {
                    cx.output(&strays, format!("stray {kind:?} {}", cx.key()));
                    return Ok(());
                }
            };
            if let Order::Closed = order.insert(next) {
                cx.collect(format!("paid {}", cx.key()));
            }
            cx.set_timer(NEXT, until);
            Ok(())
        })
        .on_timer(move |_, order, cx| {
            match order.take() {
                Some(Order::WaitingUntil(_)) => {
                    cx.collect(format!("timed out {}", cx.key()));
                    *order = Some(Order::Closed);
                    cx.set_timer(NEXT, cx.timestamp() + REMEMBER);
                }
                Some(Order::PaidEarly) => cx.output(&strays, format!("stray Pay {}", cx.key())),
                Some(Order::Closed) | None => {}
            }
            Ok(())
        })
        .on_unfired_timer(move |_, order, cx| {
            match order {
                Some(Order::WaitingUntil(_)) => cx.collect(format!("open {}", cx.key())),
                Some(Order::PaidEarly) => cx.output(&strays, format!("stray Pay {}", cx.key())),
                Some(Order::Closed) | None => {}
            }
            Ok(())
        })
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("order timeout");
    let strays = outcomes.side_output(&strays);
    [outcomes, strays]
}

fn main() -> Result<()> {
    use Kind::{Create, Pay};
    // The minute, the order and the event.
    let log = [(0, 'a', Create), (2, 'b', Pay), (1, 'b', Create), (31, 'a', Pay), (40, 'c', Create)];
    let job = Job::new();
    let [outcomes, strays] = outcomes(&job, &log);
    outcomes.print("outcome");
    strays.print("side output");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
