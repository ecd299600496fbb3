//! A sink that writes a line for each record to a stream.

use std::io::Write;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::{Sink, SinkWriter};
use crate::error::Result;
use crate::time::EventTime;
use crate::topology::Worker;
use crate::util::threads::lock;

/// Writes a line for each record to standard output, a pipe or the like. Lines of different workers never interleave.
///
/// A job that resumes from a checkpoint writes again what it had written since. For a file, use
/// [`FileSink`](super::FileSink), which doesn't.
pub struct LineSink<F>(Arc<Shared<F>>);

struct Shared<F> {
    stream: Mutex<Box<dyn Write + Send>>,
    format: F,
}

pub(super) fn write_json(record: &impl Serialize, line: &mut Vec<u8>) -> Result<()> {
    Ok(serde_json::to_writer(line, record)?)
}

impl<T: Serialize> LineSink<fn(&T, &mut Vec<u8>) -> Result<()>> {
    /// A sink that writes each record as a line of JSON.
    pub fn json_lines(stream: impl Write + Send + 'static) -> Self {
        Self::new(stream, write_json)
    }
}

impl<F> LineSink<F> {
    /// A sink for `stream`. `format` appends a record's text, without the line break, to the given buffer.
    pub fn new<T>(stream: impl Write + Send + 'static, format: F) -> Self
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Self(Arc::new(Shared { stream: Mutex::new(Box::new(stream)), format }))
    }
}

impl<T, F: Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static> Sink<T> for LineSink<F> {
    type Writer = LineWriter<F>;

    fn open(&self, _: Worker) -> Result<LineWriter<F>> {
        Ok(LineWriter { shared: Arc::clone(&self.0), lines: Vec::new() })
    }
}

/// One worker's writer for a [`LineSink`].
pub struct LineWriter<F> {
    shared: Arc<Shared<F>>,
    lines: Vec<u8>,
}

impl<T, F: Fn(&T, &mut Vec<u8>) -> Result<()> + 'static> SinkWriter<T> for LineWriter<F> {
    fn write(&mut self, _: EventTime, record: T) -> Result<()> {
        (self.shared.format)(&record, &mut self.lines)?;
        self.lines.push(b'\n');
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let mut stream = lock(&self.shared.stream);
        stream.write_all(&self.lines)?;
        self.lines.clear();
        Ok(stream.flush()?)
    }
}
