//! The exactly-once file sink.

use std::any::Any;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::lines::write_json;
use super::{ENDING_BYTES, FileEnd, Publisher, SinkContext, TwoStepSink, rotated};
use crate::error::{Cause, Result, Transient};
use crate::state::disk::{self, Disk, LocalDisk, Lock};
use crate::time::EventTime;

/// How long published output is kept for rewriting. It must outlast the gap between logrotate's copy and its truncate.
const RETENTION: Duration = Duration::from_secs(30);

/// Appends a line for each record to a regular file, exactly once. What a reader has seen is never taken back.
///
/// After a crash the last line may be cut short until the job resumes and completes it.
///
/// The file may be rotated, by renaming or by copying and truncating, while the job runs or is down. The output then goes on
/// in a new file at the same path. A job with checkpoints refuses to resume if anything else has changed the file.
pub struct FileSink<F> {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    format: F,
    /// The header line with its line break; empty if there is none.
    header: Vec<u8>,
    /// The settings that were given to [`unstaged`](Self::unstaged).
    unstaged: Option<String>,
    /// False on the simulator's disk, which has no inodes and no rotation.
    is_local: bool,
}

impl<T: Serialize> FileSink<fn(&T, &mut Vec<u8>) -> Result<()>> {
    /// A sink that writes each record as a line of JSON.
    pub fn json_lines(path: impl Into<PathBuf>) -> Self {
        Self::new(path, write_json)
    }
}

impl<F> FileSink<F> {
    /// A sink for the file at `path`. `format` appends a record's text, without the line break, to the given buffer.
    pub fn new<T>(path: impl Into<PathBuf>, format: F) -> Self
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Self { is_local: true, ..Self::on_disk(Arc::new(LocalDisk::default()), path.into(), format) }
    }

    pub(crate) fn on_disk(disk: Arc<dyn Disk>, path: PathBuf, format: F) -> Self {
        Self { disk, path, format, header: Vec::new(), unstaged: None, is_local: false }
    }

    /// Starts the file, and each new one after a rotation, with this line. An existing file that starts with another
    /// line is refused, since its columns would differ.
    pub fn with_header(self, line: impl Into<Vec<u8>>) -> Self {
        Self { header: [line.into(), b"\n".to_vec()].concat(), ..self }
    }

    /// Writes lines to the file as they come, and not first to a checkpoint, which halves the writing. Each is still
    /// there exactly once: after a crash, the lines beyond the checkpoint are left out when the job produces them again.
    ///
    /// Use it only if a replay from any checkpoint gives the same lines, in whatever order. That holds for finite input
    /// and functions in time order that read no clock. A [`Simulation`](crate::testing::Simulation) tests it.
    ///
    /// `settings` names whatever else the lines depend on, such as a limit that the user may change between two runs.
    /// A run with other settings is refused if lines have yet to come again, and otherwise stages its output.
    ///
    /// The job also stages, from then on, if it has a live source, runs in a cluster, keeps its state in S3, starts from
    /// a savepoint or a checkpoint without this option, forgets keys early, writes a line that holds a NUL or a line
    /// break, or finds that a crash has cut a line short. It completes that line with the first that starts alike.
    ///
    /// A power cut may lose lines that no checkpoint covers, and they are then written again, perhaps in another order.
    ///
    /// A rotation of the file restarts the job, which must find the old file. It fails if `copytruncate` has lost lines.
    pub fn unstaged(self, settings: impl Into<String>) -> Self {
        Self { unstaged: Some(settings.into()), ..self }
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
            unstaged: self.unstaged.clone(),
            is_local: self.is_local,
            lock: None,
            written_inode: None,
        };
        // A missing file is created only once there is no more reason to refuse the job.
        if file.with_disk(|disk, path| disk.size(path))?.is_some() {
            file.lock()?;
        }
        if !self.header.is_empty() && file.mark()? != Some(0) && !file.holds(0, &self.header, true)? {
            let advice = "Write the same columns as before, or give the job a new file";
            return Err(file.error(format_args!("has another header than this job writes. {advice}")));
        }
        Ok(Box::new(file))
    }

    fn local_file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

/// The publisher of a [`FileSink`], whose mark is the file's length. It looks the file up by path for every operation,
/// because a rotation may replace the file at any time.
pub(crate) struct FilePublisher {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    header: Vec<u8>,
    pub(crate) unstaged: Option<String>,
    is_local: bool,
    /// The file lock, and the inode of the file that it is held on.
    lock: Option<(Lock, Option<u64>)>,
    written_inode: Option<u64>,
}

impl dyn Publisher {
    /// The publisher, if it is that of a [`FileSink`]. The committer needs it to follow the file's rotation.
    pub(crate) fn as_file(&mut self) -> Option<&mut FilePublisher> {
        (self as &mut dyn Any).downcast_mut()
    }
}

impl FilePublisher {
    fn with_disk<T>(&self, call: impl FnOnce(&dyn Disk, &Path) -> io::Result<T>) -> Result<T> {
        call(&*self.disk, &self.path).map_err(|error| at_path(&self.path, &error))
    }

    fn inode(&self) -> Option<u64> {
        self.is_local.then(|| self.path.metadata().ok()).flatten().map(|file| file.ino())
    }

    /// Locks the file that has the path now, and creates it if there is none.
    fn lock(&mut self) -> Result<()> {
        let inode = self.inode();
        if let Some((renamed, _)) = self.lock.take_if(|(_, locked)| *locked != inode) {
            // Sync the renamed file now: later syncs go by path, and would reach only its replacement.
            self.with_disk(|_, _| renamed.downcast_ref().map_or(Ok(()), File::sync_all))?;
        }
        if self.lock.is_none() {
            let in_use = "is being written by another job or process. Each needs a file of its own";
            let lock = self.with_disk(|disk, path| disk.lock(path))?.ok_or_else(|| self.error(in_use))?;
            let inode = lock.downcast_ref().and_then(|file: &File| Some(file.metadata().ok()?.ino()));
            self.lock = Some((lock, inode));
        }
        Ok(())
    }

    pub(crate) fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        // Close the disk's cached handles, which may point to a file that has been renamed.
        self.disk.drop_cached(&|_, _| false);
        self.with_disk(|disk, path| disk.read_at(path, offset, length))
    }

    fn error(&self, problem: impl Display) -> Cause {
        format!("{} {problem}", self.path.display()).into()
    }

    pub(crate) fn changed_error(&self) -> Cause {
        let advice = "put it back as it was, and run the job again";
        self.error(format_args!("was changed by something else while the job wrote it: {advice}"))
    }

    pub(crate) fn length(&self) -> Result<u64> {
        Ok(self.with_disk(|disk, path| disk.size(path))?.unwrap_or(0))
    }

    pub(crate) fn header_bytes(&self) -> u64 {
        self.header.len() as u64
    }

    /// Whether the file is missing, is empty, or has only its header.
    pub(crate) fn is_blank(&self) -> Result<bool> {
        let length = self.length()?;
        Ok(length == 0 || length == self.header_bytes() && self.read(0, self.header.len())? == self.header)
    }

    pub(crate) fn end(&self) -> Result<FileEnd> {
        let length = self.length()?;
        Ok(FileEnd { length, ending: self.read(length.saturating_sub(ENDING_BYTES as u64), ENDING_BYTES)? })
    }

    /// False once the file that was last written has been renamed or removed.
    pub(crate) fn is_same_file(&self) -> bool {
        self.written_inode.is_none_or(|written| Some(written) == self.inode())
    }

    pub(crate) fn truncate(&self, length: u64) -> Result<()> {
        self.with_disk(|disk, path| disk.truncate(path, length))
    }

    /// A call that syncs the file. It doesn't borrow the publisher, so writing can go on meanwhile.
    pub(crate) fn deferred_sync(&mut self) -> Result<impl FnOnce() -> Result<()> + use<>> {
        self.lock()?;
        let locked = self.lock.as_ref().and_then(|(lock, _)| lock.downcast_ref::<File>());
        let file = self.with_disk(|_, _| locked.map(File::try_clone).transpose())?;
        let (disk, path) = (Arc::clone(&self.disk), self.path.clone());
        Ok(move || {
            let synced = file.map_or_else(|| disk.sync(&path), |file| file.sync_all());
            synced.and_then(|()| disk.sync(disk::parent(&path))).map_err(|error| at_path(&path, &error))
        })
    }

    /// What follows `offset` in the rotated file that has the `known` bytes at `known_at`. That file is synced first,
    /// since a checkpoint will count its lines as written.
    pub(crate) fn rotated_content(
        &self,
        since: SystemTime,
        (known_at, known): (u64, &[u8]),
        offset: u64,
    ) -> Result<Option<Box<dyn Read>>> {
        let open = |copy: &Path| {
            [copy, disk::parent(copy)].into_iter().try_for_each(|path| File::open(path)?.sync_all())?;
            rotated::read_from(copy, offset)
        };
        let copy = self.is_local.then(|| rotated::copy_with(&self.path, since, known_at, known)).flatten();
        let explained = |copy: &Path, error: io::Error| match error.kind() {
            // logrotate removes the file once it has compressed it, and the next try finds the compressed one.
            io::ErrorKind::NotFound => Transient::new(at_path(copy, &error)).into(),
            _ => at_path(copy, &error),
        };
        copy.map(|copy| open(&copy).map_err(|error| explained(&copy, error))).transpose()
    }

    pub(crate) fn rotated_copies(
        &self,
        since: SystemTime,
        is_wanted: impl FnMut(&FileEnd) -> bool,
    ) -> Vec<FileEnd> {
        if self.is_local { rotated::copies_of(&self.path, since, is_wanted) } else { Vec::new() }
    }
}

fn at_path(path: &Path, error: &io::Error) -> Cause {
    format!("{}: {error}", path.display()).into()
}

impl Publisher for FilePublisher {
    fn mark(&mut self) -> Result<Option<u64>> {
        self.length().map(Some)
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        self.lock()?;
        if self.length()? != from {
            return Err(self.changed_error());
        }
        self.secure(from, staged)?;
        if self.length()? == from + staged.len() as u64 { Ok(()) } else { Err(self.changed_error()) }
    }

    fn sync(&mut self) -> Result<()> {
        self.deferred_sync()?()
    }

    fn retention(&self) -> Duration {
        RETENTION
    }

    /// A power cut or a failed sync can leave a file with its length and zeros for its bytes.
    fn holds(&mut self, from: u64, staged: &[u8], synced: bool) -> Result<bool> {
        let found = self.read(from, staged.len())?;
        Ok(found.len() == staged.len()
            && found.iter().zip(staged).all(|(found, staged)| found == staged || !synced && *found == 0))
    }

    fn adopt(&mut self) -> Result<()> {
        match self.length()? {
            0 if !self.header.is_empty() => self.publish(0, &self.header.clone())?,
            length @ 1.. if !self.holds(length - 1, b"\n", true)? => self.publish(length, b"\n")?,
            _ => return Ok(()),
        }
        self.sync()
    }

    /// After a failed sync the system shows bytes that it will never write, so they are written again.
    fn secure(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let last_byte = || from.checked_sub(1).map(|offset| self.read(offset, 1)).transpose();
        let before = last_byte()?;
        if before.as_ref().is_some_and(Vec::is_empty) {
            return Err(self.changed_error());
        }
        self.with_disk(|disk, path| disk.write_at(path, from, staged))?;
        let after = last_byte()?;
        if after != before {
            // A rotation came just before the write, which has left the new file with a hole in place of the old content.
            if self.is_local && after == Some(vec![0]) {
                self.with_disk(|_, path| File::options().write(true).open(path)?.set_len(0))?;
            }
            return Err(self.changed_error());
        }
        self.written_inode = self.lock.as_ref().and_then(|(_, inode)| *inode);
        Ok(())
    }
}
