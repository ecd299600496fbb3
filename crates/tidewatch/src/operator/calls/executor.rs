//! Runs the futures of asynchronous calls: on tokio, or on the worker under a test's clock.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::JoinSet;

use crate::error::{Result, panic_cause};
use crate::time::WallClock;

/// A job's tokio runtime: the user's, or its own, which starts when it is first needed.
#[derive(Default)]
pub(crate) struct Tokio {
    given: Option<Handle>,
    own: OnceLock<std::io::Result<Runtime>>,
}

impl Tokio {
    pub(crate) fn given(handle: Handle) -> Self {
        Self { given: Some(handle), own: OnceLock::new() }
    }

    fn handle(&self) -> Result<Handle> {
        // A current-thread runtime's one thread is usually the one that waits for the job, so no call would ever run.
        if self.given.as_ref().is_some_and(|given| given.runtime_flavor() == RuntimeFlavor::CurrentThread) {
            let why = "`with_tokio` needs a multi-thread runtime; without it, the job starts its own";
            return Err(why.into());
        }
        let start = || Builder::new_multi_thread().enable_all().thread_name("tidewatch-async").build();
        let own = || self.own.get_or_init(start).as_ref().map(Runtime::handle);
        let handle = self.given.as_ref().map_or_else(own, Ok);
        Ok(handle.map_err(|error| format!("tokio could not be started: {error}"))?.clone())
    }
}

impl Drop for Tokio {
    fn drop(&mut self) {
        // A plain drop would wait for blocking calls, and panic inside another runtime.
        if let Some(Ok(runtime)) = self.own.take() {
            runtime.shutdown_background();
        }
    }
}

/// The calls that one worker has under way. Dropping it cancels them.
pub(super) struct Executor<T> {
    handle: Handle,
    waker: Waker,
    running: Tasks<T>,
}

enum Tasks<T> {
    /// On tokio's threads, so that a worker held up by a slow sink doesn't make its calls time out.
    Spawned(JoinSet<T>),
    /// Under a test's clock the worker polls them itself, so that they finish exactly when the test lets them.
    Polled(Vec<Pin<Box<dyn Future<Output = T>>>>),
}

impl<T: Send + 'static> Executor<T> {
    pub(super) fn new(tokio: &Tokio, clock: &dyn WallClock, waker: Waker) -> Result<Self> {
        let running =
            if clock.is_real() { Tasks::Spawned(JoinSet::new()) } else { Tasks::Polled(Vec::new()) };
        Ok(Self { handle: tokio.handle()?, waker, running })
    }

    pub(super) fn start(&mut self, call: impl Future<Output = T> + Send + 'static) {
        match &mut self.running {
            Tasks::Spawned(calls) => drop(calls.spawn_on(call, &self.handle)),
            Tasks::Polled(calls) => calls.push(Box::pin(call)),
        }
    }

    /// Takes the outcomes of the calls that have finished. The waker is woken when there are more.
    pub(super) fn finished(&mut self) -> Result<Vec<T>> {
        let (mut finished, cx) = (Vec::new(), &mut Context::from_waker(&self.waker));
        match &mut self.running {
            Tasks::Spawned(calls) => {
                while let Poll::Ready(Some(joined)) = calls.poll_join_next(cx) {
                    finished.push(joined.map_err(|error| match error.try_into_panic() {
                        Ok(payload) => panic_cause(&*payload),
                        Err(_) => "its tokio runtime has shut down".into(),
                    })?);
                }
            }
            Tasks::Polled(calls) => {
                let _entered = self.handle.enter();
                calls.retain_mut(|call| {
                    call.as_mut().poll(cx).map(|outcome| finished.push(outcome)).is_pending()
                });
            }
        }
        Ok(finished)
    }
}

pub(super) async fn sleep(clock: &Arc<dyn WallClock>, duration: Duration) {
    if clock.is_real() {
        return tokio::time::sleep(duration).await;
    }
    let until = clock.now() + duration;
    poll_fn(|_| if clock.now() >= until { Poll::Ready(()) } else { Poll::Pending }).await;
}
