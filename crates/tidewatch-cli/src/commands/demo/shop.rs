//! The simulated shop: a live source of orders and payments, which follow from each order's number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, ProcessingTime, Result};

const PARTITIONS: u64 = 4;
pub const STALLING_PARTITION: &str = "orders/2";
const ORDERS_PER_SECOND: f64 = 120.0;
/// The period over which the rate of orders rises and falls.
const CYCLE_SECONDS: f64 = 45.0;
const RECORDS_PER_READ: usize = 500;

/// An order or its payment.
#[derive(Serialize, Deserialize)]
pub struct Event {
    pub order: String,
    pub is_payment: bool,
    /// The amount as text, which is sometimes malformed so that the page has rejects to show.
    pub amount: String,
}

/// The source. Clones share the switch that stalls a partition.
#[derive(Clone)]
pub struct Shop {
    opened: EventTime,
    is_stalled: Arc<AtomicBool>,
}

fn now() -> EventTime {
    EventTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A pseudo-random number from 0 to 1, which is always the same for one order and seed.
fn random(order: u64, seed: u64) -> f64 {
    (xxhash_rust::xxh3::xxh3_64_with_seed(&order.to_le_bytes(), seed) >> 11) as f64 / (1_u64 << 53) as f64
}

fn name_of(order: u64) -> String {
    format!("order-{}", 1000 + order)
}

fn has_bad_amount(order: u64) -> bool {
    random(order, 3) < 0.001
}

/// How long after being placed an order is paid, or `None` if it never is.
fn paid_after(order: u64) -> Option<Duration> {
    (random(order, 0) > 0.12 && !has_bad_amount(order))
        .then(|| Duration::from_secs_f64(0.5 + 17.0 * random(order, 1).powi(3)))
}

impl Shop {
    pub fn open() -> Self {
        Self { opened: now(), is_stalled: Arc::default() }
    }

    /// Stalls or releases the partition, and returns whether it is now stalled.
    pub fn toggle_stall(&self) -> bool {
        !self.is_stalled.fetch_not(Relaxed)
    }

    pub fn unpaid_order_due_next(&self, limit: Duration) -> String {
        let from = now() - limit + Duration::from_secs(1);
        let first =
            ((from.since(self.opened).as_secs_f64() - CYCLE_SECONDS).max(0.0) * ORDERS_PER_SECOND) as u64;
        let is_wanted = |&order: &u64| {
            self.placed(order) >= from && paid_after(order).is_none() && !has_bad_amount(order)
        };
        name_of((first..).find(is_wanted).unwrap_or(first))
    }

    fn placed(&self, order: u64) -> EventTime {
        let (even, frequency) = (order as f64 / ORDERS_PER_SECOND, std::f64::consts::TAU / CYCLE_SECONDS);
        self.opened + Duration::from_secs_f64((even + 0.3 / frequency * (even * frequency).sin()).max(0.0))
    }
}

impl Source for Shop {
    type Record = Event;
    type Position = ();
    type Reader = ShopReader;

    fn partitions(&self) -> Result<usize> {
        Ok(PARTITIONS as usize)
    }

    fn partition_name(&self, partition: usize) -> Option<String> {
        Some(format!("orders/{partition}"))
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, partition: usize, _: Option<()>) -> Result<ShopReader> {
        let can_stall = self.partition_name(partition).as_deref() == Some(STALLING_PARTITION);
        let first = Reverse((self.placed(partition as u64), partition as u64, false));
        Ok(ShopReader { shop: self.clone(), can_stall, upcoming: [first].into() })
    }
}

pub struct ShopReader {
    shop: Shop,
    can_stall: bool,
    /// The partition's next order and its future payments, earliest first: the time, the order, and whether it is a
    /// payment.
    upcoming: BinaryHeap<Reverse<(EventTime, u64, bool)>>,
}

impl SourceReader for ShopReader {
    type Record = Event;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus> {
        if self.can_stall && self.shop.is_stalled.load(Relaxed) {
            return Ok(ReadStatus::Behind);
        }
        for _ in 0..RECORDS_PER_READ {
            let Some(&Reverse((time, order, is_payment))) =
                self.upcoming.peek().filter(|next| next.0.0.unix_millis() <= out.now().unix_millis())
            else {
                return Ok(ReadStatus::CaughtUp);
            };
            self.upcoming.pop();
            if !is_payment {
                let next = order + PARTITIONS;
                self.upcoming.push(Reverse((self.shop.placed(next), next, false)));
                self.upcoming.extend(paid_after(order).map(|after| Reverse((time + after, order, true))));
            }
            let amount = format!("{:.2}", 5.0 + 300.0 * random(order, 2).powi(2));
            let amount = if has_bad_amount(order) { amount.replace('.', "..") } else { amount };
            let written = ProcessingTime::from_unix_millis(time.unix_millis());
            out.emit_written_at(time, written, Event { order: name_of(order), is_payment, amount });
        }
        Ok(ReadStatus::More)
    }

    fn position(&self) {}

    fn backlog(&self) -> Option<u64> {
        let behind = self.upcoming.peek().map_or(Duration::ZERO, |next| now().since(next.0.0));
        // Records for each order: the order itself and, 88 times in 100, a payment.
        Some((behind.as_secs_f64() * 1.88 * ORDERS_PER_SECOND) as u64 / PARTITIONS)
    }
}
