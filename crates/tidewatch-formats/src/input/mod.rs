//! From an input's bytes to blocks of whole records.

mod binary;
mod compression;
mod cutter;
mod decode;
mod encoding;

pub use binary::{BinaryFormat, in_temporary_folder};
pub use compression::{Compression, check_expansion};
pub use cutter::BlockSplitter;
pub use decode::{RawInput, TextStream};
pub use encoding::encoding;
