//! The harness for whole jobs.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::connectors::{Input, is_end};
use super::disk::SimulatedDisk;
use super::process::Process;
use crate::api::handle::StateScope;
use crate::api::query::{Answer, KeyRead, StateTypes, copy};
use crate::checkpoint::Checkpoints;
use crate::codec::Data;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::key::{Key, KeyHasher};
use crate::report::Counts;
use crate::time::element::{Element, Marker};
use crate::time::{EventTime, ManualClock, ProcessingTime};
use crate::util::tuning::Tuning;
use crate::worker::KeyQuery;

const PATIENCE_WITH_CALLS: Duration = Duration::from_secs(60);

/// Runs any job by hand, on one thread: windows, two inputs, broadcasts, joins, asynchronous calls, or several in a row.
///
/// Each method returns when the job has nothing more to do, and fails as [`Job::run`] would. The wall clock starts at
/// the Unix epoch and moves only when told to. It also times asynchronous calls and their retries.
///
/// ```
/// use std::time::Duration;
/// use tidewatch::testing::{Input, JobHarness, Output};
/// use tidewatch::{EventTime, Windows};
///
/// let (amounts, sums, at) = (Input::<u32>::new(), Output::new(), EventTime::from_unix_millis);
/// let mut harness = JobHarness::new(|job| {
///     amounts.stream(job, "amounts")
///         .window_all(Windows::tumbling(Duration::from_secs(1)))
///         .reduce("sum", |a, b| a + b)
///         .sink("sums", sums.clone());
/// })?;
/// harness.send(&amounts, at(100), 3)?;
/// harness.restart(4)?;
/// harness.send(&amounts, at(900), 4)?;
/// harness.advance_watermark(&amounts, at(999))?;
/// assert_eq!(sums.take(), [(at(999), 7)]);
/// # Ok::<(), tidewatch::Error>(())
/// ```
pub struct JobHarness<'a> {
    build: Box<dyn Fn(&Job) + 'a>,
    disk: Arc<SimulatedDisk>,
    clock: Arc<ManualClock>,
    spills: bool,
    /// `None` after a failure.
    running: Option<Process>,
}

impl<'a> JobHarness<'a> {
    /// Starts a job with one worker. `build` adds its sources, functions and sinks, and is called again at each restart.
    pub fn new(build: impl Fn(&Job) + 'a) -> Result<Self, Error> {
        Self::open(Box::new(build), false)
    }

    /// The same with no memory to spare, so that all state goes through its codec and the disk at once.
    pub fn spilling(build: impl Fn(&Job) + 'a) -> Result<Self, Error> {
        Self::open(Box::new(build), true)
    }

    fn open(build: Box<dyn Fn(&Job) + 'a>, spills: bool) -> Result<Self, Error> {
        let disk = Arc::new(SimulatedDisk::new(0));
        let mut harness = Self { build, disk, clock: Arc::default(), spills, running: None };
        harness.start(1).map(|()| harness)
    }

    /// Gives an input a record.
    pub fn send<T: Send + 'static>(
        &mut self,
        input: &Input<T>,
        time: EventTime,
        record: T,
    ) -> Result<(), Error> {
        self.feed(input, Element::Record(time, record))
    }

    /// Raises an input's watermark. A lower one is ignored.
    pub fn advance_watermark<T: Send + 'static>(
        &mut self,
        input: &Input<T>,
        watermark: EventTime,
    ) -> Result<(), Error> {
        self.feed(input, Element::Marker(Marker::Watermark(watermark)))
    }

    /// Ends an input as a finite source does. The functions after it end when all of theirs have.
    pub fn end_input<T: Send + 'static>(&mut self, input: &Input<T>) -> Result<(), Error> {
        self.feed(input, Element::Marker(Marker::End { latest: EventTime::MIN }))
    }

    /// Sets the wall clock with no time passing, as a correction or a mistake would, and does all that is then due.
    pub fn step_wall_clock(&mut self, now: ProcessingTime) -> Result<(), Error> {
        self.clock.step_to(now);
        self.settle()
    }

    /// Lets time pass until the wall clock reads `now`, and does all that is then due.
    pub fn set_processing_time(&mut self, now: ProcessingTime) -> Result<(), Error> {
        self.clock.set(now);
        self.settle()
    }

    /// Does all that has become possible, such as after the test has let an asynchronous call finish.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.drive(|process| process.settle())
    }

    /// Waits, in real time, until every asynchronous call has been answered. For calls to a real server.
    ///
    /// The wall clock stands still meanwhile, so no call times out, and a retry with a delay is not made.
    ///
    /// # Errors
    /// Also if that takes more than a minute.
    pub fn wait_for_calls(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        while self.drive(|process| process.settle().map(|()| process.awaits_calls()))? {
            if began.elapsed() > PATIENCE_WITH_CALLS {
                let why = "a call is still unanswered: does it wait for `set_processing_time`?";
                return Err(Error::new(why));
            }
            std::thread::park_timeout(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Takes a checkpoint, and publishes the output of exactly-once sinks.
    pub fn checkpoint(&mut self) -> Result<(), Error> {
        self.drive(|process| {
            process.checkpoint()?;
            process.commit_output()
        })
    }

    /// Takes a checkpoint, cuts the power, and resumes with this many workers.
    pub fn restart(&mut self, workers: usize) -> Result<(), Error> {
        self.drive(|process| {
            process.stop.request();
            process.checkpoint()
        })?;
        self.running = None;
        self.disk.state().cut_power();
        self.start(workers)
    }

    /// Takes a checkpoint, and returns the counts of the source, operator or sink with this id.
    pub fn counts(&mut self, id: &str) -> Result<Counts, Error> {
        self.checkpoint()?;
        let counts = self.drive(|process| Ok(process.coordinator.manifest.counts.get(id).cloned()))?;
        counts.ok_or_else(|| Error::new(format!("the job has nothing with the id `{id}`")))
    }

    /// The watermark of the source or function with this id, if it has one yet. With two inputs it is the slower one's.
    pub fn watermark(&mut self, id: &str) -> Result<Option<EventTime>, Error> {
        let node = self.drive(|process| Ok(process.plan.nodes.iter().position(|node| node.id == id)))?;
        let node = node.ok_or_else(|| Error::new(format!("the job has nothing with the id `{id}`")))?;
        self.drive(|process| Ok(process.watermark(node)))
    }

    /// A key's `State` and timers in the keyed function with this id, which may have two inputs or a broadcast one.
    pub fn state<K: Key, S: Data>(&mut self, id: &str, key: K) -> Result<Answer<Option<S>>, Error> {
        self.read(id, key, |state: Option<&S>, _| state.map(copy).transpose())
    }

    /// Like [`state`](Self::state), but calls `read` with the key's `State` and its handles.
    pub fn read<K: Key, S: Data, T: Send + 'static>(
        &mut self,
        id: &str,
        key: K,
        read: impl FnOnce(Option<&S>, &StateScope) -> Result<T> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        let plan = self.drive(|process| Ok(Arc::clone(&process.plan)))?;
        let node = StateTypes::of::<K, S>()
            .find(id, plan.nodes.iter().map(|it| (it.id.as_str(), it.state_types)))?;
        let (hash, (reply, answer)) = (KeyHasher::default().hash(&key)?, channel());
        let read = Box::new(KeyRead::new(key, read, move |answer| _ = reply.send(answer)));
        self.running.as_mut().into_iter().zip([read as _]).for_each(|(process, read)| {
            process.ask(KeyQuery { node, hash, after: EventTime::MIN, read });
        });
        answer.try_recv().map_err(Error::new)?
    }

    fn start(&mut self, workers: usize) -> Result<(), Error> {
        let checkpoints = Checkpoints::on_disk(self.disk.clone(), Path::new("/state"))?;
        let job = Job::new().with_workers(workers).with_checkpoints(checkpoints).with_encoded_exchanges();
        (self.build)(&job);
        let least = Tuning::for_share(0);
        let tiny = Tuning { measure_every: 1, file_bytes: 600, chunk_bytes: 100, leaf_bytes: 60, ..least };
        let job = job.with_memory(if self.spills { 0 } else { usize::MAX });
        self.running = Some(Process::start(job, self.spills.then_some(tiny), &self.clock)?);
        self.settle()
    }

    fn feed<T: Send + 'static>(&mut self, input: &Input<T>, element: Element<T>) -> Result<(), Error> {
        if input.queue().back().is_some_and(is_end) {
            return Err(Error::new("the harness's input has already ended"));
        }
        input.queue().push_back(element);
        self.settle()?;
        let unread = "the input was not read: it is not in the job, or unanswered calls hold it back";
        if input.queue().front().is_none_or(is_end) { Ok(()) } else { Err(Error::new(unread)) }
    }

    fn drive<T>(&mut self, act: impl FnOnce(&mut Process) -> Result<T, Error>) -> Result<T, Error> {
        let process =
            self.running.as_mut().ok_or_else(|| Error::new("the harness's job has already failed"))?;
        act(process).inspect_err(|_| self.running = None)
    }
}
