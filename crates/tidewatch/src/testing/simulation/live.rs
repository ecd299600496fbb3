//! The simulator for live input: producers stall, lag and have wrong clocks, the wall clock steps, and the job is killed.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::producers::{LIMIT, MAX_DELAY, MAX_STALL, Shop, millis};
use super::{Divergence, STATE, World};
use crate::api::connector::{ReadStatus, RecordTime, Source, SourceOutput, SourceReader};
use crate::checkpoint::Checkpoints;
use crate::error::{Error, Result};
use crate::job::{Job, Stream};
use crate::testing::process::Process;
use crate::testing::rng::SeededRng;
use crate::time::watermark::Watermarks;
use crate::time::{EventTime, ManualClock, ProcessingTime, WallClock};

/// When the shop opens, in Unix milliseconds.
const OPENING: i64 = 1_800_000_000_000;
const HOUR: i64 = 60 * 60 * 1_000;
/// How late a sparse stream's timeout may be, after its deadline and the allowed delay.
const PROMPTLY: i64 = 2_000;

/// The start or the end of a case in a [`LiveSimulation`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseEvent {
    /// The case's number.
    pub case: u32,
    /// Whether this event ends the case.
    pub is_end: bool,
    /// The event's timestamp, which may come from a wrong clock.
    pub time: EventTime,
    /// The partition's [clock](SourceOutput::clock) when the event was read.
    pub clock: Option<EventTime>,
}

/// What one seed of a [`LiveSimulation`] put the rule through.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LiveStats {
    /// Cases that ended in time.
    pub completed: usize,
    /// Cases that did not.
    pub timeouts: usize,
    /// Partitions that stalled.
    pub stalls: usize,
    /// Partitions that ran behind.
    pub lags: usize,
    /// Cases that were stamped by a wrong clock.
    pub wrong_clocks: usize,
    /// Steps of the wall clock.
    pub steps: usize,
    /// How often the job was killed.
    pub kills: usize,
}

/// Runs a timeout rule on live input whose producers misbehave, and checks that exactly the right cases time out.
///
/// A seed decides everything. Partitions stall or fall behind for less than the longest stall. Some cases are stamped by a
/// clock that is a minute slow or fast. The wall clock steps by hours, and the job is killed and resumed on other workers.
/// One seed in six has a sparse stream instead, whose timeouts must come within two seconds.
pub struct LiveSimulation<R> {
    rule: R,
}

impl<R> LiveSimulation<R>
where
    R: for<'job> Fn(Stream<'job, CaseEvent>, LiveLimits) -> Stream<'job, u32>,
{
    /// `rule` gives the number of each case that has no end stamped within the limit of its start.
    pub fn new(rule: R) -> Self {
        Self { rule }
    }

    /// Runs the rule on this seed's input.
    ///
    /// # Errors
    /// If the job fails, or a timeout is false, missing, doubled or late.
    pub fn run(&self, seed: u64) -> Result<LiveStats, Divergence> {
        let mut rng = SeededRng::new(SeededRng::new(seed).next());
        let (shop, world) = (Arc::new(Shop::new(&mut rng)), World::new(rng.next()));
        let stats = self.play(&shop, &world, &mut rng).map_err(|error| format!("the job failed: {error}"));
        stats.and_then(|stats| check_timeouts(&shop, &world, stats)).map_err(|what| Divergence { seed, what })
    }

    fn play(&self, shop: &Arc<Shop>, world: &World, rng: &mut SeededRng) -> Result<LiveStats, Error> {
        let (clock, mut stats) = (&world.clock, LiveStats::default());
        clock.step_to(ProcessingTime::from_unix_millis(OPENING));
        clock.advance(millis(shop.job_starts));
        let (is_dated, confirms_after) = (rng.one_in(2), millis(rng.pick(&[0, 50, 200])));
        let broker = Broker { shop: Arc::clone(shop), clock: Arc::clone(clock), is_dated, confirms_after };
        let mut process = self.start(&broker, world, rng)?;
        // A clock step that no checkpoint has recorded looks like downtime after a kill, so faults are some seconds
        // apart.
        let (mut calm_until, mut wall_error) = (shop.job_starts + 5_000, 0);
        let (last_arrival, over_at) = (shop.last_arrival(), shop.over_at());
        while let now = true_time(clock)
            && now < over_at
        {
            let is_busy = now < last_arrival + 2 * LIMIT;
            let passed = millis(if is_busy { rng.pick(&[100, 200, 300]) } else { 4_000 });
            clock.advance(passed);
            if is_busy && now >= calm_until && rng.one_in(40) {
                calm_until = now + 5_000;
                if rng.one_in(2) {
                    let error = if wall_error == 0 { rng.pick(&[HOUR, -2 * HOUR]) } else { 0 };
                    clock.step_to(ProcessingTime::from_unix_millis(OPENING + true_time(clock) + error));
                    (wall_error, stats.steps) = (error, stats.steps + 1);
                } else {
                    drop(process);
                    world.disk.state().cut_power();
                    clock.advance(millis(rng.pick(&[0, 1_000])));
                    (process, stats.kills) = (self.start(&broker, world, rng)?, stats.kills + 1);
                }
            }
            process.tick(passed);
            run_until_idle(&mut process, rng)?;
        }
        process.checkpoint()?;
        run_until_idle(&mut process, rng).map(|()| stats)
    }

    fn start(&self, broker: &Broker, world: &World, rng: &mut SeededRng) -> Result<Process, Error> {
        let checkpoints = Checkpoints::on_disk(world.disk.clone(), Path::new(STATE))?;
        let job = Job::new().with_workers(1 + rng.below(2)).with_checkpoints(checkpoints);
        let source = |source| {
            let log = Log { broker: broker.clone(), source, partition: 0, next: 0 };
            let watermarks =
                Watermarks::bounded_disorder(millis(MAX_DELAY)).with_max_stall(millis(MAX_STALL));
            job.source(&format!("source {source}"), log, watermarks.with_interval(millis(100)))
        };
        let events = (1..broker.shop.sources.len()).map(source).fold(source(0), Stream::union);
        let clock = world.clock.clone();
        let file =
            world.file("timeouts", move |case: &u32, line| Ok(write!(line, "{case} {}", true_time(&clock))?));
        let limits = LiveLimits { within: millis(LIMIT), max_delay: millis(MAX_DELAY) };
        (self.rule)(events, limits).sink_exactly_once("timeouts", file);
        Process::start(job, None, &world.clock)
    }
}

/// The settings for the rule of a [`LiveSimulation`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LiveLimits {
    /// How soon after its start a case must end.
    pub within: Duration,
    /// The disorder that the sources allow.
    pub max_delay: Duration,
}

/// Milliseconds since the shop opened, whatever the wall clock says.
fn true_time(clock: &ManualClock) -> i64 {
    clock.monotonic().as_millis() as i64
}

/// Runs tasks and delivers messages in random order, until there is nothing to do.
fn run_until_idle(process: &mut Process, rng: &mut SeededRng) -> Result<(), Error> {
    loop {
        let has_run = (process.busy_channels() == 0 || rng.one_in(3))
            && process.run_a_task(rng.next() as usize >> 1, None)?;
        match process.busy_channels() {
            _ if has_run => {}
            0 => break,
            busy => process.deliver(rng.below(busy))?,
        }
    }
    if process.coordinator.has_started() { process.commit_output() } else { Ok(()) }
}

fn check_timeouts(shop: &Shop, world: &World, stats: LiveStats) -> Result<LiveStats, String> {
    let text = String::from_iter(world.outputs().values().map(|bytes| String::from_utf8_lossy(bytes)));
    let mut fired = vec![Vec::new(); shop.cases.len()];
    for line in text.lines() {
        let (case, at) = line.split_once(' ').unwrap_or_default();
        let parsed = case.parse::<usize>().ok().zip(at.parse::<i64>().ok());
        let known = parsed.and_then(|(case, at)| fired.get_mut(case).map(|moments| moments.push(at)));
        known.ok_or_else(|| format!("the timeout {line:?} is of no case"))?;
    }
    for (number, (case, fired)) in shop.cases.iter().zip(fired).enumerate() {
        let must_be_prompt = shop.is_sparse && case.has_right_clock && stats.kills == 0;
        let fault = match fired[..] {
            [at, ..] if case.ends_in_time => format!("ended in time, and timed out at {at} ms"),
            [] if !case.ends_in_time => "never timed out".to_owned(),
            [_, _, ..] => "timed out twice".to_owned(),
            [at] if must_be_prompt && at > case.started + LIMIT + MAX_DELAY + PROMPTLY => {
                format!("timed out only at {at} ms")
            }
            _ => continue,
        };
        return Err(format!("case {number}, which started at {} ms, {fault}", case.started));
    }
    let completed = shop.cases.iter().filter(|case| case.ends_in_time).count();
    let wrong_clocks = shop.cases.iter().filter(|case| !case.has_right_clock).count();
    let Shop { stalls, lags, .. } = *shop;
    Ok(LiveStats { completed, timeouts: shop.cases.len() - completed, stalls, lags, wrong_clocks, ..stats })
}

/// The simulated broker, and what its readers can learn from it.
#[derive(Clone)]
struct Broker {
    shop: Arc<Shop>,
    clock: Arc<ManualClock>,
    /// Whether the broker says when each record arrived, by a clock that is right.
    is_dated: bool,
    /// How out of date the broker's word on a partition's end is.
    confirms_after: Duration,
}

/// One of the shop's sources, or the reader of one of its partitions.
#[derive(Clone)]
struct Log {
    broker: Broker,
    source: usize,
    partition: usize,
    next: usize,
}

impl Source for Log {
    type Record = CaseEvent;
    type Position = usize;
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(self.broker.shop.sources[self.source].len())
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, partition: usize, after: Option<usize>) -> Result<Self> {
        Ok(Self { partition, next: after.unwrap_or(0), ..self.clone() })
    }
}

impl SourceReader for Log {
    type Record = CaseEvent;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<CaseEvent>) -> Result<ReadStatus> {
        let Broker { shop, clock, is_dated, confirms_after } = &self.broker;
        let unread = &shop.sources[self.source][self.partition][self.next..];
        for sent in unread.iter().take_while(|sent| sent.arrives <= true_time(clock)) {
            let time = EventTime::from_unix_millis(OPENING + sent.stamp);
            let written = is_dated.then(|| ProcessingTime::from_unix_millis(OPENING + sent.arrives));
            let event = CaseEvent { case: sent.case, is_end: sent.is_end, time, clock: out.clock() };
            out.emit_all(written, [(RecordTime::Own(time), event)]);
            self.next += 1;
        }
        out.confirmed_at(out.now() - *confirms_after);
        Ok(ReadStatus::CaughtUp)
    }

    fn position(&self) -> usize {
        self.next
    }
}
