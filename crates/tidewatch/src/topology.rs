//! A job's workers, and how they map to processes and threads.

/// One of the threads that run a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worker {
    /// This worker's number, from 0.
    pub index: usize,
    /// How many workers the job has.
    pub count: usize,
}

/// Assigns workers to processes round-robin, so that even a source with few partitions spreads over the cluster.
#[derive(Clone, Copy)]
pub(crate) struct WorkerLayout {
    /// The index of this process.
    pub(crate) process: usize,
    pub(crate) processes: usize,
    /// Threads in each process. Those beyond the job's number of workers stay idle.
    pub(crate) threads: usize,
}

impl WorkerLayout {
    pub(crate) fn process_of(self, worker: usize) -> usize {
        worker % self.processes
    }

    pub(crate) fn is_local(self, worker: usize) -> bool {
        self.process_of(worker) == self.process
    }

    /// A worker's index among the cluster's threads, which are numbered process by process. `worker_on` inverts it.
    pub(crate) fn thread_of(self, worker: usize) -> usize {
        self.process_of(worker) * self.threads + worker / self.processes
    }

    pub(crate) fn worker_on(self, thread: usize) -> usize {
        thread % self.threads * self.processes + thread / self.threads
    }
}
