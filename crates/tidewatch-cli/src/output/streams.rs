//! Standard output and standard error as sinks.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::ProgressBar;
use tidewatch::connector::{Publisher, Sink, SinkContext, SinkWriter, TwoStepSink};
use tidewatch::{EventTime, Notice, NoticeKind, Result, Worker};
use tidewatch_monitor::Line;
use tracing::Level;

use super::Encoder;
use crate::exit::with_hint;
use crate::terminal::{human, logs};

/// The sink for a stream in a job with checkpoints. A crash may repeat lines, so each has an `id` that is the same both
/// times: the output's id, and the line's byte position in all that has been published to it.
#[derive(Clone)]
pub struct IdStreamSink {
    /// Opened once, and shared by the publishers of all the job's restarts.
    stream: Arc<Mutex<Box<dyn Write + Send>>>,
    encoder: Encoder,
    /// The output's id, which is known only in the copy that publishes.
    output: String,
}

impl IdStreamSink {
    pub fn new(stream: Box<dyn Write + Send>, encoder: Encoder) -> Self {
        Self { stream: Arc::new(Mutex::new(stream)), encoder, output: String::new() }
    }
}

impl TwoStepSink<Line> for IdStreamSink {
    fn stage(&self, _: EventTime, line: Line, staged: &mut Vec<u8>) -> Result<()> {
        self.encoder.write(&line, staged)?;
        staged.push(b'\n');
        Ok(())
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(Self { output: context.output_id().to_owned(), ..self.clone() }))
    }
}

impl Publisher for IdStreamSink {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn publish(&mut self, mut position: u64, staged: &[u8]) -> Result<()> {
        // A pipe writes up to this much atomically (`PIPE_BUF`), so a kill leaves its reader no half line.
        const WHOLE_WRITE_BYTES: usize = 4096;
        let (mut stream, mut lines) =
            (self.stream.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        for line in self.encoder.split(staged) {
            let before = lines.len();
            self.encoder.write_with_id(line, &self.output, position, &mut lines);
            position += line.len() as u64;
            if lines.len() > WHOLE_WRITE_BYTES {
                stream.write_all(lines.drain(..before).as_slice())?;
            }
        }
        stream.write_all(&lines)?;
        Ok(stream.flush()?)
    }
}

/// Standard output on a terminal. It escapes control characters, so that a record can't steer the terminal. Each write
/// must be whole lines.
pub struct EscapedStdout;

impl Write for EscapedStdout {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let printable = Vec::from_iter(String::from_utf8_lossy(lines).split('\n').map(human::printable));
        io::stdout().write_all(printable.join("\n").as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Standard error, with the progress bar suspended for each write. It takes notices, and the rejects that no output
/// does.
#[derive(Clone)]
pub struct StderrSink(pub ProgressBar);

impl StderrSink {
    pub fn log(&self, level: Level, text: &str) {
        self.0.suspend(|| logs::log(level, text));
    }

    pub fn notify(&self, notice: &Notice) {
        let level = if notice.kind == NoticeKind::Info { Level::INFO } else { Level::WARN };
        self.log(level, &with_hint(&notice.text, notice.remedy));
    }
}

impl Sink<Line> for StderrSink {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<Line> for StderrSink {
    fn write(&mut self, _: EventTime, line: Line) -> Result<()> {
        let mut json = Vec::new();
        line.write_json(&mut json);
        self.0.suspend(|| logs::write_line(&String::from_utf8_lossy(&json)));
        Ok(())
    }
}
