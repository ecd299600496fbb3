//! Side output handles, and the buffers that a function's outputs fill.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::error::{Cause, Result};
use crate::time::EventTime;
use crate::time::element::Marker;
use crate::time::elements::Elements;

/// A typed handle to a side output, like Flink's `OutputTag`. [`Job::side_output`](crate::Job::side_output) makes one.
///
/// Write to it with [`KeyedContext::output`](crate::KeyedContext::output), and read it with
/// [`Stream::side_output`](crate::Stream::side_output).
///
/// `N` holds the name. A handle with a constant name is `Copy`. One from
/// [`Job::side_output_named`](crate::Job::side_output_named) owns its name, and is cheap to clone.
pub struct SideOutput<T, N = &'static str> {
    pub(crate) name: N,
    records: PhantomData<fn(T) -> T>,
}

/// The side output for an input's late records, if it has one.
pub(crate) type LateOutput<T> = Option<SideOutput<T, Arc<str>>>;

impl<T, N: AsRef<str>> SideOutput<T, N> {
    pub(crate) const fn new(name: N) -> Self {
        Self { name, records: PhantomData }
    }
}

impl<T> SideOutput<T> {
    /// The name that the handle was made with.
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<T, N: Clone> Clone for SideOutput<T, N> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), records: PhantomData }
    }
}

impl<T, N: Copy> Copy for SideOutput<T, N> {}

impl<T, N: fmt::Debug> fmt::Debug for SideOutput<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SideOutput").field(&self.name).finish()
    }
}

/// A side output's `Elements<T>` with `T` erased. The handle knows the type, and downcasts.
pub(crate) trait SideBuffer: Any {
    fn mark(&mut self, marker: Marker);
    fn take_batch(&mut self) -> Option<Box<dyn Any + Send>>;
}

impl<T: Send + 'static> SideBuffer for Elements<T> {
    fn mark(&mut self, marker: Marker) {
        Elements::mark(self, marker);
    }

    fn take_batch(&mut self) -> Option<Box<dyn Any + Send>> {
        self.take().map(|elements| Box::new(elements) as _)
    }
}

/// A side output in the job's plan: its name, and how each worker makes a buffer of its record type.
pub(crate) struct SideOutputSpec {
    pub(crate) name: String,
    new_buffer: fn() -> Box<dyn SideBuffer>,
}

impl SideOutputSpec {
    pub(crate) fn of<T: Send + 'static>(side: &SideOutput<T, impl AsRef<str>>) -> Self {
        Self { name: side.name.as_ref().to_owned(), new_buffer: || Box::new(Elements::<T>::default()) }
    }

    fn open(&self) -> SideOutputBuffer {
        SideOutputBuffer { name: self.name.clone(), buffer: (self.new_buffer)(), written: 0 }
    }
}

pub(crate) struct SideOutputBuffer {
    name: String,
    pub(crate) buffer: Box<dyn SideBuffer>,
    written: u64,
}

/// The records and markers that an operator has written and its task has not yet sent on.
pub(crate) struct Outputs<T> {
    pub(crate) main: Elements<T>,
    pub(crate) sides: Vec<SideOutputBuffer>,
    /// Records written to any output so far.
    pub(crate) written: u64,
    /// Opens each side output on first use, for a harness or an editor, which has no job to declare them.
    open_on_use: bool,
    /// The name of a side output that was written to but is not connected to this operator.
    unconnected: Option<String>,
}

impl<T> Outputs<T> {
    pub(crate) fn new(sides: &[SideOutputSpec]) -> Self {
        let sides = sides.iter().map(SideOutputSpec::open).collect();
        Self { main: Elements::default(), sides, written: 0, open_on_use: false, unconnected: None }
    }

    pub(crate) fn with_any_side_output() -> Self {
        Self { open_on_use: true, ..Self::new(&[]) }
    }

    #[inline(always)]
    pub(crate) fn collect(&mut self, time: EventTime, record: T) {
        self.main.push(time, record);
        self.written += 1;
    }

    pub(crate) fn output<S: Send + 'static>(
        &mut self,
        side: &SideOutput<S, impl AsRef<str>>,
        time: EventTime,
        record: S,
    ) {
        match self.open_side(side) {
            Some((buffer, written)) => {
                buffer.push(time, record);
                *written += 1;
            }
            None => self.unconnected = Some(side.name.as_ref().to_owned()),
        }
        self.written += 1;
    }

    #[cfg(feature = "testing")]
    pub(crate) fn side<S: Send + 'static>(
        &mut self,
        side: &SideOutput<S, impl AsRef<str>>,
    ) -> Option<&mut Elements<S>> {
        self.open_side(side).map(|(buffer, _)| buffer)
    }

    fn open_side<S: Send + 'static>(
        &mut self,
        side: &SideOutput<S, impl AsRef<str>>,
    ) -> Option<(&mut Elements<S>, &mut u64)> {
        let name = side.name.as_ref();
        if self.open_on_use && self.sides.iter().all(|open| open.name != name) {
            self.sides.push(SideOutputSpec::of(side).open());
        }
        let open = self.sides.iter_mut().find(|open| open.name == name)?;
        Some(((&mut *open.buffer as &mut dyn Any).downcast_mut()?, &mut open.written))
    }

    /// The number of records written to the main output, and then to each side output.
    pub(crate) fn written_by_port(&self) -> Vec<u64> {
        let sides = self.sides.iter().map(|side| side.written);
        [self.written - sides.clone().sum::<u64>()].into_iter().chain(sides).collect()
    }

    pub(crate) fn mark(&mut self, marker: Marker) {
        self.main.mark(marker);
        self.sides.iter_mut().for_each(|side| side.buffer.mark(marker));
    }

    /// Fails if a record was written to a side output that is not connected to this operator.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.unconnected.as_deref().map_or(Ok(()), |name| Err(not_connected(name)))
    }
}

#[cold]
fn not_connected(name: &str) -> Cause {
    let advice = "call `side_output` on the stream that this one returns";
    format!("it wrote to the side output `{name}`, which is read from another operator; {advice}").into()
}
