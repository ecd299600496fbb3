//! Jobs on generated records, which `bench/compare.py` runs beside the same ones on Flink: `generated JOB KEYS FOLDER`.
//!
//! Each has two workers, time order and a checkpoint every second. It prints the number of results and their sum, and then
//! the longest that a worker went without reading while there was more to read, or between two of the last timers, in
//! milliseconds.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::*;

const LIMIT_MS: u64 = 1_800_000;
const PAID_AFTER_STEPS: [u64; 8] =
    [40_000, 120_000, 240_000, 480_000, 720_000, 1_200_000, 2_000_000, 3_000_000];
const STEPS_A_READ: usize = 1024;
const DUE: TimerName = TimerName::new("due");

/// As docs/internals/performance.md advises for any job.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static LONGEST_PAUSE_MS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Event {
    key: u64,
    value: u64,
}

fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    (x ^ (x >> 31)) >> 1
}

fn note_pause(since: Option<Instant>) {
    LONGEST_PAUSE_MS.fetch_max(since.map_or(0, |since| since.elapsed().as_millis() as u64), Relaxed);
}

fn at(millis: u64) -> EventTime {
    EventTime::from_unix_millis(millis as i64)
}

#[derive(Clone, Copy)]
enum Workload {
    /// An order a step and 2,000 a second, of which four in five are paid. A payment has no value.
    Orders,
    /// Each key's timer is set. Then, in a scattered order, a third each are moved, cancelled and left.
    Timers,
    /// 10,000 readings a second, of 100,000 keys. Their times are even and the gap is odd, because on Flink it depends on
    /// the order of arrival whether two that are exactly a gap apart share a session.
    Readings,
}

/// Each of two partitions has every second step.
#[derive(Clone, Copy)]
struct Steps {
    workload: Workload,
    keys: u64,
    next: u64,
    last_read: Option<Instant>,
}

impl Source for Steps {
    type Record = Event;
    type Position = u64;
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(2)
    }

    fn open(&self, partition: usize, after: Option<u64>) -> Result<Self> {
        Ok(Self { next: after.unwrap_or(partition as u64), ..*self })
    }
}

impl SourceReader for Steps {
    type Record = Event;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus> {
        note_pause(self.last_read.replace(Instant::now()));
        let (keys, mut emit) = (self.keys, |key, time, value| out.emit(at(time), Event { key, value }));
        let end = if matches!(self.workload, Workload::Timers) { 2 * keys } else { keys };
        for step in (self.next..end).step_by(2).take(STEPS_A_READ) {
            match self.workload {
                Workload::Orders => {
                    emit(step, step / 2 + mix(step) % 4_000, 1 + mix(step) % 1_000);
                    for (steps, kind) in PAID_AFTER_STEPS.into_iter().zip(0..) {
                        if let Some(order) =
                            step.checked_sub(steps).filter(|&order| mix(order) / 4_000 % 10 == kind)
                        {
                            emit(order, step / 2 + mix(step + 1) % 4_000, 0);
                        }
                    }
                }
                Workload::Timers if step < keys => emit(step, step / 100, 0),
                Workload::Timers => {
                    let key = (step - keys) * 2_654_435_761 % keys;
                    emit(key, step / 100, 1 + key % 3);
                }
                Workload::Readings => {
                    emit(mix(step) % 100_000, (step / 10 + mix(step + 1) % 4_000) & !1, 1 + step % 100)
                }
            }
            self.next = step + 2;
        }
        Ok(if self.next < end { ReadStatus::More } else { ReadStatus::Ended })
    }

    fn position(&self) -> u64 {
        self.next
    }
}

struct Orders;

impl KeyedProcessFunction for Orders {
    type Key = u64;
    type In = Event;
    type Out = u64;
    type State = u64;

    fn process_element(&self, event: Event, amount: &mut Option<u64>, cx: &mut Context<Self>) -> Result<()> {
        if event.value > 0 {
            *amount = Some(event.value);
            cx.set_timer(DUE, cx.timestamp() + Duration::from_millis(LIMIT_MS));
        } else {
            cx.cancel_timer(DUE);
            cx.collect(amount.take().ok_or("a payment has no order")?);
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, amount: &mut Option<u64>, cx: &mut Context<Self>) -> Result<()> {
        cx.collect(1_000 * amount.take().ok_or("a timer has no order")?);
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::FireTimers
    }
}

struct Timers;

impl KeyedProcessFunction for Timers {
    type Key = u64;
    type In = Event;
    type Out = u64;
    type State = ();

    fn process_element(&self, event: Event, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        match event.value {
            moves @ (0 | 1) => cx.set_timer(DUE, at((1 + moves) * LIMIT_MS + mix(event.key) % LIMIT_MS)),
            2 => cx.cancel_timer(DUE),
            _ => {}
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        thread_local!(static LAST_SEEN: Cell<Option<Instant>> = const { Cell::new(None) });
        if cx.key().is_multiple_of(256) {
            note_pause(LAST_SEEN.replace(Some(Instant::now())));
        }
        cx.collect(cx.timestamp().unix_millis() as u64);
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::FireTimers
    }
}

struct Sum;

impl AggregateFunction for Sum {
    type In = Event;
    type Accumulator = u64;
    type Out = u64;

    fn create_accumulator(&self) -> u64 {
        0
    }

    fn add(&self, event: &Event, sum: &mut u64) {
        *sum += event.value;
    }

    fn get_result(&self, sum: &u64) -> u64 {
        *sum
    }

    fn merge(&self, sum: &mut u64, later: u64) {
        *sum += later;
    }
}

struct Tally;

impl ProcessFunction for Tally {
    type In = u64;
    type Out = ();

    fn process_element(&self, result: u64, cx: &mut ProcessContext<()>) -> Result<()> {
        cx.count_by("sum", result);
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let [name, keys, folder] = &arguments[..] else {
        return Err("give orders|timers|sliding|sessions KEYS FOLDER".into());
    };
    let (job, keys) =
        (Job::new().with_workers(2).with_checkpoints(Checkpoints::open(folder)?), keys.parse()?);
    let events = |workload| {
        let steps = Steps { workload, keys, next: 0, last_read: None };
        job.source("steps", steps, Watermarks::bounded_disorder(Duration::from_secs(5)))
            .key_by(|event| event.key)
    };
    let summed = |windows| events(Workload::Readings).window(windows).in_time_order().aggregate("sums", Sum);
    let results = match name.as_str() {
        "orders" => events(Workload::Orders).process_in_time_order("orders", Orders),
        "timers" => events(Workload::Timers).process_in_time_order("timers", Timers),
        "sliding" => summed(Windows::sliding(Duration::from_secs(60), Duration::from_secs(10))),
        "sessions" => summed(Windows::session(Duration::from_millis(10_001))),
        _ => return Err(format!("there is no job {name}").into()),
    };
    results.process("tally", Tally).discard();
    let report = job.run()?;
    let tally = report.operator("tally").ok_or("there were no results")?;
    println!("{} {}\n{}", tally.records, tally.counters["sum"], LONGEST_PAUSE_MS.load(Relaxed));
    Ok(())
}
