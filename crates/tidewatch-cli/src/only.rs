//! `--only`: passes on some outcomes, and sends rejects that it leaves out to standard error.

use std::io::{self, Write};

use indicatif::ProgressBar;
use tidewatch::connector::{Sink, SinkWriter};
use tidewatch::{Epoch, EventTime, Result, Worker};
use tidewatch_monitor::{Line, Outcome};

use crate::human;

/// Wraps a sink, and then each of its writers.
pub struct Only<T> {
    pub inner: T,
    /// `None` passes on everything.
    pub outcomes: Option<Vec<Outcome>>,
    pub bar: ProgressBar,
}

impl<S: Sink<Line>> Sink<Line> for Only<S> {
    type Writer = Only<S::Writer>;

    fn open(&self, worker: Worker) -> Result<Self::Writer> {
        Ok(Only { inner: self.inner.open(worker)?, outcomes: self.outcomes.clone(), bar: self.bar.clone() })
    }
}

impl<W: SinkWriter<Line>> SinkWriter<Line> for Only<W> {
    #[inline]
    fn write(&mut self, time: EventTime, line: Line) -> Result<()> {
        if self.outcomes.as_ref().is_none_or(|wanted| wanted.contains(&line.outcome())) {
            self.inner.write(time, line)?;
        } else if line.outcome() == Outcome::Rejected {
            let mut json = Vec::new();
            line.write_json(&mut json);
            let text = human::printable(&String::from_utf8_lossy(&json)) + "\n";
            // A closed standard error must not stop the outcomes. The exit status still tells of rejects.
            _ = self.bar.suspend(|| io::stderr().write_all(text.as_bytes()));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.inner.flush()
    }

    fn end_epoch(&mut self, epoch: Epoch) -> Result<()> {
        self.inner.end_epoch(epoch)
    }

    fn close(&mut self) -> Result<()> {
        self.inner.close()
    }
}
