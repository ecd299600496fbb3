//! The page and its endpoints, on a running job.

mod endpoints;
mod page;
mod shop;
