//! Finite inputs as blocks of whole records, which can be read again in any order.

mod files;
mod open;
mod progress;
mod store;
mod table_formats;

pub(crate) use files::{InputFile, find, modified};
pub(crate) use open::InputOpener;
pub use progress::{Pass, Progress};
pub(crate) use store::{BlockLocation, BlockReader, Spool};
