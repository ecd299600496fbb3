//! Finite inputs as blocks of whole records, which can be read again in any order.

mod binary;
mod cutter;
mod decode;
mod encoding;
mod files;
mod open;
mod store;
mod table_formats;

pub(crate) use cutter::Cutter;
pub(crate) use encoding::encoding;
pub(crate) use files::{Origin, find, modified};
pub(crate) use open::Opener;
pub(crate) use store::{BlockReader, Place, Spool};
