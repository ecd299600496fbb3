//! State.

pub(crate) mod disk;

pub(crate) mod storage;

pub(crate) mod store;

pub(crate) mod collection;
