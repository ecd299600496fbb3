//! Live sources that follow growing files, folders and standard input.
#![allow(missing_docs, dead_code)]

mod format;

use std::path::PathBuf;

use encoding_rs::Encoding;
pub use format::{Format, Piece, lines};
use tidewatch::Result;
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};

pub struct FollowSource<F>(F);
pub struct StdinSource<F>(F);
pub struct Reader<F>(F);

impl<F: Format> FollowSource<F> {
    pub fn new(_paths: impl IntoIterator<Item: Into<PathBuf>>, format: F) -> Result<Self> {
        Ok(Self(format))
    }
    pub fn with_encoding(self, _: &'static Encoding) -> Self {
        self
    }
    pub fn leaving_out(self, _: impl Into<PathBuf>) -> Self {
        self
    }
}

impl<F: Format> StdinSource<F> {
    pub fn new(format: F) -> Self {
        Self(format)
    }
    pub fn with_encoding(self, _: &'static Encoding) -> Self {
        self
    }
    pub fn on_end(self, _: impl Fn() + Send + Sync + 'static) -> Self {
        self
    }
}

macro_rules! source {
    ($name:ident) => {
        impl<F: Format> Source for $name<F> {
            type Record = F::Record;
            type Position = u64;
            type Reader = Reader<F>;
            fn partitions(&self) -> Result<usize> {
                Ok(1)
            }
            fn is_live(&self) -> bool {
                true
            }
            fn open(&self, _: usize, _: Option<u64>) -> Result<Reader<F>> {
                Err("following is not built yet".into())
            }
        }
    };
}
source!(FollowSource);
source!(StdinSource);

impl<F: Format> SourceReader for Reader<F> {
    type Record = F::Record;
    type Position = u64;
    fn read(&mut self, _: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        Ok(ReadStatus::Behind)
    }
    fn position(&self) -> u64 {
        0
    }
}
