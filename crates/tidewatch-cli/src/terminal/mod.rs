//! What a person is told on standard error while a job runs, and after.

pub mod histogram;
pub mod human;
pub mod logs;
pub mod progress_bar;
pub mod summary;
