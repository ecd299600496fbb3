//! A sink that prints records for people to read.

use std::fmt::Debug;
use std::io::{self, Write};

use super::{Sink, SinkWriter};
use crate::error::Result;
use crate::time::EventTime;
use crate::topology::Worker;

/// Prints each record to standard output as `label> record`, in its `Debug` form.
#[derive(Clone, Debug)]
pub struct PrintSink {
    label: String,
}

impl PrintSink {
    /// A sink whose lines start with this label.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into() }
    }
}

impl<T: Debug> Sink<T> for PrintSink {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T: Debug> SinkWriter<T> for PrintSink {
    fn write(&mut self, _: EventTime, record: T) -> Result<()> {
        Ok(writeln!(io::stdout().lock(), "{}> {record:?}", self.label)?)
    }
}
