//! A sink that writes a line for each record.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Sink, SinkWriter};
use crate::disk::{Disk, DiskFile, LocalDisk};
use crate::error::Result;
use crate::time::EventTime;
use crate::worker::Worker;

/// Writes a line for each record to a file or to standard output. Lines of different workers never interleave.
///
/// `format` appends a record's text, without the line break, to the buffer that it is given.
pub struct LineSink<F>(Arc<Target<F>>);

struct Target<F> {
    file: Mutex<Box<dyn DiskFile>>,
    format: F,
}

impl<F> LineSink<F> {
    /// Writes to standard output.
    pub fn stdout<T>(format: F) -> Self
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Self::new(Box::new(io::stdout()), format)
    }

    /// Appends to a file, which is created if it is missing and synced when the job ends.
    ///
    /// # Errors
    /// If the file can't be opened.
    pub fn append_to<T>(path: impl AsRef<Path>, format: F) -> io::Result<Self>
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Ok(Self::new(LocalDisk.append_to(path.as_ref())?, format))
    }

    fn new(file: Box<dyn DiskFile>, format: F) -> Self {
        Self(Arc::new(Target { file: Mutex::new(file), format }))
    }
}

impl<F> Target<F> {
    fn file(&self) -> MutexGuard<'_, Box<dyn DiskFile>> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T, F: Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static> Sink<T> for LineSink<F> {
    type Writer = LineWriter<F>;

    fn open(&self, _: Worker) -> Result<LineWriter<F>> {
        Ok(LineWriter { target: Arc::clone(&self.0), lines: Vec::new() })
    }
}

/// One worker's writer for a [`LineSink`].
pub struct LineWriter<F> {
    target: Arc<Target<F>>,
    lines: Vec<u8>,
}

impl<T, F: Fn(&T, &mut Vec<u8>) -> Result<()> + 'static> SinkWriter<T> for LineWriter<F> {
    fn write(&mut self, _: EventTime, record: T) -> Result<()> {
        (self.target.format)(&record, &mut self.lines)?;
        self.lines.push(b'\n');
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.lines.is_empty() {
            self.target.file().write_all(&self.lines)?;
            self.lines.clear();
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(self.target.file().sync()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct FailingFile {
        room: usize,
    }

    impl io::Write for FailingFile {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl DiskFile for FailingFile {
        fn sync(&mut self) -> io::Result<()> {
            Err(io::Error::other("sync failed"))
        }
    }

    #[test]
    fn a_full_disk_and_a_failed_sync_are_errors() {
        let format = |byte: &u8, line: &mut Vec<u8>| -> Result<()> {
            line.push(*byte);
            Ok(())
        };
        let sink = LineSink::new(Box::new(FailingFile { room: 2 }), format);
        let mut writer = sink.open(Worker { index: 0, count: 1 }).unwrap();
        writer.write(EventTime::MIN, b'a').unwrap();
        writer.flush().unwrap();
        assert_eq!(writer.close().unwrap_err().to_string(), "sync failed");
        writer.write(EventTime::MIN, b'b').unwrap();
        assert_eq!(
            writer.flush().unwrap_err().downcast::<io::Error>().unwrap().kind(),
            io::ErrorKind::StorageFull
        );
    }
}
