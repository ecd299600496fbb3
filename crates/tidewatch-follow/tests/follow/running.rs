//! A job on its own threads and the real clock.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{Collector, Source};
use tidewatch::{Error, Job, Report, Restarts, Stop, Watermarks};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Running<T> {
    records: Collector<T>,
    notices: Receiver<String>,
    stop: Stop,
    thread: JoinHandle<Result<Report, Error>>,
}

impl<T: Send + 'static> Running<T> {
    pub fn start(source: impl Source<Record = T>, state: Option<PathBuf>) -> Self {
        let (records, stop, (notify, notices)) = (Collector::new(), Stop::new(), channel());
        let (sink, job_stop) = (records.clone(), stop.clone());
        let thread = thread::spawn(move || {
            let mut job = Job::new().with_workers(1).with_stop(job_stop);
            job = job.with_notices(move |notice| _ = notify.send(notice.to_owned()));
            if let Some(state) = state {
                job = job.with_checkpoints(Checkpoints::open(state)?).with_restarts(Restarts::never());
            }
            job.source("input", source, Watermarks::in_order()).sink("records", sink);
            job.run()
        });
        Self { records, notices, stop, thread }
    }

    pub fn wait_for(&self, count: usize) -> Vec<T> {
        let (began, mut records) = (Instant::now(), self.records.take());
        while records.len() < count {
            assert!(began.elapsed() < PATIENCE, "only {} records came", records.len());
            thread::sleep(Duration::from_millis(5));
            records.extend(self.records.take());
        }
        records
    }

    pub fn next_notice(&self) -> String {
        self.notices.recv_timeout(PATIENCE).unwrap()
    }

    /// Waits for the job to end by itself, and returns the records not yet taken.
    pub fn join(self) -> Result<Vec<T>, Error> {
        self.thread.join().unwrap().map(|_| self.records.take())
    }

    /// Returns the notices not yet taken. No records may be left.
    pub fn stop(self) -> Vec<String> {
        self.stop.request();
        self.thread.join().unwrap().unwrap();
        assert!(self.records.take().is_empty());
        self.notices.try_iter().collect()
    }
}
