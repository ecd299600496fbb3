//! The whole-job simulator: deterministic runs through crashes and disk faults.

mod live;
mod producers;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use live::{CaseEvent, LiveLimits, LiveSimulation, LiveStats};

use super::disk::{DiskFault, SimulatedDisk};
use super::process::Process;
use super::rng::SeededRng;
use crate::api::connector::FileSink;
use crate::checkpoint::Checkpoints;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::report::Report;
use crate::time::ManualClock;
use crate::util::tuning::Tuning;

const STATE: &str = "/state";
const MOST_FAULTS: usize = 6;

/// Runs a whole job through crashes, and checks that its output is that of an undisturbed run.
///
/// A seed decides everything, so a failure can be replayed: the number of workers in each life, the order in which
/// tasks run and messages arrive, the clock, the memory budget, and the faults. Those are stops, kills and power cuts
/// at any step or disk operation, torn writes, a full disk, and failed syncs.
///
/// The job must give the same lines whatever the order of arrival, as one in time order with no late records does. Its
/// sources must be replayable and have no threads, like [`ListSource`](crate::connector::ListSource). Keep it small: a
/// few hundred records already spill, because the simulator shrinks every buffer.
///
/// ```
/// use std::io::Write;
/// use tidewatch::connector::ListSource;
/// use tidewatch::testing::Simulation;
/// use tidewatch::{EventTime, Watermarks};
///
/// let simulation = Simulation::new(|job, world| {
///     let numbers = (0..50).map(|n| (EventTime::from_unix_millis(n), n)).collect();
///     job.source("numbers", ListSource::new([numbers]), Watermarks::in_order())
///         .map(|n| n * n)
///         .sink_exactly_once("out", world.file("squares", |n: &i64, line| Ok(write!(line, "{n}")?)));
/// });
/// for seed in 0..20 {
///     simulation.run(seed)?;
/// }
/// # Ok::<(), tidewatch::testing::Divergence>(())
/// ```
pub struct Simulation<B> {
    build: B,
}

/// The content of each output file.
type Outputs = BTreeMap<PathBuf, Vec<u8>>;

/// The simulated machine, which holds a job's output files.
pub struct World {
    disk: Arc<SimulatedDisk>,
    clock: Arc<ManualClock>,
}

impl World {
    /// The real [`FileSink`], on the simulated disk. Its lines are what the simulation compares, in any order.
    pub fn file<T, F: Fn(&T, &mut Vec<u8>) -> Result<()>>(&self, name: &str, format: F) -> FileSink<F> {
        FileSink::on_disk(self.disk.clone(), Path::new("/").join(format!("{name}.out")), format)
    }

    fn new(seed: u64) -> Self {
        Self { disk: Arc::new(SimulatedDisk::new(seed)), clock: Arc::default() }
    }

    fn outputs(&self) -> Outputs {
        let disk = self.disk.state();
        let paths = disk.paths().filter(|path| path.extension().is_some_and(|it| it == "out"));
        paths.map(|path| (path.clone(), disk.content(path).to_vec())).collect()
    }

    /// The outputs, with each of `paths` only as far as the first zero that a power cut has left.
    fn outputs_up_to_zeros(&self, paths: &BTreeSet<PathBuf>) -> Outputs {
        let mut outputs = self.outputs();
        for (_, text) in outputs.iter_mut().filter(|(path, _)| paths.contains(*path)) {
            text.truncate(memchr::memchr(0, text).unwrap_or(text.len()));
        }
        outputs
    }
}

/// What one seed put a job through.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SimulationStats {
    /// How often the job was started.
    pub lives: usize,
    /// How many of those starts went on from a checkpoint.
    pub resumes: usize,
    /// How many of those runs ended in a power cut.
    pub power_cuts: usize,
    /// The lines in the job's output.
    pub lines: usize,
}

/// A seed under which a job failed, never finished, or gave other output than undisturbed.
#[derive(thiserror::Error)]
#[error("with seed {seed}, {what}")]
#[non_exhaustive]
pub struct Divergence {
    /// Run this seed again to see the same thing.
    pub seed: u64,
    /// What went wrong.
    pub what: String,
}

/// The same as `Display`, because this is what a failed test prints.
impl fmt::Debug for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// After how many steps one run of a job is ended, unless the job finishes first.
#[derive(Clone, Copy)]
enum Ending {
    KilledAt(usize),
    StoppedAt(usize),
    /// A run that takes longer than this is taken to hang.
    FinishesBy(usize),
}

impl<B: Fn(&Job, &World)> Simulation<B> {
    /// `build` adds the job's sources, functions and sinks. It is called for each of the job's lives.
    pub fn new(build: B) -> Self {
        Self { build }
    }

    /// Runs the job undisturbed, and then under the faults of this seed.
    ///
    /// # Errors
    /// If the two differ in their lines or their counts, if a line is ever taken back, or if the job doesn't finish
    /// once the faults stop.
    pub fn run(&self, seed: u64) -> Result<SimulationStats, Divergence> {
        self.compare(seed, &|_, _| {}).map_err(|what| Divergence { seed, what })
    }

    /// `prepare` is called at each start of the job under faults.
    fn compare(&self, seed: u64, prepare: &dyn Fn(&World, &mut Process)) -> Result<SimulationStats, String> {
        let (mut rng, calm) = (SeededRng::new(SeededRng::new(seed).next()), World::new(0));
        let undisturbed = self
            .start(&calm, Job::new().with_workers(1), None)
            .and_then(|process| run_to_end(process, Ending::FinishesBy(usize::MAX), &mut rng));
        let (report, steps) = undisturbed.map_err(|error| format!("the undisturbed run failed: {error}"))?;

        let (world, mut stats, mut seen) =
            (World::new(rng.next()), SimulationStats::default(), Outputs::new());
        let mut unstaged = BTreeSet::new();
        let (faults, patience) = (1 + rng.below(MOST_FAULTS), Ending::FinishesBy(1_000_000 + 2_000 * steps));
        let last = loop {
            let scale = rng.pick(&[100, 2 * steps, 8 * steps]);
            let fault = (rng.below(scale / 16 + 20), rng.pick(&[DiskFault::Death, DiskFault::Error]));
            let (ending, fault) = match rng.below(5) {
                _ if stats.lives >= faults => (patience, None),
                0 => (Ending::StoppedAt(rng.below(scale)), None),
                1 | 2 => (Ending::KilledAt(rng.below(scale)), None),
                _ => (patience, Some(fault)),
            };
            (world.disk.state().fault, stats.lives) = (fault, stats.lives + 1);
            let ended = Checkpoints::on_disk(world.disk.clone(), Path::new(STATE)).and_then(|checkpoints| {
                stats.resumes += usize::from(checkpoints.is_resuming());
                let (workers, memory) = (1 + rng.below(4), rng.pick(&[0, 5_000, 40_000, 1 << 30]));
                let checkpoints = checkpoints.every(Duration::from_millis(rng.pick(&[1, 200, 2_000])));
                let job = Job::new().with_workers(workers).with_memory(memory).with_checkpoints(checkpoints);
                let job = if rng.one_in(2) { job.with_encoded_exchanges() } else { job };
                let mut process = self.start(&world, job, Some(tiny(&mut rng)))?;
                prepare(&world, &mut process);
                let queues = process.coordinator.job.queues.values().filter(|queue| queue.is_unstaged());
                unstaged.extend(queues.filter_map(|queue| queue.output().file.map(PathBuf::from)));
                run_to_end(process, ending, &mut rng)
            });
            let happened = world.disk.state().happened.take();
            world.disk.state().fault = None;
            never_taken_back(&mut seen, world.outputs_up_to_zeros(&unstaged))?;
            match ended {
                Err(error) if happened.is_none() => {
                    return Err(format!("life {} failed: {error}", stats.lives));
                }
                Ok((Some(report), _)) if stats.lives > faults && !report.was_stopped() => break report,
                _ if rng.one_in(2) => {
                    world.disk.state().cut_power();
                    stats.power_cuts += 1;
                    // The unstaged lines that it has lost are written again, but perhaps in another order.
                    let left = world.outputs_up_to_zeros(&unstaged);
                    for (path, seen) in seen.iter_mut().filter(|(path, _)| unstaged.contains(*path)) {
                        seen.truncate(left.get(path).map_or(0, Vec::len));
                    }
                }
                _ => {}
            }
        };
        // A job that says it is done has made its output durable.
        world.disk.state().cut_power();
        stats.lines = same_lines(&calm.outputs(), &world.outputs())?;
        same_counts(&report.unwrap_or_default(), &last).map(|()| stats)
    }

    fn start(&self, world: &World, job: Job, tuning: Option<Tuning>) -> Result<Process, Error> {
        (self.build)(&job, world);
        Process::start(job, tuning, &world.clock)
    }
}

/// Returns the report, unless the job was killed, and the steps taken.
fn run_to_end(
    mut process: Process,
    ending: Ending,
    rng: &mut SeededRng,
) -> Result<(Option<Report>, usize), Error> {
    let slow_node = rng.below(2 * process.plan.nodes.len() + 1);
    let mut steps = 0;
    while !random_step(&mut process, slow_node, rng)? {
        steps += 1;
        match ending {
            Ending::KilledAt(step) if steps > step => return Ok((None, steps)),
            Ending::StoppedAt(step) if steps > step + 1_000_000 => {
                return Err(Error::new("it never stopped"));
            }
            Ending::StoppedAt(step) if steps > step => process.stop.request(),
            Ending::FinishesBy(step) if steps > step => return Err(Error::new("it never finished")),
            _ => {}
        }
    }
    Ok((Some(process.coordinator.close()?), steps))
}

/// Lets time pass, commits output, delivers a message or runs a task. The `slow_node` gets few turns, as a slow sink or
/// function would. Returns whether the run is ready to be closed.
fn random_step(process: &mut Process, slow_node: usize, rng: &mut SeededRng) -> Result<bool, Error> {
    match rng.below(16) {
        0 => {
            let passed = Duration::from_millis(rng.pick(&[1, 1, 10, 100]));
            process.clock.advance(passed);
            process.tick(passed);
        }
        1 if process.coordinator.has_started() && rng.one_in(2) => _ = process.commit_some(rng.one_in(2))?,
        2..9 if process.busy_channels() > 0 => process.deliver(rng.below(process.busy_channels()))?,
        _ => {
            let first = rng.next() as usize >> 1;
            process.run_a_task(first, (!rng.one_in(12)).then_some(slow_node))?;
        }
    }
    Ok(process.coordinator.is_over() && !process.coordinator.committer.has_uncommitted_output())
}

fn tiny(rng: &mut SeededRng) -> Tuning {
    Tuning {
        callbacks_per_step: rng.pick(&[2, 7, 100]),
        measure_every: rng.pick(&[1, 5]),
        file_bytes: rng.pick(&[100, 600, 10_000]),
        chunk_bytes: rng.pick(&[1, 100]),
        leaf_bytes: rng.pick(&[20, 200]),
        small_files: rng.pick(&[2, 6]),
        snapshot_every: Duration::MAX,
        snapshot_pause: rng.pick(&[Duration::ZERO, Duration::from_secs(1)]),
        staged_bytes: rng.pick(&[200, 1 << 30]),
        unpublished_bytes: rng.pick(&[100, 1 << 30]),
    }
}

/// A power cut may shorten a file or zero its end for a while, but no byte that a reader has seen may ever become another.
fn never_taken_back(seen: &mut Outputs, now: Outputs) -> Result<(), String> {
    for (path, now) in now {
        let seen = seen.entry(path.clone()).or_default();
        seen.resize(seen.len().max(now.len()), 0);
        for (seen, now) in seen.iter_mut().zip(now).filter(|(_, now)| *now != 0) {
            if ![0, now].contains(&std::mem::replace(seen, now)) {
                return Err(format!("a line of {} was taken back", path.display()));
            }
        }
    }
    Ok(())
}

fn same_lines(expected: &Outputs, got: &Outputs) -> Result<usize, String> {
    let (mut surplus, mut lines) = (BTreeMap::<_, isize>::new(), 0);
    for (files, sign) in [(expected, -1), (got, 1)] {
        for (path, text) in files {
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                *surplus.entry((path, line)).or_default() += sign;
                lines += usize::from(sign == 1);
            }
        }
    }
    surplus.into_iter().find(|(_, surplus)| *surplus != 0).map_or(Ok(lines), |((path, line), surplus)| {
        let what = if surplus > 0 { "has an extra" } else { "lacks the" };
        Err(format!("{} {what} line {:?}", path.display(), String::from_utf8_lossy(line)))
    })
}

fn same_counts(expected: &Report, got: &Report) -> Result<(), String> {
    let differing = expected.operators.iter().find(|(id, counts)| got.operator(id) != Some(counts));
    differing
        .map_or(Ok(()), |(id, counts)| Err(format!("`{id}` counted {:?}, not {counts:?}", got.operator(id))))
}

#[cfg(test)]
mod tests;
