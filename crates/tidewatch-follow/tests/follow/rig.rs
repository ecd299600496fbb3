//! A job on real files whose wall clock the test moves.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;
use tidewatch::connector::{Collector, ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::testing::JobHarness;
use tidewatch::{EventTime, ProcessingTime, Result, Watermarks};
use tidewatch_follow::{FollowPosition, FollowReader, FollowSource};

use crate::formats::{Row, Table};

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn source(&self, names: &[&str]) -> FollowSource<Table> {
        FollowSource::new(names.iter().map(|name| self.path(name)), Table).unwrap()
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, self.read(from));
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

#[derive(Default)]
struct Seen {
    /// How many more reads the test allows.
    reads_left: usize,
    status: Option<ReadStatus>,
    clock: Option<EventTime>,
    position: Option<FollowPosition>,
}

struct Watched<T>(Arc<T>, Arc<Mutex<Seen>>);
struct WatchedReader(FollowReader<Table>, Arc<Mutex<Seen>>);

impl Source for Watched<FollowSource<Table>> {
    type Record = Row;
    type Position = FollowPosition;
    type Reader = WatchedReader;

    fn partitions(&self) -> Result<usize> {
        self.0.partitions()
    }

    fn is_live(&self) -> bool {
        self.0.is_live()
    }

    fn open(&self, partition: usize, after: Option<FollowPosition>) -> Result<WatchedReader> {
        let after = after.or(self.1.lock().unwrap().position.clone());
        Ok(WatchedReader(self.0.open(partition, after)?, Arc::clone(&self.1)))
    }
}

impl SourceReader for WatchedReader {
    type Record = Row;
    type Position = FollowPosition;

    fn read(&mut self, out: &mut SourceOutput<Row>) -> Result<ReadStatus> {
        let mut seen = self.1.lock().unwrap();
        if seen.reads_left == 0 {
            return Ok(ReadStatus::Behind);
        }
        seen.reads_left -= 1;
        let status = self.0.read(out)?;
        (seen.status, seen.clock) = (Some(status), out.clock());
        if status != ReadStatus::More || seen.reads_left == 0 {
            seen.position = Some(self.0.position());
        }
        Ok(status)
    }

    fn position(&self) -> FollowPosition {
        self.0.position()
    }
}

pub struct Rig {
    source: Arc<FollowSource<Table>>,
    job: Option<JobHarness<'static>>,
    seen: Arc<Mutex<Seen>>,
    rows: Collector<Row>,
    now: ProcessingTime,
}

impl Rig {
    pub fn new(source: FollowSource<Table>) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
        let (source, now) = (Arc::new(source), ProcessingTime::from_unix_millis(now as i64));
        Self { source, job: None, seen: Arc::default(), rows: Collector::new(), now }
    }

    /// Moves the clock on, and lets the source read at most this often. Starts the job if it is down.
    pub fn try_step(&mut self, millis: u64, reads: usize) -> Result<Vec<Row>, tidewatch::Error> {
        if self.job.is_none() {
            let (source, seen, rows) = (Arc::clone(&self.source), Arc::clone(&self.seen), self.rows.clone());
            self.job = Some(JobHarness::new(move |job| {
                let source = Watched(Arc::clone(&source), Arc::clone(&seen));
                job.source("files", source, Watermarks::in_order()).sink("rows", rows.clone());
            })?);
        }
        self.now = self.now + Duration::from_millis(millis);
        self.seen.lock().unwrap().reads_left = reads;
        let job = self.job.as_mut().unwrap();
        job.set_processing_time(self.now)?;
        for _ in 0..3 {
            job.settle()?;
        }
        self.seen.lock().unwrap().reads_left = 0;
        Ok(self.rows.take())
    }

    pub fn rows_after(&mut self, millis: u64) -> Vec<Row> {
        self.try_step(millis, usize::MAX).unwrap()
    }

    pub fn after(&mut self, millis: u64) -> Vec<String> {
        self.rows_after(millis).into_iter().map(|row| row.text).collect()
    }

    /// What comes of the next look, joined by spaces.
    pub fn next(&mut self) -> String {
        self.after(200).join(" ")
    }

    /// The next step resumes from the position as it was stored.
    pub fn stop(&mut self) {
        self.job = None;
        let stored = self.position();
        self.seen.lock().unwrap().position = serde_json::from_str(&stored).unwrap();
    }

    /// Resumes through a real checkpoint.
    pub fn restart(&mut self) {
        self.job.as_mut().unwrap().restart(1).unwrap();
    }

    pub fn position(&self) -> String {
        serde_json::to_string(&self.seen.lock().unwrap().position).unwrap()
    }

    pub fn status(&self) -> ReadStatus {
        self.seen.lock().unwrap().status.unwrap()
    }

    pub fn clock_seconds(&self) -> i64 {
        self.seen.lock().unwrap().clock.unwrap().unix_millis() / 1000
    }
}
