//! [`FollowSource`], the engine's view of followed files.
//!
//! Its partitions' readers are handles to one `FileFollower`, which polls the files and merges each partition's by event
//! time. The read positions belong to files and not to partitions, so they are checkpointed as the source's
//! [`SharedPosition`]. A wrong guess at a file's partition therefore can't lose or repeat a record.
//!
//! May import: `decode`, `file`, `discovery`, `registry`.

mod follower;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use encoding_rs::{Encoding, UTF_8};
use tidewatch::Result;
use tidewatch::connector::{ReadStatus, SharedPosition, Source, SourceOutput, SourceReader};

use self::follower::FileFollower;
use crate::decode::{Decoder, Format};
use crate::discovery::Lister;
use crate::file::names;
use crate::lock;
use crate::registry::{FileRegistry, FollowPosition};

/// A live source: the records of growing files.
///
/// Each named file is a partition, and so is each series of files in a folder, such as `orders-*.log`. The files of one
/// partition are merged by event time. One worker reads them all.
///
/// Each record is read once, whether its file is renamed, copied, truncated, replaced or compressed, and whether or not
/// the job was running then. A file that goes with records unread, or while the job is stopped, ends the job unless a copy is found.
pub struct FollowSource<F: Format> {
    paths: Vec<PathBuf>,
    excluded: Vec<PathBuf>,
    format: F,
    encoding: &'static Encoding,
    skips_lost: bool,
    /// `None` until the job starts. Each restart replaces the follower.
    shared: Mutex<Option<Arc<Mutex<FileFollower<F>>>>>,
}

impl<F: Format> FollowSource<F> {
    /// Follows these files, and all that aren't hidden in these folders and below, from their start.
    ///
    /// A path that is missing fails the job when it first starts. A job that resumes waits for it.
    ///
    /// # Errors
    /// If there are no paths.
    pub fn new(paths: impl IntoIterator<Item: Into<PathBuf>>, format: F) -> Result<Self> {
        let paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        if paths.is_empty() {
            return Err("there is no file or folder to follow".into());
        }
        let (excluded, shared) = Default::default();
        Ok(Self { paths, excluded, format, encoding: UTF_8, skips_lost: false, shared })
    }

    /// Sets the encoding of files with no byte-order mark. The default is UTF-8.
    #[must_use]
    pub fn with_encoding(self, encoding: &'static Encoding) -> Self {
        Self { encoding, ..self }
    }

    /// Leaves out a file or a folder inside a followed folder, such as the job's own output, and files that are named
    /// like its rotations. It need not exist yet.
    #[must_use]
    pub fn leaving_out(mut self, path: impl Into<PathBuf>) -> Self {
        self.excluded.push(path.into());
        self
    }

    /// Goes on, with a [notice](tidewatch::Job::with_notices), when a file has gone and no copy of it is found.
    #[must_use]
    pub fn skipping_lost_records(self) -> Self {
        Self { skips_lost: true, ..self }
    }

    /// Calls `act` on the registry. Returns `None` if the job hasn't started.
    fn with_registry<T>(&self, act: impl FnOnce(&mut FileRegistry<F>) -> T) -> Option<T> {
        Some(act(&mut lock(lock(&self.shared).as_ref()?).registry))
    }
}

impl<F: Format> Source for FollowSource<F> {
    type Record = F::Record;
    type Position = FollowPosition;
    type Reader = FollowReader<F>;

    fn partitions(&self) -> Result<usize> {
        Ok(self.with_registry(|registry| registry.partitions.names.len()).unwrap_or(1))
    }

    fn partition_name(&self, partition: usize) -> Option<String> {
        self.with_registry(|registry| registry.partitions.names.get(partition).cloned())?
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, partition: usize, _: Option<FollowPosition>) -> Result<FollowReader<F>> {
        let shared = lock(&self.shared)
            .clone()
            .ok_or("a source that wraps a `FollowSource` must pass on its `shared_position`")?;
        lock(&shared).opened += 1;
        Ok(FollowReader { shared, partition })
    }

    /// Lets a partition inherit the clock of a stored one that is its own path spelt differently, or no partition's.
    fn split_position(&self, name: Option<&str>, _: &FollowPosition, index: usize) -> Option<FollowPosition> {
        let absolute = |name: &str| names::absolute(Path::new(name));
        let respelt = self.with_registry(|registry| {
            registry.partitions.names.iter().position(|it| Some(absolute(it)) == name.map(absolute))
        })?;
        respelt.is_none_or(|respelt| respelt == index).then(FollowPosition::default)
    }

    fn shared_position(&self) -> Option<&dyn SharedPosition<FollowPosition>> {
        Some(self)
    }
}

impl<F: Format> SharedPosition<FollowPosition> for FollowSource<F> {
    fn restore(&self, entries: Vec<FollowPosition>) -> Result<()> {
        for path in self.paths.iter().filter(|_| entries.is_empty()) {
            let metadata = path.metadata().map_err(|error| format!("{}: {error}", path.display()))?;
            if !metadata.is_file() && !metadata.is_dir() {
                return Err(format!("{}: only files and folders can be followed", path.display()).into());
            }
        }
        let lister = Lister::new(self.paths.clone(), self.excluded.clone());
        let registry = FileRegistry::restore(lister, entries, self.skips_lost)?;
        let follower = FileFollower::new(registry, Decoder::new(self.format.clone(), self.encoding));
        *lock(&self.shared) = Some(Arc::new(Mutex::new(follower)));
        Ok(())
    }

    fn changes(&self, all: bool) -> Vec<(u64, Option<FollowPosition>)> {
        self.with_registry(|registry| registry.changes(all)).unwrap_or_default()
    }
}

/// Reads one partition of a [`FollowSource`].
pub struct FollowReader<F: Format> {
    shared: Arc<Mutex<FileFollower<F>>>,
    partition: usize,
}

impl<F: Format> SourceReader for FollowReader<F> {
    type Record = F::Record;
    type Position = FollowPosition;

    fn read(&mut self, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        lock(&self.shared).read(self.partition, out.steady_now(), out)
    }

    /// Always empty, since the files' positions are in the source's shared position.
    fn position(&self) -> FollowPosition {
        FollowPosition::default()
    }
}
