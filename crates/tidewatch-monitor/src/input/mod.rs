//! Finite inputs as blocks of whole records, which can be read again in any order.

mod binary;
mod cutter;
mod decode;
mod files;
mod open;
mod store;

pub(crate) use cutter::Cutter;
pub(crate) use decode::encoding;
pub(crate) use files::{Origin, find};
pub(crate) use open::Opener;
pub(crate) use store::{BlockReader, Place, Spool};
