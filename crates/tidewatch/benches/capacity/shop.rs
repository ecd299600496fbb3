//! The workload: a shop that takes 50 orders a millisecond, each with 200 random bytes and its own timer.
//!
//! First the pending orders are taken in, with no payments. Then come ten minutes of steady state, in which four in
//! five orders are paid and the rest time out. Orders are paid a cohort at a time, a sixth of all that are pending, in
//! a scattered order, so each payment is a read at a random place in gigabytes of state.

use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{ReadStatus, Sink, SinkWriter, Source, SourceOutput, SourceReader};
use tidewatch::*;
use xxhash_rust::xxh3::xxh3_64;

const CREATES_A_MS: u64 = 50;
const PAYMENTS_A_MS: u64 = 40;
pub const STEADY_MS: u64 = 600_000;
pub const PARTITIONS: usize = 2;
/// Payments and timeouts.
const EXPECTED: [u64; 2] = [STEADY_MS * PAYMENTS_A_MS, STEADY_MS * (CREATES_A_MS - PAYMENTS_A_MS)];
const PAY_BY: TimerName = TimerName::new("pay by");

#[derive(Clone, Copy)]
pub struct Shop {
    pub pending: u64,
    pub steady: bool,
}

impl Shop {
    fn cohort(self) -> u64 {
        self.pending / 6
    }

    /// Also when the steady state begins. The first cohort has only its unpaid orders left by then.
    fn limit_ms(self) -> u64 {
        (self.pending + self.cohort() * 4 / 5) / CREATES_A_MS
    }

    fn order_of_payment(self, payment: u64) -> u64 {
        const PRIME: u64 = 2_654_435_761;
        let paid_in_cohort = self.cohort() * 4 / 5;
        let scattered = payment % paid_in_cohort * PRIME % paid_in_cohort;
        (payment / paid_in_cohort + 1) * self.cohort() + scattered / 4 * 5 + 1 + scattered % 4
    }

    pub fn estimate(self) -> Result<Estimate> {
        let (mut estimate, order) = (Estimate::default(), self.pending / 2);
        estimate.add_keys(self.pending as f64, &order, &Order { note: note(order) })?;
        Ok(estimate)
    }

    pub fn run(self, state: &Path, memory_bytes: usize) -> Result<()> {
        let stop = Stop::new();
        let job = Job::new()
            .with_stop(stop.clone())
            .with_checkpoints(Checkpoints::open(state)?)
            .with_memory(memory_bytes);
        let timeouts = job.side_output("timeouts");
        let function =
            Orders { limit: Duration::from_millis(self.limit_ms()), timeouts, first_payment: Once::new() };
        let paid = job
            .source("shop", self, Watermarks::in_order())
            .key_by(|event| event.order)
            .process_in_time_order("orders", function);
        let tally = Tally { left: Arc::new(AtomicU64::new(EXPECTED.iter().sum())), stop: stop.clone() };
        paid.side_output(&timeouts).sink("timeouts", tally.clone());
        paid.sink("paid", tally);
        let report = job.run()?;
        let counts = ["paid", "timeouts"].map(|id| report.operator(id).map(|counts| counts.records));
        let pending = report.operator("orders").map_or(0, |counts| counts.keys);
        println!("{pending}");
        if counts == EXPECTED.map(Some) {
            Ok(())
        } else {
            Err(format!("counted {counts:?}, not {EXPECTED:?}").into())
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    order: u64,
    /// `None` for a payment.
    note: Option<ByteBuf>,
}

fn note(order: u64) -> ByteBuf {
    let words: [_; 25] =
        std::array::from_fn(|word| xxh3_64(&(order * 32 + word as u64).to_le_bytes()).to_le_bytes());
    ByteBuf::from(words.as_flattened())
}

impl Source for Shop {
    type Record = Event;
    type Position = u64;
    type Reader = Till;

    fn partitions(&self) -> Result<usize> {
        Ok(PARTITIONS)
    }

    fn open(&self, partition: usize, after: Option<u64>) -> Result<Till> {
        Ok(Till {
            shop: *self,
            next_ms: after.unwrap_or(partition as u64),
            checkpoints_since_intake: Cell::new(0),
        })
    }
}

/// Gives every second millisecond's events.
pub struct Till {
    shop: Shop,
    next_ms: u64,
    checkpoints_since_intake: Cell<u32>,
}

impl SourceReader for Till {
    type Record = Event;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus> {
        let shop = self.shop;
        for _ in 0..20 {
            let (time, steady_ms) =
                (EventTime::from_unix_millis(self.next_ms as i64), self.next_ms.checked_sub(shop.limit_ms()));
            match steady_ms {
                Some(_) if !shop.steady => return Ok(ReadStatus::CaughtUp),
                // The stream pauses rather than ends, so what is pending stays so.
                Some(STEADY_MS..) => {
                    out.advance_watermark(EventTime::from_unix_millis(
                        (shop.limit_ms() + STEADY_MS - 1) as i64,
                    ));
                    return Ok(ReadStatus::CaughtUp);
                }
                _ => {}
            }
            let orders = self.next_ms * CREATES_A_MS..(self.next_ms + 1) * CREATES_A_MS;
            for order in orders.filter(|order| *order >= shop.cohort() || order % 5 == 0) {
                out.emit(time, Event { order, note: Some(note(order)) });
            }
            for payment in steady_ms.into_iter().flat_map(|ms| ms * PAYMENTS_A_MS..(ms + 1) * PAYMENTS_A_MS) {
                out.emit(time, Event { order: shop.order_of_payment(payment), note: None });
            }
            self.next_ms += PARTITIONS as u64;
        }
        Ok(ReadStatus::More)
    }

    fn position(&self) -> u64 {
        // A checkpoint begins only when the one before is durable.
        if !self.shop.steady && self.next_ms >= self.shop.limit_ms() {
            self.checkpoints_since_intake.update(|count| count + 1);
            if self.checkpoints_since_intake.get() == 2 {
                println!("durable");
            }
        }
        self.next_ms
    }
}

struct Orders {
    limit: Duration,
    timeouts: SideOutput<ByteBuf>,
    first_payment: Once,
}

#[derive(Serialize, Deserialize)]
struct Order {
    note: ByteBuf,
}

fn take_intact(state: &mut Option<Order>, order: u64) -> Result<ByteBuf> {
    Ok(state
        .take()
        .map(|it| it.note)
        .filter(|stored| *stored == note(order))
        .ok_or("the order is lost or changed")?)
}

impl KeyedProcessFunction for Orders {
    type Key = u64;
    type In = Event;
    type Out = ByteBuf;
    type State = Order;

    fn process_element(&self, event: Event, state: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        if let Some(note) = event.note {
            *state = Some(Order { note });
            cx.set_timer(PAY_BY, cx.timestamp() + self.limit);
        } else {
            cx.cancel_timer(PAY_BY);
            cx.collect(take_intact(state, event.order)?);
            self.first_payment.call_once(|| println!("processing"));
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        cx.output(&self.timeouts, take_intact(state, *cx.key())?);
        Ok(())
    }
}

/// Counts outcomes down, and stops the job at the last one expected.
#[derive(Clone)]
struct Tally {
    left: Arc<AtomicU64>,
    stop: Stop,
}

impl Sink<ByteBuf> for Tally {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<ByteBuf> for Tally {
    fn write(&mut self, _: EventTime, _: ByteBuf) -> Result<()> {
        if self.left.fetch_sub(1, Relaxed) == 1 {
            self.stop.request();
        }
        Ok(())
    }
}
