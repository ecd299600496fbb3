use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::Write;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{FileSink, ReadStatus, Source, SourceOutput, SourceReader, TwoStepSink};
use tidewatch::*;
pub use tidewatch_services::eventually;

pub fn at(millis: i64) -> EventTime {
    EventTime::from_unix_millis(millis)
}

pub fn wall(millis: i64) -> ProcessingTime {
    ProcessingTime::from_unix_millis(millis)
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Debug, PartialEq)]
pub enum Call<T> {
    Record(T),
    Timer(Timer),
    Unfired(Timer),
}

type Body<T, Out> =
    dyn Fn(Call<T>, &mut Option<i64>, &mut Context<Script<T, Out>>) -> Result<()> + Send + Sync;

/// A keyed function written as one closure.
pub struct Script<T: Data, Out: Send + 'static> {
    body: Box<Body<T, Out>>,
    end: EndOfInput,
    declare: Box<dyn Fn(&mut States) + Send + Sync>,
}

impl<T: Data, Out: Send + 'static> Script<T, Out> {
    pub fn new(
        body: impl Fn(Call<T>, &mut Option<i64>, &mut Context<Self>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { body: Box::new(body), end: EndOfInput::default(), declare: Box::new(|_| {}) }
    }

    pub fn declaring(self, handle: impl StateHandle + Send + Sync + 'static) -> Self {
        let earlier = self.declare;
        Self { declare: Box::new(move |states| earlier(states.declare(&handle))), ..self }
    }

    pub fn stopping_the_clock(self) -> Self {
        Self { end: EndOfInput::StopClock, ..self }
    }
}

impl<T: Data, Out: Send + 'static> KeyedProcessFunction for Script<T, Out> {
    type Key = u32;
    type In = T;
    type Out = Out;
    type State = i64;

    fn process_element(&self, record: T, state: &mut Option<i64>, cx: &mut Context<Self>) -> Result<()> {
        (self.body)(Call::Record(record), state, cx)
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<i64>, cx: &mut Context<Self>) -> Result<()> {
        (self.body)(Call::Timer(timer), state, cx)
    }

    fn on_unfired_timer(&self, timer: Timer, state: &mut Option<i64>, cx: &mut Context<Self>) -> Result<()> {
        (self.body)(Call::Unfired(timer), state, cx)
    }

    fn end_of_input(&self) -> EndOfInput {
        self.end
    }

    fn declare_state(&self, states: &mut States) {
        (self.declare)(states);
    }
}

/// A source written as a closure of the partition and the number of reads so far.
pub struct Reads<T, F> {
    partitions: usize,
    read: Arc<F>,
    records: PhantomData<fn() -> T>,
}

pub fn reads<T, F>(partitions: usize, read: F) -> Reads<T, F>
where
    F: Fn(usize, u64, &mut SourceOutput<T>) -> Result<ReadStatus>,
{
    Reads { partitions, read: Arc::new(read), records: PhantomData }
}

pub struct Reader<T, F> {
    partition: usize,
    reads: u64,
    read: Arc<F>,
    records: PhantomData<fn() -> T>,
}

impl<T: Send + 'static, F> Source for Reads<T, F>
where
    F: Fn(usize, u64, &mut SourceOutput<T>) -> Result<ReadStatus> + Send + Sync + 'static,
{
    type Record = T;
    type Position = u64;
    type Reader = Reader<T, F>;

    fn partitions(&self) -> Result<usize> {
        Ok(self.partitions)
    }

    fn open(&self, partition: usize, after: Option<u64>) -> Result<Reader<T, F>> {
        Ok(Reader { partition, reads: after.unwrap_or(0), read: self.read.clone(), records: PhantomData })
    }
}

impl<T: 'static, F> SourceReader for Reader<T, F>
where
    F: Fn(usize, u64, &mut SourceOutput<T>) -> Result<ReadStatus> + 'static,
{
    type Record = T;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        self.reads += 1;
        (self.read)(self.partition, self.reads - 1, out)
    }

    fn position(&self) -> u64 {
        self.reads
    }
}

/// A state folder and an output file, for a job that is run more than once.
pub struct Site(tempfile::TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints::open(self.path("state")).unwrap().every(ms(10))
    }

    pub fn sink<T: Debug + 'static>(&self) -> impl TwoStepSink<T> + use<T> {
        FileSink::new(self.path("out"), |record: &T, line: &mut Vec<u8>| Ok(write!(line, "{record:?}")?))
    }

    pub fn lines(&self) -> Vec<String> {
        std::fs::read_to_string(self.path("out")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Runs a function over the numbers up to `records`, all at one instant, and stops at a checkpoint.
    pub fn run_script<Out: Debug + Send + 'static>(
        &self,
        job: Job,
        records: u64,
        key: fn(u64) -> u32,
        script: Script<u64, Out>,
    ) -> Result<Report, Error> {
        let stop = Stop::new();
        let job = job.with_stop(stop.clone());
        job.source("numbers", up_to(records, Some(&stop), |n| (at(0), n)), Watermarks::in_order())
            .key_by(move |&n| key(n))
            .process("script", script)
            .sink_exactly_once("out", self.sink());
        job.run()
    }

    pub fn job(&self) -> Job {
        Job::new().with_checkpoints(self.checkpoints())
    }

    pub fn state_bytes(&self) -> usize {
        self.state().values().map(Vec::len).sum()
    }

    /// Each file of the state but the job's status and its output's progress, with its bytes.
    pub fn state(&self) -> BTreeMap<String, Vec<u8>> {
        let files = std::fs::read_dir(self.path("state")).unwrap().map(Result::unwrap);
        files
            .filter(|file| {
                !["status", "progress"].iter().any(|it| file.file_name().to_string_lossy().starts_with(it))
            })
            .map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap()))
            .collect()
    }
}

/// Gives `records` from its position on, a thousand at a time. Then it ends or, given a stop, asks for it once all
/// of them have been through a checkpoint.
pub fn up_to<T: Send + 'static>(
    records: u64,
    stop: Option<&Stop>,
    record: impl Fn(u64) -> (EventTime, T) + Send + Sync + 'static,
) -> impl Source<Record = T> + 'static {
    Counted {
        records,
        stop: stop.cloned(),
        record: Arc::new(record),
        position: 0,
        checkpoints_at_end: AtomicU64::new(0),
    }
}

struct Counted<T> {
    records: u64,
    stop: Option<Stop>,
    record: Arc<dyn Fn(u64) -> (EventTime, T) + Send + Sync>,
    position: u64,
    checkpoints_at_end: AtomicU64,
}

impl<T: Send + 'static> Source for Counted<T> {
    type Record = T;
    type Position = u64;
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn open(&self, _: usize, after: Option<u64>) -> Result<Self> {
        Ok(Self {
            stop: self.stop.clone(),
            record: self.record.clone(),
            position: after.unwrap_or(0),
            checkpoints_at_end: AtomicU64::new(0),
            ..*self
        })
    }
}

impl<T: 'static> SourceReader for Counted<T> {
    type Record = T;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        let next = self.records.min(self.position.saturating_add(1000));
        (self.position..next).map(&*self.record).for_each(|(time, record)| out.emit(time, record));
        Ok(match (std::mem::replace(&mut self.position, next) < next, &self.stop) {
            (true, _) => ReadStatus::More,
            (false, None) => ReadStatus::Ended,
            (false, Some(_)) => ReadStatus::CaughtUp,
        })
    }

    fn position(&self) -> u64 {
        if self.position == self.records && self.checkpoints_at_end.fetch_add(1, SeqCst) == 1 {
            self.stop.iter().for_each(Stop::request);
        }
        self.position
    }
}
