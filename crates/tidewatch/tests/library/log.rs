//! A live source that a test controls.

use std::sync::{Arc, Mutex};

use tidewatch::Result;
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};

use crate::support::{at, wall};

/// An order, and whether this is its payment.
pub type Event = (u32, bool);

#[derive(Default)]
pub struct Partition {
    /// Each with its timestamp and when it was written.
    pub records: Vec<(i64, i64, Event)>,
    /// If it is set, nothing can be read.
    pub trouble: Option<ReadStatus>,
    pub confirmed_at: Option<i64>,
}

/// A log whose partitions a test writes to, and cuts off.
#[derive(Clone)]
pub struct Log(pub Arc<Mutex<Vec<Partition>>>, usize, usize);

impl Log {
    pub fn new(partitions: usize) -> Self {
        Self(Arc::new(Mutex::new((0..partitions).map(|_| Partition::default()).collect())), 0, 0)
    }

    pub fn change(&self, partition: usize, change: impl FnOnce(&mut Partition)) {
        change(&mut self.0.lock().unwrap()[partition]);
    }

    pub fn write(&self, partition: usize, time: i64, written: i64, event: Event) {
        self.change(partition, |it| it.records.push((time, written, event)));
    }
}

impl Source for Log {
    type Record = Event;
    type Position = usize;
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(self.0.lock().unwrap().len())
    }

    /// The first two partitions are a topic each, and the others share one.
    fn topic_number(&self, partition: usize) -> Option<usize> {
        Some(partition.min(2))
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, partition: usize, after: Option<usize>) -> Result<Self> {
        Ok(Self(self.0.clone(), partition, after.unwrap_or(0)))
    }
}

impl SourceReader for Log {
    type Record = Event;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus> {
        let partition = &self.0.lock().unwrap()[self.1];
        if let Some(trouble) = partition.trouble {
            return Ok(trouble);
        }
        let Some(&(time, written, event)) = partition.records.get(self.2) else {
            out.confirmed_at(partition.confirmed_at.map_or(out.now(), wall));
            return Ok(ReadStatus::CaughtUp);
        };
        out.emit_written_at(at(time), wall(written), event);
        self.2 += 1;
        Ok(ReadStatus::More)
    }

    fn position(&self) -> usize {
        self.2
    }
}
