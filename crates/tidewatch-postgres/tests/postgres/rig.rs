//! A schema of the test's own, and jobs that write numbers to it.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{IterSource, Secret, TwoStepSink};
use tidewatch::{Error, EventTime, Job, Report, Result, Stop, Watermarks};
use tidewatch_postgres::{Database, PostgresSink, Row, Table, Type};
use tidewatch_services::{Postgres, unique_name};

pub type NumberSink = PostgresSink<fn(&i64, &mut Row) -> Result<()>>;

pub struct Rig {
    pub server: Postgres,
    pub schema: String,
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Postgres::shared())
    }

    pub fn on(server: Postgres) -> Self {
        let schema = unique_name("sink");
        server.psql(&format!("CREATE SCHEMA {schema}"));
        Self { server, schema }
    }

    pub fn sql(&self, sql: &str) -> String {
        self.server
            .psql(&format!("SET search_path = {}; SET timezone = 'UTC'; {sql}", self.schema))
            .trim()
            .to_owned()
    }

    pub fn database_at(&self, url: &str) -> Database {
        Database::new(url).unwrap().with_password(Secret::new(self.server.password()))
    }

    pub fn database(&self) -> Database {
        self.database_at(&self.server.url())
    }

    pub fn table(&self) -> Table {
        Table::new(&format!("{}.t", self.schema))
    }

    /// Writes to the column `n` of the table `t`.
    pub fn sink_to(&self, database: Database) -> NumberSink {
        PostgresSink::new(database, self.table().column("n", Type::BigInt), |number, row| {
            row.big_int(*number);
            Ok(())
        })
    }

    pub fn sink(&self) -> NumberSink {
        self.sink_to(self.database())
    }

    pub fn rows(&self) -> i64 {
        let exists = self.sql("SELECT to_regclass('t') IS NOT NULL") == "t";
        if exists { self.sql("SELECT count(*) FROM t").parse().unwrap() } else { 0 }
    }

    #[track_caller]
    pub fn assert_each_once(&self, count: i64) {
        let found = self.sql("SELECT count(*), count(DISTINCT n), min(n), max(n) FROM t");
        assert_eq!(found, format!("{count}|{count}|0|{}", count - 1));
    }
}

pub fn checkpointed(state: &Path) -> Job {
    let every = Duration::from_millis(20);
    Job::new().with_epoch_length(every).with_checkpoints(Checkpoints::open(state).unwrap().every(every))
}

pub fn run<T: Send + 'static>(
    job: Job,
    source: IterSource<T>,
    sink: impl TwoStepSink<T>,
) -> Result<Report, Error> {
    job.source("source", source, Watermarks::in_order()).sink_exactly_once("rows", sink);
    job.run()
}

pub fn numbers(count: i64) -> IterSource<i64> {
    IterSource::replayable(move || 0..count, |_| EventTime::from_unix_millis(0))
}

/// A job on a thread of its own, which writes what it is sent.
pub struct Instance {
    sender: mpsc::Sender<i64>,
    stop: Stop,
    thread: JoinHandle<Result<Report, Error>>,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Instance {
    pub fn start(state: &Path, sink: NumberSink) -> Self {
        let ((sender, receiver), stop, notices) =
            (mpsc::channel(), Stop::new(), Arc::new(Mutex::new(Vec::new())));
        let (state, stopped_by, noted) = (state.to_owned(), stop.clone(), Arc::clone(&notices));
        let thread = thread::spawn(move || {
            let job = checkpointed(&state).with_stop(stopped_by);
            let job = job.with_notices(move |notice| noted.lock().unwrap().push(notice.to_owned()));
            run(job, IterSource::live(receiver, |_| EventTime::from_unix_millis(0)), sink)
        });
        Self { sender, stop, thread, notices }
    }

    pub fn send(&self, mut numbers: impl Iterator<Item = i64>) {
        _ = numbers.try_for_each(|number| self.sender.send(number));
    }

    pub fn notices(&self) -> String {
        self.notices.lock().unwrap().join("\n")
    }

    #[track_caller]
    pub fn stop(self) {
        self.stop.request();
        self.thread.join().unwrap().unwrap();
    }

    #[track_caller]
    pub fn error(self) -> String {
        wait_until(|| self.thread.is_finished());
        self.thread.join().unwrap().unwrap_err().to_string()
    }
}

#[track_caller]
pub fn wait_until(is_done: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(40), "waited in vain");
        thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
