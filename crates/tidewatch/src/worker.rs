//! Which of a job's threads some code runs on.

/// One of the threads that run a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worker {
    /// This worker's number, from 0.
    pub index: usize,
    /// How many workers the job has.
    pub count: usize,
}
