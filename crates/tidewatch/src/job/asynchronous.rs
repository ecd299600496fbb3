//! Asynchronous calls in a job.

use std::sync::Arc;

use super::{Job, Stream};
use crate::api::function::{AsyncFunction, Calls};
use crate::operator::calls::Tokio;
use crate::worker::{CallTask, Role, TaskContext};

impl Job {
    /// Runs [asynchronous functions](AsyncFunction) on a runtime of yours, and not on one that the job starts.
    ///
    /// It must be multi-threaded, with its time driver on and, if the calls use the network, its I/O driver.
    #[must_use]
    pub fn with_tokio(mut self, runtime: tokio::runtime::Handle) -> Self {
        self.tokio = Arc::new(Tokio::given(runtime));
        self
    }
}

impl<'job, T: Send + 'static> Stream<'job, T> {
    /// Makes an asynchronous call for each record, and returns the results.
    ///
    /// The calls are made from the workers that the records are on. The operator's
    /// [counters](crate::Counts::counters) have its `retries` and `timeouts`.
    pub fn process_async<F: AsyncFunction<In = T>>(
        self,
        id: &str,
        function: F,
        calls: Calls,
    ) -> Stream<'job, F::Out> {
        let (function, tokio) = (Arc::new(function), Arc::clone(&self.job.tokio));
        let open = move |context: &TaskContext| CallTask::open(context, Arc::clone(&function), calls, &tokio);
        Stream::new(self.job, self.job.graph.borrow_mut().add(id, Role::Calls, vec![self.port], open))
    }
}
