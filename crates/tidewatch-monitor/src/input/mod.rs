//! Finite inputs as blocks of whole records, which can be read again in any order.

mod cutter;
mod decode;
mod files;
mod store;

pub(crate) use cutter::Cutter;
pub(crate) use decode::{Text, encoding};
pub(crate) use files::{Origin, find};
pub(crate) use store::{BlockReader, Place, Spool};
