//! `tests/release-0.1.0` is the state that release 0.1.0 of the library left when `run` was stopped after its first
//! `HALF` orders and their payments. It must never be made again: it stands for what users have on their disks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::{Collector, IterSource};
use tidewatch::*;

use crate::support::{Site, at};

const HALF: i64 = 20;
const MINUTE_MS: i64 = 60_000;
const LIMIT: Duration = Duration::from_secs(330);

#[derive(Serialize, Deserialize)]
struct Event {
    order: i64,
    is_payment: bool,
}

impl Event {
    /// There is an order each minute, and its payment comes two minutes later.
    fn time(&self) -> EventTime {
        at(1_700_000_000_000 + (self.order + 2 * i64::from(self.is_payment)) * MINUTE_MS)
    }
}

struct Unpaid;

impl KeyedProcessFunction for Unpaid {
    type Key = i64;
    type In = Event;
    type Out = String;
    type State = EventTime;

    fn process_element(
        &self,
        event: Event,
        due: &mut Option<EventTime>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        if event.is_payment {
            cx.collect(format!(
                "{} {}",
                event.order,
                if due.take().is_some() { "paid" } else { "unmatched" }
            ));
        } else {
            cx.set_timer(TimerName::new("due"), *due.insert(cx.timestamp() + LIMIT));
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, due: &mut Option<EventTime>, cx: &mut Context<Self>) -> Result<()> {
        if due.take().is_some() {
            cx.collect(format!("{} unpaid", cx.key()));
        }
        Ok(())
    }
}

fn orders() -> impl Iterator<Item = Event> + Send {
    (0..2 * HALF).map(|order| Event { order, is_payment: false })
}

/// Every fourth order is never paid.
fn payments(orders: std::ops::Range<i64>) -> impl Iterator<Item = Event> + Send {
    orders.filter(|order| order % 4 > 0).map(|order| Event { order, is_payment: true })
}

fn run(job: Job, orders: IterSource<Event>, payments: IterSource<Event>) -> Vec<String> {
    let out = Collector::new();
    job.source("orders", orders, Watermarks::in_order())
        .union(job.source("payments", payments, Watermarks::in_order()))
        .key_by(|event| event.order)
        .process_in_time_order("unpaid", Unpaid)
        .sink("out", out.clone());
    job.run().unwrap();
    out.take()
}

#[test]
fn a_job_of_release_0_1_0_with_a_live_and_a_replayable_source_resumes() {
    let site = Site::new();
    std::fs::create_dir(site.path("state")).unwrap();
    let fixture = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release-0.1.0")).unwrap();
    for file in fixture.map(Result::unwrap) {
        std::fs::copy(file.path(), site.path("state").join(file.file_name())).unwrap();
    }
    let mut after = run(
        site.job().with_workers(3),
        IterSource::replayable(orders, Event::time),
        IterSource::live(payments(HALF..2 * HALF), Event::time),
    );
    after.sort();
    // Order 16 was open at the stop, and the payments of 17 to 19 were held for the watermark.
    let outcome = |order| format!("{order} {}", if order % 4 > 0 { "paid" } else { "unpaid" });
    assert_eq!(after, Vec::from_iter((16..2 * HALF).map(outcome)));
}
