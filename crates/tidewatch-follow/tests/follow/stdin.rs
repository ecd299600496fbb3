//! Standard input, by way of a pipe.

use std::io::{Cursor, Write, pipe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{Collector, ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Job, Restarts, Result, Transient, Watermarks};
use tidewatch_follow::{StdinPosition, StdinReader, StdinSource, lines};

use crate::formats::{Row, Table};
use crate::rig::{Folder, gzip};
use crate::running::Running;

/// Tells each status, and fails once when asked to.
struct Told<T>(T, Sender<ReadStatus>, &'static AtomicBool);

static NEVER: AtomicBool = AtomicBool::new(false);

impl Source for Told<StdinSource<Table>> {
    type Record = Row;
    type Position = StdinPosition;
    type Reader = Told<StdinReader<Table>>;

    fn partitions(&self) -> Result<usize> {
        self.0.partitions()
    }

    fn is_live(&self) -> bool {
        self.0.is_live()
    }

    fn open(&self, partition: usize, after: Option<StdinPosition>) -> Result<Self::Reader> {
        Ok(Told(self.0.open(partition, after)?, self.1.clone(), self.2))
    }
}

impl SourceReader for Told<StdinReader<Table>> {
    type Record = Row;
    type Position = StdinPosition;

    fn read(&mut self, out: &mut SourceOutput<Row>) -> Result<ReadStatus> {
        let status = self.0.read(out)?;
        if status == ReadStatus::More && self.2.swap(false, Ordering::SeqCst) {
            return Err(Transient::new("a passing fault").into());
        }
        _ = self.1.send(status);
        Ok(status)
    }

    fn position(&self) -> StdinPosition {
        self.0.position()
    }
}

#[test]
fn records_come_as_they_are_finished_and_the_last_at_the_end() {
    let ((input, mut writer), (tell, statuses)) = (pipe().unwrap(), channel());
    let job = Running::start(Told(StdinSource::reading(input, Table), tell, &NEVER), None);
    writer.write_all(b"at\n1\n2,h").unwrap();
    assert_eq!(job.wait_for(1)[0].text, "1");
    assert!(statuses.iter().any(|status| status == ReadStatus::CaughtUp));
    writer.write_all(b"alf").unwrap();
    drop(writer);
    let rows = job.join().unwrap();
    assert_eq!(rows.iter().map(|row| (row.line, &*row.text)).collect::<Vec<_>>(), [(3, "2,half")]);
}

#[test]
fn input_may_be_empty_compressed_or_in_another_encoding() {
    for (input, expected) in [(vec![], ""), (gzip("1\n2"), "12"), (b"1,\xe9".to_vec(), "1,é")] {
        let source = StdinSource::reading(Cursor::new(input), Table).with_encoding(encoding_rs::WINDOWS_1252);
        let rows = Running::start(source, None).join().unwrap();
        assert_eq!(rows.into_iter().map(|row| row.text).collect::<String>(), expected);
    }
}

#[test]
fn an_endless_line_is_an_error() {
    let format = || lines(|line| Ok(Some((EventTime::MIN, line.to_owned()))));
    let run = |input: String| Running::start(StdinSource::reading(Cursor::new(input), format()), None).join();
    assert_eq!(run("a\r\nb\n".to_owned()).unwrap(), ["a", "b"]);
    for start in ["", "a\n"] {
        let error = run(start.to_owned() + &"x".repeat(18 << 20)).unwrap_err().to_string();
        assert!(error.contains("longer than the limit"), "{error}");
    }
}

#[test]
fn holding_at_the_end_keeps_the_job_running_and_a_resume_waits_for_the_grace_period() {
    let folder = Folder::new();
    for is_resume in [false, true] {
        let ((tell, statuses), (end, ends)) = (channel(), channel());
        let source = StdinSource::reading(Cursor::new("at\n1\n2"), Table)
            .holding_at_end_if(move || end.send(()).is_ok());
        let job = Running::start(Told(source, tell, &NEVER), Some(folder.path("state")));
        ends.recv_timeout(Duration::from_secs(60)).unwrap();
        assert_eq!(job.wait_for(2).len(), 2);
        job.stop();
        let statuses: Vec<_> = statuses.try_iter().collect();
        assert_eq!(
            statuses.iter().filter(|&&it| it == ReadStatus::Unreachable).count(),
            usize::from(is_resume)
        );
        assert_eq!((statuses.last(), ends.try_recv().ok()), (Some(&ReadStatus::Behind), None));
    }
}

#[test]
fn a_restart_within_the_process_loses_nothing() {
    static FAILS: AtomicBool = AtomicBool::new(true);
    let (folder, rows) = (Folder::new(), Collector::new());
    let input: String = (2..9000).map(|line| format!("{line}\n")).collect();
    let source = Told(StdinSource::reading(Cursor::new(format!("at\n{input}")), Table), channel().0, &FAILS);
    let job = Job::new().with_workers(1).with_checkpoints(Checkpoints::open(folder.path("state")).unwrap());
    let job = job.with_restarts(Restarts::fixed_delay(Duration::ZERO)).with_notices(|_| {});
    job.source("input", source, Watermarks::in_order()).sink("rows", rows.clone());
    job.run().unwrap();
    let rows = rows.take();
    assert!(!FAILS.load(Ordering::SeqCst) && rows.iter().all(|row| row.header == "at"));
    assert!(rows.iter().map(|row| row.line).eq(2..9000));
}

#[test]
fn a_job_stops_while_its_input_stays_open() {
    let (input, mut writer) = pipe().unwrap();
    let job = Running::start(StdinSource::reading(input, Table), None);
    writer.write_all(b"1\n").unwrap();
    job.wait_for(1);
    job.stop();
}
