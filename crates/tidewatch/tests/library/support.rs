use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::*;

pub fn at(millis: i64) -> EventTime {
    EventTime::from_unix_millis(millis)
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Waits for what another thread will bring about. The limit only turns a hang into a failure.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(ms(1));
    }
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
}

impl<T: Data, Out: Send + 'static> Script<T, Out> {
    pub fn new(
        body: impl Fn(Call<T>, &mut Option<i64>, &mut Context<Self>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { body: Box::new(body), end: EndOfInput::default() }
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
