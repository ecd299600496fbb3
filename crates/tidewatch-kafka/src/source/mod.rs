//! The source: a reader for each partition, and one watcher for them all.

mod reader;
mod subscription;
mod watcher;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use reader::{KafkaReader, Position};
pub use subscription::{Start, Subscription, Topics};
use tidewatch::connector::{Source, SourceOutput};
use tidewatch::{Cause, EventTime, Result};

use self::subscription::Extent;
use self::watcher::Watcher;
use crate::client::Partition;
use crate::message::Message;

/// Kafka topics as a live source, made by [`Topics::source`].
///
/// Each partition has its own watermark, and new ones are found within a second and read from their beginning. A partition
/// counts as caught up only when it has been read to the end that the broker named, so time waits for a backlog, an
/// outage and an open transaction. Aborted transactions are never seen.
pub struct KafkaSource<T, D> {
    subscription: Subscription,
    watcher: Result<Watcher, String>,
    /// Of the partitions that there were at first, with whether each has been opened since.
    extents: Vec<(Extent, AtomicBool)>,
    complete_until: Option<EventTime>,
    decode: D,
    records: PhantomData<fn() -> T>,
}

impl<T, D: Clone> KafkaSource<T, D> {
    fn new(
        subscription: Subscription,
        watcher: Result<Watcher, String>,
        extents: Vec<Extent>,
        decode: D,
    ) -> Self {
        let extents = extents.into_iter().map(|extent| (extent, AtomicBool::new(false))).collect();
        Self { subscription, watcher, extents, complete_until: None, decode, records: PhantomData }
    }

    /// For a read [to the current end](Subscription::to_current_end): promises that the topics hold all that happened
    /// before this instant, so that earlier timers fire at the end.
    #[must_use]
    #[doc(hidden)] // for the monitors
    pub fn complete_until(mut self, time: EventTime) -> Self {
        self.complete_until = Some(time);
        self
    }

    fn watcher(&self) -> Result<&Watcher> {
        self.watcher.as_ref().map_err(|cause| cause.as_str().into())
    }

    fn reader(&self, index: usize, mut position: Position) -> Result<KafkaReader<T, D>> {
        let (shared, mut notice) = (&self.watcher()?.shared, None);
        let end = self.extents.get(index).filter(|_| self.subscription.is_bounded).map(|it| it.0.end);
        position.end = end.map(|end| position.end.unwrap_or(end));
        // After a restart within the process, the extent is older than the position.
        let unchecked = self.extents.get(index).filter(|it| !it.1.swap(true, Relaxed)).map(|it| &it.0);
        // Another process of the job may have read on since this one connected.
        let newer_end =
            unchecked.filter(|it| position.next > it.end).map(|_| self.watcher()?.current_end(index));
        let newer_end = newer_end.transpose().inspect_err(|_| self.extents[index].1.store(false, Relaxed))?;
        if let Some((first, end)) = unchecked.map(|it| (it.first, newer_end.unwrap_or(it.end)))
            && !(first..=end).contains(&position.next)
            && position.end != Some(position.next)
        {
            let (partition, next) = (shared.survey().partitions[index].clone(), position.next);
            let what = match first - next {
                count @ 1.. => format!("up to {count} messages were deleted before they were read"),
                _ => format!("it now ends at {end}, so it was made anew or has lost its last messages"),
            };
            if !self.subscription.skips_lost {
                return Err(lost(&partition, next, &format!(": {what}")));
            }
            (position.next, notice) =
                (first, Some(format!("{partition} goes on from offset {first}: {what}")));
        }
        let mut reader = KafkaReader::open(shared, index, position, self.decode.clone())?;
        (reader.notice, reader.complete_until) = (notice, self.complete_until);
        Ok(reader)
    }
}

impl<T: Send + 'static, D> Source for KafkaSource<T, D>
where
    D: FnMut(&Message, &mut SourceOutput<T>) -> Result<()> + Clone + Send + Sync + 'static,
{
    type Record = T;
    type Position = Position;
    type Reader = KafkaReader<T, D>;

    fn partitions(&self) -> Result<usize> {
        Ok(self.watcher()?.shared.survey().partitions.len())
    }

    fn partition_name(&self, partition: usize) -> Option<String> {
        self.watcher().ok()?.shared.survey().partitions.get(partition).map(Partition::to_string)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, partition: usize, after: Option<Position>) -> Result<Self::Reader> {
        let start = self.extents.get(partition).map_or(0, |it| it.0.start);
        self.reader(partition, after.unwrap_or(Position::at(start)))
    }

    fn open_new(&self, partition: usize) -> Result<Self::Reader> {
        self.reader(partition, Position::at(0))
    }

    fn first_position(&self, partition: usize) -> Option<Position> {
        let Some((extent, _)) = self.extents.get(partition) else { return Some(Position::at(0)) };
        let mut position = Position::at(extent.start);
        position.end = self.subscription.is_bounded.then_some(extent.end);
        Some(position)
    }

    fn on_checkpoint(&self, positions: Vec<(usize, Position)>) {
        let mut offsets: Vec<_> =
            positions.into_iter().map(|(index, position)| (index, position.next)).collect();
        offsets.sort_unstable();
        if let Ok(watcher) = &self.watcher {
            watcher.commit(offsets);
        }
    }
}

impl<T, D> Drop for KafkaSource<T, D> {
    fn drop(&mut self) {
        std::mem::replace(&mut self.watcher, Err(String::new())).into_iter().for_each(Watcher::stop);
    }
}

fn lost(partition: &Partition, offset: i64, detail: &str) -> Cause {
    format!(
        "{partition} no longer has offset {offset}, where the job is to go on{detail}. Timeouts could be false, so the job \
         goes on only if it is told to skip lost messages"
    )
    .into()
}
