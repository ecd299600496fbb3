//! The task that reads a worker's share of a source's partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::partition::Partition;
use super::roster::label_of;
use super::{Batch, Guidance, Outbox, Setup, Standing, Step, Task};
use crate::clock::Clock;
use crate::codec;
use crate::connector::{PartitionTime, ReadStatus, Source, SourceOutput, SourceReader};
use crate::element::{Element, Mark};
use crate::error::{Error, Regroup, Result};
use crate::reading::Reading;
use crate::report::{Counts, Notify};
use crate::storage::snapshot::{Part, PartitionPart};
use crate::time::{EventTime, ProcessingTime};
use crate::watermark::{Lead, LiveClock, LiveState, Progress, Valve, Watermarks};

/// How many records a worker's partitions may send, between them, beyond the slowest partition's watermark.
const LEAD_RECORDS: usize = 16_384;
const SHORTEST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(50);
const STALL_NOTICE_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct SourceTask<S: Source> {
    source: Arc<S>,
    watermarks: Arc<Watermarks<S::Record>>,
    partitions: Vec<Partition<S::Reader>>,
    /// The number of the next partition that would be this worker's, and the step to the one after.
    next: (usize, usize),
    /// In a cluster: how many partitions the processes have dealt out.
    dealt: Option<usize>,
    /// Then only process 0's view counts, and time waits for its first worker like for any other.
    is_first: bool,
    /// Partitions take turns, so that none starves.
    turn: usize,
    valve: Valve,
    elements: Vec<Element<S::Record>>,
    guidance: Guidance,
    /// As of the last interval, so that the workers don't tell each other of every poll.
    progress: Progress,
    clock: Arc<dyn Clock>,
    poll_delay: Duration,
    notify: Notify,
    last_periodic: ProcessingTime,
}

impl<S: Source> SourceTask<S> {
    pub(crate) fn open(
        setup: &Setup,
        source: &Arc<S>,
        partition_count: usize,
        watermarks: &Arc<Watermarks<S::Record>>,
    ) -> Result<Self> {
        let mut task = Self {
            source: Arc::clone(source),
            watermarks: Arc::clone(watermarks),
            valve: Valve::new(0),
            partitions: Vec::new(),
            next: (setup.worker.index, setup.width),
            dealt: setup.roster.map(<[_]>::len),
            is_first: setup.worker.index == 0,
            turn: 0,
            elements: Vec::new(),
            guidance: Guidance { slowest: EventTime::MIN, clock: None },
            progress: Progress::UNKNOWN,
            clock: Arc::clone(setup.clock),
            poll_delay: SHORTEST_POLL,
            notify: Arc::clone(setup.notify),
            last_periodic: setup.clock.now(),
        };
        let stored: HashMap<_, _> =
            PartitionPart::all_in(setup.parts).map(|part| (part.label(), part)).collect();
        let partition_count = if source.is_live() { source.partitions()? } else { partition_count };
        let mut restored = Vec::new();
        while task.next.0 < task.dealt.unwrap_or(partition_count) {
            let index = setup.roster.map_or(task.next.0, |roster| roster[task.next.0]);
            let part = stored.get(&label_of(&**source, index)).copied();
            let reader = match part {
                Some(part) => {
                    source.open(index, Some(codec::decode(&part.position).map_err(Error::mismatch)?))
                }
                None if stored.is_empty() => source.open(index, None),
                None => source.open_new(index),
            };
            restored.extend(part.map(|part| (task.partitions.len(), part)));
            task.add(index, reader?, part);
        }
        task.valve = Valve::new(task.partitions.len());
        if task.partitions.is_empty() {
            task.elements.push(Element::Mark(Mark::End { latest: EventTime::MIN }));
        }
        for (input, &PartitionPart { watermark, latest, ended, .. }) in restored {
            let partition = &mut task.partitions[input];
            let (elements, valve, time) = (&mut task.elements, &mut task.valve, &mut partition.time);
            time.latest = latest;
            let mut out = SourceOutput { elements, valve, input, time };
            out.advance_watermark(watermark);
            if ended {
                out.mark(Mark::End { latest });
                move_live_clock(&mut out, ReadStatus::Ended, setup.clock.now());
                partition.status = ReadStatus::Ended;
            }
        }
        Ok(task)
    }

    fn add(&mut self, index: usize, reader: S::Reader, stored: Option<&PartitionPart>) {
        let live = self.watermarks.live.filter(|_| self.source.is_live());
        let generator = self.watermarks.generator.as_ref().filter(|_| live.is_none());
        let time = PartitionTime {
            generator: generator.map(|new_generator| new_generator()),
            live: live.map(|live| LiveClock::new(live, live_state(stored, self.clock.now()))),
            confirmed_at: None,
            now: ProcessingTime::MIN,
            watermark: EventTime::MIN,
            latest: EventTime::MIN,
            idle: false,
            records: 0,
            proven: EventTime::MAX,
            notify: Arc::clone(&self.notify),
        };
        self.partitions.push(Partition {
            index,
            reader,
            time,
            status: ReadStatus::More,
            caught_up_since: None,
            stalled_since: None,
            caught_up_at: None,
            is_paused: false,
            lead: Lead::default(),
        });
        self.next.0 += self.next.1;
    }

    fn discover_partitions(&mut self) -> Result<()> {
        if let Some(dealt) = self.dealt {
            let has_grown = self.is_first && self.source.is_live() && self.source.partitions()? > dealt;
            return if has_grown {
                Err(Regroup("a source has a new partition".to_owned()).into())
            } else {
                Ok(())
            };
        }
        while !self.partitions.is_empty()
            && self.source.is_live()
            && self.next.0 < self.source.partitions()?
        {
            self.add(self.next.0, self.source.open_new(self.next.0)?, None);
            self.valve.add_input();
            self.valve.push(self.partitions.len() - 1, Mark::Active, |mark| {
                self.elements.push(Element::Mark(mark))
            });
            self.note_progress();
        }
        Ok(())
    }

    /// Reads one partition, and returns whether that got anywhere.
    fn read(&mut self, index: usize, now: ProcessingTime) -> Result<bool> {
        let partition = &mut self.partitions[index];
        let records_before = partition.time.records;
        let (elements, valve, time) = (&mut self.elements, &mut self.valve, &mut partition.time);
        let mut out = SourceOutput { elements, valve, input: index, time };
        out.time.now = now;
        if let Some(live) = &mut out.time.live {
            live.begin_read(now);
        }
        let status = partition.reader.read(&mut out)?;
        let as_of = out.time.confirmed_at.map_or(now, |asked| asked.min(now));
        move_live_clock(&mut out, status, as_of);
        let records = out.time.records - records_before;

        partition.caught_up_since = match status {
            _ if out.time.live.as_ref().is_some_and(LiveClock::is_waiting) => None,
            ReadStatus::CaughtUp if records == 0 => partition.caught_up_since.or(Some(now)),
            ReadStatus::CaughtUp => Some(now),
            _ => None,
        };
        let quiet = partition.caught_up_since.zip(self.watermarks.idle_after);
        let idle = quiet.is_some_and(|(since, timeout)| as_of.since(since) >= timeout);
        if status == ReadStatus::Ended {
            out.mark(Mark::End { latest: out.time.latest });
        } else if std::mem::replace(&mut out.time.idle, idle) != idle {
            out.mark(if idle { Mark::Idle } else { Mark::Active });
        }
        partition.status = status;
        let is_stalled = status == ReadStatus::Behind && records == 0 && self.source.is_live();
        partition.stalled_since = is_stalled.then(|| partition.stalled_since.unwrap_or(now));
        if partition.stalled_since.take_if(|since| now.since(*since) >= STALL_NOTICE_EVERY).is_some() {
            (self.notify)(&format!(
                "time waits for the partition {}, which has more to read and has given nothing for a minute. An open \
                 transaction or a failing server can cause that.",
                label_of(&*self.source, partition.index)
            ));
        }
        partition.caught_up_at = (status == ReadStatus::CaughtUp).then_some(as_of).or(partition.caught_up_at);
        partition.lead.note_read(partition.time.watermark, records as usize);
        Ok(records > 0 || matches!(status, ReadStatus::More | ReadStatus::Ended))
    }

    fn note_progress(&mut self) {
        let of_each =
            self.partitions.iter().filter_map(|partition| Some(partition.time.live.as_ref()?.progress()));
        self.progress = of_each.reduce(Progress::merge).unwrap_or(Progress::UNKNOWN);
    }

    fn emit_periodic_watermarks(&mut self, now: ProcessingTime) {
        // The wall clock can step back.
        if (self.last_periodic..self.last_periodic + self.watermarks.interval).contains(&now) {
            return;
        }
        self.last_periodic = now;
        self.note_progress();
        let partitions = self.partitions.iter_mut().enumerate();
        for (input, Partition { time, .. }) in partitions.filter(|(_, it)| it.status != ReadStatus::Ended) {
            let of_live = time.live.as_ref().and_then(LiveClock::watermark);
            if let Some(watermark) = of_live.or_else(|| time.generator.as_mut()?.on_periodic(now)) {
                let (elements, valve) = (&mut self.elements, &mut self.valve);
                SourceOutput { elements, valve, input, time }.advance_watermark(watermark);
            }
        }
    }
}

impl<S: Source> Task for SourceTask<S> {
    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        self.discover_partitions()?;
        let (now, count) = (self.clock.now(), self.partitions.len());
        self.emit_periodic_watermarks(now);
        if let Some(source_clock) = self.guidance.clock {
            self.partitions
                .iter_mut()
                .filter_map(|it| it.time.live.as_mut())
                .for_each(|live| live.offer(source_clock, now));
        }
        let mut again_at = self.last_periodic + self.watermarks.interval;
        for _ in 0..count {
            let index = self.turn;
            self.turn = (index + 1) % count;
            let partition = &mut self.partitions[index];
            partition.is_paused =
                partition.lead.records_ahead_of(self.guidance.slowest) > LEAD_RECORDS / count;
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
            self.poll_delay = (self.poll_delay * 2).min(LONGEST_POLL);
        }
        outbox.pass_on(0, Batch::take(&mut self.elements));
        let ended = self.partitions.iter().all(|partition| partition.status == ReadStatus::Ended);
        if ended {
            self.note_progress();
        }
        Ok(if ended { Step::Finished } else { Step::Ready { again_at: Some(again_at) } })
    }

    fn snapshot(&mut self) -> Result<Option<Part>, Error> {
        let part = |it: &Partition<S::Reader>| {
            let (position, ended) =
                (codec::encode(&it.reader.position())?.into(), it.status == ReadStatus::Ended);
            Ok(PartitionPart {
                partition: it.index,
                name: self.source.partition_name(it.index),
                position,
                watermark: it.time.watermark,
                latest: it.time.latest,
                ended,
                live: it.time.live.as_ref().map(|live| live.state.clone()),
            })
        };
        Ok(Some(Part::Source(self.partitions.iter().map(part).collect::<Result<_>>()?)))
    }

    fn standing(&self) -> Option<Standing> {
        // Others would wait for ever for a partition that is caught up, or whose records make no watermark.
        let will_move = |it: &&Partition<S::Reader>| {
            matches!(it.status, ReadStatus::More | ReadStatus::Behind | ReadStatus::Unreachable)
                && !it.time.live.as_ref().is_some_and(LiveClock::is_in_grace)
                && (it.time.records == 0 || it.time.watermark > EventTime::MIN)
        };
        let slowest =
            self.partitions.iter().filter(will_move).map(|partition| partition.time.watermark).min();
        Some(Standing {
            pace: slowest.filter(|_| self.watermarks.pauses_others).unwrap_or(EventTime::MAX),
            progress: self.progress,
        })
    }

    fn go_by(&mut self, guidance: Guidance) {
        self.guidance = guidance;
    }

    fn counts(&self) -> Counts {
        Counts {
            records: self.partitions.iter().map(|partition| partition.time.records).sum(),
            ..Counts::default()
        }
    }

    fn reading(&mut self) -> Reading {
        let (is_live, now) = (self.source.is_live(), self.clock.now());
        let status = |it: &Partition<_>| {
            it.describe(label_of(&*self.source, it.index), is_live, self.watermarks.live, now)
        };
        let partitions = self.partitions.iter().map(status).collect();
        Reading { outputs: vec![self.counts().records], partitions, ..Reading::default() }
    }
}

fn live_state(stored: Option<&PartitionPart>, now: ProcessingTime) -> LiveState {
    let watermark = stored.map_or(EventTime::MIN, |part| part.watermark);
    stored.and_then(|part| part.live.clone()).unwrap_or_else(|| LiveState::starting_at(watermark, now))
}

fn move_live_clock<T: 'static>(out: &mut SourceOutput<T>, status: ReadStatus, as_of: ProcessingTime) {
    let Some(live) = &mut out.time.live else { return };
    match status {
        ReadStatus::Unreachable => live.on_unreachable(),
        ReadStatus::More | ReadStatus::Behind => live.on_reached(out.time.confirmed_at),
        ReadStatus::CaughtUp => {
            live.on_reached(None);
            live.on_caught_up(as_of);
        }
        ReadStatus::Ended => return out.time.latest = out.time.latest.min(live.on_ended()),
    }
    if let Some(watermark) = live.prompt_watermark() {
        out.advance_watermark(watermark);
    }
}
