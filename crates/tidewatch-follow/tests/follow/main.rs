//! The sources, through real files and real jobs.

mod formats;
mod rig;
mod running;

mod growing;
mod losses;
mod merging;
mod notices;
mod partitions;
mod random;
mod rotation;
mod stdin;
