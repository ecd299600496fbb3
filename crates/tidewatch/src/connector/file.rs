//! The exactly-once file sink.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Publisher, SinkContext, TwoStepSink};
use crate::disk::{self, Disk, LocalDisk, Lock};
use crate::error::Result;
use crate::time::EventTime;

/// Appends a line for each record to a regular file, exactly once. What a reader has seen is never taken back.
///
/// After a crash the last line may be cut short until the job resumes and completes it. A job with checkpoints refuses
/// to resume if anything else has changed the file.
pub struct FileSink<F> {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    format: F,
    /// With its line break, or empty.
    header: Vec<u8>,
}

impl<F> FileSink<F> {
    /// `format` appends a record's text, without the line break, to the buffer that it is given.
    pub fn new<T>(path: impl Into<PathBuf>, format: F) -> Self
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Self::on_disk(Arc::new(LocalDisk::default()), path.into(), format)
    }

    pub(crate) fn on_disk(disk: Arc<dyn Disk>, path: PathBuf, format: F) -> Self {
        Self { disk, path, format, header: Vec::new() }
    }

    /// Starts the file with this line, once. A file that starts with another is refused, since its columns would differ.
    pub fn with_header(self, line: impl Into<Vec<u8>>) -> Self {
        Self { header: [line.into(), b"\n".to_vec()].concat(), ..self }
    }
}

impl<T, F: Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static> TwoStepSink<T> for FileSink<F> {
    #[inline]
    fn stage(&self, _: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        (self.format)(&record, staged)?;
        staged.push(b'\n');
        Ok(())
    }

    fn open(&self, _: &SinkContext) -> Result<Box<dyn Publisher>> {
        let mut file = FilePublisher {
            disk: Arc::clone(&self.disk),
            path: self.path.clone(),
            header: self.header.clone(),
            lock: None,
        };
        // A missing file is created only once there is no more reason to refuse the job.
        if file.act(|disk, path| disk.size(path))?.is_some() {
            file.lock()?;
        }
        if !self.header.is_empty() && file.mark()? != Some(0) && !file.holds(0, &self.header, true)? {
            return Err(format!(
                "{} has another header than this job writes. Write the same columns as before, or give the job a new file",
                self.path.display()
            )
            .into());
        }
        Ok(Box::new(file))
    }

    fn local_file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

/// The file's length is its mark.
struct FilePublisher {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    header: Vec<u8>,
    lock: Option<Lock>,
}

impl FilePublisher {
    fn act<T>(&self, act: impl FnOnce(&dyn Disk, &Path) -> io::Result<T>) -> Result<T> {
        act(&*self.disk, &self.path).map_err(|error| format!("{}: {error}", self.path.display()).into())
    }

    fn lock(&mut self) -> Result<()> {
        if self.lock.is_none() {
            let lock = self.act(|disk, path| disk.lock(path))?;
            self.lock = Some(lock.ok_or_else(|| {
                format!(
                    "{} is being written by another job or process. Each needs a file of its own",
                    self.path.display()
                )
            })?);
        }
        Ok(())
    }
}

impl Publisher for FilePublisher {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.act(|disk, path| disk.size(path))?.unwrap_or(0)))
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        self.lock()?;
        if self.mark()? != Some(from) {
            return Err(format!(
                "{} was changed by something else while the job wrote it: put it back as it was, and run the job again",
                self.path.display()
            )
            .into());
        }
        self.secure(from, staged)
    }

    fn sync(&mut self) -> Result<()> {
        self.lock()?;
        self.act(|disk, path| disk.sync(path).and_then(|()| disk.sync(disk::parent(path))))
    }

    /// A power cut or a failed sync can leave a file with its length and zeros for its bytes.
    fn holds(&mut self, from: u64, staged: &[u8], synced: bool) -> Result<bool> {
        let found = self.act(|disk, path| disk.read_at(path, from, staged.len()))?;
        Ok(found.len() == staged.len()
            && found.iter().zip(staged).all(|(found, staged)| found == staged || !synced && *found == 0))
    }

    fn adopt(&mut self) -> Result<()> {
        match self.mark()? {
            Some(0) if !self.header.is_empty() => {
                self.publish(0, &self.header.clone()).and_then(|()| self.sync())
            }
            Some(length @ 1..) if !self.holds(length - 1, b"\n", true)? => {
                self.publish(length, b"\n").and_then(|()| self.sync())
            }
            _ => Ok(()),
        }
    }

    /// After a failed sync the system shows bytes that it will never write, so they are written again.
    fn secure(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        self.act(|disk, path| disk.write_at(path, from, staged))
    }
}
