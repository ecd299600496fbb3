//! The source of files that end. Each is a partition, and is read a block at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader, Unreadable};
use tidewatch::{EventTime, Result};
use tidewatch_follow::FollowSource;
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{BlockSplitter, FiniteInput, Syntax, typed_schema};
use xxhash_rust::xxh3::Xxh3Default;

use crate::decode::{FileDecoder, Timestamp};
use crate::followed::FollowedRecords;

const CHANGED: &str =
    "it has changed since the checkpoint. Put it back, or start afresh with other checkpoints";

/// Reads files of JSON or CSV into `T`. The format, delimiter and compression are found from each file's content.
///
/// A record that doesn't fit `T`, or has no time, comes as an [`Unreadable`]. A job that resumes goes on where it was,
/// and refuses a file that has changed.
pub struct FileSource<T> {
    paths: Vec<PathBuf>,
    timestamp: Timestamp<T>,
    encoding: &'static Encoding,
}

/// How far a [`FileSource`] has read a file, and what that part of it held.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePosition {
    file_bytes: u64,
    /// How much text has been read after the header. It doesn't depend on the size of a block, which may change.
    text_bytes: u64,
    /// A hash of the header and that text.
    digest: u64,
}

impl<T: DeserializeOwned + Send + 'static> FileSource<T> {
    /// A source with a partition for each file. `timestamp` returns a record's [`EventTime`], or an `Option` of one.
    pub fn new<Time: Into<Option<EventTime>>>(
        paths: impl IntoIterator<Item: Into<PathBuf>>,
        timestamp: impl Fn(&T) -> Time + Send + Sync + 'static,
    ) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { paths, timestamp: Arc::new(move |record| timestamp(record).into()), encoding: UTF_8 }
    }

    /// Sets the encoding of files with no byte-order mark, such as `windows-1252`. The default is UTF-8.
    ///
    /// # Errors
    /// If no encoding has this name.
    pub fn with_encoding(self, name: &str) -> Result<Self> {
        Ok(Self { encoding: tidewatch_formats::encoding(Some(name))?, ..self })
    }

    /// Follows the files as they grow and are rotated, as a live source. A path may then be a folder.
    ///
    /// # Errors
    /// If there are no paths.
    pub fn follow(self) -> Result<FollowSource<FollowedRecords<T>>> {
        Ok(FollowSource::new(self.paths, FollowedRecords(self.timestamp))?.with_encoding(self.encoding))
    }

    fn reader(&self, path: &Path, after: Option<FilePosition>) -> Result<FileReader<T>> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err("it is not a file. Name the files of a folder, or follow it".into());
        } else if after.is_some_and(|after| after.file_bytes != metadata.len()) {
            return Err(CHANGED.into());
        }
        let input = FiniteInput {
            path: Some(path),
            size: Some(metadata.len()),
            is_growing: false,
            encoding: self.encoding,
            sheet: None,
            takes_row_groups: false,
            accepts_sheet: &|_| false,
            on_read: Box::new(|_| {}),
        };
        let (blocks, detected) =
            BlockSplitter::open(input, &typed_schema::<T>()?.into(), &TimeParser::new(None, None)?)?;
        let names = match &detected.layout.syntax {
            Syntax::Delimited(columns) => columns.header.as_ref().map(|header| header.names.join("\n")),
            _ => None,
        };
        let mut hasher = Box::new(Xxh3Default::new());
        hasher.update(names.unwrap_or_default().as_bytes());
        let mut reader = FileReader {
            path: path.to_owned(),
            blocks,
            block: Vec::new(),
            line: 1,
            decoder: FileDecoder::new(detected.layout, &self.timestamp)?,
            file_bytes: metadata.len(),
            text_bytes: 0,
            hasher,
        };
        // The part that was read is hashed again, and not parsed.
        let end = after.map_or(0, |after| after.text_bytes);
        while reader.text_bytes < end && reader.fill_block()? {
            reader.consume((end - reader.text_bytes).min(reader.block.len() as u64) as usize);
        }
        if after.is_none_or(|after| after == reader.position()) { Ok(reader) } else { Err(CHANGED.into()) }
    }
}

impl<T: DeserializeOwned + Send + 'static> Source for FileSource<T> {
    type Record = Result<T, Unreadable>;
    type Position = FilePosition;
    type Reader = FileReader<T>;

    fn partitions(&self) -> Result<usize> {
        let mut paths = Vec::from_iter(&self.paths);
        paths.sort();
        match paths.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("{} is given twice", pair[0].display()).into()),
            None if paths.is_empty() => Err("there is no file to read".into()),
            None => Ok(paths.len()),
        }
    }

    fn partition_name(&self, partition: usize) -> Option<String> {
        self.paths.get(partition).map(|path| path.display().to_string())
    }

    fn open(&self, partition: usize, after: Option<FilePosition>) -> Result<FileReader<T>> {
        let path = self.paths.get(partition).ok_or("there is no such file")?;
        self.reader(path, after).map_err(|cause| format!("{}: {cause}", path.display()).into())
    }
}

/// Reads one file of a [`FileSource`].
pub struct FileReader<T> {
    path: PathBuf,
    blocks: BlockSplitter,
    /// The text that comes next, and the number of its first line.
    block: Vec<u8>,
    line: u64,
    decoder: FileDecoder<T>,
    file_bytes: u64,
    text_bytes: u64,
    hasher: Box<Xxh3Default>,
}

impl<T: DeserializeOwned + 'static> FileReader<T> {
    /// Reads the next block, unless some of the last is left. Returns `false` at the file's end.
    fn fill_block(&mut self) -> Result<bool> {
        if self.block.is_empty() {
            let Some(info) = self.blocks.next(self.decoder.layout.framing, &mut self.block)? else {
                return Ok(false);
            };
            self.line = info.first_line;
        }
        Ok(true)
    }

    fn consume(&mut self, length: usize) {
        let (consumed, rest) = self.block.split_at(length);
        self.hasher.update(consumed);
        self.text_bytes += length as u64;
        if !rest.is_empty() {
            self.line += memchr::memchr_iter(self.decoder.layout.framing.newline(), consumed).count() as u64;
        }
        self.block.drain(..length);
    }

    fn read_block(
        &mut self,
        name: &str,
        out: &mut SourceOutput<Result<T, Unreadable>>,
    ) -> Result<ReadStatus> {
        if !self.fill_block()? {
            let has_shrunk = self.path.metadata().is_ok_and(|it| it.len() < self.file_bytes);
            return if has_shrunk {
                Err("it was cut short while it was read".into())
            } else {
                Ok(ReadStatus::Ended)
            };
        }
        self.decoder.decode_all(&self.block, (name, self.line), |record| out.emit_all(None, [record]))?;
        self.consume(self.block.len());
        Ok(ReadStatus::More)
    }
}

impl<T: DeserializeOwned + 'static> SourceReader for FileReader<T> {
    type Record = Result<T, Unreadable>;
    type Position = FilePosition;

    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus> {
        let name = self.path.display().to_string();
        self.read_block(&name, out).map_err(|cause| format!("{name}: {cause}").into())
    }

    fn position(&self) -> FilePosition {
        FilePosition {
            file_bytes: self.file_bytes,
            text_bytes: self.text_bytes,
            digest: self.hasher.digest(),
        }
    }
}
