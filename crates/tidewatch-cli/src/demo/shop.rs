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
const ORDERS_A_SECOND: f64 = 120.0;
/// Trade swells and ebbs over this time.
const TIDE_SECONDS: f64 = 45.0;
const RECORDS_A_READ: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub order: String,
    pub is_payment: bool,
    /// As the till wrote it, which now and then is wrongly.
    pub amount: String,
}

#[derive(Clone)]
pub struct Shop {
    opened: EventTime,
    is_stalled: Arc<AtomicBool>,
}

fn now() -> EventTime {
    EventTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// From 0 to 1, and the same each time.
fn dice(order: u64, throw: u64) -> f64 {
    (xxhash_rust::xxh3::xxh3_64_with_seed(&order.to_le_bytes(), throw) >> 11) as f64 / (1_u64 << 53) as f64
}

fn name_of(order: u64) -> String {
    format!("order-{}", 1000 + order)
}

fn is_misprinted(order: u64) -> bool {
    dice(order, 3) < 0.001
}

/// `None` if it is never paid.
fn paid_after(order: u64) -> Option<Duration> {
    (dice(order, 0) > 0.12 && !is_misprinted(order))
        .then(|| Duration::from_secs_f64(0.5 + 17.0 * dice(order, 1).powi(3)))
}

impl Shop {
    pub fn open() -> Self {
        Self { opened: now(), is_stalled: Arc::default() }
    }

    /// Returns whether it is now stalled.
    pub fn toggle_stall(&self) -> bool {
        !self.is_stalled.fetch_not(Relaxed)
    }

    pub fn unpaid_order_due_next(&self, limit: Duration) -> String {
        let from = now() - limit + Duration::from_secs(1);
        let first =
            ((from.since(self.opened).as_secs_f64() - TIDE_SECONDS).max(0.0) * ORDERS_A_SECOND) as u64;
        let is_wanted =
            |&order: &u64| self.placed(order) >= from && paid_after(order).is_none() && !is_misprinted(order);
        name_of((first..).find(is_wanted).unwrap_or(first))
    }

    fn placed(&self, order: u64) -> EventTime {
        let (even, turn) = (order as f64 / ORDERS_A_SECOND, std::f64::consts::TAU / TIDE_SECONDS);
        self.opened + Duration::from_secs_f64((even + 0.3 / turn * (even * turn).sin()).max(0.0))
    }
}

impl Source for Shop {
    type Record = Event;
    type Position = ();
    type Reader = Till;

    fn partitions(&self) -> Result<usize> {
        Ok(PARTITIONS as usize)
    }

    fn partition_name(&self, partition: usize) -> Option<String> {
        Some(format!("orders/{partition}"))
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, partition: usize, _: Option<()>) -> Result<Till> {
        let (can_stall, order) =
            (self.partition_name(partition).as_deref() == Some(STALLING_PARTITION), partition as u64);
        Ok(Till {
            shop: self.clone(),
            can_stall,
            coming: [Reverse((self.placed(order), order, false))].into(),
        })
    }
}

pub struct Till {
    shop: Shop,
    can_stall: bool,
    /// Its next order and its payments to come: the time, the order, and whether it is a payment.
    coming: BinaryHeap<Reverse<(EventTime, u64, bool)>>,
}

impl SourceReader for Till {
    type Record = Event;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus> {
        if self.can_stall && self.shop.is_stalled.load(Relaxed) {
            return Ok(ReadStatus::Behind);
        }
        for _ in 0..RECORDS_A_READ {
            let Some(&Reverse((time, order, is_payment))) =
                self.coming.peek().filter(|next| next.0.0.unix_millis() <= out.now().unix_millis())
            else {
                return Ok(ReadStatus::CaughtUp);
            };
            self.coming.pop();
            if !is_payment {
                self.coming.push(Reverse((self.shop.placed(order + PARTITIONS), order + PARTITIONS, false)));
                self.coming.extend(paid_after(order).map(|after| Reverse((time + after, order, true))));
            }
            let amount = format!("{:.2}", 5.0 + 300.0 * dice(order, 2).powi(2));
            let amount = if is_misprinted(order) { amount.replace('.', "..") } else { amount };
            out.emit_written_at(
                time,
                ProcessingTime::from_unix_millis(time.unix_millis()),
                Event { order: name_of(order), is_payment, amount },
            );
        }
        Ok(ReadStatus::More)
    }

    fn position(&self) {}

    fn backlog(&self) -> Option<u64> {
        let behind = self.coming.peek().map_or(Duration::ZERO, |next| now().since(next.0.0));
        // Nearly every order has a payment too.
        Some((behind.as_secs_f64() * 1.88 * ORDERS_A_SECOND) as u64 / PARTITIONS)
    }
}
