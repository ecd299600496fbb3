//! The source: a reader for each partition, and one watcher for them all.

mod extent;
mod reader;
mod running_time;
mod subscription;
mod survey;
mod topics;
mod watcher;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use extent::Position;
pub use reader::KafkaReader;
pub use subscription::{Start, Subscription};
use tidewatch::connector::{Source, SourceOutput};
use tidewatch::{EventTime, Result};
pub use topics::Topics;

use self::extent::{Extent, lost};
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
        let partition = shared.survey().partitions.get(index).cloned().ok_or("there is no such partition")?;
        if let Some((extent, was_opened)) = self.extents.get(index) {
            position.end = self.subscription.is_bounded.then(|| position.end.unwrap_or(extent.end));
            // After a restart within the process, the extent's offsets are older than the position.
            if (!was_opened.load(Relaxed) || extent.replaces(&position))
                && let Some(what) = self.loss(index, *extent, &position)?
            {
                if !self.subscription.skips_lost {
                    return Err(lost(&partition, position.next, &format!(": {what}")));
                }
                if extent.replaces(&position) {
                    let seen = position.seen.map(|(_, asked)| (extent.first, asked));
                    position =
                        Position { end: position.end.map(|_| extent.end), seen, ..Position::default() };
                }
                position.next = extent.first;
                notice = Some(format!("{partition} goes on from offset {}: {what}", extent.first));
            }
            was_opened.store(true, Relaxed);
        }
        position.topic_id = shared.topic_ids.get(&partition.topic).copied().flatten().or(position.topic_id);
        let mut reader = KafkaReader::open(shared, index, partition, position, self.decode.clone())?;
        (reader.notice, reader.complete_until) = (notice, self.complete_until);
        Ok(reader)
    }

    fn loss(&self, index: usize, mut extent: Extent, position: &Position) -> Result<Option<String>> {
        // Another process of the job may have read on since this one connected.
        if position.next > extent.end {
            extent.end = self.watcher()?.current_end(index)?;
        }
        Ok(extent.loss(position))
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

    fn topic_number(&self, partition: usize) -> Option<usize> {
        let survey = self.watcher().ok()?.shared.survey();
        self.subscription.topics.binary_search(&survey.partitions.get(partition)?.topic).ok()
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

    /// A topic that was made again may have fewer partitions. Its first stands for those that are gone, so that opening it
    /// reports the loss or skips it.
    fn split_position(&self, name: Option<&str>, stored: &Position, index: usize) -> Option<Position> {
        let (topic, _) = name?.rsplit_once('/')?;
        let is_first =
            self.partition_name(index)? == Partition { topic: topic.to_owned(), number: 0 }.to_string();
        (is_first && self.extents.get(index)?.0.replaces(stored)).then_some(*stored)
    }

    fn first_position(&self, partition: usize) -> Option<Position> {
        let Some((extent, _)) = self.extents.get(partition) else { return Some(Position::at(0)) };
        let mut position = Position::at(extent.start);
        position.end = self.subscription.is_bounded.then_some(extent.end);
        position.topic_id = extent.topic_id;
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
