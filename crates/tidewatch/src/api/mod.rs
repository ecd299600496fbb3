//! What users implement.

pub(crate) mod handle;

pub(crate) mod function;

pub mod connector;
