//! A job on real files whose wall clock the test moves.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tempfile::TempDir;
use tidewatch::connector::{Collector, ReadStatus, SharedPosition, Source, SourceOutput, SourceReader};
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

    /// Files that are written at once may otherwise have the same modification time.
    pub fn backdate(&self, name: &str, seconds: u64) {
        File::open(self.path(name))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(seconds))
            .unwrap();
    }

    pub fn open_files(&self) -> usize {
        let open =
            fs::read_dir("/dev/fd").unwrap().flatten().filter_map(|entry| entry.path().read_link().ok());
        open.filter(|target| target.starts_with(self.path(""))).count()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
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
    /// By the partition's name: what its last read said, and its clock.
    partitions: BTreeMap<String, (ReadStatus, Option<EventTime>)>,
    /// What a first start is to find in place of no position.
    position: Option<FollowPosition>,
}

struct Watched<T>(Arc<T>, Arc<Mutex<Seen>>);
struct WatchedReader(FollowReader<Table>, Arc<Mutex<Seen>>, String);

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

    fn partition_name(&self, partition: usize) -> Option<String> {
        self.0.partition_name(partition)
    }

    fn open(&self, partition: usize, after: Option<FollowPosition>) -> Result<WatchedReader> {
        let name = self.partition_name(partition).unwrap();
        Ok(WatchedReader(self.0.open(partition, after)?, Arc::clone(&self.1), name))
    }

    fn shared_position(&self) -> Option<&dyn SharedPosition<FollowPosition>> {
        Some(self)
    }
}

impl SharedPosition<FollowPosition> for Watched<FollowSource<Table>> {
    fn restore(&self, mut entries: Vec<FollowPosition>) -> Result<()> {
        let mut seen = self.1.lock().unwrap();
        seen.partitions.clear();
        entries.extend(seen.position.take());
        self.0.restore(entries)
    }

    fn changes(&self, all: bool) -> Vec<(u64, Option<FollowPosition>)> {
        self.0.changes(all)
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
        seen.partitions.insert(self.2.clone(), (status, out.clock()));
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

    /// What comes of the next look, sorted, since partitions take turns.
    pub fn next_sorted(&mut self) -> String {
        let mut rows = self.after(200);
        rows.sort();
        rows.join(" ")
    }

    /// What comes of the next look, joined by spaces.
    pub fn next(&mut self) -> String {
        self.after(200).join(" ")
    }

    /// Takes a checkpoint. The next step resumes from it.
    pub fn stop(&mut self) {
        self.job.iter_mut().for_each(|job| job.restart(2).unwrap());
    }

    /// Sets the wall clock ahead or back, with no time passing.
    pub fn step_wall_clock(&mut self, millis: i64) {
        self.now = ProcessingTime::from_unix_millis(self.now.unix_millis() + millis);
        self.job.as_mut().unwrap().step_wall_clock(self.now).unwrap();
    }

    pub fn stored_files(&self) -> Vec<Value> {
        let entries =
            self.source.changes(true).into_iter().map(|entry| serde_json::to_value(entry.1).unwrap());
        entries.filter_map(|entry| entry["files"].get(0).cloned()).collect()
    }

    /// A job that resumes from this one's place, stored as one position for all files as release 0.1.0 had it.
    pub fn upgraded(self, source: FollowSource<Table>) -> Self {
        let (position, rig) = (json!({"files": self.stored_files(), "history": []}), Self::new(source));
        rig.seen.lock().unwrap().position = serde_json::from_value(position).unwrap();
        rig
    }

    /// Of the partition that is furthest from being caught up.
    pub fn status(&self) -> ReadStatus {
        let statuses = Vec::from_iter(self.seen.lock().unwrap().partitions.values().map(|it| it.0));
        statuses
            .into_iter()
            .max_by_key(|&it| (it == ReadStatus::Unreachable, it != ReadStatus::CaughtUp))
            .unwrap()
    }

    /// Each partition's name within the folder, and its clock in seconds.
    pub fn clocks(&self, folder: &Folder) -> BTreeMap<String, Option<i64>> {
        let (seen, prefix) = (self.seen.lock().unwrap(), folder.path("").display().to_string());
        let seconds = |clock: Option<EventTime>| Some(clock?.unix_millis() / 1000);
        seen.partitions.iter().map(|(name, it)| (name.replace(&prefix, ""), seconds(it.1))).collect()
    }

    pub fn partitions(&self, folder: &Folder) -> Vec<String> {
        self.clocks(folder).into_keys().collect()
    }

    /// Of the slowest partition.
    pub fn clock_seconds(&self) -> i64 {
        self.seen.lock().unwrap().partitions.values().map(|it| it.1).min().flatten().unwrap().unix_millis()
            / 1000
    }
}
