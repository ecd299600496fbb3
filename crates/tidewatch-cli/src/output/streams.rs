//! Standard output and standard error as sinks.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::ProgressBar;
use tidewatch::connector::{Publisher, Sink, SinkContext, SinkWriter, TwoStepSink};
use tidewatch::{EventTime, Result, Worker};
use tidewatch_monitor::Line;
use tracing::Level;

use super::Form;
use crate::terminal::{human, logs};

/// A stream in a job with checkpoints. After a crash it may get a line again, so each has an `id` that is the same
/// both times: the output's own, and the line's position in all that has been written to it.
pub struct LinesWithIds(SharedStream, Form);

/// It outlives the job's restarts.
type SharedStream = Arc<Mutex<Box<dyn Write + Send>>>;

impl LinesWithIds {
    pub fn new(stream: Box<dyn Write + Send>, form: Form) -> Self {
        Self(Arc::new(Mutex::new(stream)), form)
    }
}

impl TwoStepSink<Line> for LinesWithIds {
    fn stage(&self, _: EventTime, line: Line, staged: &mut Vec<u8>) -> Result<()> {
        self.1.write(&line, staged)?;
        staged.push(b'\n');
        Ok(())
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(IdWriter {
            stream: Arc::clone(&self.0),
            form: self.1.clone(),
            output: context.output_id().to_owned(),
        }))
    }
}

struct IdWriter {
    stream: SharedStream,
    form: Form,
    output: String,
}

impl Publisher for IdWriter {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn publish(&mut self, mut position: u64, staged: &[u8]) -> Result<()> {
        // A pipe takes a write of up to this size whole, so a kill leaves its reader no half line.
        const WHOLE_WRITE_BYTES: usize = 4096;
        let (mut stream, mut lines) =
            (self.stream.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        for line in self.form.split(staged) {
            let before = lines.len();
            self.form.write_with_id(line, format_args!("{}-{position}", self.output), &mut lines)?;
            position += line.len() as u64;
            if lines.len() > WHOLE_WRITE_BYTES {
                stream.write_all(lines.drain(..before).as_slice())?;
            }
        }
        stream.write_all(&lines)?;
        Ok(stream.flush()?)
    }
}

/// Standard output where that is a terminal, which a record's text must not steer. It is given whole lines.
pub struct PrintableLines;

impl Write for PrintableLines {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let printable = Vec::from_iter(String::from_utf8_lossy(lines).split('\n').map(human::printable));
        io::stdout().write_all(printable.join("\n").as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// For notices, and for the rejects that `--only` leaves out.
#[derive(Clone)]
pub struct StandardError(pub ProgressBar);

impl StandardError {
    pub fn say(&self, level: Level, text: &str) {
        self.0.suspend(|| logs::say(level, text));
    }
}

impl Sink<Line> for StandardError {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<Line> for StandardError {
    fn write(&mut self, _: EventTime, line: Line) -> Result<()> {
        let mut json = Vec::new();
        line.write_json(&mut json);
        self.0.suspend(|| logs::write_line(&String::from_utf8_lossy(&json)));
        Ok(())
    }
}
