//! What goes to standard error: logs and a progress bar while a job runs, and its summary afterwards. Standard output
//! is kept for outcomes. Text from the input is escaped before it reaches a terminal.
//!
//! May import: no other module.

pub mod columns;
pub mod histogram;
pub mod human;
pub mod logs;
pub mod progress_bar;
pub mod summary;
