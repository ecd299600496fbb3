//! Reads one partition, and knows when it has read all that there is.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tidewatch::connector::{ReadStatus, SourceOutput, SourceReader};
use tidewatch::{EventTime, ProcessingTime, Result, Transient};

use super::extent::{Position, lost};
use super::survey::{Asked, OUTAGE_AFTER, SETTLING};
use super::watcher::Shared;
use crate::client::{self, Partition};
use crate::message::Message;
use crate::trouble::{self, Trouble};

const MESSAGES_A_READ: usize = 1024;
const BYTES_A_READ: usize = 1 << 20;

/// One partition's reader for a [`KafkaSource`](super::KafkaSource).
pub struct KafkaReader<T, D> {
    queue: PartitionQueue<Trouble>,
    shared: Arc<Shared>,
    index: usize,
    partition: Partition,
    position: Position,
    /// An end to reach, and when it was asked for. It is kept until reached, or a busy partition would confirm nothing.
    goal: Option<(i64, Asked)>,
    outages: u64,
    /// Nothing that was asked before this counts as quiet. Set at the first read.
    settled_at: Option<Instant>,
    /// While the job was down. A message that is stamped then was probably written then.
    downtime: Option<Range<ProcessingTime>>,
    pub(super) notice: Option<String>,
    pub(super) complete_until: Option<EventTime>,
    decode: D,
    records: PhantomData<fn() -> T>,
}

struct News {
    /// The partition's end, and when that was asked for.
    latest: Option<(i64, Asked)>,
    /// The process has paused since.
    is_outdated: bool,
    notices: Vec<String>,
}

impl<T, D> KafkaReader<T, D> {
    pub(super) fn open(
        shared: &Arc<Shared>,
        index: usize,
        partition: Partition,
        position: Position,
        decode: D,
    ) -> Result<Self> {
        // Before it is assigned, or its first messages would go to the common queue.
        let queue = shared.reader.split_partition_queue(&partition.topic, partition.number);
        let queue = queue.ok_or_else(|| format!("{partition} has no queue"))?;
        shared.reader.incremental_assign(&client::list([(&partition, Offset::Offset(position.next))])?)?;
        let (shared, records) = (Arc::clone(shared), PhantomData);
        Ok(Self {
            queue,
            shared,
            index,
            partition,
            position,
            goal: None,
            outages: 0,
            settled_at: None,
            downtime: None,
            notice: None,
            complete_until: None,
            decode,
            records,
        })
    }

    fn is_at_outage(&self) -> bool {
        self.position.outage_at.is_some_and(|offset| self.position.next >= offset)
    }

    /// Takes in what the watcher has learnt.
    fn catch_up_with_watcher(&mut self, now: ProcessingTime) -> Result<News> {
        let (mut survey, position) = (self.shared.survey(), &mut self.position);
        if let Some(failure) = &survey.failure {
            return Err(failure.to_error());
        }
        let settled_at = self.settled_at.get_or_insert_with(|| {
            // If the wall clock has gone back, there is no telling how long the job was down.
            let was_down =
                position.seen.is_some_and(|(_, asked)| now < asked || now.since(asked) > OUTAGE_AFTER);
            if was_down { Instant::now() + SETTLING } else { survey.settled_at }
        });
        *settled_at = survey.settled_at.max(*settled_at);
        self.downtime.get_or_insert(position.seen.map_or(now, |(_, asked)| asked)..now);
        let had_outage = std::mem::replace(&mut self.outages, survey.outages) != survey.outages;
        if (had_outage || survey.is_stale()) && position.end.is_none() {
            position.outage_at.get_or_insert(position.seen.map_or(0, |(end, _)| end));
        }
        let latest = survey.ends.get(self.index).map(|&end| (end, survey.asked));
        position.seen = latest.map(|(end, asked)| (end, asked.wall)).or(position.seen);
        Ok(News {
            latest,
            is_outdated: survey.is_from_before_a_pause(),
            notices: std::mem::take(&mut survey.notices),
        })
    }

    /// Errors of the connection are the watcher's to notice.
    fn check(&self, error: &KafkaError) -> Result<()> {
        let (partition, next, reason) = (&self.partition, self.position.next, trouble::last_reason());
        match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                Err(lost(partition, next, ""))
            }
            Code::UnknownPartition
            | Code::UnknownTopic
            | Code::UnknownTopicOrPartition
            | Code::BrokerTransportFailure => Ok(()),
            code if trouble::will_last(code, &reason) => {
                Err(format!("{partition} can't be read at offset {next}: {reason}").into())
            }
            _ => Err(Transient::new(format!("{partition} can't be read at offset {next}: {reason}")).into()),
        }
    }
}

impl<T: 'static, D: FnMut(&Message, &mut SourceOutput<T>) -> Result<()>> KafkaReader<T, D> {
    /// Returns whether there may be more.
    fn take_messages(&mut self, out: &mut SourceOutput<T>) -> Result<bool> {
        let mut bytes = 0;
        for _ in 0..MESSAGES_A_READ {
            match self.queue.poll(Duration::ZERO) {
                None => return Ok(false),
                Some(Ok(message)) => {
                    let mut message = Message::of(&self.partition.topic, &message);
                    let stamped =
                        message.timestamp.map(|time| ProcessingTime::from_unix_millis(time.unix_millis()));
                    let in_downtime = |time: &_| self.downtime.as_ref().is_some_and(|it| it.contains(time));
                    message.written = message.appended.or(stamped.filter(in_downtime));
                    if message.offset >= self.position.next
                        && self.position.end.is_none_or(|end| message.offset < end)
                    {
                        (self.decode)(&message, out).map_err(|cause| {
                            trouble::at(format!("{}, offset {}", self.partition, message.offset), cause)
                        })?;
                    }
                    self.position.next = self.position.next.max(message.offset + 1);
                    bytes += message.value.map_or(0, <[u8]>::len);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    self.position.next = self.position.next.max(client::offset_of_end()?);
                }
                Some(Err(error)) => self.check(&error)?,
            }
            if bytes >= BYTES_A_READ || self.position.is_at_end() || self.is_at_outage() {
                break;
            }
        }
        Ok(true)
    }
}

impl<T: 'static, D> SourceReader for KafkaReader<T, D>
where
    D: FnMut(&Message, &mut SourceOutput<T>) -> Result<()> + 'static,
{
    type Record = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        let News { latest, is_outdated, notices } = self.catch_up_with_watcher(out.now())?;
        self.notice.take().into_iter().chain(notices).for_each(|notice| out.notify(notice));
        // Nothing is read first, since the first record after an outage must not move the clock.
        if self.is_at_outage() {
            self.position.outage_at = None;
            return Ok(ReadStatus::Unreachable);
        }
        if is_outdated {
            return Ok(ReadStatus::Behind);
        }
        let has_more = !self.position.is_at_end() && self.take_messages(out)?;
        if self.position.is_at_end() {
            self.position.next = self.position.end.unwrap_or(self.position.next);
            self.complete_until.inspect(|until| out.advance_watermark(until.just_before()));
            return Ok(ReadStatus::Ended);
        }
        let next = self.position.next;
        let reached = [latest, self.goal].into_iter().flatten().find(|&(end, _)| next >= end);
        if reached.is_some() || self.goal.is_none() {
            self.goal = latest.filter(|&(end, _)| next < end);
        }
        let is_settled = self.position.end.is_none() && self.position.outage_at.is_none();
        let confirmed = reached
            .map(|(_, asked)| asked)
            .filter(|asked| is_settled && Some(asked.instant) >= self.settled_at);
        confirmed.inspect(|asked| out.confirmed_at(asked.wall));
        Ok(match confirmed {
            _ if has_more => ReadStatus::More,
            Some(_) => ReadStatus::CaughtUp,
            None => ReadStatus::Behind,
        })
    }

    fn position(&self) -> Position {
        self.position
    }

    fn is_cut_off(&self) -> bool {
        self.shared.survey().is_stale()
    }

    fn backlog(&self) -> Option<u64> {
        let end = self.position.end.or(self.position.seen.map(|(end, _)| end))?;
        Some(u64::try_from(end - self.position.next).unwrap_or(0))
    }
}

/// A job that restarts opens the partition again.
impl<T, D> Drop for KafkaReader<T, D> {
    fn drop(&mut self) {
        _ = client::list([(&self.partition, Offset::Invalid)])
            .and_then(|list| self.shared.reader.incremental_unassign(&list));
    }
}
