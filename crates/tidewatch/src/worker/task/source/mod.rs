//! The task that reads one worker's partitions of a source, and merges their watermarks.

mod partition;
mod shared_position;
mod stalls;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use self::partition::{Partition, Reported};
use self::shared_position::SharedPositionLog;
use super::{Task, TaskStep};
use crate::api::connector::{PartitionTime, ReadStatus, Source, SourceOutput, SourceReader};
use crate::codec::{self, RoundTrips};
use crate::error::{Error, Result};
use crate::metrics::TaskMetrics;
use crate::notice::Notifier;
use crate::report::Counts;
use crate::state::storage::snapshot::{OperatorSnapshot, PartitionSnapshot};
use crate::time::element::Marker;
use crate::time::elements::Elements;
use crate::time::watermark::{
    CombinedProgress, DriftCounter, LiveClock, LiveProgress, LiveState, StepDetector, Valve, Watermarks,
};
use crate::time::{Epoch, EventTime, ProcessingTime, WallClock};
use crate::worker::batch::{Batch, Outbox};
use crate::worker::context::TaskContext;
use crate::worker::enumerator::label_of;
use crate::worker::messages::CheckpointNeed;
use crate::worker::watermark_alignment::{Alignment, SourceProgress};

/// How many records a worker's partitions may read, between them, beyond the slowest partition's watermark.
const LEAD_RECORDS: usize = 16_384;
const SHORTEST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(50);
/// Polls are most of an idle job's work, so they are rarer once no partition has had a record for `IDLE_AFTER`.
const IDLE_POLL: Duration = Duration::from_millis(100);
const IDLE_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct SourceTask<S: Source> {
    id: String,
    source: Arc<S>,
    shared: Option<SharedPositionLog>,
    positions: RoundTrips,
    watermarks: Arc<Watermarks<S::Record>>,
    partitions: Vec<Partition<S::Reader>>,
    /// The number of the next partition that would be this worker's, and the stride to the one after.
    next: (usize, usize),
    /// In a cluster: how many partitions were assigned when the session began.
    assigned: Option<usize>,
    /// In a cluster only worker 0 looks for new partitions, since process 0 assigns them.
    is_first: bool,
    /// Whether this is its process's first worker, which alone reports a step of the wall clock.
    is_process_first: bool,
    /// The partition to read next. They are read round-robin, so that none starves.
    turn: usize,
    valve: Valve,
    elements: Elements<S::Record>,
    alignment: Alignment,
    /// As of the last watermark interval, so that the workers don't send a message for every poll.
    progress: LiveProgress,
    clock: Arc<dyn WallClock>,
    steps: StepDetector,
    poll_delay: Duration,
    notify: Notifier,
    waker: Waker,
    last_periodic: ProcessingTime,
}

impl<S: Source> SourceTask<S> {
    pub(crate) fn open(
        context: &TaskContext,
        id: &str,
        source: &Arc<S>,
        partition_count: usize,
        watermarks: &Arc<Watermarks<S::Record>>,
    ) -> Result<Self> {
        let shared =
            source.shared_position().map(|it| SharedPositionLog::restore(it, context)).transpose()?;
        let order = context.job.plan.order.get(id).filter(|_| shared.is_none());
        let asks_anew = source.is_live() || shared.is_some();
        let mut task = Self {
            shared,
            positions: RoundTrips::default(),
            id: id.to_owned(),
            source: Arc::clone(source),
            watermarks: Arc::clone(watermarks),
            valve: Valve::new(0),
            partitions: Vec::new(),
            next: (context.worker.index, context.width),
            assigned: order.map(Vec::len),
            is_first: context.worker.index == 0,
            is_process_first: context.worker.index == context.job.plan.layout.process,
            turn: 0,
            elements: Elements::default(),
            alignment: Alignment { slowest: EventTime::MIN, others: CombinedProgress::UNKNOWN },
            progress: LiveProgress::UNKNOWN,
            clock: context.job.clock.clone(),
            steps: StepDetector::default(),
            poll_delay: SHORTEST_POLL,
            notify: context.job.notify.clone(),
            waker: context.waker.clone(),
            last_periodic: context.job.clock.now(),
        };
        let stored: HashMap<_, _> =
            PartitionSnapshot::all_in(context.parts).map(|part| (part.label(), part)).collect();
        let partition_count = if asks_anew { source.partitions()? } else { partition_count };
        let today: HashSet<_> = (0..partition_count).map(|index| label_of(&**source, index)).collect();
        let decode = |part: &PartitionSnapshot| codec::decode(&part.position).map_err(Error::mismatch);
        let gone = PartitionSnapshot::all_in(context.parts).filter(|part| !today.contains(&part.label()));
        let gone: Vec<_> = gone.map(|part| Ok((part, decode(part)?))).collect::<Result<_>>()?;
        let mut restored = Vec::new();
        task.read_clock();
        while task.next.0 < task.assigned.unwrap_or(partition_count) {
            let index = order.map_or(task.next.0, |order| order[task.next.0]);
            let (part, position) = match stored.get(&label_of(&**source, index)) {
                Some(&part) => Some((part, decode(part)?)),
                None => gone.iter().find_map(|(part, position)| {
                    Some((*part, source.split_position(part.name.as_deref(), position, index)?))
                }),
            }
            .unzip();
            let is_new = position.is_none() && !stored.is_empty();
            let reader = if is_new { source.open_new(index) } else { source.open(index, position) };
            restored.extend(part.map(|part| (task.partitions.len(), part)));
            task.add(index, reader?, part);
        }
        task.valve = Valve::new(task.partitions.len());
        if task.partitions.is_empty() {
            task.elements.mark(Marker::End { latest: EventTime::MIN });
        }
        for (input, &PartitionSnapshot { watermark, latest, ended, .. }) in restored {
            let partition = &mut task.partitions[input];
            let (elements, valve, time) = (&mut task.elements, &mut task.valve, &mut partition.time);
            time.latest = latest;
            let mut out = SourceOutput { elements, valve, input, time };
            if ended {
                out.advance_watermark(watermark);
                out.mark(Marker::End { latest });
                move_live_clock(&mut out, ReadStatus::Ended);
                partition.status = ReadStatus::Ended;
            } else {
                out.advance_by_clock(watermark);
            }
        }
        Ok(task)
    }

    fn add(&mut self, index: usize, reader: S::Reader, stored: Option<&PartitionSnapshot>) {
        let live = self.watermarks.live.filter(|_| self.source.is_live());
        let generator = self.watermarks.generator.as_ref().filter(|_| live.is_none());
        let now = self.clock.now();
        let time = PartitionTime {
            generator: generator.map(|new_generator| new_generator()),
            live: live.map(|live| {
                LiveClock::new(live, live_state(stored, now), self.source.topic_number(index), now)
            }),
            stepped: Default::default(),
            confirmed_at: None,
            now: ProcessingTime::MIN,
            watermark: EventTime::MIN,
            latest: EventTime::MIN,
            idle: false,
            records: 0,
            proven: EventTime::MAX,
            follows_clock: false,
            notify: self.notify.clone(),
            waker: self.waker.clone(),
            awaits_checkpoint: false,
        };
        // A stall from before a restart has been reported, but this attempt has still to say whether time waits for it.
        let stalled_at = time.live.as_ref().filter(|live| live.has_stalled()).and_then(LiveClock::newest);
        self.partitions.push(Partition {
            index,
            reader,
            status: ReadStatus::More,
            records_read: 0,
            caught_up_since: None,
            reported: Reported { stalled_at, ..Reported::default() },
            time,
            caught_up_at: None,
            is_paused: false,
            lead: DriftCounter::default(),
        });
        self.next.0 += self.next.1;
    }

    fn discover_partitions(&mut self) -> Result<()> {
        if let Some(assigned) = self.assigned {
            let has_grown = self.is_first && self.source.is_live() && self.source.partitions()? > assigned;
            let restart = has_grown.then(|| Error::session_lost("a source has a new partition"));
            return restart.map_or(Ok(()), |error| Err(error.into()));
        }
        let may_grow = !self.partitions.is_empty() && self.source.is_live();
        while may_grow && self.next.0 < self.source.partitions()? {
            self.add(self.next.0, self.source.open_new(self.next.0)?, None);
            // A partition that appears after a step must read the clock as the others do.
            if let [first, .., new] = &mut self.partitions[..] {
                new.on_step(first.time.stepped);
            }
            self.valve.add_input();
            let input = self.partitions.len() - 1;
            self.valve.push(input, Marker::Active, |mark| self.elements.mark(mark));
            self.note_progress();
        }
        Ok(())
    }

    /// Reads from one partition, and returns whether that made progress.
    fn read(&mut self, index: usize, now: ProcessingTime) -> Result<bool> {
        let partition = &mut self.partitions[index];
        let records_before = partition.time.records;
        let (elements, valve, time) = (&mut self.elements, &mut self.valve, &mut partition.time);
        let mut out = SourceOutput { elements, valve, input: index, time };
        out.time.now = now;
        if let Some(live) = &mut out.time.live {
            live.begin_read(now, self.alignment.others);
        }
        let status = partition.reader.read(&mut out)?;
        move_live_clock(&mut out, status);
        let as_of = out.time.confirmed_at.map_or(now, |asked| asked.min(now));
        let records = out.time.records - records_before;
        partition.records_read += self.watermarks.counts_as_read.map_or(records, |counts| {
            out.elements.records.iter().rev().take(records as usize).filter(|it| counts(&it.1)).count() as u64
        });

        partition.caught_up_since = match status {
            _ if out.time.live.as_ref().is_some_and(LiveClock::is_waiting) => None,
            ReadStatus::CaughtUp if records == 0 => partition.caught_up_since.or(Some(now)),
            ReadStatus::CaughtUp => Some(now),
            _ => None,
        };
        let quiet = partition.caught_up_since.zip(self.watermarks.idle_after);
        let idle = quiet.is_some_and(|(since, timeout)| as_of.since(since) >= timeout);
        if status == ReadStatus::Ended {
            out.mark(Marker::End { latest: out.time.latest });
        } else if std::mem::replace(&mut out.time.idle, idle) != idle {
            out.mark(if idle { Marker::Idle } else { Marker::Active });
        }
        partition.status = status;
        partition.caught_up_at = (status == ReadStatus::CaughtUp).then_some(as_of).or(partition.caught_up_at);
        partition.lead.note_read(partition.time.watermark, records as usize);
        self.report_stall(index, now);
        Ok(records > 0 || matches!(status, ReadStatus::More | ReadStatus::Ended))
    }

    /// Reads the wall clock. If it has been stepped, as by NTP, the partitions are told, so that the step isn't taken
    /// for elapsed time.
    fn read_clock(&mut self) -> ProcessingTime {
        if !self.source.is_live() {
            return self.clock.now();
        }
        let (before, now, after) = (self.clock.monotonic(), self.clock.now(), self.clock.monotonic());
        if let Some(step) = self.steps.observe(before, now, after) {
            self.partitions.iter_mut().for_each(|partition| partition.on_step(step));
            if self.is_process_first {
                self.notify.send(format!(
                    "the wall clock has stepped {step}. Event time goes on as before. If the producers' clocks have \
                     stepped too, cases that are open now will be judged by timestamps from both sides of the step."
                ));
            }
        }
        now
    }

    fn note_progress(&mut self) {
        let of_each = self.partitions.iter().filter_map(|it| {
            let Some(live) = &it.time.live else {
                return self.watermarks.is_history.then(|| LiveProgress::of_history(it.time.watermark));
            };
            Some(if it.status == ReadStatus::Ended { live.final_progress() } else { live.progress() })
        });
        self.progress = of_each.fold(LiveProgress::NONE, LiveProgress::merge);
    }

    /// Reports a stall in the step that noticed it, so that a checkpoint has both the stall and its records, or
    /// neither.
    fn report_stall(&mut self, index: usize, now: ProcessingTime) {
        let partition = &mut self.partitions[index];
        let number = partition.index;
        let name = || name_of(&*self.source, &self.id, number);
        let stall = stalls::report_stall(partition, self.watermarks.live, &name, &self.notify, now);
        let records = stall.zip(self.watermarks.stall_records.as_ref()).map(|(stall, make)| make(&stall));
        records.into_iter().flatten().for_each(|record| self.elements.push(EventTime::MIN, record));
    }

    fn emit_periodic_watermarks(&mut self, now: ProcessingTime) {
        // A range, since the wall clock can step back.
        if (self.last_periodic..self.last_periodic + self.watermarks.interval).contains(&now) {
            return;
        }
        self.last_periodic = now;
        self.note_progress();
        if self.source.is_live() {
            let name = |index| name_of(&*self.source, &self.id, index);
            stalls::report_slowest(&mut self.partitions, self.watermarks.live, &name, &self.notify, now);
        }
        let partitions = self.partitions.iter_mut().enumerate();
        for (input, Partition { time, .. }) in partitions.filter(|(_, it)| it.status != ReadStatus::Ended) {
            let of_live = time.live.as_ref().and_then(LiveClock::watermark);
            let past_stalls = time.live.as_ref().and_then(LiveClock::watermark_past_stalls);
            let watermark = of_live.or_else(|| time.generator.as_mut()?.on_periodic(now));
            let mut out = SourceOutput { elements: &mut self.elements, valve: &mut self.valve, input, time };
            watermark.into_iter().for_each(|watermark| out.advance_by_clock(watermark));
            past_stalls.into_iter().for_each(|watermark| out.advance_past_stalls(watermark));
        }
    }
}

impl<S: Source> Task for SourceTask<S> {
    fn step(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        let now = self.read_clock();
        self.discover_partitions()?;
        let count = self.partitions.len();
        self.emit_periodic_watermarks(now);
        let mut again_at = self.last_periodic + self.watermarks.interval;
        for _ in 0..count {
            let index = self.turn;
            self.turn = (index + 1) % count;
            let partition = &mut self.partitions[index];
            partition.is_paused =
                partition.lead.records_ahead_of(self.alignment.slowest) > LEAD_RECORDS / count;
            if partition.is_paused || partition.status == ReadStatus::Ended {
                continue;
            }
            if self.read(index, now)? {
                (self.poll_delay, again_at) = (SHORTEST_POLL, now);
                break;
            }
            again_at = again_at.min(now + self.poll_delay);
        }
        if again_at > now {
            let is_idle =
                |it: &Partition<_>| it.caught_up_since.is_some_and(|at| now.since(at) >= IDLE_AFTER);
            let longest = if self.partitions.iter().all(is_idle) { IDLE_POLL } else { LONGEST_POLL };
            self.poll_delay = (self.poll_delay * 2).min(longest);
        }
        outbox.pass_on(0, Batch::take(&mut self.elements));
        let ended = self.partitions.iter().all(|partition| partition.status == ReadStatus::Ended);
        if ended {
            self.note_progress();
        }
        Ok(if ended { TaskStep::Finished } else { TaskStep::Ready { again_at: Some(again_at) } })
    }

    fn snapshot(&mut self) -> Result<Option<OperatorSnapshot>, Error> {
        // The stored wall-clock times must allow for any step up to now.
        self.read_clock();
        let shared = self.shared.as_mut().zip(self.source.shared_position());
        let mut shared = shared.map(|(log, position)| log.snapshot(position)).transpose()?;
        let part = |it: &Partition<S::Reader>| {
            let position = it.reader.position();
            self.positions.check("its position", &position)?;
            Ok(PartitionSnapshot {
                partition: it.index,
                name: self.source.partition_name(it.index),
                position: codec::encode(&position)?.into(),
                watermark: it.time.watermark,
                latest: it.time.latest,
                ended: it.status == ReadStatus::Ended,
                live: it.time.live.as_ref().map(|live| live.state.clone()),
                shared: shared.take(),
            })
        };
        Ok(Some(OperatorSnapshot::Source(self.partitions.iter().map(part).collect::<Result<_>>()?)))
    }

    fn end_epoch(&mut self, _: Epoch) -> Result<(), Error> {
        self.partitions.iter_mut().for_each(|partition| partition.time.awaits_checkpoint = false);
        Ok(())
    }

    fn checkpoint_need(&self) -> Option<CheckpointNeed> {
        self.partitions.iter().any(|it| it.time.awaits_checkpoint).then_some(CheckpointNeed::Input)
    }

    fn progress(&self) -> Option<SourceProgress> {
        // A partition that is caught up, or whose records make no watermark, would keep the others paused for ever.
        let will_move = |it: &&Partition<S::Reader>| {
            matches!(it.status, ReadStatus::More | ReadStatus::Behind | ReadStatus::Unreachable)
                && it.time.live.as_ref().and_then(LiveClock::grace_until).is_none()
                && (it.time.records == 0 || it.time.watermark > EventTime::MIN)
        };
        let slowest = self.partitions.iter().filter(will_move).map(|it| it.time.watermark).min();
        let watermark = slowest.filter(|_| self.watermarks.pauses_others).unwrap_or(EventTime::MAX);
        Some(SourceProgress { watermark, progress: self.progress })
    }

    fn align_to(&mut self, alignment: Alignment) {
        self.alignment = alignment;
    }

    fn counts(&self) -> Counts {
        let records = self.partitions.iter().map(|partition| partition.records_read).sum();
        Counts { records, ..Counts::default() }
    }

    fn metrics(&mut self) -> TaskMetrics {
        let (is_live, now) = (self.source.is_live(), self.clock.now());
        let status = |it: &Partition<_>| {
            let name = self.source.display_name(it.index).unwrap_or_else(|| it.index.to_string());
            it.describe(name, is_live, self.watermarks.live, now)
        };
        let partitions = self.partitions.iter().map(status).collect();
        let emitted = self.partitions.iter().map(|partition| partition.time.records).sum();
        TaskMetrics { outputs: vec![emitted], partitions, ..TaskMetrics::default() }
    }
}

/// A partition's name in a notice.
fn name_of(source: &impl Source, id: &str, partition: usize) -> String {
    source.display_name(partition).unwrap_or_else(|| format!("partition {partition} of `{id}`"))
}

fn live_state(stored: Option<&PartitionSnapshot>, now: ProcessingTime) -> LiveState {
    let watermark = stored.map_or(EventTime::MIN, |part| part.watermark);
    stored.and_then(|part| part.live.clone()).unwrap_or_else(|| LiveState::starting_at(watermark, now))
}

fn move_live_clock<T: 'static>(out: &mut SourceOutput<T>, status: ReadStatus) {
    let Some(live) = &mut out.time.live else { return };
    match status {
        ReadStatus::Unreachable => live.on_unreachable(),
        ReadStatus::More | ReadStatus::Behind => live.on_reached(out.time.confirmed_at),
        ReadStatus::CaughtUp => live.on_caught_up(out.time.confirmed_at.unwrap_or(out.time.now)),
        ReadStatus::Ended => return out.time.latest = out.time.latest.min(live.on_ended()),
    }
    if let Some(watermark) = live.per_record_watermark() {
        out.advance_by_clock(watermark);
    }
}
