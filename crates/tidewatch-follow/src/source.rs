//! The source that follows files and folders.

use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};
use tidewatch::Result;
use tidewatch::connector::Source;

use crate::format::Format;
use crate::listing::Lister;
use crate::position::FollowPosition;
use crate::reader::FollowReader;
use crate::records::Decoder;
use crate::table::Table;

/// A live source with one partition: the records of growing files, merged by event time.
///
/// Each record is read once, whether its file is renamed, copied, truncated, replaced or compressed, and whether or not
/// the job was running then. Records that are known to be lost give a [notice](tidewatch::Job::with_notices).
pub struct FollowSource<F> {
    paths: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
    format: F,
    encoding: &'static Encoding,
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
        Ok(Self { paths, left_out: Vec::new(), format, encoding: UTF_8 })
    }

    /// Sets the encoding of files with no byte-order mark. The default is UTF-8.
    #[must_use]
    pub fn with_encoding(self, encoding: &'static Encoding) -> Self {
        Self { encoding, ..self }
    }

    /// Leaves out a file or a folder inside a followed folder, such as the job's own output. It need not exist yet.
    #[must_use]
    pub fn leaving_out(mut self, path: impl Into<PathBuf>) -> Self {
        self.left_out.push(path.into());
        self
    }
}

impl<F: Format> Source for FollowSource<F> {
    type Record = F::Record;
    type Position = FollowPosition;
    type Reader = FollowReader<F>;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, _: usize, after: Option<FollowPosition>) -> Result<FollowReader<F>> {
        for path in self.paths.iter().filter(|_| after.is_none()) {
            let metadata = path.metadata().map_err(|error| format!("{}: {error}", path.display()))?;
            if !metadata.is_file() && !metadata.is_dir() {
                return Err(format!("{}: only files and folders can be followed", path.display()).into());
            }
        }
        let table = Table::new(Lister::new(self.paths.clone(), self.left_out.clone()), after);
        Ok(FollowReader::new(table, Decoder::new(self.format.clone(), self.encoding)))
    }
}
