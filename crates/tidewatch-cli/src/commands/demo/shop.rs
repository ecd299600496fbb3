//! The simulated shop. It appends orders, payments and its card terminals' heartbeats to the files that `shop.toml` follows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tidewatch::EventTime;
use tidewatch_monitor::UtcText;

use crate::terminal::logs::write_line;

/// The `within` of the rule `unpaid`.
pub const LIMIT: Duration = Duration::from_secs(15);
pub const STALLING_FILE: &str = "orders-west.jsonl";
/// The shop has been open for this long when the demo starts, so that the page has cases to show at once.
const HEAD_START: Duration = Duration::from_secs(90);
const ORDERS_PER_SECOND: f64 = 12.0;
/// The period over which the rate of orders rises and falls.
const CYCLE_SECONDS: f64 = 45.0;
const TERMINALS: u64 = 12;
const BEAT_EVERY: Duration = Duration::from_millis(250);
/// Which terminals are switched off changes after this many heartbeats.
const BEATS_PER_SHIFT: u64 = 480;
const WRITE_EVERY: Duration = Duration::from_millis(50);

/// Something that the shop writes a line about, with the number of its order or its heartbeat.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Placed(u64),
    Paid(u64),
    Heartbeat(u64),
}

pub struct Shop {
    opened: EventTime,
    is_stalled: AtomicBool,
}

fn now() -> EventTime {
    EventTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A pseudo-random number from 0 to 1, which is always the same for one number and seed.
fn random(number: u64, seed: u64) -> f64 {
    (xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), seed) >> 11) as f64 / (1_u64 << 53) as f64
}

fn name_of(order: u64) -> String {
    format!("order-{}", 1000 + order)
}

/// A few orders are malformed, so that the page has rejects to show.
fn has_bad_time(order: u64) -> bool {
    order % 700 == 500
}

/// How long after being placed an order is paid, or `None` if it never is.
fn paid_after(order: u64) -> Option<Duration> {
    (random(order, 0) > 0.03 && !has_bad_time(order))
        .then(|| Duration::from_secs_f64(0.5 + 16.0 * random(order, 1).powi(3)))
}

impl Shop {
    /// Creates the shop's files in the working folder, and starts a thread that appends to them.
    pub fn open() -> io::Result<Arc<Self>> {
        let shop = Arc::new(Self { opened: now() - HEAD_START, is_stalled: AtomicBool::new(false) });
        let first = [Event::Placed(0), Event::Heartbeat(0)].map(|event| Reverse((shop.opened, event)));
        let mut writer = Writer {
            shop: Arc::clone(&shop),
            upcoming: first.into(),
            east: File::create("orders-east.jsonl")?,
            west: File::create(STALLING_FILE)?,
            heartbeats: File::create("heartbeats.jsonl")?,
            unsent: Vec::new(),
        };
        writer.write_due()?;
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(WRITE_EVERY);
                if let Err(error) = writer.write_due() {
                    return write_line(&format!("The shop has closed, since it can't write: {error}"));
                }
            }
        });
        Ok(shop)
    }

    /// Stalls or releases the writer of [`STALLING_FILE`], and returns whether it is now stalled.
    pub fn toggle_stall(&self) -> bool {
        !self.is_stalled.fetch_not(Relaxed)
    }

    pub fn unpaid_order_due_next(&self) -> String {
        let from = now() - LIMIT + Duration::from_secs(1);
        let first =
            ((from.since(self.opened).as_secs_f64() - CYCLE_SECONDS).max(0.0) * ORDERS_PER_SECOND) as u64;
        let is_wanted =
            |&order: &u64| self.placed(order) >= from && paid_after(order).is_none() && !has_bad_time(order);
        name_of((first..).find(is_wanted).unwrap_or(first))
    }

    fn placed(&self, order: u64) -> EventTime {
        let (even, frequency) = (order as f64 / ORDERS_PER_SECOND, std::f64::consts::TAU / CYCLE_SECONDS);
        self.opened + Duration::from_secs_f64((even + 0.3 / frequency * (even * frequency).sin()).max(0.0))
    }
}

struct Writer {
    shop: Arc<Shop>,
    /// The next order, the next heartbeat and the future payments, earliest first.
    upcoming: BinaryHeap<Reverse<(EventTime, Event)>>,
    east: File,
    west: File,
    heartbeats: File,
    /// The lines for `west`, which pile up while it is stalled.
    unsent: Vec<u8>,
}

impl Writer {
    fn write_due(&mut self) -> io::Result<()> {
        while let Some(&Reverse((time, event))) = self.upcoming.peek().filter(|next| next.0.0 <= now()) {
            self.upcoming.pop();
            match event {
                Event::Placed(order) => {
                    self.upcoming.push(Reverse((self.shop.placed(order + 1), Event::Placed(order + 1))));
                    self.upcoming
                        .extend(paid_after(order).map(|after| Reverse((time + after, Event::Paid(order)))));
                    self.write_order(order, "placed", time)?;
                }
                Event::Paid(order) => self.write_order(order, "paid", time)?,
                Event::Heartbeat(beat) => {
                    self.upcoming.push(Reverse((time + BEAT_EVERY, Event::Heartbeat(beat + 1))));
                    self.write_heartbeat(beat, time)?;
                }
            }
        }
        if !self.shop.is_stalled.load(Relaxed) {
            self.west.write_all(&std::mem::take(&mut self.unsent))?;
        }
        Ok(())
    }

    fn write_order(&mut self, order: u64, kind: &str, time: EventTime) -> io::Result<()> {
        let at = if has_bad_time(order) { "just now".to_owned() } else { UtcText::of(time).to_string() };
        let (name, amount) = (name_of(order), 5.0 + 300.0 * random(order, 2).powi(2));
        let line = format!(
            "{{\"order\":\"{name}\",\"type\":\"{kind}\",\"amount\":\"{amount:.2}\",\"at\":\"{at}\"}}\n"
        );
        let file: &mut dyn Write = if order.is_multiple_of(2) { &mut self.east } else { &mut self.unsent };
        file.write_all(line.as_bytes())
    }

    /// The terminals take turns. Once all have been heard from, two of them are off in each shift.
    fn write_heartbeat(&mut self, beat: u64, time: EventTime) -> io::Result<()> {
        let (terminal, shift) = (beat % TERMINALS, beat / BEATS_PER_SHIFT);
        if beat >= 2 * TERMINALS && (terminal + shift).is_multiple_of(TERMINALS / 2) {
            return Ok(());
        }
        let line =
            format!("{{\"terminal\":\"terminal-{}\",\"at\":\"{}\"}}\n", terminal + 1, UtcText::of(time));
        self.heartbeats.write_all(line.as_bytes())
    }
}
