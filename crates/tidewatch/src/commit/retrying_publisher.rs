//! The connection to an exactly-once sink's target, which is reopened for as long as the target can't be reached.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::api::connector::{Publisher, SinkContext, TwoStepSink, WriteProbe};
use crate::checkpoint::StateFolder;
use crate::error::{Result, Transient};
use crate::notice::{Notice, NoticeKind};
use crate::util::retry::{Backoff, Reminder};
use crate::util::threads::lock;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));

type OpenPublisher = dyn Fn(&SinkContext) -> Result<Box<dyn Publisher>> + Send + Sync;

/// Opens one sink's publishers. It outlives the job's restarts.
pub(crate) struct PublisherFactory {
    open: Box<OpenPublisher>,
    pub(crate) prepare_to_stage: Box<dyn Fn() -> Result<()> + Send + Sync>,
    /// The target's absolute path, if it is a file on this machine.
    pub(crate) file: Option<String>,
    /// The target's mark, and the id of the run that had moved it, when this run first opened it.
    first_seen: Mutex<Option<(Option<u64>, String)>>,
    /// How many records the target has refused in this run.
    pub(super) refusals: Arc<AtomicU64>,
}

/// The target's mark has gone back: it has lost output that it had confirmed.
#[derive(Debug, thiserror::Error)]
#[error(
    "the target has lost output that the job can't write again: the mark is {found}, and {expected} was expected. Put it back as \
     it was, or make a savepoint and start from that with a new target"
)]
pub(super) struct MarkRegressed {
    pub(super) found: u64,
    pub(super) expected: u64,
}

impl PublisherFactory {
    pub(crate) fn of<T, S: TwoStepSink<T>>(sink: Arc<S>) -> Self {
        let staging = Arc::clone(&sink);
        let file = sink.local_file().map(|path| std::path::absolute(path).unwrap_or(path.into()));
        Self {
            file: file.map(|path| path.display().to_string()),
            open: Box::new(move |context| sink.open(context)),
            prepare_to_stage: Box::new(move || staging.prepare_to_stage()),
            first_seen: Mutex::default(),
            refusals: Arc::default(),
        }
    }

    /// Fails if another instance of the job has written since this one first looked. Two instances with copies of one
    /// state stage different bytes for the same marks, so a matching mark is not enough.
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        let mut publisher = (self.open)(context)?;
        let seen = (publisher.mark()?, publisher.last_run()?.unwrap_or_default());
        let mut first_seen = lock(&self.first_seen);
        let is_foreign = !seen.1.is_empty() && seen.1 != context.run;
        // A target that has lost output shows an earlier run of this instance, which is no rival.
        first_seen.take_if(|first| seen.0 < first.0);
        if *first_seen.get_or_insert_with(|| seen.clone()) != seen && is_foreign {
            return Err("another instance of this job has taken over its target".into());
        }
        Ok(publisher)
    }
}

/// A sink's [`Publisher`], with calls that reconnect and retry after a [`Transient`] error.
pub(crate) struct RetryingPublisher {
    pub(super) publisher: Box<dyn Publisher>,
    pub(super) factory: Arc<PublisherFactory>,
    pub(super) context: SinkContext,
    pub(super) sink: String,
    folder: Option<StateFolder>,
}

impl RetryingPublisher {
    /// Waits for a target that can't be reached, unless the job is `stopped`.
    pub(crate) fn open(
        sink: &str,
        factory: &Arc<PublisherFactory>,
        context: SinkContext,
        folder: Option<StateFolder>,
        stopped: impl Fn() -> bool,
    ) -> Result<Self> {
        let (factory, publisher) = (Arc::clone(factory), Box::new(Closed));
        let mut client = Self { publisher, factory, context, sink: sink.to_owned(), folder };
        let connect = |client: &mut Self| match stopped() {
            true => Err(format!("the job was stopped while `{sink}` could not be reached").into()),
            false => client.factory.open(&client.context).map(|publisher| client.publisher = publisher),
        };
        let tried = client.factory.open(&client.context).map(|publisher| client.publisher = publisher);
        client.retry(tried, connect).map(|()| client)
    }

    /// Returns when the target has the bytes, or with an error that is not transient.
    pub(super) fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        self.writing().during(|| {
            let tried = self.publisher.publish(from, staged);
            self.retry(tried, |client| client.reconnect(from, staged))
        })
    }

    /// Returns when the target is known to be at `mark` still, or with an error that is not transient.
    pub(super) fn confirm(&mut self, mark: u64) -> Result<()> {
        let tried = self.publisher.confirm();
        self.retry(tried, |client| client.reconnect(mark, &[]))
    }

    pub(super) fn resend(&mut self, records: &[(u64, &[u8])]) -> Result<()> {
        self.writing().during(|| if records.is_empty() { Ok(()) } else { self.publisher.resend(records) })
    }

    pub(super) fn writing(&self) -> Arc<WriteProbe> {
        Arc::clone(&self.context.writing)
    }

    /// Follows a first attempt, `tried`, with calls of `again` for as long as the target can't be reached.
    fn retry(&mut self, tried: Result<()>, mut again: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if tried.is_ok() {
            return tried;
        }
        let (context, sink) = (self.context.clone(), self.sink.clone());
        let (mut tried, mut reminder) = (Some(tried), Reminder::default());
        BACKOFF.retry(
            || tried.take().unwrap_or_else(|| again(self)),
            |cause, delay| {
                if reminder.is_due() {
                    let text = format!("`{sink}` can't be reached, and is being retried: {cause}");
                    context.notify(Notice::from(text).about(NoticeKind::TargetUnreachable, &sink));
                }
                context.pause(delay)
            },
        )?;
        let text = format!("`{sink}` is reached again");
        context.notify(Notice::from(text).about(NoticeKind::TargetRecovered, sink));
        Ok(())
    }

    /// Opens a new publisher, and writes the part of `staged` that the target turns out to lack.
    fn reconnect(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        // Opening a publisher fences off other writers, which a process that has lost the state must not do.
        self.folder.iter().try_for_each(StateFolder::check_claim)?;
        self.publisher = Box::new(Closed);
        self.publisher = self.factory.open(&self.context)?;
        let mark = self.publisher.mark()?.unwrap_or(from);
        match mark.checked_sub(from).and_then(|held| staged.get(usize::try_from(held).ok()?..)) {
            Some([]) => Ok(()),
            Some(missing) => self.publisher.publish(mark, missing),
            None if mark < from => Err(MarkRegressed { found: mark, expected: from }.into()),
            None => {
                let marks = format!("the mark is {mark}, and {from} was expected");
                Err(format!("its target has changed while the job wrote it: {marks}").into())
            }
        }
    }
}

/// Stands in while a publisher is reopened, since the old one may hold a lock that the new one needs.
struct Closed;

impl Publisher for Closed {
    fn mark(&mut self) -> Result<Option<u64>> {
        Err(Transient::new("it is not connected").into())
    }

    fn publish(&mut self, _: u64, _: &[u8]) -> Result<()> {
        self.mark().map(drop)
    }
}
