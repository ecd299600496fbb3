//! Which of a job's threads some code runs on.

/// One of the threads that run a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worker {
    /// This worker's number, from 0.
    pub index: usize,
    /// How many workers the job has.
    pub count: usize,
}

/// How a job's workers are dealt out to its processes: in turn, so that a source with few partitions spreads too.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// This one.
    pub(crate) process: usize,
    pub(crate) processes: usize,
    /// Of each. Those that the job has no use for stay idle.
    pub(crate) threads: usize,
}

impl Layout {
    pub(crate) fn process_of(self, worker: usize) -> usize {
        worker % self.processes
    }

    pub(crate) fn is_local(self, worker: usize) -> bool {
        self.process_of(worker) == self.process
    }

    /// A worker's place among all the threads, which are counted process by process.
    pub(crate) fn thread_of(self, worker: usize) -> usize {
        self.process_of(worker) * self.threads + worker / self.processes
    }

    pub(crate) fn worker_on(self, thread: usize) -> usize {
        thread % self.threads * self.processes + thread / self.threads
    }
}
