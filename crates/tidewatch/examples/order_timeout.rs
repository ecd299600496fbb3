//! Orders that are not paid within 30 minutes: `cargo run -p tidewatch --example order_timeout`.
//!
//! Paid orders go to the main output. Timeouts, malformed lines and events that fit no order each have a side
//! output. Three choices keep it right where the textbook version is wrong:
//!
//! - It runs in time order, so disorder and reading speed can't change whether a payment was in time.
//! - It remembers a closed order for a while, so a repeated create can't open it again.
//! - It stops the clock when the log ends, so orders that are still open don't time out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::IterSource;
use tidewatch::{
    Context, EndOfInput, EventTime, Job, KeyedProcessFunction, ProcessContext, ProcessFunction, Result,
    SideOutput, Timer, TimerName, Watermarks,
};

const LIMIT: Duration = Duration::from_secs(30 * 60);
const REMEMBER: Duration = Duration::from_secs(24 * 60 * 60);
const DISORDER: Duration = Duration::from_secs(2 * 60);

/// An order needs one timer at a time: for its deadline, and after that for forgetting it.
const NEXT: TimerName = TimerName::new("next");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Create,
    Pay,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Event {
    order: String,
    kind: Kind,
}

#[derive(Serialize, Deserialize)]
enum Order {
    /// The payment is stamped before the create, because the two services' clocks differ.
    PaidEarly,
    Waiting {
        deadline: EventTime,
    },
    Closed,
}

/// Reads lines such as `A1 create`.
struct Parse {
    malformed: SideOutput<&'static str>,
}

impl ProcessFunction for Parse {
    type In = (u64, &'static str);
    type Out = Event;

    fn process_element(&self, (_, line): Self::In, cx: &mut ProcessContext<Event>) -> Result<()> {
        match line.split_once(' ') {
            Some((order, "create")) => cx.collect(Event { order: order.to_owned(), kind: Kind::Create }),
            Some((order, "pay")) => cx.collect(Event { order: order.to_owned(), kind: Kind::Pay }),
            _ => cx.output(&self.malformed, line),
        }
        Ok(())
    }
}

struct OrderTimeout {
    timeouts: SideOutput<String>,
    strays: SideOutput<Event>,
    still_open: SideOutput<String>,
}

impl KeyedProcessFunction for OrderTimeout {
    type Key = String;
    type In = Event;
    type Out = String;
    type State = Order;

    fn process_element(&self, event: Event, order: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        let now = cx.timestamp();
        let (next, until) = match (event.kind, &*order) {
            (Kind::Create, None) => (Order::Waiting { deadline: now + LIMIT }, now + LIMIT),
            (Kind::Pay, None) => (Order::PaidEarly, now + REMEMBER),
            // A late record skips the time order, so the payment's time is checked too.
            (Kind::Pay, Some(Order::Waiting { deadline })) if now <= *deadline => {
                cx.collect(event.order);
                (Order::Closed, now + REMEMBER)
            }
            (Kind::Create, Some(Order::PaidEarly)) => {
                cx.collect(event.order);
                (Order::Closed, now + REMEMBER)
            }
            _ => {
                cx.output(&self.strays, event);
                return Ok(());
            }
        };
        *order = Some(next);
        cx.set_timer(NEXT, until);
        Ok(())
    }

    fn on_timer(&self, _: Timer, order: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        match order.take() {
            Some(Order::Waiting { .. }) => {
                cx.output(&self.timeouts, cx.key().clone());
                *order = Some(Order::Closed);
                cx.set_timer(NEXT, cx.timestamp() + REMEMBER);
            }
            Some(Order::PaidEarly) => {
                cx.output(&self.strays, Event { order: cx.key().clone(), kind: Kind::Pay })
            }
            Some(Order::Closed) | None => {}
        }
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }

    fn on_unfired_timer(
        &self,
        timer: Timer,
        order: &mut Option<Order>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        match order {
            Some(Order::Waiting { .. }) => cx.output(&self.still_open, cx.key().clone()),
            _ => self.on_timer(timer, order, cx)?,
        }
        Ok(())
    }
}

fn minute(minute: u64) -> EventTime {
    EventTime::from_unix_millis(0) + Duration::from_secs(60 * minute)
}

fn main() -> Result<()> {
    // Each line comes with the minute at which it was written.
    let log = [
        (0, "A1 create"),
        (2, "A2 pay"),
        (1, "A2 create"),
        (3, "A3 create"),
        (4, "A3 ???"),
        (10, "A1 create"),
        (20, "A3 pay"),
        (31, "A1 pay"),
        (40, "A4 create"),
    ];

    let job = Job::new();
    let malformed = job.side_output("malformed");
    let timeouts = job.side_output("timeouts");
    let strays = job.side_output("strays");
    let still_open = job.side_output("still open");

    let lines = IterSource::new(log, |line| minute(line.0));
    let events = job
        .source("log", lines, Watermarks::bounded_disorder(DISORDER))
        .process("parse", Parse { malformed });
    events.side_output(&malformed).print("malformed");

    let paid = events
        .key_by(|event| event.order.clone())
        .process_in_time_order("order timeout", OrderTimeout { timeouts, strays, still_open });
    paid.side_output(&timeouts).print("timed out");
    paid.side_output(&strays).print("stray");
    paid.side_output(&still_open).print("still open");
    paid.print("paid");

    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tidewatch::testing::{Harness, KeyedHarness, side_output};

    use super::Kind::{Create, Pay};
    use super::*;

    /// Runs a log twice, with no watermark until its end and with the tightest ones, and expects one answer.
    fn outcomes(log: &[(u64, &str, Kind)]) -> Vec<String> {
        let [fast, slow] = [false, true].map(|with_watermarks| {
            let (timeouts, strays, still_open) = (side_output("t"), side_output("s"), side_output("o"));
            let mut harness =
                KeyedHarness::in_time_order(OrderTimeout { timeouts, strays, still_open }).unwrap();
            for &(at, order, kind) in log {
                harness
                    .process(order.to_owned(), minute(at), Event { order: order.to_owned(), kind })
                    .unwrap();
                if with_watermarks {
                    harness.advance_watermark((minute(at) - DISORDER).just_before()).unwrap();
                }
            }
            harness.end_input().unwrap();
            let mut lines: Vec<_> = harness.take_output().iter().map(|it| format!("paid {}", it.1)).collect();
            lines.extend(harness.take_side_output(&timeouts).iter().map(|it| format!("timed out {}", it.1)));
            lines.extend(harness.take_side_output(&still_open).iter().map(|it| format!("open {}", it.1)));
            let strays = harness.take_side_output(&strays);
            lines.extend(strays.iter().map(|(_, event)| format!("stray {:?} {}", event.kind, event.order)));
            lines.sort();
            lines
        });
        assert_eq!(fast, slow);
        fast
    }

    #[test]
    fn a_payment_that_arrives_or_is_stamped_before_its_create_counts() {
        assert_eq!(outcomes(&[(1, "a", Pay), (0, "a", Create), (99, "z", Create)]), ["open z", "paid a"]);
        assert_eq!(outcomes(&[(0, "a", Pay), (1, "a", Create), (99, "z", Create)]), ["open z", "paid a"]);
    }

    #[test]
    fn the_payment_s_own_time_decides() {
        assert_eq!(outcomes(&[(0, "a", Create), (30, "a", Pay)]), ["paid a"]);
        assert_eq!(outcomes(&[(0, "a", Create), (31, "a", Pay)]), ["stray Pay a", "timed out a"]);
    }

    #[test]
    fn a_repeated_create_neither_moves_the_deadline_nor_reopens_the_order() {
        let resent = [(0, "a", Create), (20, "a", Create), (40, "a", Pay)];
        assert_eq!(outcomes(&resent), ["stray Create a", "stray Pay a", "timed out a"]);
        let retried = [(0, "a", Create), (1, "a", Pay), (2, "a", Create), (99, "z", Create)];
        assert_eq!(outcomes(&retried), ["open z", "paid a", "stray Create a"]);
    }

    #[test]
    fn the_end_of_the_log_times_nothing_out() {
        assert_eq!(outcomes(&[(0, "a", Create), (5, "b", Pay)]), ["open a", "stray Pay b"]);
    }

    #[test]
    fn orders_that_share_a_deadline_all_time_out() {
        let log = [(0, "a", Create), (0, "b", Create), (99, "z", Create)];
        assert_eq!(outcomes(&log), ["open z", "timed out a", "timed out b"]);
    }

    #[test]
    fn a_malformed_line_goes_to_its_side_output() {
        let malformed = side_output("malformed");
        let mut harness = Harness::new(Parse { malformed }).unwrap();
        harness.process(minute(1), (1, "A1 ???")).unwrap();
        assert_eq!(harness.take_output(), []);
        assert_eq!(harness.take_side_output(&malformed), [(minute(1), "A1 ???")]);
    }
}
