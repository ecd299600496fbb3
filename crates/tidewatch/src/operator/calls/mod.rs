//! Runs an [`AsyncFunction`]. A checkpoint doesn't wait for calls: it stores their records, to be called again.

mod attempts;
mod executor;
mod queue;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use self::attempts::CallOutcome;
use self::executor::Executor;
pub(crate) use self::executor::Tokio;
use self::queue::ResultQueue;
use super::RestoreContext;
use crate::api::function::{AsyncFunction, Calls};
use crate::codec::{self, Data, RoundTrips};
use crate::error::{Error, Result};
use crate::report::Counts;
use crate::state::storage::Files;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::element::{Element, Marker};
use crate::time::elements::Elements;
use crate::time::{EventTime, WallClock};

pub(crate) struct CallOperator<F: AsyncFunction> {
    function: Arc<F>,
    calls: Calls,
    clock: Arc<dyn WallClock>,
    files: Arc<Files>,
    executor: Executor<(u64, CallOutcome<F::Out>)>,
    /// Input for which there is no capacity yet.
    waiting: VecDeque<Element<F::In>>,
    queue: ResultQueue<F::In, F::Out>,
    received: EventTime,
    passed: EventTime,
    finished: bool,
    counts: Counts,
}

impl<F: AsyncFunction> CallOperator<F> {
    /// The worker count in `restore` must cover only the workers that run this operator.
    pub(crate) fn open(
        function: Arc<F>,
        calls: Calls,
        tokio: &Tokio,
        clock: Arc<dyn WallClock>,
        waker: Waker,
        restore: RestoreContext,
    ) -> Result<Self, Error> {
        if calls.capacity == 0 {
            return Err(Error::new("its capacity must be at least 1"));
        }
        let (waiting, received) = restore_input(&restore)?;
        Ok(Self {
            executor: Executor::new(tokio, &*clock, waker)?,
            queue: ResultQueue::new(calls.ordered),
            files: restore.storage.files,
            function,
            calls,
            clock,
            waiting,
            received,
            passed: EventTime::MIN,
            finished: false,
            counts: Counts::default(),
        })
    }

    pub(crate) fn take(&mut self, elements: impl Iterator<Item = Element<F::In>>) {
        for element in elements {
            match element {
                Element::Record(..) => self.counts.records += 1,
                // After a restore, upstream tasks repeat their watermarks.
                Element::Marker(Marker::Watermark(watermark)) if watermark <= self.received => continue,
                Element::Marker(Marker::Watermark(watermark)) => self.received = watermark,
                Element::Marker(_) => {}
            }
            self.waiting.push_back(element);
        }
    }

    /// Moves the results that are ready to `output`, and starts as many calls as there is capacity for.
    pub(crate) fn advance(&mut self, output: &mut Elements<F::Out>) -> Result<()> {
        loop {
            self.start_calls();
            for (number, CallOutcome { results, retries, timed_out }) in self.executor.finished()? {
                self.count("retries", retries.into());
                self.count("timeouts", timed_out.into());
                self.queue.answer(number, results?);
            }
            let before = self.queue.len();
            self.queue.release(|element| {
                match element {
                    Element::Marker(Marker::Watermark(watermark)) => self.passed = watermark,
                    Element::Marker(Marker::End { .. }) => self.finished = true,
                    _ => {}
                }
                output.push_element(element);
            })?;
            if self.queue.len() == before || self.waiting.is_empty() {
                return Ok(());
            }
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.queue.len() > 0
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finished
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counts.clone()
    }

    pub(crate) fn snapshot(&self) -> Result<OperatorSnapshot> {
        let mut input = self.queue.input();
        input.extend(self.waiting.iter().map(|element| match element {
            Element::Record(time, record) => Element::Record(*time, record),
            Element::Marker(marker) => Element::Marker(*marker),
        }));
        RoundTrips::default().check_records(input.iter().filter_map(|element| element.record().copied()))?;
        let has_records = input.iter().any(|element| matches!(element, Element::Record(..)));
        let unanswered = has_records.then(|| self.files.put_input(&input)).transpose()?;
        Ok(OperatorSnapshot::Calls { received: self.received, passed: self.passed, unanswered })
    }

    fn start_calls(&mut self) {
        let has_room = |queue: &ResultQueue<_, _>| queue.len() < self.calls.capacity;
        while let Some(element) =
            self.waiting.pop_front_if(|next| matches!(next, Element::Marker(_)) || has_room(&self.queue))
        {
            match element {
                Element::Marker(marker) => self.queue.mark(marker),
                Element::Record(time, record) => {
                    let number = self.queue.begin(time, record.clone());
                    let (function, calls, clock) =
                        (Arc::clone(&self.function), self.calls, Arc::clone(&self.clock));
                    self.executor.start(async move {
                        (number, attempts::call(&*function, &record, calls, &clock).await)
                    });
                }
            }
        }
    }

    fn count(&mut self, counter: &str, times: u64) {
        if times > 0 {
            *self.counts.counters.entry(counter.to_owned()).or_default() += times;
        }
    }
}

/// This worker's share of the unanswered records, each after the watermark that preceded it, and the last watermark.
///
/// The worker may now read other partitions, so it repeats only watermarks that every worker had received.
fn restore_input<T: Data>(
    RestoreContext { worker, storage, parts, .. }: &RestoreContext,
) -> Result<(VecDeque<Element<T>>, EventTime), Error> {
    let parts = parts.iter().filter_map(|part| match part {
        OperatorSnapshot::Calls { received, passed, unanswered } => Some((*received, *passed, unanswered)),
        _ => None,
    });
    let reached = parts.clone().map(|part| part.0).min().unwrap_or(EventTime::MIN);
    let mut placed = Vec::new();
    for (_, mut watermark, unanswered) in parts.skip(worker.index).step_by(worker.count) {
        let Some(file) = unanswered else { continue };
        let input = codec::decode::<Vec<Element<T>>>(&storage.files.read_whole(file)?);
        for element in input.map_err(Error::mismatch)? {
            match element {
                Element::Record(..) => placed.push((watermark, element)),
                Element::Marker(Marker::Watermark(next)) => watermark = next,
                Element::Marker(_) => {}
            }
        }
    }
    placed.sort_by_key(|(watermark, _)| *watermark);
    let (mut input, mut last) = (VecDeque::new(), EventTime::MIN);
    let placed = placed.into_iter().map(|(watermark, record)| (watermark.min(reached), Some(record)));
    for (watermark, record) in placed.chain([(reached, None)]) {
        if std::mem::replace(&mut last, watermark) < watermark {
            input.push_back(Element::Marker(Marker::Watermark(watermark)));
        }
        input.extend(record);
    }
    Ok((input, reached))
}
