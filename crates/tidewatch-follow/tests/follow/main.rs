//! The sources, through real files and real jobs.

mod formats;
mod rig;
mod running;

mod growing;
mod merging;
mod notices;
mod random;
mod rotation;
mod stdin;
