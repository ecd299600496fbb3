//! What one record costs a job whose list or map has ten items, and a million: `cargo bench --bench collections`.
//!
//! Each job has one worker and takes a checkpoint every second, in the temporary folder.

use std::time::{Duration, Instant};

use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{Collector, ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::*;

const RECORDS: u64 = 10_000_000;
const MILLION: u64 = 1_000_000;
const LIST: ListState<u64> = ListState::new("list");
const MAP: MapState<u64, u64> = MapState::new("map");

#[derive(Clone, Copy)]
enum Work {
    /// A short list is cleared when it is full, and a long one grows on.
    Append,
    ChangeOneEntry,
    ChangeRandomEntry,
    /// Each record adds an entry, and an old one expires.
    AddWithTtl,
}

/// The first `keys * items` records fill the collections, and the rest are timed.
#[derive(Clone, Copy)]
struct Case {
    work: Work,
    keys: u64,
    items: u64,
}

fn scattered(number: u64) -> u64 {
    number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16
}

impl Case {
    fn filling(&self) -> u64 {
        self.keys * self.items
    }

    /// The key and the entry that a record is for.
    fn target(&self, number: u64) -> (u64, u64) {
        let item = match self.work {
            Work::ChangeOneEntry if number >= self.filling() => self.filling() / 2,
            Work::ChangeRandomEntry if number >= self.filling() => scattered(number) % self.filling(),
            _ => number,
        };
        (item % self.keys, item)
    }

    fn expiring(&self) -> MapState<u64, u64> {
        MapState::new("expiring").with_ttl(Ttl::event_time(Duration::from_millis(self.filling())))
    }

    fn nanoseconds_a_record(self) -> Result<f64> {
        let (folder, instants) = (tempfile::tempdir()?, Collector::new());
        let job = Job::new().with_workers(1).with_checkpoints(Checkpoints::open(folder.path())?);
        job.source("numbers", Numbers(0..self.filling() + RECORDS), Watermarks::in_order())
            .key_by(move |&number| self.target(number).0)
            .process("work", self)
            .sink("instants", instants.clone());
        job.run()?;
        let [began, ended] = instants.take()[..] else { return Err("the job was not timed".into()) };
        Ok((ended - began).as_nanos() as f64 / RECORDS as f64)
    }
}

impl KeyedProcessFunction for Case {
    type Key = u64;
    type In = u64;
    type Out = Instant;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&LIST).declare(&MAP).declare(&self.expiring());
    }

    fn process_element(&self, number: u64, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        if number == self.filling() || number + 1 == self.filling() + RECORDS {
            cx.collect(Instant::now());
        }
        let entry = scattered(self.target(number).1);
        match self.work {
            Work::Append if self.items < MILLION && (number / self.keys).is_multiple_of(self.items) => {
                LIST.replace(cx, &[number])
            }
            Work::Append => LIST.push(cx, &number),
            Work::ChangeOneEntry | Work::ChangeRandomEntry => {
                MAP.insert(cx, &entry, &(MAP.get(cx, &entry)?.unwrap_or(0) + 1))
            }
            Work::AddWithTtl => self.expiring().insert(cx, &entry, &number),
        }
    }
}

struct Numbers(std::ops::Range<u64>);

impl Source for Numbers {
    type Record = u64;
    type Position = u64;
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn open(&self, _: usize, after: Option<u64>) -> Result<Self> {
        Ok(Self(after.unwrap_or(0)..self.0.end))
    }
}

impl SourceReader for Numbers {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus> {
        self.0
            .by_ref()
            .take(1_000)
            .for_each(|number| out.emit(EventTime::from_unix_millis(number as i64), number));
        Ok(if self.0.is_empty() { ReadStatus::Ended } else { ReadStatus::More })
    }

    fn position(&self) -> u64 {
        self.0.start
    }
}

fn main() -> Result<()> {
    println!("Nanoseconds a record      one of ten   100,000 of ten   one of a million   against each");
    let works = [
        ("Append to a list", Work::Append),
        ("Change one entry", Work::ChangeOneEntry),
        ("Change a random entry", Work::ChangeRandomEntry),
        ("Add an entry with a TTL", Work::AddWithTtl),
    ];
    for (name, work) in works {
        let time = |keys, items| Case { work, keys, items }.nanoseconds_a_record();
        let (small, many, large) = (time(1, 10)?, time(MILLION / 10, 10)?, time(1, MILLION)?);
        println!(
            "{name:25} {small:10.0} {many:16.0} {large:18.0} {:9.2} {:4.2}",
            large / small,
            large / many
        );
    }
    Ok(())
}
