//! The state backend: each key's value, timers, lists and maps, in memory or on disk.
//!
//! One log of immutable files is both the spill area and the checkpoint. Changed keys are appended to it, so a
//! checkpoint only names files and is incremental. State is looked up by exact key and dies in about the order in which
//! it was written, which suits a log with a hash index better than an LSM tree. From the bottom up: `disk` is the file
//! system or S3, `storage` the file format, `store` the keys, and `collection` the lists and maps.
//!
//! May import: `time`, `codec`, `util`.

pub(crate) mod disk;

pub(crate) mod storage;

pub(crate) mod store;

pub(crate) mod collection;
