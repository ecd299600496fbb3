//! A file that is sorted by time streams through: outcomes come while most of it is still unread.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tidewatch::connector::{Sink, SinkWriter};
use tidewatch::{EventTime, Job, Stop, Worker};
use tidewatch_monitor::*;

const ROWS: i64 = 400_000;
const FIRST_SECOND: i64 = 1_700_000_000;

/// Notes how much was left to read at the first outcome of the file's own period.
#[derive(Clone)]
struct Unread(Arc<Progress>, Arc<AtomicU64>);

impl Sink<Line> for Unread {
    type Writer = Self;

    fn open(&self, _: Worker) -> tidewatch::Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<Line> for Unread {
    fn write(&mut self, time: EventTime, _: Line) -> tidewatch::Result<()> {
        if time.unix_millis() > FIRST_SECOND * 1000 {
            let (_, done, total) = self.0.now();
            self.1.fetch_max(total.unwrap() - done, SeqCst);
        }
        Ok(())
    }
}

#[test]
fn in_either_direction_and_with_a_few_ancient_rows_in_every_block() {
    for (newest_first, ancient_rows) in [(false, false), (true, false), (false, true)] {
        let mut text = String::from("id,at\n");
        for row in 0..ROWS {
            let at = FIRST_SECOND + if newest_first { ROWS - row } else { row };
            writeln!(text, "sensor-number-{row},{}", if ancient_rows && row % 500 == 7 { row } else { at })
                .unwrap();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        let rule = Rule::Silence(Box::new(SilenceRule {
            within: Some(Duration::from_secs(1).into()),
            ..Default::default()
        }));
        let (key, time) = (Some("id".into()), Some("at".into()));
        let sources =
            vec![SourceOptions { inputs: vec![file.path().into()], key, time, ..Default::default() }];
        let options = JobSpec { sources, rules: vec![rule.into()], workers: Some(2), ..Default::default() };
        let unread = Unread(Arc::default(), Arc::default());
        let summary = Monitor::new(options)
            .unwrap()
            .prepare(&unread.0, &tidewatch::Notifier::new(|_| {}))
            .unwrap()
            .run(Job::new(), &Stop::new(), |streams| streams.lines.sink("unread", unread.clone()))
            .unwrap();
        assert_eq!(
            (summary.inputs[0].counts.used, summary.outcomes.values().sum()),
            (ROWS as u64, ROWS as u64)
        );
        assert!(unread.1.load(SeqCst) > text.len() as u64 * 3 / 4, "{newest_first} {ancient_rows}");
    }
}
