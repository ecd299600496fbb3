//! Errors and notices as values that a program can match on.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, channel};

use tidewatch::connector::{ListSource, Publisher, ReadStatus, SinkContext, TwoStepSink};
use tidewatch::*;

use crate::support::{Site, at, ms, reads};

fn recording(job: Job) -> (Job, Receiver<Notice>) {
    let (sender, notices) = channel();
    (job.with_notifier(Notifier::new(move |notice| _ = sender.send(notice.clone()))), notices)
}

#[test]
fn a_source_s_remedy_reaches_the_notice_of_the_restart_and_the_job_s_error() {
    let site = Site::new();
    let once = Restarts::fixed_delay(ms(0)).at_most(1, ms(3_600_000));
    let (job, notices) = recording(Job::new().with_checkpoints(site.checkpoints()).with_restarts(once));
    let source = reads(1, |_, _, out| -> Result<ReadStatus> {
        out.emit(at(0), 0);
        Err(Transient::new(Remedy::SkipLostRecords.error("a gap")).into())
    });
    job.source("numbers", source, Watermarks::in_order()).discard();
    let error = job.run().unwrap_err();
    assert_eq!((error.kind(), error.remedy()), (ErrorKind::Transient, Some(Remedy::SkipLostRecords)));
    let notices = Vec::from_iter(notices.try_iter().map(|notice| (notice.kind, notice.remedy)));
    assert_eq!(notices, [(NoticeKind::Restarting, Some(Remedy::SkipLostRecords))]);
}

/// A target that can't be reached at the first try.
#[derive(Default)]
struct DownAtFirst(AtomicBool);

impl TwoStepSink<u8> for DownAtFirst {
    fn stage(&self, _: EventTime, record: u8, staged: &mut Vec<u8>) -> Result<()> {
        staged.push(record);
        Ok(())
    }

    fn open(&self, _: &SinkContext) -> Result<Box<dyn Publisher>> {
        if self.0.swap(true, SeqCst) {
            Ok(Box::new(Self::default()))
        } else {
            Err(Transient::new("down").into())
        }
    }
}

impl Publisher for DownAtFirst {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn publish(&mut self, _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

#[test]
fn the_notices_of_an_outage_name_their_sink() {
    let (job, notices) = recording(Job::new());
    job.source("numbers", ListSource::new([vec![(at(0), 1)]]), Watermarks::in_order())
        .sink_exactly_once("out", DownAtFirst::default());
    job.run().unwrap();
    let notices = Vec::from_iter(notices.try_iter().map(|notice| (notice.kind, notice.subject)));
    let about_out = |kind| (kind, Some("out".to_owned()));
    assert_eq!(notices, [NoticeKind::TargetUnreachable, NoticeKind::TargetRecovered].map(about_out));
}
